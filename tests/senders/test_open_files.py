"""Runs under a low limit on open files, each in a process of its own."""

import asyncio
import contextlib
import json
import os
import sys

import pytest

from scheduler.model.spec import origin_of
from scheduler.senders.http import connections
from scheduler.senders.http.connections import Connections, Route
from scheduler.senders.http.options import ConnectionOptions
from scheduler.system.clock import monotonic
from tests.senders.raw_servers import listening
from tests.support.programs import ROOT, nginx

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs all of 127.0.0.0/8")

PROGRAM = """
import asyncio, collections, contextlib, json, os, resource, sys
from sluiceway import Dispatcher

async def main(transport, limit, slots, urls, hoards):
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    async with Dispatcher(transport=transport, slots=slots, retries=0) as made:
        hoard, kinds, most = [], collections.Counter(), 0
        with contextlib.suppress(OSError):
            while hoards:
                hoard.append(os.dup(1))

        def on_outcome(outcome):
            nonlocal most
            kinds[outcome.kind] += 1
            while hoard and kinds.total() >= 3:
                os.close(hoard.pop())
            if not hoard and kinds.total() % 10 == 0:
                most = max(most, len(os.listdir("/proc/self/fd")))

        made._engine.on_outcome.append(on_outcome)
        jobs = [made.submit({"url": url, "json": {}}) for url in urls]
    states = collections.Counter(job.state for job in jobs)
    print(json.dumps({"states": states, "kinds": kinds, "most": most}))

asyncio.run(main(**json.load(sys.stdin)))
"""


@pytest.fixture(params=["pyreqwest", "httpx"])
def run(request):
    async def in_child(urls, limit, slots, hoards=False):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-c", PROGRAM, env=env, **pipes
        )
        given = {"urls": urls, "limit": limit, "slots": slots, "hoards": hoards}
        out, said = await child.communicate(
            json.dumps(given | {"transport": request.param}).encode()
        )
        assert child.returncode == 0 and b"Traceback" not in said, said.decode()[-2000:]
        return json.loads(out)

    return in_child


async def keep_answering(reader, writer):
    while True:
        await reader.readuntil(b"{}")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")


async def test_idle_connections_to_many_hosts_are_bounded(run, tmp_path):
    hosts = [f"127.1.{n // 200}.{n % 200 + 1}" for n in range(250)]
    async with listening(keep_answering) as port:  # It holds the port while nginx takes it too.
        listens = "".join(f"listen {host}:{port};" for host in hosts)
        with nginx(tmp_path, server=f"{listens} return 200;"):
            found = await run([f"http://{host}:{port}/" for host in hosts], limit=256, slots=10)
    assert found["states"] == {"succeeded": 250}
    assert found["kinds"] == {"": 250}
    assert found["most"] < 100


async def test_slots_beyond_the_limit_on_open_files_wait_their_turn(run):
    async with listening(keep_answering) as port:
        found = await run([f"http://127.0.0.1:{port}/"] * 120, limit=100, slots=120)
    assert found["kinds"] == {"": 120}
    assert found["most"] < 90


async def test_a_post_that_finds_no_descriptor_is_sent_later(run):
    async with listening(keep_answering) as port:
        found = await run([f"http://127.0.0.1:{port}/"] * 2, limit=300, slots=1, hoards=True)
    assert found["states"] == {"succeeded": 2}
    assert found["kinds"] == {"connect": 3, "": 2}


@pytest.mark.parametrize(("hosts", "kept"), [(55, 16), (1, 55)])
async def test_a_first_wave_keeps_few_connections_unless_to_a_busy_host(monkeypatch, hosts, kept):
    monkeypatch.setattr(connections, "room_for_connections", lambda: 64)
    origins = [origin_of(f"http://127.0.0.1:{1 + n % hosts}") for n in range(55)]
    pool, routes = Connections(), [Route(ConnectionOptions(), origin, False) for origin in origins]
    leases = [await pool.borrow(route, contextlib.nullcontext) for route in routes]
    await pool.close()
    assert sum(lease.keeps for lease in leases) == kept


async def test_the_timeout_is_paused_while_waiting_for_a_connection(dispatcher, monkeypatch):
    waiting, room, real = asyncio.Event(), asyncio.Event(), Connections._wait_for_room

    async def wait_for_room(*arguments):
        waiting.set()
        await room.wait()
        await real(*arguments)

    monkeypatch.setattr(Connections, "_wait_for_room", wait_for_room)
    monkeypatch.setattr(Connections, "_has_room", lambda *_: room.is_set())
    async with listening(lambda reader, _: reader.read()) as port, dispatcher(retries=0) as made:
        engine = made._engine
        job = made.submit(f"http://127.0.0.1:{port}/", timeout=1)
        await waiting.wait()
        [live] = engine.in_flight.values()
        assert not list(engine.core.overdue(monotonic() + 100))
        room.set()
    assert job.state == "failed" and live.sent is not None
