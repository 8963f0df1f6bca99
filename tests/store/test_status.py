"""What a run's file says of it once it is no longer live."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from scheduler.core import steering
from scheduler.core.states import FAILED, QUEUED, RUNNING, SUCCEEDED
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.session.session import Session
from scheduler.store import meta
from scheduler.store.errors import DamagedRunFile
from scheduler.store.file import RunFile
from scheduler.store.results import results
from scheduler.store.status import saved_status
from tests.support.adding import add_files
from tests.support.batch import JOBS, SLOTS, Batch
from tests.support.programs import job_file, sluiceway
from tests.support.server import Reply


def status():
    with contextlib.closing(RunFile.read(Path("r"))) as file:
        return saved_status(file)


async def test_each_lane_has_its_counts_and_says_whether_it_was_paused_or_held(serve):
    server = serve(lambda request: Reply(int(request.path[1:])))
    lanes = [("done", 200), ("done", 404), ("paused", 200), ("refused", 402), ("refused", 402)]
    jobs = job_file({"url": f"{server.url}/{code}", "lane": lane} for lane, code in lanes)
    run = await Session.create(settings_from({"slots": 1}), Path("r"))
    core = run.engine.core
    steering.set_paused(core, core.lane("paused", 0.0), True)
    await add_files(run, [Input.of(jobs)], ReadOptions())
    await run.engine.until(lambda: core.lane_named["refused"].limiter.hold and not core.running)
    await run.close()

    found = status()
    done, paused, refused = found.lanes
    assert done == ("done", {SUCCEEDED: 1, FAILED: 1}, False, None)
    assert paused == ("paused", {QUEUED: 1}, True, None)
    assert refused.counts == {QUEUED: 2} and "402" in refused.hold
    assert found[:3] == ({SUCCEEDED: 1, FAILED: 1, QUEUED: 3}, False, None)


def test_a_run_that_its_budget_stopped_is_held_until_it_is_given_more(serve):
    jobs = job_file([serve().url] * 3)
    sluiceway("run", jobs, "--price-request", 1, "--budget", 2, "--run-file", "r", status=3)
    assert "budget" in status().hold
    sluiceway("resume", "r", "--budget", 3)
    assert status()[:3] == ({SUCCEEDED: 3}, False, None)


def test_a_crashed_run_counts_what_was_in_flight(serve):
    Batch(serve, stop_at=5).crash()
    assert status().counts == {SUCCEEDED: 5, RUNNING: SLOTS, QUEUED: JOBS - 5 - SLOTS}


def test_damage_that_shows_while_reading_names_the_file():
    RunFile.create(Path("r")).close()
    with contextlib.closing(sqlite3.connect("r", isolation_level=None)) as db:
        db.execute("INSERT INTO meta VALUES ('paused_lanes', '7')")
        db.execute("DROP TABLE states")
    with contextlib.closing(RunFile.read(Path("r"), check=False)) as file:
        reads = (lambda: file.meta(meta.PAUSED_LANES), lambda: file.state(0))
        for read in (*reads, lambda: list(results(file))):
            with pytest.raises(DamagedRunFile, match=r"^r: the run file is damaged"):
                read()
