import asyncio
import contextlib
import threading
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme
from redis import Redis

from sluiceway import BlockingDispatcher, Dispatcher
from tests.support.programs import (
    eventually,
    finish,
    job_file,
    lines_of,
    redis,
    sluiceway,
    start,
)
from tests.support.server import Reply, free_port, fullest


@pytest.fixture(scope="module")
def address():
    with redis(port := free_port(), "--requirepass", "hunter2"):
        yield f"redis://:hunter2@127.0.0.1:{port}/0"


@pytest.fixture(params=["local", "shared"])
async def pair(request, address):
    """Two handles on one set of limits."""
    async with contextlib.AsyncExitStack() as stack:

        async def make(**limits):
            if request.param == "local":
                return [await stack.enter_async_context(Dispatcher(**limits))] * 2
            shared = {"share": address, "share_as": request.node.name, **limits}
            return [await stack.enter_async_context(Dispatcher(**shared)) for _ in "12"]

        yield make


async def send(pair, url, count, **options):
    await asyncio.gather(*(pair[n % 2].submit(url, **options) for n in range(count)))


async def test_slots(pair, serve):
    server = serve(lambda _: Reply(delay=0.05))
    await send(await pair(lanes={"x": {"slots": 3}}), server.url, 30, lane="x")
    assert server.most_open == 3


@pytest.mark.parametrize("limit", [{"rates": ["10/300ms"]}, {"tokens": ["500/300ms"]}])
async def test_windows(pair, serve, limit):
    server = serve()
    await send(await pair(arrival_margin=5, **limit), server.url, 40, tokens=50)
    assert fullest(server.times, 0.3) <= 10


async def test_a_throttle_holds_everyone(pair, serve):
    server = serve(
        lambda _: Reply() if server.log[1:] else Reply(429, headers={"retry-after": 0.6})
    )
    await send(await pair(slots=1), server.url, 4)
    assert server.times[1] - server.times[0] >= 0.6


async def test_urgent_work_goes_before_another_machines_bulk(pair, serve):
    server = serve(lambda _: Reply(delay=0.05))
    bulk, urgent = await pair(slots=1)
    jobs = [bulk.submit(f"{server.url}/bulk") for _ in range(12)]
    await jobs[0]
    await asyncio.gather(
        *jobs, *(urgent.submit(f"{server.url}/urgent", priority=1) for _ in range(4))
    )
    assert "/urgent" not in server.paths[9:]


async def test_a_newcomer_is_told_and_a_change_reaches_everyone(address, caplog):
    shared = {"share": address, "share_as": "figures"}
    async with Dispatcher(slots=4, **shared) as first, Dispatcher(slots=9, **shared) as second:
        assert "slots 4 (this instance had slots 9)" in caplog.text
        second.set_limits(slots=2)
        while first._engine.settings.slots != 2:
            await asyncio.sleep(0.02)


async def test_nothing_starts_between_two_changes_of_what_is_shared(address, serve):
    server = serve(lambda _: Reply(delay=0.05))
    async with (
        Dispatcher(slots=1, share=address, share_as="narrow"),
        Dispatcher(slots=8, share=address, share_as="wide") as dispatcher,
    ):
        dispatcher.set_limits(share=None)
        await asyncio.sleep(0)  # It has begun to leave.
        dispatcher.set_limits(share=address, share_as="narrow")
        await send([dispatcher] * 2, server.url, 8)
    assert server.most_open == 1


async def test_a_script_that_never_entered_still_joins_before_it_sends(address, serve):
    server = serve(lambda _: Reply(delay=0.05))
    async with Dispatcher(slots=1, share=address, share_as="late"):
        dispatcher = Dispatcher(slots=8)
        dispatcher.set_limits(share=address, share_as="late")
        await send([dispatcher] * 2, server.url, 4)
        await dispatcher.__aexit__(None, None, None)
    assert server.most_open == 1


@pytest.mark.parametrize("mistake", ["hunter3@127.0.0.1:{port}/0", "hunter2@127.0.0.1:{port}?x=1"])
async def test_a_script_that_cannot_join_says_why_and_sends_nothing_until_it_can(
    address, serve, caplog, monkeypatch, mistake
):
    monkeypatch.setattr("scheduler.session.connections._TRY_AGAIN_AFTER", 0.05)
    server = serve()
    async with Dispatcher() as dispatcher:
        dispatcher.set_limits(share="redis://:" + mistake.format(port=urlsplit(address).port))
        job = dispatcher.submit(server.url)
        await asyncio.to_thread(eventually, lambda: "Nothing starts" in caplog.text)
        dispatcher.resume()
        await asyncio.wait([job], timeout=0.2)
        assert "last time that failed" in dispatcher.stats().waiting_for and not server.log
        dispatcher.set_limits(share=address, share_as="mended")
        assert (await job).status_code == 200
    assert caplog.text.count("Nothing starts") == 1
    assert "Traceback" not in caplog.text and "hunter" not in caplog.text


