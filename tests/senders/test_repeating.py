"""What a load test sends with: a lane's token, transport and rule, without the batch sender."""

import contextlib
import gzip
import sys

import msgspec
import pytest

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.model.settings import Settings
from scheduler.model.spec import JobSpec
from scheduler.senders.http.repeating import Repeater
from tests.support.server import Reply

pytestmark = pytest.mark.parametrize("transport", ["pyreqwest", "httpx"])


@contextlib.asynccontextmanager
async def repeating(url, reuse=True, **settings):
    router, spec = Router(msgspec.convert(settings, Settings), Secrets(), {}), JobSpec(url=url)
    lane, _ = router.admit(spec)
    repeater = Repeater(router, http2=True, http2_without_tls=False, reuse=reuse)
    try:
        yield repeater.prepare(spec, lane)
    finally:
        await repeater.close()


async def test_a_refused_token_is_replaced_for_the_next_request(serve, transport):
    script = "import os; print(os.path.exists('seen')); open('seen', 'w')"
    server = serve(lambda r: Reply(200 if r.headers["authorization"] == "Bearer True" else 401))
    command = [sys.executable, "-c", script]
    async with repeating(server.url, transport=transport, token_command=command) as send:
        assert [(await send()).status for _ in range(3)] == [401, 200, 200]


async def test_the_rule_judges_the_status_and_the_decompressed_body(serve, transport):
    zipped = Reply(body=gzip.compress(b"fine"), headers={"content-encoding": "gzip"})
    replies = iter([zipped, Reply(body=b"log in"), Reply(500, b"fine")])
    url = serve(lambda _: next(replies)).url
    async with repeating(url, transport=transport, success={"text": "fine"}) as send:
        assert [await send() for _ in range(3)] == [(200, True), (200, False), (500, False)]


async def test_each_request_stands_alone(serve, transport):
    server = serve(lambda _: Reply(302, headers={"location": "/next", "set-cookie": "a=1"}))
    url = f"http://me:pw@127.0.0.1:{server.port}/"
    async with repeating(url, reuse=False, transport=transport) as send:
        assert [await send() for _ in range(3)] == [(302, None)] * 3
    assert (server.paths, server.accepted) == (["/"] * 3, 3)
    headers = server.log[-1].headers
    assert (headers["authorization"], headers.get("cookie")) == ("Basic bWU6cHc=", None)
    assert (next(iter(headers)) == "host") == (transport == "httpx")  # pyreqwest puts it last.
