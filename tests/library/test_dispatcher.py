import asyncio
import concurrent.futures
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from sluiceway import BlockingDispatcher, Dispatcher, QueueFull, Retry, Throttled, current_job
from tests.support.programs import ROOT
from tests.support.server import Reply


async def test_priorities_pause_and_limits():
    order = []
    async with Dispatcher(slots=5) as dispatcher:
        dispatcher.pause()
        jobs = [dispatcher.submit(lambda n=n: order.append(n) or n) for n in range(5)]
        jobs[3].reprioritize(1)
        jobs[1].cancel()
        dispatcher.set_limits(slots=1, rates=["100/min"])
        assert (dispatcher.stats().active, dispatcher.stats().queued) == (0, 4)
        dispatcher.resume()
        assert await jobs[4] == 4
    assert order == [3, 0, 2, 4]


async def test_50_slots_run_50_threads():
    everyone = threading.Barrier(50, timeout=30)
    async with Dispatcher(slots=50) as dispatcher:
        jobs = [dispatcher.submit(everyone.wait) for _ in range(50)]
    assert sorted(job.result() for job in jobs) == list(range(50))


@pytest.mark.parametrize(("slots", "count"), [(5, 50), (10, 10), (500, 500)])
async def test_the_server_sees_exactly_the_slots(serve, slots, count):
    together = threading.Barrier(slots, timeout=60)
    server = serve(lambda _: Reply(body=[together.wait()]))
    async with Dispatcher(slots=slots) as dispatcher:
        await asyncio.gather(*(dispatcher.submit(server.url) for _ in range(count)))
    assert (server.most_open, len(server.log)) == (slots, count)


async def test_the_queue_is_bounded():
    async with Dispatcher(slots=1, max_queue=2) as dispatcher:
        dispatcher.submit(int)
        dispatcher.submit(int)
        with pytest.raises(QueueFull):
            dispatcher.submit(int)
        jobs = await asyncio.gather(*(dispatcher.put(int) for _ in range(20)))
    assert [job.result() for job in jobs] == [0] * 20


async def test_a_late_thread_keeps_its_slot_and_its_reply_is_dropped():
    release = threading.Event()
    async with Dispatcher(slots=1) as dispatcher:
        late, after = (
            dispatcher.submit(release.wait, timeout=0.05),
            dispatcher.submit(release.is_set),
        )
        with pytest.raises(TimeoutError):
            await late
        assert (dispatcher.stats().active, after.state) == (1, "queued")
        release.set()
        assert await after
        assert dispatcher.stats().late_replies == 1


async def test_work_can_fail_ask_for_a_retry_or_signal_throttling():
    async def moody():
        attempt = current_job().attempt
        if attempt < 3:
            raise Throttled(retry_after=0.01) if attempt == 1 else Retry()
        return attempt

    async with Dispatcher(retries=1) as dispatcher:
        bad, good = dispatcher.submit(lambda: 1 / 0), dispatcher.submit(moody)
        with pytest.raises(ZeroDivisionError):
            await bad
        assert await good == 3


def test_the_blocking_twin_from_many_threads():
    with (
        BlockingDispatcher(slots=3, max_queue=4) as dispatcher,
        concurrent.futures.ThreadPoolExecutor(8) as pool,
    ):
        futures = list(pool.map(lambda n: dispatcher.put(lambda: n * n), range(40)))
    assert [future.result() for future in futures] == [n * n for n in range(40)]


async def test_any_executor_can_do_the_work():
    with concurrent.futures.ThreadPoolExecutor(1, "mine") as pool:
        async with Dispatcher(executor=pool) as dispatcher:
            assert (await dispatcher.submit(threading.current_thread)).name.startswith("mine")


def script(text, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return subprocess.run([sys.executable, "-c", text], capture_output=True, text=True)


def test_the_library_needs_no_qt(monkeypatch):
    assert (
        script(
            "import sys; from sluiceway import Dispatcher; print('PySide6' in sys.modules)",
            monkeypatch,
        ).stdout
        == "False\n"
    )


def test_a_module_that_hides_ours_is_named(monkeypatch):
    Path("scheduler.py").touch()
    assert "scheduler.py hides" in script("import sluiceway", monkeypatch).stderr


async def test_leaving_waits_for_what_a_callback_submits():
    later = []
    async with Dispatcher() as dispatcher:
        dispatcher.submit(int, on_done=lambda _: later.append(dispatcher.submit(str)))
    assert later[0].result() == ""


def test_a_running_future_cannot_be_cancelled_and_a_queued_one_can():
    began, release = threading.Event(), threading.Event()
    with BlockingDispatcher(slots=1) as dispatcher:
        running = dispatcher.submit(lambda: began.set() or release.wait(30))
        queued = dispatcher.submit(began.clear)
        began.wait(30)
        assert (running.cancel(), queued.cancel()) == (False, True)
        release.set()
    assert running.result() and began.is_set()
