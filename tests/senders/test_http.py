"""Each of these runs on both transports."""

import asyncio
import gc
import gzip
import itertools
import logging
import ssl
import sys
import threading
import time

import httpx
import msgspec
import pytest
import trustme

from scheduler.senders.http.pyreqwest_transport import PyreqwestTransport
from sluiceway import JobFailed
from tests.support.programs import nginx
from tests.support.server import RESET, Reply, free_port


async def fetch(dispatcher, work, **settings):
    async with dispatcher(**settings) as made:
        return await made.submit(work)


def trickle(pause):
    for _ in range(1000):
        yield b"x"
        time.sleep(pause)


async def test_a_request_arrives_whole_and_keeps_no_cookie(dispatcher, serve):
    server = serve(
        lambda _: Reply(
            body=gzip.compress(b"hi"),
            headers={"content-encoding": "gzip", "set-cookie": "a=1", "x-name": "é"},
        )
    )
    async with dispatcher(slots=1) as made:
        jobs = [made.submit({"url": f"{server.url}/a%20b?q=1", "json": {"k": "é"}}) for _ in "12"]
    assert [(await job).text for job in jobs] == ["hi", "hi"]
    first, second = server.log
    assert (second.method, second.path, second.body) == ("POST", "/a%20b?q=1", '{"k":"é"}'.encode())
    assert "cookie" not in second.headers
    assert first.headers["x-request-id"] != second.headers["x-request-id"]


async def test_the_cap_applies_to_the_decompressed_reply(dispatcher, serve):
    bomb = gzip.compress(bytes(30_000_000))
    server = serve(lambda _: Reply(body=bomb, headers={"content-encoding": "gzip"}))
    with pytest.raises(JobFailed, match="larger than 1,000,000"):
        await fetch(dispatcher, server.url, max_reply_bytes=1_000_000)


async def test_redirects_count_against_the_rate_and_shed_credentials(dispatcher, serve):
    other = serve()
    home = serve(lambda r: Reply(302, headers={"location": "/b" if r.path == "/a" else other.url}))
    job = {"url": f"{home.url}/a", "headers": {"api-key": "typed-secret", "x-tag": "v"}}
    await fetch(dispatcher, job, rates=["1/300ms"], headers={"Authorization": "Bearer abc123"})
    assert [request.headers["authorization"] for request in home.log] == ["Bearer abc123"] * 2
    assert other.log[0].headers.keys() & {"authorization", "api-key", "x-tag"} == {"x-tag"}
    assert other.times[0] - home.times[0] >= 0.6


