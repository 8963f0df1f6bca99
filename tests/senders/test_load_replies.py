"""A load test judges each reply as a batch does, on whichever way it was sent."""

import asyncio
import contextlib
import gzip
import json
from itertools import pairwise

import numpy as np
import pytest

from scheduler.model.load_samples import Cause
from scheduler.senders.http.options import IDLE_TIMEOUT
from scheduler.senders.load.keeping import CROSSING, Keeping
from sluiceway import Dispatcher, JobFailed
from tests.senders import odd_replies as odd
from tests.senders.odd_replies import CHUNKED, TEXT, chunks, reply, unsized
from tests.senders.raw_servers import listening, playing, read_head
from tests.support.load_sender import sending
from tests.support.programs import job_file
from tests.support.server import Reply

SSE, LINES = "text/event-stream", "application/x-ndjson"
EVENTS = b"Content-Type: " + SSE.encode()


def sse(*events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


def said(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


STOP = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
USAGE = {"input_tokens": 7, "output_tokens": 5}
JUDGED = {
    reply(EVENTS, body=sse(said(content="a"), STOP)): Cause.OK,
    reply(EVENTS, body=sse(said(content="a"))): Cause.CUT_SHORT,
    reply(EVENTS, body=sse(said(content="a"), {"error": {"message": "x"}})): Cause.ERROR_IN_REPLY,
    reply(EVENTS, body=b"data: a price\n\n"): Cause.OK,
    reply(body=b'{"error": {"message": "no"}}'): Cause.ERROR_IN_REPLY,
    reply(body=b'{"error": 0.1, "fit": "good"}'): Cause.OK,
    reply(body='{"error": "no"}'.encode("utf-16")): Cause.ERROR_IN_REPLY,
    reply(body=b'{"errors": [{"message": "no"}], "data": null}'): Cause.ERROR_IN_REPLY,
    reply(body=b'{"model": "m", "response": "a", "done": false}'): Cause.CUT_SHORT,
    reply(b"Content-Encoding: gzip", body=gzip.compress(b'{"error": "no"}')): Cause.ERROR_IN_REPLY,
    reply(b"Content-Encoding: gzip", body=odd.GZIP[:-9]): Cause.CUT_SHORT,
    reply(b"Content-Encoding: gzip", body=b"not that at all"): Cause.RESET,
    reply(status=b"HTTP/1.1 413 Large"): Cause.STATUS,
    reply(status=b"HTTP/1.1 503 Busy"): Cause.STATUS,
    odd.moved(b"/elsewhere"): Cause.OK,
    reply()[:-1]: Cause.RESET,
    reply()[:30]: Cause.RESET,
    b"": Cause.RESET,
    b"SSH-2.0-OpenSSH\r\n": Cause.RESET,
    reply(b"Content-Length: 1"): Cause.RESET,
    unsized(CHUNKED, body=b"zz\r\n"): Cause.RESET,
    unsized(CHUNKED, body=chunks(last=b"")): Cause.RESET,
}
ODD = [
    *(reply(status=line) for line in odd.STATUS_LINES),
    *map(reply, odd.HEADERS),
    *(ahead + odd.OK for ahead in odd.AHEAD),
    # A load test takes any 3xx for an answer, and a batch only one that names an address.
    *(each for each in odd.FRAMED if not each.startswith(b"HTTP/1.1 3")),
    *(reply(b"Content-Encoding: " + name, body=body) for name, body in odd.ENCODED),
]


@contextlib.asynccontextmanager
async def offering(replies):
    """Yields an address for each reply. With `?` after it, the reply comes in three pieces."""

    async def handle(reader, writer):
        _, target, _ = await read_head(reader)
        sent = replies[int(target.strip(b"/?"))]
        cuts = [9, len(sent) - 9] if target.endswith(b"?") and len(sent) > 18 else []
        for start, end in pairwise([0, *cuts, len(sent)]):
            writer.write(sent[start:end])
            await asyncio.sleep(0.002)

    async with listening(handle) as port:
        yield [f"http://127.0.0.1:{port}/{n}" for n in range(len(replies))]


async def succeed_in_a_batch(urls, **settings):
    async def succeeds(job):
        with contextlib.suppress(JobFailed):
            return bool(await job)
        return False

    patient = {"retries": 0, "breaker": False, "follow_redirects": False, "transport": "httpx"}
    async with Dispatcher(**patient, **settings) as dispatcher:
        return await asyncio.gather(*(succeeds(dispatcher.submit(url)) for url in urls))


async def test_odd_replies_are_read_as_a_batch_reads_them():
    rule = {"success": {"text": TEXT.decode()}}
    async with offering(ODD) as urls:
        expected = await succeed_in_a_batch(urls, **rule)
        urls += [f"{url}?" for url in urls]
        async with sending(job_file(urls), rule, slots=8) as sender:
            for _ in range(2):  # The second time, each head is one that it knows.
                assert list((await sender.send(len(urls)))["cause"] == Cause.OK) == expected * 2
    assert 5 < expected.count(False) < 15


@pytest.mark.parametrize("transport", [None, "pyreqwest", "httpx"])
async def test_a_reply_fails_for_the_cause_that_it_would_in_a_batch(transport):
    causes = list(JUDGED.values())
    async with offering(list(JUDGED)) as urls:
        if transport is None:
            calm = [(url, c) for url, c in zip(urls, causes, strict=True) if c != Cause.STATUS]
            in_a_batch = await succeed_in_a_batch(url for url, _ in calm)
            assert in_a_batch == [cause is Cause.OK for _, cause in calm]
        urls += [f"{url}?" for url in urls]
        async with sending(job_file(urls), {"transport": transport}) as sender:
            for _ in range(2):
                assert list((await sender.send(len(urls)))["cause"]) == causes * 2
    words = {(each.status, each.cause): each.message for each in sender.examples}
    assert words[200, Cause.ERROR_IN_REPLY].startswith("200 OK with an error inside: ")
    assert words[503, Cause.STATUS].startswith("503 Service Unavailable: a page")


@pytest.mark.parametrize(
    ("sent", "method", "closes", "connections"),
    [
        (odd.OK, "GET", False, 1),
        (odd.OK[: -len(TEXT)], "HEAD", False, 1),
        (unsized(CHUNKED, b"Content-Encoding: gzip", body=chunks(odd.GZIP)), "GET", False, 1),
        (odd.OK + b"junk", "GET", False, 4),
        (reply(b"Keep-Alive: timeout=5, max=1"), "GET", False, 4),
        (odd.OK, "POST", True, 4),
    ],
    ids=["plain", "head", "zipped", "junk", "last use", "closed without a word"],
)
async def test_a_connection_is_used_again_only_if_it_is_fit(sent, method, closes, connections):
    async with playing([sent.replace(b"Connection: close\r\n", b"")], closes) as (port, log):
        recipe = {"url": f"http://127.0.0.1:{port}/", "method": method}
        async with sending("", recipe=recipe) as sender:
            for _ in range(4):
                await sender.send(1)
    assert (sender.causes, len({seen.connection for seen in log})) == ({"ok": 4}, connections)


@pytest.mark.parametrize("transport", [None, "pyreqwest", "httpx"])
async def test_a_request_on_a_connection_that_is_closed_under_it_is_not_sent_again(
    transport,
):
    seen = []

    async def handle(reader, writer):
        seen.append(await read_head(reader))
        writer.write(odd.OK.replace(b"Connection: close\r\n", b""))
        seen.append(await read_head(reader))

    async with listening(handle) as port:
        url = f"http://127.0.0.1:{port}/"
        async with sending(job_file([url]), {"transport": transport}) as sender:
            for _ in range(2):
                await sender.send(1)
    # A stalled machine makes the close seem too late to have crossed the request.
    lost = "stale" if sender.samples["took"][1] <= CROSSING else "reset"
    assert (sender.causes, len(seen)) == ({"ok": 1, lost: 1}, 2)


def test_connections_are_kept_for_less_time_than_a_server_has_shown_that_it_does():
    idle, closing, proven = Keeping(), Keeping(), Keeping()
    proven.is_proven = True
    for _ in range(2):
        idle.note_close(2.0)
        closing.note_close(0.001)
        proven.note_close(0.001)  # as after its thousandth request
    assert [each.idle_timeout for each in (idle, closing, proven)] == [1, 0, IDLE_TIMEOUT]


async def test_a_body_of_any_size_passes_unless_its_lane_has_a_cap(serve):
    server = serve(lambda _: Reply(body=(b"x" * 2**20 for _ in range(70))))
    jobs = job_file([server.url, {"url": server.url, "lane": "capped"}])
    async with sending(jobs, {"lanes": {"capped": {"max_reply_bytes": 2**20}}}) as sender:
        assert list((await sender.send(2))["cause"]) == [Cause.OK, Cause.TOO_LARGE]


def _message(kind, **fields):
    return {"type": kind, "index": 0, **fields}


def _gemini(part, **rest):
    return {"candidates": [{"content": {"parts": [part]}, **rest}]}


# Each has an event with no token, then three with one, and then its end, which counts 7 and 5.
STREAMS = [
    [
        said(role="assistant", content=""),
        said(reasoning_content="a"),
        said(content="b"),
        said(tool_calls=[{"index": 0, "function": {"arguments": "{}"}}]),
        STOP | {"usage": {"prompt_tokens": 7, "completion_tokens": 5}},
    ],
    [
        {"type": "message_start", "message": {"usage": USAGE}},
        _message("content_block_delta", delta={"thinking": "a"}),
        _message("content_block_delta", delta={"text": "b"}),
        _message("content_block_delta", delta={"text": "c"}),
        {"type": "message_stop"},
    ],
    [
        {"type": "response.created", "response": {}},
        *[{"type": "response.output_text.delta", "delta": "a"}] * 3,
        {"type": "response.completed", "response": {"usage": USAGE}},
    ],
    [
        _gemini({"text": ""}),
        *[_gemini({"text": "a"})] * 3,
        _gemini({}, finishReason="STOP")
        | {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 5}},
    ],
    [
        *({"model": "m", "response": text, "done": False} for text in ("", "a", "b", "c")),
        {"model": "m", "response": "", "done": True, "prompt_eval_count": 7, "eval_count": 5},
    ],
    [said(role="assistant"), *[said(content="a")] * 3, STOP],  # but for this, which counts none
]


@pytest.mark.parametrize("transport", [None, "pyreqwest"])
async def test_tokens_are_timed_as_they_arrive_and_counted(transport):
    """A stalled machine can only make them seem later, so the bounds here are lower ones."""

    async def handle(reader, writer):
        number = int((await read_head(reader))[1][1:])
        if number == len(STREAMS):
            return writer.write(reply(body=json.dumps(STREAMS[0][-1]).encode()))
        is_lines = "done" in STREAMS[number][0]
        writer.write(unsized(b"Content-Type: " + (LINES if is_lines else SSE).encode(), body=b""))
        for event in STREAMS[number]:
            writer.write(json.dumps(event).encode() + b"\n" if is_lines else sse(event))
            await asyncio.sleep(0.05)
        return None

    async with listening(handle) as port:
        urls = [f"http://127.0.0.1:{port}/{n}" for n in range(len(STREAMS) + 1)]
        async with sending(job_file(urls), {"transport": transport}) as sender:
            samples = await sender.send(len(urls))
    assert sender.causes == {"ok": 7}
    assert list(samples["input_tokens"]) == [7, 7, 7, 7, 7, -1, 7]
    assert list(samples["output_tokens"]) == [5, 5, 5, 5, 5, 3, 5]
    streamed, whole = samples[:-1], samples[-1]
    assert np.isnan(whole["first_token"]) and np.isnan(whole["between_tokens"])
    gaps = np.nan_to_num(streamed["between_tokens"]) * (streamed["output_tokens"] - 1)
    last_token = streamed["first_token"] + gaps
    assert (streamed["first_token"] > 0.049).all() and (last_token > 0.149).all()
    assert (last_token <= streamed["took"]).all()
