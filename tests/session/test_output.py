"""When a run's results file is written, and when it is left alone."""

import asyncio
import os
import threading
import time
from pathlib import Path

import pytest

from scheduler.api import commands, queries
from scheduler.api.plan import Plan
from scheduler.cli.running import run_in_terminal
from scheduler.model.exporting import Export
from scheduler.model.inputs import Input
from scheduler.session import output
from scheduler.session.opening import open_run
from tests.support.batch import JOBS, SLOTS, Batch
from tests.support.live import status
from tests.support.programs import job_file, sluiceway

OUT = Path("out.csv")


async def finish_in_a_window():
    control = await open_run(Plan(run_file=Path("r"), reopen=True, in_window=True))
    await control.apply(commands.Resume())
    if (await control.query(queries.Stopped())).is_on_trial:
        await control.apply(commands.GoAhead())
        await control.query(queries.Stopped())
    await control.close()


@pytest.mark.parametrize("stop_at", [20, JOBS - SLOTS])
async def test_the_file_that_a_dead_owner_owed_is_written(serve, stop_at):
    await asyncio.to_thread(Batch(serve, stop_at).crash, "r", "--out", OUT)
    await finish_in_a_window()
    assert OUT.read_text().count("succeeded") == JOBS - SLOTS


@pytest.mark.parametrize("has_died", [True, False])
async def test_a_file_that_is_no_longer_the_runs_is_left_alone(serve, has_died):
    batch = Batch(serve)
    if has_died:
        batch.crash("r", "--out", OUT)
    else:
        sluiceway("run", batch.file, "--run-file", "r", "--out", OUT, "--trial", 1, status=3)
    OUT.write_text("of a later run")
    os.utime(OUT, (time.time() + 60,) * 2)
    batch.go.set()
    await finish_in_a_window()
    assert OUT.read_text() == "of a later run"


async def test_a_run_is_live_and_not_finished_until_its_file_is_whole(serve, monkeypatch):
    writing, go, write = threading.Event(), threading.Event(), output.write_export

    def slowly(*arguments):
        writing.set()
        return go.wait(30) and write(*arguments)

    monkeypatch.setattr(output, "write_export", slowly)
    jobs = [Input.of(job_file([serve().url]))]
    plan = Plan(jobs, run_file=Path("r"), start=True, export=Export(OUT))
    terminal = asyncio.ensure_future(run_in_terminal(plan))
    await asyncio.to_thread(writing.wait, 30)
    meanwhile = await asyncio.to_thread(status, "r")
    go.set()
    assert (meanwhile["state"], meanwhile["live"], meanwhile["succeeded"]) == ("running", True, 1)
    assert await terminal == 0 and OUT.exists()
