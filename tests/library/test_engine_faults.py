"""A fault in what the engine calls is logged, and costs no slot, timer or waiter."""

import asyncio
from unittest.mock import Mock

import pytest

from scheduler.engine import connectivity
from scheduler.engine.journal import Journal
from scheduler.engine.shared.link import Link
from scheduler.system.clock import monotonic
from sluiceway import Dispatcher
from tests.support.programs import redis
from tests.support.server import free_port

PATIENCE = 10


class Broken(BaseException):
    pass


def fail(*_):
    raise ValueError("planted")


def errors(caplog):
    return [r.getMessage() for r in caplog.records if r.levelname == "ERROR"]


@pytest.fixture
async def dispatcher():
    made = await Dispatcher(slots=1, rates=["1/5ms"], arrival_margin="1ms").__aenter__()
    yield made
    await asyncio.wait_for(made.__aexit__(ValueError, None, None), PATIENCE)


def journal_of(dispatcher):
    journal = dispatcher._engine.journal = Mock(Journal)
    journal.started.side_effect = lambda live, then: then and then(live)
    journal.finished.side_effect = lambda live, outcome, decision, then: then()
    return journal


async def all_run(dispatcher, **options):
    jobs = [dispatcher.submit(int, **options) for _ in range(3)]
    await asyncio.wait_for(dispatcher.join(), PATIENCE)
    return [job.result() for job in jobs] == [0] * 3 and dispatcher.stats().active == 0


async def held(dispatcher):
    engine = dispatcher._engine
    async with asyncio.timeout(PATIENCE):
        await engine.until(lambda: engine.core.is_stuck(monotonic()))
    assert dispatcher.stats().active == 0
    return dispatcher.stats().waiting_for


@pytest.mark.parametrize("error", [ValueError, Broken])
@pytest.mark.parametrize("event", ["start", "outcome", "release", "end", "configure"])
async def test_a_listener_that_raises_is_logged_once_and_the_rest_go_on(
    dispatcher, caplog, event, error
):
    listeners, later = getattr(dispatcher._engine, f"on_{event}"), Mock()
    listeners[:0] = [Mock(side_effect=error), later]
    dispatcher.set_limits(retries=1)
    assert await all_run(dispatcher) and later.called
    assert errors(caplog) == ["A listener failed"]


async def test_a_condition_that_raises_fails_only_its_own_waiter(dispatcher, caplog):
    waiter = asyncio.create_task(dispatcher._engine.until(Mock(side_effect=[False, ValueError])))
    await asyncio.sleep(0)
    assert await all_run(dispatcher)
    assert isinstance(waiter.exception(), ValueError) and len(errors(caplog)) == 1


@pytest.mark.parametrize("repeatable", [True, False])
async def test_nothing_is_sent_if_its_start_cannot_be_recorded(dispatcher, caplog, repeatable):
    journal, work = journal_of(dispatcher), Mock(spec=int, return_value=7)
    working, journal.started.side_effect = journal.started.side_effect, fail
    job = dispatcher.submit(work, repeatable=repeatable)
    assert "recording the run failed (ValueError: planted)" in await held(dispatcher)
    assert (work.call_count, job.state, len(errors(caplog))) == (0, "queued", 1)
    journal.started.side_effect = working
    dispatcher.resume()
    assert (await job, work.call_count) == (7, 1)


async def test_a_result_that_cannot_be_recorded_is_delivered_and_holds_the_rest(dispatcher):
    journal_of(dispatcher).finished.side_effect = fail
    first, second = dispatcher.submit(int), dispatcher.submit(int)
    assert "planted" in await held(dispatcher)
    assert (first.result(), second.state) == (0, "queued")
    assert "planted" in dispatcher._engine.faults.unrecorded


@pytest.mark.parametrize("call", ["added", "states_changed", "places_changed", "settings_changed"])
async def test_a_change_that_cannot_be_recorded_holds_the_run(dispatcher, caplog, call):
    getattr(journal_of(dispatcher), call).side_effect = fail
    kept, dropped = dispatcher.submit(int), dispatcher.submit(int)
    assert kept.reprioritize(1) and dropped.cancel()
    dispatcher.set_limits(retries=1)
    assert "planted" in await held(dispatcher)
    assert errors(caplog) == ["Recording the run failed"]


@pytest.mark.parametrize("call", ["noted", "pumped"])
async def test_a_note_that_cannot_be_recorded_stops_nothing(dispatcher, caplog, call):
    getattr(journal_of(dispatcher), call).side_effect = fail
    dispatcher.resume()
    assert await all_run(dispatcher) and len(errors(caplog)) == 1


async def test_a_fault_in_preparing_a_start_keeps_the_job(dispatcher, monkeypatch):
    job = dispatcher.submit(int)
    with monkeypatch.context() as patch:
        patch.setattr(type(dispatcher._engine.router), "config", fail)
        assert "planted" in await held(dispatcher)
    dispatcher.resume()
    assert await job == 0


async def test_a_fault_in_judging_a_result_ends_its_job(dispatcher, monkeypatch):
    monkeypatch.setattr(dispatcher._engine.core.outcomes, "decide", fail)
    job, _ = dispatcher.submit(int), dispatcher.submit(int)
    assert "planted" in await held(dispatcher) and job.state == "unknown"


async def test_an_attempt_cancelled_before_its_first_step_goes_back_to_the_queue(dispatcher):
    engine = dispatcher._engine
    job = dispatcher.submit(int)
    before = asyncio.all_tasks()
    engine.pump()
    [task] = asyncio.all_tasks() - before
    task.cancel()
    assert await asyncio.wait_for(job, PATIENCE) == 0 and dispatcher.stats().active == 0


async def test_work_goes_on_if_the_network_check_dies(dispatcher, caplog, monkeypatch):
    monkeypatch.setattr(connectivity, "_accepts", fail)
    engine = dispatcher._engine
    engine.connectivity.saw_answer_from("127.0.0.1", free_port())
    engine.core.outcomes.network.saw_life()
    engine.connectivity.woke(60)
    assert await all_run(dispatcher) and errors(caplog) == ["Checking the network failed"]


async def test_a_fault_in_sharing_limits_holds_the_run_until_it_is_resumed(caplog, monkeypatch):
    async def dies(*_):
        fail()

    monkeypatch.setattr(Link, "listen", dies)
    with redis(port := free_port()):
        async with Dispatcher(slots=1, share=f"redis://127.0.0.1:{port}") as dispatcher:
            with monkeypatch.context() as patch:
                patch.setattr(Link, "call", dies)
                job = dispatcher.submit(int)
                assert "through Redis failed" in await held(dispatcher)
            dispatcher.resume()
            assert await asyncio.wait_for(job, PATIENCE) == 0
    assert "Listening for news from Redis failed" in errors(caplog)
