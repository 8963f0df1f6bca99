"""Our transports under a plain `httpx.AsyncClient`, beside httpx's own on the same servers."""

import asyncio
import contextlib
import gzip
import io
import socket
import ssl
import struct

import httpx
import pytest
from aiohttp import web

from scheduler.senders.http.httpx_transport import HttpxTransport
from scheduler.senders.http.options import ConnectionOptions
from scheduler.senders.http.pyreqwest_transport import PyreqwestTransport
from tests.senders.raw_servers import certificates, http2_server, listening, replying
from tests.support.server import free_port

BIG = bytes(range(256)) * 1000
HEAD = b"HTTP/1.1 200 OK\r\n"


def stock(options):
    trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if options.ca_file:
        trusted.load_verify_locations(options.ca_file)
    return httpx.AsyncHTTPTransport(verify=trusted, http2=True)


@pytest.fixture(params=[stock, PyreqwestTransport, HttpxTransport])
def client(request):
    """Each test holds for the stock transport, so what it expects is what httpx does."""

    def make(ca_file=None, **settings):
        transport = request.param(ConnectionOptions(ca_file=ca_file))
        return httpx.AsyncClient(transport=transport, **settings)

    return make


@contextlib.asynccontextmanager
async def recording():
    """Yields its URL, and each request's target, headers and body. `/moved` is a 307."""
    log = []

    async def handle(request):
        headers = sorted((name.lower(), value) for name, value in request.headers.items())
        log.append((request.method, request.raw_path, headers, await request.read()))
        if request.path == "/moved":
            return web.Response(status=307, headers={"location": "/", "set-cookie": "a=1"})
        return web.Response(text="ok")

    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}", log
    finally:
        await runner.cleanup()


async def pieces(*parts):
    for part in parts:
        yield part


async def send_every_kind(client, url):
    form = {"content-type": "multipart/form-data; boundary=b"}
    await client.get(f"{url}/a%20b/é", params={"q": ["1 2", "&"]}, headers=[("x", "1"), ("x", "2")])
    await client.head(url)
    await client.post(url)
    await client.post(url, json={"k": "é"})
    await client.post(url, data={"k": "a b"})
    await client.post(url, data={"k": "v"}, files={"f": ("f", io.BytesIO(BIG))}, headers=form)
    await client.put(url, content=BIG)
    await client.put(url, content=pieces(b"a", b"", BIG))
    await client.put(url, content=pieces())
    await client.put(url, content=pieces(b"ab", b"c"), headers={"content-length": "3"})
    await client.request("GET", url, content=pieces(b"a"))
    await client.get(url.replace("//", "//me:pw@"))
    await client.get(url, headers={"host": "named"})
    await client.post(f"{url}/moved", content=b"again", follow_redirects=True)


@pytest.mark.parametrize("timeout", [30, None])
async def test_every_kind_of_request_arrives_as_from_the_stock_transport(timeout):
    async with recording() as (url, log):
        for transport in (stock, PyreqwestTransport):
            made = transport(ConnectionOptions())
            async with httpx.AsyncClient(transport=made, timeout=timeout) as client:
                await send_every_kind(client, url)
    assert len(log) == 30 and log[15:] == log[:15]
    assert log[7][3] == b"a" + BIG


async def test_a_reply_comes_as_it_was_sent(client):
    body = gzip.compress(BIG)
    head = b"HTTP/1.0 404 Not Found\r\nx: 1\r\nx: 2\r\ncontent-encoding: gzip\r\n\r\n"
    async with replying(head + body) as url, client() as made:
        async with made.stream("GET", url) as reply:
            assert b"".join([chunk async for chunk in reply.aiter_raw()]) == body
        assert (await made.get(url)).content == BIG
    assert (reply.status_code, reply.headers.get_list("x")) == (404, ["1", "2"])
    assert reply.extensions["http_version"] == b"HTTP/1.0"
    assert reply.extensions["reason_phrase"] == b"Not Found"
    assert reply.extensions.keys() <= {"http_version", "reason_phrase", "network_stream"}
    assert reply.request.extensions.keys() == {"timeout"}


async def test_http2_carries_every_kind_of_body(client):
    def answer(connection, stream, _):
        connection.send_headers(stream, [(":status", "200")], end_stream=True)

    ca_file = certificates()
    async with http2_server(answer) as url, client(ca_file) as made:
        for body in ({}, {"json": 1}, {"content": pieces(b"a")}, {"files": {"f": b"a"}}):
            reply = await made.post(url, **body)
            assert (reply.status_code, reply.http_version) == (200, "HTTP/2")


