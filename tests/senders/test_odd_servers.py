"""Servers that close early or answer oddly, and requests that are unusual, by the server's log."""

import asyncio
import random
import re
from pathlib import Path

import h2.events
import httpx
import pytest
from pyreqwest.http import HeaderMap

from scheduler.senders.http.cookies import Cookies
from scheduler.senders.http.hidden_headers import read_headers
from scheduler.senders.http.reply_heads import HeadFilter
from sluiceway import Dispatcher, JobFailed
from tests.senders.odd_replies import AHEAD, CHUNKED, OK, TEXT, chunks, moved, reply, unsized
from tests.senders.raw_servers import certificates, http2_server, listening, playing, read_head
from tests.senders.test_redirects import outcomes_of

MANY_HEADERS = reply(*(b"X-%d: b" % number for number in range(500)))


def kept_open(sent):
    return sent.replace(b"Connection: close\r\n", b"")


async def post(made, port):
    return await made.submit({"url": f"http://127.0.0.1:{port}/", "json": {}})


async def test_a_connection_is_given_up_before_its_keep_alive_ends(dispatcher):
    sent = kept_open(reply(b"Keep-Alive: timeout=1"))
    async with playing([sent], closes=False) as (port, log), dispatcher() as made:
        await post(made, port)
        await post(made, port)
        await asyncio.sleep(0.55)  # the idle time that is under test
        await post(made, port)
    assert log[2].connection not in (log[0].connection, log[1].connection)


@pytest.mark.parametrize(
    ("stated", "most"),
    [(b"timeout=0", 1), (b"max=0", 1), (b"Max = 1", 1), (b"timeout=9, max=3", 3), (b"max=100", 8)],
)
async def test_a_connection_carries_as_many_requests_as_it_may(dispatcher, stated, most):
    sent = kept_open(reply(b"Keep-Alive: " + stated))
    async with playing([sent], closes=False) as (port, log), dispatcher() as made:
        for _ in range(8):
            await post(made, port)
    used = [seen.connection for seen in log]
    assert min(most, 2) <= max(map(used.count, used)) <= most


@pytest.mark.parametrize(
    "sent",
    [
        OK + b"junk",
        unsized(CHUNKED, body=chunks() + b"junk"),
        reply(status=b"HTTP/1.1 204 None"),
    ],
    ids=["length", "chunked", "204"],
)
async def test_bytes_after_a_reply_do_not_spoil_the_next(dispatcher, sent):
    async with playing([kept_open(sent)], closes=False) as (port, log), dispatcher() as made:
        for _ in range(3):
            assert (await post(made, port)).is_success
    assert len(log) == 3


async def test_a_get_that_only_httpx_can_read_goes_again_as_a_counted_attempt():
    async with playing([MANY_HEADERS]) as (port, log), Dispatcher(retries=0) as made:
        made._engine.on_outcome.append((outcomes := []).append)
        await made.submit(f"http://127.0.0.1:{port}/")
        await post(made, port)
    assert [seen.method for seen in log] == [b"GET", b"GET", b"POST"]
    assert [outcome.verdict.name for outcome in outcomes] == ["REDIRECTED", *["SUCCEEDED"] * 2]
    assert outcomes[1].url is None


@pytest.mark.parametrize("job", [{"json": {}}, {"repeatable": False}])
@pytest.mark.parametrize("sent", [MANY_HEADERS, moved(b"/caf\xe9")], ids=["headers", "location"])
async def test_a_request_that_is_not_safe_does_not_go_again(job, sent):
    async with playing([sent]) as (port, log):
        [outcome] = await outcomes_of(Dispatcher, {"url": f"http://127.0.0.1:{port}/", **job})
    assert len(log) == 1 and "the httpx transport" in outcome.message


async def test_a_reply_that_cannot_be_read_says_why(dispatcher):
    replies = {
        "status line": b"SSH-2.0-OpenSSH\r\n",
        "two different lengths": reply(b"Content-Length: 1"),
        "not a number": unsized(b"Content-Length: -1"),
        "larger than 300 KB": reply(*[b"X: " + b"a" * 60_000] * 20),
        "chunks are malformed": unsized(CHUNKED, body=b"zz\r\n"),
    }
    async with dispatcher(retries=0) as made:
        for words, sent in replies.items():
            async with playing([sent]) as (port, _):
                with pytest.raises(JobFailed, match=f"the reply cannot be read, since .*{words}"):
                    await made.submit(f"http://127.0.0.1:{port}/")


async def test_a_reply_is_read_wherever_its_pieces_end():
    async def filtered(data, step):
        pieces = (data[start : start + step] for start in range(0, len(data), step))

        async def read(*_):
            return next(pieces, b"")

        heads, out = HeadFilter(read), b""
        heads.expect_reply()
        while part := await heads.read(0):
            out += part
        return out

    sent = b"\r\n" + b"".join(AHEAD) + b"HTTP/1.0  200\nA : b\r\n c\nodd\r\n\r\n\r\n\r\nbody"
    for step in range(1, len(sent) + 1):
        assert await filtered(sent, step) == b"HTTP/1.0 200 \r\nA: b c\r\n\r\n\r\n\r\nbody"
    sent = unsized(CHUNKED, body=b"3;a\n\r\nb\r\n1 \r\nc\n0\nodd\n\n")
    for step in range(1, len(sent) + 1):
        _, body = (await filtered(sent, step)).split(b"\r\n\r\n", 1)
        assert re.sub(rb"(^|\r\n)\d\r\n", b"", body) == b"\r\nbc\r\n"


