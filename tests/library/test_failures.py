"""Whatever work, a callback or a thread does, its job ends and its slot comes back."""

import asyncio
import concurrent.futures
import os
import signal
import sys
import threading
from pathlib import Path

import psutil
import pytest

from scheduler.system.threads import DaemonThreads
from sluiceway import BlockingDispatcher, Dispatcher, JobFailed

PATIENCE = 10


class Odd(BaseException):
    pass


class Unprintable(Exception):
    def __str__(self):
        raise ValueError("no words")


BARE = [GeneratorExit, KeyboardInterrupt, SystemExit, Odd, asyncio.CancelledError]


def raising(error):
    def work(*_):
        raise error

    return work


def raising_later(error):
    async def work():
        await asyncio.sleep(0)
        raise error

    return work


def assert_slot_is_free(dispatcher):
    assert dispatcher.submit(int).result(PATIENCE) == 0
    assert dispatcher.stats().active == 0


@pytest.mark.parametrize("make", [raising, raising_later])
@pytest.mark.parametrize("error", BARE)
def test_a_base_exception_in_work_fails_its_job_and_frees_its_slot(make, error):
    with BlockingDispatcher(slots=1) as dispatcher:
        failed = dispatcher.submit(make(error)).exception(PATIENCE)
        assert isinstance(failed, JobFailed) and isinstance(failed.__cause__, error)
        assert_slot_is_free(dispatcher)


@pytest.mark.parametrize("make", [raising, raising_later])
@pytest.mark.parametrize(
    ("error", "seen"), [(Unprintable, Unprintable), (StopIteration, RuntimeError)]
)
async def test_an_awkward_exception_reaches_whoever_awaits_the_job(make, error, seen):
    async with Dispatcher(slots=1) as dispatcher:
        with pytest.raises(seen):
            await dispatcher.submit(make(error))
        assert (dispatcher.stats().failed, dispatcher.stats().active) == (1, 0)


def test_a_generator_exit_from_an_awaited_future_ends_the_job():
    async def work():
        await asyncio.to_thread(raising(GeneratorExit))

    with BlockingDispatcher(slots=1) as dispatcher:
        assert "GeneratorExit" in str(dispatcher.submit(work).exception(PATIENCE))
        assert_slot_is_free(dispatcher)


def test_an_interrupt_in_a_coroutine_fails_its_job_and_leaves_the_loop():
    jobs = []

    async def main():
        async with Dispatcher(slots=1) as dispatcher:
            jobs.append(dispatcher.submit(raising_later(KeyboardInterrupt)))
            jobs.append(dispatcher.submit(asyncio.Event().wait))

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())
    assert [job.state for job in jobs] == ["failed", "cancelled"]


HANDLER = """
import asyncio, sys
class Odd(BaseException): pass
def plain(name):
    raise eval(name)
async def coroutine(name):
    raise eval(name)
async def sabotage(how):
    loop = asyncio.get_running_loop()
    loop.call_soon(sys.exit if how == "exit" else loop.stop)
    await asyncio.sleep(0.001)
    return how
class Unmakeable:
    def __init__(self):
        raise SystemExit(3)
"""


def with_handler(name):
    Path("handler.py").write_text(HANDLER)
    return BlockingDispatcher(slots=1, handler=f"handler.py:{name}")


@pytest.mark.parametrize("handler", ["plain", "coroutine"])
def test_a_base_exception_in_a_handler_fails_its_job(handler):
    with with_handler(handler) as dispatcher:
        for name in ("GeneratorExit", "KeyboardInterrupt", "Odd", "asyncio.CancelledError"):
            failed = dispatcher.submit({"input": name}).exception(PATIENCE)
            assert isinstance(failed, JobFailed) and name.split(".")[-1] in str(failed)
        assert_slot_is_free(dispatcher)


@pytest.mark.parametrize("how", ["exit", "stop"])
def test_a_handler_cannot_end_the_loop_that_handlers_share(how):
    with with_handler("sabotage") as dispatcher:
        assert [dispatcher.submit({"input": how}).result(PATIENCE) for _ in "12"] == [how] * 2


async def test_a_handler_that_exits_as_it_is_made_holds_its_lane():
    Path("handler.py").write_text(HANDLER)
    async with Dispatcher(handler="handler.py:Unmakeable") as dispatcher:
        job = dispatcher.submit({"input": 1})
        async with asyncio.timeout(PATIENCE):
            await dispatcher._engine.until(lambda: "SystemExit" in dispatcher.stats().waiting_for)
        job.cancel()


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_exiting_from_a_callback_ends_the_program_and_every_job(error):
    jobs, began, release = [], threading.Event(), threading.Event()

    async def main():
        async with Dispatcher(slots=2) as dispatcher:
            works = [lambda: began.set() or release.wait(), began.wait, *[release.wait] * 4]
            jobs.extend(dispatcher.submit(work, on_done=raising(error)) for work in works)

    try:
        with pytest.raises(error):
            asyncio.run(main())
    finally:
        release.set()
    assert [job.state for job in jobs] == ["cancelled", "succeeded", *["cancelled"] * 4]


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, Odd])
def test_exiting_from_a_blocking_callback_is_logged_and_the_work_goes_on(error, caplog):
    called = threading.Event()
    with BlockingDispatcher(slots=1) as dispatcher:
        dispatcher.pause()
        first = dispatcher.submit(int, on_done=raising(error))
        first.add_done_callback(raising(error))
        first.add_done_callback(lambda _: called.set())
        dispatcher.resume()
        assert called.wait(PATIENCE)
        assert_slot_is_free(dispatcher)
    assert [r.exc_info[0] for r in caplog.records if r.levelname == "ERROR"] == [error] * 2


