"""`failed`, `unknown` and "retried", judged by what the server saw."""

import asyncio
import contextlib
from collections import Counter
from pathlib import Path

import pytest

from scheduler.core.retry import Policy
from scheduler.system.clock import monotonic
from sluiceway import Dispatcher, JobFailed
from tests.senders.raw_servers import certificates, goaway, http2_server, listening
from tests.support.programs import nginx

REFUSED_STREAM, INTERNAL_ERROR = 7, 2


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(Policy, "delay", lambda *_: 0.0)


def attempts_of(made):
    outcomes = []
    made._engine.on_outcome.append(outcomes.append)
    return outcomes


def succeed(connection, stream):
    connection.send_headers(stream, [(":status", "200")])
    connection.send_data(stream, b"ok", end_stream=True)


DECLINES = {
    "refused stream": lambda h2, stream, _: h2.reset_stream(stream, REFUSED_STREAM),
    "goaway": lambda _, stream, writer: writer.write(goaway(max(stream - 2, 0))),
    "goaway with an error": lambda _, stream, writer: writer.write(goaway(0, INTERNAL_ERROR)),
}


async def test_each_post_arrives_once_when_nginx_turns_connections_over(dispatcher, tmp_path):
    ca_file, pem, log = certificates(), tmp_path / "site.pem", tmp_path / "log"
    site = f"ssl_certificate {pem}; ssl_certificate_key {pem}; keepalive_requests 7; return 200 ok;"
    http = f"log_format path $request_uri; access_log {log} path;"
    with nginx(tmp_path, http, site, "ssl http2") as port:
        async with dispatcher(ca_file=ca_file, slots=16, retries=0) as made:
            url = f"https://localhost:{port}"
            jobs = [made.submit({"url": f"{url}/{n}", "json": {}}) for n in range(150)]
    assert Counter(job.state for job in jobs) == {"succeeded": 150}
    arrived = [line for line in Path(log).read_text().split() if line.startswith("/")]
    assert sorted(arrived) == sorted(f"/{n}" for n in range(150))


@pytest.mark.parametrize("how", DECLINES)
@pytest.mark.parametrize("job", [{"json": {}}, {"method": "DELETE"}], ids=["POST", "DELETE"])
async def test_a_declined_request_is_counted_and_spends_no_retry(dispatcher, how, job):
    ca_file, seen = certificates(), []

    def answer(connection, stream, writer):
        seen.append(stream)
        if len(seen) <= 6:
            DECLINES[how](connection, stream, writer)
        else:
            succeed(connection, stream)

    async with (
        http2_server(answer) as url,
        dispatcher(ca_file=ca_file, retries=0) as made,
    ):
        attempts, job = attempts_of(made), made.submit({"url": url, **job})
    assert job.state == "succeeded"
    assert len(seen) == 7
    found = [(attempt.verdict.name, attempt.status) for attempt in attempts]
    assert found == [("RETRY", None)] * 6 + [("SUCCEEDED", 200)]
    assert {attempt.health.name for attempt in attempts} == {"ALIVE"}


async def test_a_server_that_declines_everything_is_not_tried_for_ever(dispatcher):
    ca_file = certificates()
    async with (
        http2_server(DECLINES["refused stream"]) as url,
        dispatcher(ca_file=ca_file, retries=0) as made,
    ):
        attempts, job = attempts_of(made), made.submit({"url": url, "json": {}}, timeout=60)
        await made._engine.until(lambda: len(attempts) >= 3)
        silences = made._engine.senders.http._unanswered_since
        silences.update({origin: since - 60 for origin, since in silences.items()})
    assert (job.state, attempts[-1].health.name) == ("failed", "DOWN")


async def test_the_reply_that_follows_a_goaway_is_read(dispatcher):
    def answer(connection, stream, writer):
        writer.write(goaway(stream))
        succeed(connection, stream)

    ca_file = certificates()
    async with http2_server(answer) as url, dispatcher(ca_file=ca_file, slots=1) as made:
        jobs = [made.submit({"url": url, "json": {}}) for _ in range(3)]
    assert [job.result().text for job in jobs] == ["ok"] * 3