def test_any_text_is_got_out_of_pyreqwest():
    pick = random.Random(1)
    for _ in range(100):
        values = ("".join(pick.choices("a\t ~\x80é\ud7ff\ue000文😀", k=n)) for n in (3, 0, 9, 3))
        pairs = [("b", "plain"), *(("a", value) for value in values)]
        assert read_headers(HeaderMap(pairs)) == (pairs, set())
    assert read_headers(HeaderMap([("a", "a" * 5000 + "é"), ("b", "")])) == ([("b", "")], {"a"})


async def test_a_header_in_utf8_reaches_the_result(dispatcher):
    async with playing([reply("Content-Disposition: inline; filename=é文".encode())]) as (port, _):
        [outcome] = await outcomes_of(dispatcher, f"http://127.0.0.1:{port}/")
    assert outcome.headers["content-disposition"] == "inline; filename=é文"


@pytest.mark.parametrize(
    ("attributes", "reaches"),
    [
        ("", ["http://w.a.test", "https://w.a.test:8"]),
        ("Secure", ["https://w.a.test:8"]),
        ("Domain=W.a.test", ["http://w.a.test", "https://w.a.test:8", "http://x.w.a.test"]),
        ("Domain=a.test; Secure", ["https://w.a.test:8", "https://a.test"]),
        ("Domain=test", []),
        ("Domain=ba.test", []),
    ],
)
def test_a_cookie_keeps_to_its_domain_and_scheme(attributes, reaches):
    urls = ["http://w.a.test", "https://w.a.test:8", "http://x.w.a.test", "https://a.test"]
    response = httpx.Response(302, headers={"set-cookie": f"a=1; {attributes}"})
    response.request = httpx.Request("GET", "https://w.a.test/")
    cookies = Cookies(None, response)
    sent = [
        u for u in [*urls, "https://ba.test"] if cookies.header_for(httpx.Request("GET", u), b"")
    ]
    assert sent == reaches


@pytest.mark.parametrize("name", ["Accept", "user-agent", "Accept-Encoding", "X-Request-Id"])
async def test_an_omitted_header_is_not_sent_at_any_hop(dispatcher, name):
    usual = {b"host", b"accept", b"user-agent", b"accept-encoding", b"x-request-id"}
    async with playing([moved(b"/a"), OK]) as (port, log):
        await outcomes_of(dispatcher, {"url": f"http://127.0.0.1:{port}/", "omit_headers": [name]})
    assert [set(seen.headers) for seen in log] == [usual - {name.lower().encode()}] * 2


async def test_a_host_may_have_underscores_or_accents(dispatcher):
    async with playing([moved("http://é.test/".encode()), OK]) as (port, log):
        await outcomes_of(dispatcher, "http://_a_b.test/", proxy=f"http://127.0.0.1:{port}")
    assert [seen.headers[b"host"] for seen in log] == [b"_a_b.test", b"xn--9ca.test"]


async def test_a_jobs_own_accept_encoding_is_sent(dispatcher):
    async with playing([OK]) as (port, log):
        job = {"url": f"http://127.0.0.1:{port}/", "headers": {"Accept-Encoding": "identity"}}
        await outcomes_of(dispatcher, job)
    assert log[0].headers[b"accept-encoding"] == b"identity"


@pytest.fixture
def upload():
    Path("a.bin").write_bytes(content := random.Random(1).randbytes(600_000))
    return content


async def test_a_file_goes_whole_and_again_after_a_307(dispatcher, upload):
    async with playing([moved(b"/a", status=307), moved(b"/b", status=303), OK]) as (port, log):
        await outcomes_of(dispatcher, {"url": f"http://127.0.0.1:{port}/", "body_file": "a.bin"})
    assert [seen.body for seen in log] == [upload, upload, b""]
    assert [b"content-type" in seen.headers for seen in log] == [True, True, False]


async def test_a_form_goes_whole_over_http2_and_again_after_a_307(dispatcher, upload):
    ca_file, heads, bodies = certificates(), [], []

    def note(event):
        if isinstance(event, h2.events.RequestReceived):
            heads.append(dict(event.headers))
            bodies.append(bytearray())
        elif isinstance(event, h2.events.DataReceived):
            bodies[-1] += event.data

    def answer(connection, stream, _):
        head = [(":status", "307" if len(heads) == 1 else "200"), ("location", "/a")]
        connection.send_headers(stream, [*head, ("x", "a" * 20_000)], end_stream=True)

    async with http2_server(answer, note) as url:
        job = {"url": url, "multipart": [{"name": "f", "file": "a.bin"}]}
        outcomes = await outcomes_of(dispatcher, job, ca_file=ca_file)
    assert [outcome.status for outcome in outcomes] == [307, 200]
    for head, body in zip(heads, bodies, strict=True):
        boundary = head[b"content-type"].partition(b"boundary=")[2]
        assert body.endswith(b"\r\n\r\n%b\r\n--%b--\r\n" % (upload, boundary))
        assert int(head[b"content-length"]) == len(body)


@pytest.mark.parametrize("then", ["waits", "closes"])
async def test_a_refusal_that_comes_before_the_upload_is_read(dispatcher, then):
    over = asyncio.Event()
    with Path("a.bin").open("wb") as file:
        file.truncate(2**26)

    async def handle(reader, writer):
        await read_head(reader)
        writer.write(reply(status=b"HTTP/1.1 413 Too Large"))
        if then == "closes":
            writer.write_eof()
        await over.wait()

    async with listening(handle) as port:
        job = {"url": f"http://127.0.0.1:{port}/", "body_file": "a.bin", "timeout": 20}
        [outcome] = await outcomes_of(dispatcher, job)
        over.set()
    assert (outcome.verdict.name, outcome.status, outcome.body) == ("FAILED", 413, TEXT)