@pytest.mark.untraced
def test_four_processes_share_a_rate_fairly(address, serve):
    server = serve(lambda _: Reply(delay=0.02))
    options = ["--rate", "100/s", "--slots", 10, "--share", address, "--share-as", server.port]
    # Five busy processes delay each other's requests, so only a reply shows that one has arrived.
    Path("margin.toml").write_text("arrival_margin = 5")
    options += ["--config", "margin.toml"]
    files = [job_file([f"{server.url}/{n}"] * 200, f"{n}.jsonl") for n in range(4)]
    for process in [start("run", name, *options, "--out", f"o{name}") for name in files]:
        finish(process)
    assert len(server.log) == 800 and fullest(server.times, 1) <= 100 and server.most_open <= 10
    spans = [[r.time for r in server.log if r.path == f"/{n}"] for n in range(4)]
    shares = Counter(
        r.path for r in server.log if max(map(min, spans)) < r.time < min(map(max, spans))
    )
    assert min(shares.values()) > 0.8 * max(shares.values())


def test_a_killed_instances_slots_come_back(address, serve):
    release = threading.Event()
    server = serve(lambda request: Reply(body=[request.path == "/stuck" and release.wait(60)]))
    options = ["--slots", 2, "--share", address, "--share-as", "lease"]
    doomed = start("run", job_file([f"{server.url}/stuck"] * 2), *options)
    server.wait_for(2)
    doomed.kill()
    doomed.communicate()
    sluiceway("run", job_file([server.url]), *options)
    release.set()
    assert server.times[2] - server.times[1] > 4


def test_a_restart_of_redis_loses_no_job_and_breaks_no_limit(serve):
    server, port = serve(), free_port()
    options = ["--rate", "20/4s", "--share", f"redis://127.0.0.1:{port}"]
    with redis(port):
        # Different jobs, or the later process would begin by naming the earlier one's run.
        files = [job_file([f"{server.url}?{n}"] * 20, f"{n}.jsonl") for n in "ab"]
        processes = [start("run", name, *options) for name in files]
        server.wait_for(20)
        for process in processes:
            assert "to do" in process.stderr.readline()
    with redis(port):
        assert [len(lines_of(finish(process).out)) for process in processes] == [20, 20]
    assert (len(server.log), fullest(server.times, 4)) == (40, 20)


async def test_a_restart_does_not_forget_what_an_instance_used_before_it_left(serve):
    server, port = serve(), free_port()
    shared = {"rates": ["5/4s"], "share": f"redis://127.0.0.1:{port}"}
    async with contextlib.AsyncExitStack() as stack:
        with redis(port):
            staying = await stack.enter_async_context(Dispatcher(**shared))
            async with Dispatcher(**shared) as leaving:
                await send([leaving] * 2, server.url, 5)
        with redis(port):
            await send([staying] * 2, server.url, 5)
    assert (len(server.log), fullest(server.times, 4)) == (10, 5)


async def test_an_instance_that_slept_through_a_restart_holds_nobody_up(serve):
    server, port = serve(), free_port()
    share = f"redis://127.0.0.1:{port}"
    async with contextlib.AsyncExitStack() as stack:
        with redis(port):
            asleep = await stack.enter_async_context(Dispatcher(share=share))
            await asleep.submit(server.url)
            await asyncio.sleep(0.1)  # Its last report is on its way.
        # This loop is blocked until the newcomer has joined, so no call of the first one fails.
        with redis(port), BlockingDispatcher(share=share) as newcomer:
            async with asyncio.timeout(15):
                await asyncio.wrap_future(newcomer.submit(server.url))
                await asleep.submit(server.url)
    assert len(server.log) == 3


def test_tls_works_and_redis_gets_no_job_content(serve, tmp_path):
    authority, plain, secure = trustme.CA(), free_port(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path("site.pem")
    tls = ["--tls-port", secure, "--tls-cert-file", "site.pem", "--tls-key-file", "site.pem"]
    with redis(plain, *tls, "--tls-auth-clients", "no"), Redis(port=plain).monitor() as monitor:
        share = f"rediss://localhost:{secure}?ssl_ca_certs={tmp_path}/ca.pem"
        jobs = job_file([{"id": "private", "url": f"{serve().url}/private", "body": "private"}])
        sluiceway("run", jobs, "--share", share, "-H", "Authorization: private1")
        Redis(port=plain).echo("end")
        seen = "".join(iter(lambda: monitor.next_command()["command"], "ECHO end"))
    assert "EVALSHA" in seen and "private" not in seen
