"""`load` in the terminal."""

import asyncio
import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path

from scheduler.api.commands import StartLoadTest, StopLoadTest
from scheduler.api.control import Control
from scheduler.api.plan import INTERRUPTED, NEEDS_DECISION, Plan
from scheduler.api.queries import FinishedLoadTest, Snapshot
from scheduler.cli.console import (
    ProgressLine,
    catch_up,
    drop_output,
    interrupts,
    say,
    with_options,
)
from scheduler.cli.load_text import progress_in_words, record_text
from scheduler.model.errors import InputError
from scheduler.model.exporting import Export
from scheduler.model.load_record import LoadRecord
from scheduler.session.offline import export_run
from scheduler.session.opening import open_run


def load_in_terminal(plan: Plan, as_json: bool) -> int:
    export, plan.export = plan.export, None
    record, run_file, status = asyncio.run(_see_through(plan))
    try:
        print_result(record, as_json)
    finally:  # A full standard output is no reason to go without the report.
        if export and not _write_out(run_file, replace(export, load_tests=[record.number])):
            status = NEEDS_DECISION
    return status


def _write_out(run_file: Path, export: Export) -> bool:
    try:
        notes = export_run(run_file, export).notes
    except InputError as error:  # Its usual exit status would say that nothing was sent.
        say(f"error: {error}. The test is in {run_file}")
        return False
    for note in notes:
        say(note)
    return True


async def _see_through(plan: Plan) -> tuple[LoadRecord, Path, int]:
    """Also gives where the run file is by the end, and the exit status."""
    assert plan.load_test is not None
    control, stops = await open_run(plan), list[asyncio.Task[object]]()
    record: LoadRecord | None = None

    def stop() -> None:
        if record is not None:  # One press too many must not lose the result as the run closes.
            return
        if not stops:
            say("Letting the open requests finish. Press Ctrl+C again to abort them.")
        stops.append(asyncio.ensure_future(control.apply(StopLoadTest())))

    with contextlib.ExitStack() as until_closed:
        try:
            begun = await control.apply(StartLoadTest(plan.load_test))
            until_closed.enter_context(interrupts(stop))
            say(f"Loading {begun.text}. The run file is {await _path_of(control)}")
            for note in begun.notes:
                say(with_options(note))
            record = await _watch_to_the_end(control)
            await asyncio.gather(*stops)
            run_file = await _path_of(control)
        finally:
            ending = await control.close()
    for note in ending.notes:
        say(note)
    status = ending.exit_status or record.result.exit_status()
    return record, run_file, INTERRUPTED if stops else status


async def _path_of(control: Control) -> Path:
    return Path((await control.query(Snapshot())).path)


async def _watch_to_the_end(control: Control) -> LoadRecord:
    with contextlib.closing(ProgressLine()) as line:
        showing = asyncio.ensure_future(_show_progress(control, line))
        try:
            return await control.query(FinishedLoadTest())
        finally:
            showing.cancel()


async def _show_progress(control: Control, line: ProgressLine) -> None:
    async with contextlib.aclosing(control.watch()) as snapshots:
        async for snapshot in snapshots:
            if now := snapshot.load_test:
                line.show(now.fraction_done, *progress_in_words(now))


def print_result(record: LoadRecord, as_json: bool) -> None:
    """Whatever becomes of standard output, the verdict is seen, and sets the exit status."""
    if as_json or not os.path.sameopenfile(1, 2):
        say(str(record.verdict))
    catch_up()
    try:
        print(json.dumps(record.result.as_json()) if as_json else record_text(record), flush=True)
    except BrokenPipeError:
        drop_output()