def test_a_callback_that_would_block_the_dispatcher_is_refused(caplog):
    with BlockingDispatcher(slots=1) as dispatcher:
        dispatcher.pause()
        first, second = dispatcher.submit(int), dispatcher.submit(int)
        first.add_done_callback(lambda _: dispatcher.close())
        first.add_done_callback(lambda _: second.result())
        dispatcher.resume()
        assert second.result(PATIENCE) == 0
    assert caplog.text.count("RuntimeError: this call would block") == 2


@pytest.mark.skipif(sys.platform == "win32", reason="it sends this process a POSIX signal")
def test_ctrl_c_while_leaving_stops_commands_and_resolves_every_future():
    code = "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(60)"
    pid, ran = Path("pid"), []

    async def interrupt():
        while not (dispatcher._closing and pid.exists() and pid.read_text().endswith("\n")):
            await asyncio.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.Event().wait()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), BlockingDispatcher(slots=2) as dispatcher:
            works = [{"command": [sys.executable, "-c", code]}, interrupt, lambda: ran.append(1)]
            futures = [dispatcher.submit(work) for work in works]
    finally:
        signal.signal(signal.SIGINT, before)
    assert all(future.done() for future in futures) and not ran
    assert not psutil.pid_exists(int(pid.read_text()))


@pytest.mark.parametrize("round", range(10))
def test_calls_from_other_threads_return_or_raise_while_it_closes(round):
    dispatcher, futures = BlockingDispatcher(slots=2, max_queue=2), []
    everyone = threading.Barrier(6, timeout=PATIENCE)

    def keep_calling(call):
        everyone.wait()
        with pytest.raises(RuntimeError, match="has closed"):
            while True:
                call()

    def leave():
        everyone.wait()
        dispatcher.__exit__(ValueError, None, None)

    calls = [dispatcher.stats, dispatcher.join, *[lambda: futures.append(dispatcher.put(int))] * 2]
    threads = DaemonThreads()
    callers = [threads.submit(keep_calling, call) for call in calls]
    for caller in [*callers, threads.submit(leave), threads.submit(leave)]:
        caller.result(PATIENCE)
    threads.shutdown()
    assert all(future.done() for future in futures)


async def test_an_executor_that_is_shut_down_fails_the_jobs_that_it_drops_or_refuses():
    release, pool = threading.Event(), concurrent.futures.ThreadPoolExecutor(1)
    pool.submit(release.wait, PATIENCE)

    async def shut_down():
        pool.shutdown(wait=False, cancel_futures=True)
        release.set()

    async with Dispatcher(slots=2, executor=pool) as dispatcher:
        dropped, _, refused = map(dispatcher.submit, (int, shut_down, int))
    with pytest.raises(JobFailed, match="the executor cancelled it"):
        dropped.result()
    with pytest.raises(RuntimeError, match="after shutdown"):
        refused.result()


async def test_a_broken_executor_fails_its_jobs():
    with concurrent.futures.ThreadPoolExecutor(1, initializer=raising(OSError)) as pool:
        async with Dispatcher(slots=1, executor=pool) as dispatcher:
            for _ in "12":
                with pytest.raises(concurrent.futures.BrokenExecutor):
                    await dispatcher.submit(int)


@pytest.mark.parametrize("work", [int, {"command": [sys.executable, "-c", ""]}, {"input": "Odd"}])
async def test_work_that_gets_no_thread_is_retried_and_never_unknown(work, monkeypatch):
    Path("handler.py").write_text(HANDLER)
    async with Dispatcher(retries=1, handler="handler.py:plain") as dispatcher:
        starts = []
        dispatcher._engine.on_start.append(starts.append)
        with monkeypatch.context() as patch, pytest.raises(Exception, match="thread"):
            patch.setattr(threading.Thread, "start", raising(RuntimeError("can't start")))
            await dispatcher.submit(work)
        assert (len(starts), dispatcher.stats().failed, dispatcher.stats().active) == (2, 1, 0)


def test_a_call_made_after_the_threads_are_shut_down_still_resolves():
    threads = DaemonThreads()
    threads.shutdown()
    assert threads.submit(int).result(PATIENCE) == 0
