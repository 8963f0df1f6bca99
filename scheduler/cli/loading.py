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
from scheduler.model.load_record import LoadRecord
from scheduler.session.offline import export_run
from scheduler.session.opening import open_run


def load_in_terminal(plan: Plan, as_json: bool) -> int:
    export, plan.export = plan.export, None
    record, run_file, is_interrupted = asyncio.run(_see_through(plan))
    print_result(record, as_json)
    if export:
        try:
            notes = export_run(run_file, replace(export, load_tests=[record.number])).notes
        except InputError as error:  # Its usual exit status would say that nothing was sent.
            say(f"error: {error}. The test is in {run_file}")
            return NEEDS_DECISION
        for note in notes:
            say(note)
    return INTERRUPTED if is_interrupted else record.result.exit_status()


async def _see_through(plan: Plan) -> tuple[LoadRecord, Path, bool]:
    assert plan.load_test is not None
    control, stops = await open_run(plan), list[asyncio.Task[object]]()

    def stop() -> None:
        if not stops:
            say("Letting the open requests finish. Press Ctrl+C again to abort them.")
        stops.append(asyncio.ensure_future(control.apply(StopLoadTest())))

    try:
        begun = await control.apply(StartLoadTest(plan.load_test))
        with interrupts(stop), contextlib.closing(ProgressLine()) as line:
            run_file = Path((await control.query(Snapshot())).path)
            say(f"Loading {begun.text}. The run file is {run_file}")
            for note in begun.notes:
                say(with_options(note))
            showing = asyncio.ensure_future(_show_progress(control, line))
            try:
                record = await control.query(FinishedLoadTest())
            finally:
                showing.cancel()
            await asyncio.gather(*stops)
    finally:
        ending = await control.close()
    for note in ending.notes:
        say(note)
    return record, run_file, bool(stops)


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