async def test_a_reply_is_streamed_and_closing_it_closes_the_connection(client):
    closed = asyncio.Event()

    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(HEAD + b"content-length: 100\r\n\r\nfirst")
        with contextlib.suppress(OSError):
            await reader.read()
        closed.set()

    async with listening(handle) as port, client() as made:
        async with made.stream("GET", f"http://127.0.0.1:{port}/") as reply:
            assert await anext(reply.aiter_bytes()) == b"first"
        await asyncio.wait_for(closed.wait(), 30)


async def test_a_reply_that_is_not_whole_http_is_a_protocol_error(client):
    bad_chunk = HEAD + b"transfer-encoding: chunked\r\n\r\nzz\r\n"
    for sent in (b"", b"nonsense\r\n\r\n", HEAD + b"content-length: 5\r\n\r\nab", bad_chunk):
        async with replying(sent) as url, client() as made:
            with pytest.raises(httpx.RemoteProtocolError) as caught:
                await made.get(url)
        assert caught.value.request.url == url


async def test_other_failures_raise_what_httpx_does(client):
    async def reset(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        at_once = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
        writer.transport.abort()

    certificates()
    async with listening(reset) as port, http2_server(None) as untrusted, client() as made:
        with pytest.raises(httpx.ConnectError):
            await made.get(f"http://127.0.0.1:{free_port()}/")
        with pytest.raises(httpx.ConnectError, match=r"(?i)certificate"):
            await made.get(untrusted)
        with pytest.raises(httpx.UnsupportedProtocol):
            await made.get(f"ftp://127.0.0.1:{port}/")
        with pytest.raises(httpx.LocalProtocolError):
            await made.get(f"http://127.0.0.1:{port}/", headers={"x": "a\nb"})
        with pytest.raises(httpx.ReadError):
            await made.get(f"http://127.0.0.1:{port}/")


@pytest.mark.parametrize("transport", [stock, PyreqwestTransport])
async def test_an_error_in_the_callers_own_stream_reaches_the_caller(transport):
    async def failing():
        yield b"a"
        raise KeyError("mine")

    async with (
        listening(lambda reader, _: reader.read()) as port,
        httpx.AsyncClient(transport=transport(ConnectionOptions())) as made,
    ):
        with pytest.raises(KeyError, match="mine"):
            await made.post(f"http://127.0.0.1:{port}/", content=failing())


async def test_each_timeout_has_its_own_error(client):
    over = asyncio.Event()

    async def stall(reader, writer):
        if await reader.read(9) == b"GET /body":
            writer.write(HEAD + b"content-length: 9\r\n\r\nhalf")
        await over.wait()

    def only(**limit):
        return {"timeout": httpx.Timeout(None, **limit)}

    async with listening(stall) as port, client() as made:
        url = f"http://127.0.0.1:{port}"
        with pytest.raises(httpx.ConnectTimeout):
            await made.get(f"https://127.0.0.1:{port}/", **only(connect=0.05))
        with pytest.raises(httpx.WriteTimeout):
            await made.post(url, content=BIG * 100, **only(write=0.05))
        for path, content in (("/head", None), ("/body", None), ("/", b"a"), ("/", pieces(b"a"))):
            with pytest.raises(httpx.ReadTimeout):
                await made.request("GET", url + path, content=content, **only(read=0.05))
        over.set()


async def test_the_time_that_a_stream_takes_to_make_its_body_is_not_limited(client):
    async def slow():
        yield b"a"
        await asyncio.sleep(0.1)
        yield b"b"

    async with recording() as (url, log), client() as made:
        await made.post(url, content=slow(), timeout=httpx.Timeout(30, write=0.05))
    assert log[0][3] == b"ab"


async def test_trace_follows_a_reply_to_its_end(client):
    events = []

    async def trace(event, details):
        events.append((event, details))

    async with replying(HEAD + b"content-length: 2\r\n\r\nok") as url, client() as made:
        await made.get(url, extensions={"trace": trace})
    assert [event for event, _ in events[-5:]] == [
        "http11.receive_response_headers.complete",
        "http11.receive_response_body.started",
        "http11.receive_response_body.complete",
        "http11.response_closed.started",
        "http11.response_closed.complete",
    ]
    assert events[-5][1] == {"return_value": (b"HTTP/1.1", 200, b"OK", [(b"content-length", b"2")])}
    async with client() as made:
        with pytest.raises(httpx.ConnectError):
            await made.get(f"http://127.0.0.1:{free_port()}/", extensions={"trace": trace})
    assert events[-1][0].endswith(".failed") and "exception" in events[-1][1]
