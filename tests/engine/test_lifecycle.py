"""Single races that the simulation reaches too seldom, and the engine with a real journal."""

import asyncio
import sqlite3

import pytest

from scheduler.core.attempt import Verdict
from scheduler.core.states import CANCELLED, SUCCEEDED, UNKNOWN
from scheduler.core.tokens import PLAIN
from scheduler.engine.engine import Engine
from scheduler.model.settings import Settings
from scheduler.model.spec import JobSpec
from scheduler.model.work import Outcome, Work
from scheduler.session.connections import Connections
from scheduler.session.session import Session
from tests.engine.virtual_time import VirtualLoop


class SlowSender:
    """Every job succeeds after a minute."""

    may_miss_cancel = False

    def sender_for(self, work):
        return self

    async def send(self, prepared, progress):
        progress.report_sent(0.01)
        await asyncio.sleep(60)
        return Outcome(Verdict.SUCCEEDED)


@pytest.fixture
def loop():
    made = VirtualLoop()
    yield made
    made.close()


def engine_with(loop, *timeouts):
    """An engine with one job for each timeout, and the list of their ends."""

    async def make():
        return Engine(Settings(), clock=loop.clock, senders=SlowSender())

    engine, ends = loop.run_until_complete(make()), []
    engine.on_end.append(lambda job, state, _: ends.append(state))
    for number, timeout in enumerate(timeouts):
        engine.add(Work(str(number), timeout=timeout), "default", 10, PLAIN)
    return engine, ends


def wait(loop, seconds):
    loop.run_until_complete(asyncio.sleep(seconds))


@pytest.mark.parametrize("stop", ["timeout", "abort"])
def test_a_listener_may_cancel_a_job_that_was_about_to_be_stopped(loop, stop):
    engine, ends = engine_with(loop, 5, 5)
    engine.on_end.append(lambda *_: engine.cancel(1))
    wait(loop, 1)
    if stop == "abort":
        engine.abort()
    wait(loop, 10)
    assert ends == [UNKNOWN, CANCELLED]
    assert (engine.core.limiter.active, engine.core.limiter.hold) == (0, None)


def test_a_listener_to_a_release_cannot_end_the_job_again(loop):
    engine, ends = engine_with(loop, 5)
    engine.on_release.append(lambda attempt: engine.cancel(attempt.job))
    wait(loop, 10)
    assert ends == [UNKNOWN, CANCELLED]  # It is given up, and only after its end was announced.


def test_an_hour_of_sleep_moves_the_dates_and_not_the_timeouts(loop):
    engine, ends = engine_with(loop, 100)
    wait(loop, 1)
    loop.asleep_for = 3600
    wait(loop, 60)
    assert ends == [SUCCEEDED]
    assert engine.wall(loop.time()) == pytest.approx(loop.clock.wall_now(), abs=0.001)


async def test_attempts_in_flight_when_recording_begins_are_recorded_whole():
    arrived, go = asyncio.Event(), asyncio.Event()

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        arrived.set()
        await go.wait()
        writer.write(b"HTTP/1.1 201 X\r\nconnection: close\r\ncontent-length: 5\r\n\r\nwhole")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        engine = Engine(Settings())
        spec = JobSpec(url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/")
        lane, job_size = engine.router.admit(spec)
        engine.add(Work("1", spec), lane, 10, job_size)
        await arrived.wait()
        run = Session.around(engine, Connections(engine), None)
        go.set()
        await engine.until(lambda: not engine.core.unfinished)
        await run.close()
        await engine.close()
    query = "SELECT status, body FROM states JOIN attempts ON attempts.serial = states.attempt"
    assert sqlite3.connect(run.file.path).execute(query).fetchall() == [(201, b"whole")]