@pytest.mark.parametrize(
    "how", ["goaway", "goaway with an error", "close", "reset", "nonsense", "short", "late refusal"]
)
async def test_a_post_that_may_have_been_processed_ends_unknown(dispatcher, how):
    ca_file, seen = certificates(), []

    def answer(connection, stream, writer):
        seen.append(stream)
        if how.startswith("goaway"):
            writer.write(goaway(stream, 0 if how == "goaway" else INTERNAL_ERROR))
        elif how == "reset":
            connection.reset_stream(stream, INTERNAL_ERROR)
        elif how == "nonsense":
            writer.write(b"\0\0\0\x09\0\0\0\0\x01")  # a CONTINUATION of nothing
        elif how == "short":
            connection.send_headers(stream, [(":status", "200"), ("content-length", "9")])
            connection.send_data(stream, b"half", end_stream=True)
        elif how == "late refusal":
            connection.send_headers(stream, [(":status", "200")])
            connection.reset_stream(stream, REFUSED_STREAM)
        writer.write(connection.data_to_send())
        writer.close()

    async with http2_server(answer) as url, dispatcher(ca_file=ca_file) as made:
        job = made.submit({"url": url, "json": {}})
    assert (job.state, len(seen)) == ("unknown", 1)


@pytest.mark.parametrize("reply", [b"", b"nonsense\r\n\r\n", b"HTTP/1.1 200 OK\r\ncontent-"])
async def test_a_post_with_no_proper_reply_ends_unknown(dispatcher, reply):
    async def handle(reader, writer):
        await reader.readuntil(b"{}")
        writer.write(reply)

    async with listening(handle) as port, dispatcher() as made:
        job = made.submit({"url": f"http://127.0.0.1:{port}/", "json": {}})
    assert job.state == "unknown"


@pytest.mark.parametrize("broken", ["handshake", "tunnel"])
async def test_a_post_that_was_never_written_is_retried_and_then_fails(dispatcher, broken):
    async def handle(reader, writer):
        await reader.read(1)

    async with listening(handle) as port:
        proxy = f"http://127.0.0.1:{port}" if broken == "tunnel" else ""
        async with dispatcher(proxy=proxy, retries=1) as made:
            attempts = attempts_of(made)
            job = made.submit({"url": f"https://127.0.0.1:{port}/", "json": {}})
    with pytest.raises(JobFailed) as caught:
        job.result()
    assert (job.state, caught.value.kind, len(attempts)) == ("failed", "connect", 2)


async def test_httpx_does_not_write_to_an_http2_connection_that_has_closed():
    ca_file, writers = certificates(), []

    def answer(connection, stream, writer):
        writers.append(writer)
        succeed(connection, stream)

    async with http2_server(answer) as url, Dispatcher(transport="httpx", ca_file=ca_file) as made:
        await made.submit({"url": url, "json": {}})
        writers[0].transport.abort()
        with contextlib.suppress(OSError):
            await asyncio.wait_for(writers[0].wait_closed(), 30)
        assert (await made.submit({"url": url, "json": {}})).text == "ok"


@pytest.mark.parametrize("stalled", ["handshake", "tunnel"])
async def test_httpx_retries_a_post_whose_time_ran_out_while_connecting(stalled):
    async with listening(lambda reader, _: reader.read()) as port:
        proxy = f"http://127.0.0.1:{port}" if stalled == "tunnel" else ""
        async with Dispatcher(transport="httpx", proxy=proxy, retries=1) as made:
            attempts = attempts_of(made)
            job = made.submit({"url": f"https://127.0.0.1:{port}/", "json": {}}, timeout=0.3)
    assert (job.state, [attempt.verdict.name for attempt in attempts]) == ("failed", ["RETRY"] * 2)


async def test_a_post_whose_time_ran_out_after_it_was_written_ends_unknown(dispatcher):
    arrived = asyncio.Event()

    async def handle(reader, _):
        await reader.readuntil(b"{}")
        arrived.set()
        await reader.read()

    async with listening(handle) as port, dispatcher() as made:
        job = made.submit({"url": f"http://127.0.0.1:{port}/", "json": {}})
        await arrived.wait()
        for attempt in list(made._engine.core.overdue(monotonic() + 100)):
            made._engine._time_out(attempt)
    assert job.state == "unknown"