async def test_tls_with_a_ca_file_and_a_client_certificate(dispatcher, serve, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("me").private_key_and_cert_chain_pem.write_to_path("me.pem")
    server = serve(tls=context)
    with pytest.raises(JobFailed, match="TLS"):
        await fetch(dispatcher, server.url)
    files = {"ca_file": str(tmp_path / "ca.pem"), "client_cert": str(tmp_path / "me.pem")}
    assert (await fetch(dispatcher, server.url, **files)).text == "ok"


async def test_http2_is_used_where_offered(dispatcher, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path("site.pem")
    pem = tmp_path / "site.pem"
    site = f"ssl_certificate {pem}; ssl_certificate_key {pem}; return 200 $server_protocol;"
    with nginx(tmp_path, server=site, listen="ssl http2") as port:
        reply = await fetch(
            dispatcher, f"https://localhost:{port}/", ca_file=str(tmp_path / "ca.pem")
        )
    assert reply.text == "HTTP/2.0"


async def test_a_proxy_is_used(dispatcher, serve):
    proxy, url = serve(), f"http://127.0.0.1:{free_port()}/x"
    await fetch(dispatcher, url, proxy=proxy.url)
    assert proxy.paths == [url]


@pytest.mark.parametrize(
    "success", [{"text": "Welcome"}, {"json_field": "ok", "equals": True}, {"statuses": [201]}]
)
async def test_a_login_page_is_not_a_success(dispatcher, serve, success):
    with pytest.raises(JobFailed):
        await fetch(
            dispatcher, serve(lambda _: Reply(body=b"<h1>Log in</h1>")).url, success=success
        )


@pytest.mark.parametrize(
    ("method", "reply", "state", "requests"),
    [
        ("POST", Reply(503), "failed", 2),
        ("POST", Reply(500), "failed", 1),
        ("GET", Reply(500), "failed", 2),
        ("GET", Reply(404), "failed", 1),
        ("POST", RESET, "unknown", 1),
        ("GET", RESET, "failed", 2),
        ("POST", Reply(body={"error": {"message": "no"}}), "failed", 1),
    ],
)
async def test_only_what_is_safe_is_repeated(dispatcher, serve, method, reply, state, requests):
    server = serve(lambda _: reply)
    async with dispatcher(retries=1, idempotency_key=True) as made:
        job = made.submit({"url": server.url, "method": method})
    assert (job.state, len(server.log)) == (state, requests)
    assert len({request.headers["idempotency-key"] for request in server.log}) == 1


async def test_every_kind_of_ending_frees_its_slot(dispatcher, serve):
    both = threading.Barrier(2, timeout=30)
    replies = {
        "/stream": lambda: Reply(body=trickle(0.02)),
        "/502": lambda: Reply(502),
        "/reset": lambda: RESET,
        "/ok": Reply,
        "/pair": lambda: Reply(body=[both.wait()]),
    }
    server, endings = serve(lambda request: replies[request.path]()), []
    async with dispatcher(slots=2, retries=0, breaker=False) as made:
        for count in range(1, 21):
            job = made.submit(f"{server.url}/stream", on_done=endings.append)
            await asyncio.to_thread(server.wait_for, count)
            job.cancel()
        for _, path in itertools.product(range(20), ("/stream", "/502", "/reset", "/ok")):
            job = made.submit(
                server.url + path, timeout=0.05 if path == "/stream" else 30, on_done=endings.append
            )
            job.add_done_callback(lambda _: 1 / 0)
        await made.join()
        await asyncio.wait_for(made._engine.until(lambda: made.stats().active == 0), 10)
        await asyncio.gather(*(made.submit(f"{server.url}/pair") for _ in "12"))
    assert len(endings) == len(set(endings)) == 100


async def test_a_trickle_ends_at_its_deadline(dispatcher, serve):
    server = serve(lambda request: Reply(body=trickle(0.1)) if request.path == "/slow" else Reply())
    async with dispatcher(slots=1, retries=0) as made:
        slow, after = made.submit(f"{server.url}/slow", timeout=0.5), made.submit(server.url)
    with pytest.raises(TimeoutError):
        await slow
    assert after.state == "succeeded"


async def test_a_token_command_is_rerun_on_a_401(dispatcher, serve):
    script = "import os; print('new-token' if os.path.exists('seen') else 'old-token');"
    script += "open('seen', 'w')"
    server = serve(
        lambda r: Reply(200 if r.headers["authorization"] == "Bearer new-token" else 401)
    )
    await fetch(dispatcher, server.url, token_command=[sys.executable, "-c", script], retries=0)
    assert [request.status for request in server.log] == [401, 200]


async def test_a_stream_cut_short_is_not_a_success(dispatcher, serve):
    piece = b'data: {"choices": [{"delta": {"content": "half"}}]}\n\n'
    server = serve(
        lambda _: Reply(body=iter([piece]), headers={"content-type": "text/event-stream"})
    )
    with pytest.raises(JobFailed, match="stream ended"):
        await fetch(dispatcher, {"url": server.url, "json": {}})
    assert len(server.log) == 1


async def test_connections_are_reused_and_relative_redirects_resolve(dispatcher, serve):
    server = serve(
        lambda r: (
            Reply(307, headers={"location": "c?x=1"})
            if r.path == "/a/b?q"
            else Reply(body=bytes(200_000))
        )
    )
    async with dispatcher(slots=1) as made:
        jobs = [made.submit(f"{server.url}/a/b?q") for _ in range(20)]
    assert {len(job.result().content) for job in jobs} == {200_000}
    assert server.paths == ["/a/b?q", "/a/c?x=1"] * 20
    assert server.accepted < 10


async def test_json_is_sent_as_written_with_no_header_of_httpxs_own(dispatcher, serve):
    server, written = serve(), b'{"price": 1.10, "n": 1e2}'
    await fetch(dispatcher, {"url": server.url, "json": msgspec.Raw(written)})
    [request] = server.log
    assert request.body == written
    assert request.headers["user-agent"].startswith("sluiceway/")
    assert request.headers.keys() == {
        *("host", "user-agent", "accept", "accept-encoding"),
        *("content-type", "content-length", "x-request-id"),
    }


async def test_a_form_with_a_file_arrives_as_httpx_encodes_it(dispatcher, serve):
    server = serve()
    form = {"params": {"q": "a b"}, "data": {"k": "é"}, "files": {"f": bytes(range(256))}}
    request = httpx.Request("POST", server.url, **form)
    await fetch(dispatcher, request)
    [arrived] = server.log
    assert (arrived.path, arrived.body) == ("/?q=a+b", request.read())
    assert arrived.headers["content-type"] == request.headers["content-type"]


async def test_httpx_logs_the_programs_own_requests_but_no_job(dispatcher, serve, caplog):
    server = serve()
    with caplog.at_level(logging.INFO):
        await fetch(dispatcher, f"{server.url}/?key=of-a-job")
        async with httpx.AsyncClient(transport=PyreqwestTransport()) as client:
            await client.get(f"{server.url}/mine")
    assert "/mine" in caplog.text and "of-a-job" not in caplog.text


async def test_a_reply_is_freed_without_the_garbage_collector(dispatcher, serve):
    zipped = Reply(body=gzip.compress(b"hi"), headers={"content-encoding": "gzip"})
    server = serve(lambda r: Reply(302, headers={"location": "/b"}) if r.path == "/a" else zipped)
    gc.collect()
    gc.disable()
    try:
        kept = await fetch(dispatcher, f"{server.url}/a")
        alive = [each for each in gc.get_objects() if type(each) is httpx.Response]
    finally:
        gc.enable()
    assert [each for each in alive if each._request and each.url.port == server.port] == [kept]
