"""A Dask cluster that is lost, frozen or empty. Work that never started keeps its place."""

import asyncio
import contextlib
import signal
from collections import Counter
from pathlib import Path

import pytest

from scheduler.core.states import QUEUED, SUCCEEDED, UNKNOWN
from scheduler.model.settings import settings_from
from scheduler.model.spec import JobSpec
from scheduler.senders.dask import cluster, connection
from scheduler.session.actions import Operator
from scheduler.session.session import Session
from scheduler.system.clock import monotonic
from tests.senders.dask.serving import Dask
from tests.support.programs import eventually, finish, job_file, lines_of, start


@pytest.fixture
def served(monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    made = Dask()
    yield made
    if made.process.returncode is None:
        made.kill()


def counted_command(then=":"):
    return ["sh", "-c", f"echo $SLUICEWAY_JOB_ID >> '{Path('ran').absolute()}'; {then}"]


def ran():
    return Path("ran").read_text().split() if Path("ran").exists() else []


@contextlib.asynccontextmanager
async def run_on(served, **settings):
    run = await Session.create(settings_from({"workers": served.address, "slots": 4, **settings}))
    try:
        yield run
    finally:
        await run.close()


async def hold_of(run):
    core = run.engine.core
    async with asyncio.timeout(60):
        await run.engine.until(lambda: core.is_stuck(monotonic()) or not core.unfinished)
        await run.engine.until(lambda: not core.running)
    return " ".join(lane.limiter.hold or "" for lane in core.lanes)


async def resume_to_the_end(run):
    Operator(run.engine).resume()
    async with asyncio.timeout(60):
        await run.engine.until(lambda: not run.engine.core.unfinished)


async def test_a_lost_scheduler_holds_the_lane_and_resume_carries_on(served, monkeypatch):
    served.start(threads=4)
    async with run_on(served) as run:
        counts = run.engine.core.jobs.counts
        for number in range(300):
            run.add_one(JobSpec(command=counted_command("sleep 100" if 4 <= number < 8 else ":")))
        await asyncio.to_thread(eventually, lambda: len(ran()) == 8)
        with monkeypatch.context() as patch:
            patch.setattr(connection, "_CONNECT_TIMEOUT", 0.3, raising=False)
            served.kill()
            assert "Dask scheduler" in await hold_of(run)
        assert (counts[SUCCEEDED], counts[UNKNOWN], counts[QUEUED]) == (4, 4, 292)
        for job in range(40, 300):
            run.engine.cancel(job)
        served.start(threads=4)
        await resume_to_the_end(run)
        assert (counts[SUCCEEDED], counts[UNKNOWN]) == (36, 4)
    assert set(Counter(ran()).values()) == {1}


async def test_a_frozen_scheduler_holds_the_lane_and_costs_no_job(served, monkeypatch):
    served.start(threads=4)
    async with run_on(served, retries=0, timeout="100ms") as run:
        served.process.send_signal(signal.SIGSTOP)
        for _ in range(8):
            run.add_one(JobSpec(command=counted_command()))
        with monkeypatch.context() as patch:
            patch.setattr(connection, "_LONGEST_SILENCE", 0.5)
            assert "has not answered" in await hold_of(run)
        assert run.engine.core.jobs.counts[QUEUED] == 8
        served.process.send_signal(signal.SIGCONT)
        run.engine.configure(settings_from({"workers": served.address, "slots": 4}))
        await resume_to_the_end(run)
        assert run.engine.core.jobs.counts[SUCCEEDED] == len(ran()) == 8


async def test_waiting_for_a_worker_costs_no_job(served, monkeypatch):
    served.start()
    jobs = job_file([{"command": counted_command()}] * 6)
    owner = start("run", jobs, "--allow-commands", "--workers", served.address, "--run-file", "r")
    assert any("no workers" in line for line in owner.stderr)
    owner.send_signal(signal.SIGINT)
    assert not lines_of(finish(owner, 130).out)

    run = await Session.open(Path("r"), {"timeout": "100ms", "retries": 0})
    try:
        counts = run.engine.core.jobs.counts
        with monkeypatch.context() as patch:
            patch.setattr(cluster, "_LEAST_WAIT_FOR_WORKER", 0.5)
            assert "Dask has started nothing" in await hold_of(run)
        assert counts[QUEUED] == 6
        served.add_worker(threads=1)
        run.engine.configure(settings_from({"workers": served.address, "slots": 6}))
        await resume_to_the_end(run)
        assert counts[SUCCEEDED] == len(ran()) == 6
    finally:
        await run.close()


async def test_a_timeout_counts_from_when_a_worker_starts_the_job(served):
    served.start(threads=1)
    async with run_on(served, retries=0) as run:
        run.add_one(JobSpec(command=counted_command("sleep 2.2")))
        await asyncio.to_thread(eventually, ran)
        run.add_one(JobSpec(command=counted_command(), timeout=2))
        await hold_of(run)
        assert run.engine.core.jobs.counts[SUCCEEDED] == 2
