"""Runs by their files alone: their list, their status, their results and their comparison."""

import asyncio
import contextlib
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from scheduler.analysis.report import comparison
from scheduler.analysis.study import Study, speed_up
from scheduler.api import sockets
from scheduler.api.answers import LaneReport, StatusReport
from scheduler.api.control import Ending
from scheduler.api.plan import NEEDS_DECISION
from scheduler.api.snapshots import RunState
from scheduler.config.overrides import InForce
from scheduler.core.states import (
    BACKOFF,
    CANCELLED,
    FAILED,
    QUEUED,
    RUNNING,
    SUCCEEDED,
    UNKNOWN,
    State,
)
from scheduler.model.errors import InputError, MissingLog
from scheduler.model.exporting import LINE_FORMATS, STDOUT, Export
from scheduler.model.settings import lane_settings, settings_from
from scheduler.model.wording import counted
from scheduler.session.exports import saved_export, write_export, write_lines
from scheduler.session.load_exports import is_of_load_tests, write_samples
from scheduler.session.session import UNFINISHED_SCRIPT
from scheduler.session.standing import unknown_jobs
from scheduler.session.studies import study_file
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.load_tests import count_load_tests
from scheduler.store.recent import RecentRun, recent_runs
from scheduler.store.status import count_jobs, saved_status

_NOT_LIVE = "No process has the run open, so nothing starts until it is resumed."


class ListedRun(NamedTuple):
    """A line in the list of recent runs."""

    saved: RecentRun
    is_live: bool


class SavedChoices(NamedTuple):
    """What a run was last given, and keeps when it is resumed."""

    settings: dict[str, Any]
    export: Export | None
    picks: list[str]


class Comparison(NamedTuple):
    """One or two runs, with a row for each figure."""

    studies: list[Study]
    rows: list[list[str]]
    speed_up: float | None  # of the second over the first


async def list_runs(also: list[Path]) -> list[ListedRun]:
    """The live ones first, and then the newest."""
    runs = await asyncio.to_thread(recent_runs, also)
    listed = [ListedRun(run, await is_live(run.path)) for run in runs]
    return sorted(listed, key=lambda run: not run.is_live)


def saved_choices(path: Path) -> SavedChoices:
    with contextlib.closing(RunFile.read(path, check=False, even_in_part=True)) as file:
        export = saved_export(file)
        picks = file.meta(meta.PICKS) or (export.picks if export else [])
        return SavedChoices(file.meta(meta.SETTINGS), export, picks)


def compare(*paths: Path) -> Comparison:
    studies = [study_file(path) for path in paths]
    ratio = speed_up(*studies) if len(studies) == 2 else None
    return Comparison(studies, comparison(studies), ratio)


def export_run(path: Path, export: Export) -> Ending:
    """A run that has lost its latest records gives what it has, and says so."""
    with contextlib.closing(RunFile.read(path, even_in_part=True)) as file:
        total, left = count_jobs(file)
        is_of_tests = is_of_load_tests(file, export)
        if (lacks_log := file.lacks_log()) and total == left and not is_of_tests:
            raise MissingLog(path)
        leaves_tests_out = count_load_tests(file) and not is_of_tests and export.format != "html"
        is_printed = export.path == STDOUT
        notes = _print(file, export) if is_printed else []
    notes = notes if is_printed else write_export(path, export)
    if leaves_tests_out:
        notes.append("These are the run's jobs. For a load test's requests, add --load-test N.")
    if not lacks_log:
        return Ending(notes=notes)
    in_part = f"{MissingLog(path)}. Only the results from before them were exported."
    return Ending(NEEDS_DECISION, [*notes, in_part])


def _print(file: RunFile, export: Export) -> list[str]:
    if export.format != "html" and is_of_load_tests(file, export):
        return write_samples(file, export, sys.stdout.buffer)
    if export.format not in LINE_FORMATS:
        raise InputError(f"--out-format {export.format} needs --out")
    return write_lines(file, export, sys.stdout.buffer)


def status_of_saved(path: Path) -> StatusReport:
    """Of a run that is not live. Jobs that a crash left in flight count as waiting."""
    with contextlib.closing(RunFile.read(path, check=False)) as file:
        saved, settings = saved_status(file), settings_from(file.meta(meta.SETTINGS))
        is_in_part = file.meta(meta.SCRIPT_IS_UNFINISHED)
        temporaries = {(each.lane, each.field): each for each in file.meta(meta.TEMPORARIES)}
    settings = InForce(settings, temporaries, time.time()).as_settings()
    counts, lanes = saved.counts, []
    for lane in saved.lanes:
        rules, state = (
            lane_settings(settings, lane.name),
            _state(lane.counts, lane.paused or saved.paused),
        )
        waiting = _waiting(lane.counts)
        hold = (lane.hold or "") if waiting else ""
        lanes.append(LaneReport(lane.name, state, waiting, 0, rules.slots, rules.rates, hold))
    reasons = [_NOT_LIVE] if _waiting(counts) else []
    hold = saved.hold or next((each.waiting_for for each in lanes if each.waiting_for), "")
    if hold and _waiting(counts):
        reasons.append(f"When it stopped: {hold.rstrip('.')}.")
    if counts[RUNNING]:
        reasons.append(f"Its owner died with {counted(counts[RUNNING], 'job')} in flight.")
    if counts[UNKNOWN]:
        reasons.append(unknown_jobs(counts[UNKNOWN]))
    if is_in_part:
        reasons.append(UNFINISHED_SCRIPT)
    state = _state(counts, saved.paused)
    return StatusReport(
        state=state,
        live=False,
        waiting=_waiting(counts),
        active=0,
        succeeded=counts[SUCCEEDED],
        failed=counts[FAILED],
        cancelled=counts[CANCELLED],
        unknown=counts[UNKNOWN],
        seconds_left=0.0 if state == "finished" else None,
        waiting_for=" ".join(reasons) or "Nothing is waiting.",
        slots=settings.slots,
        rates=settings.rates,
        lanes=lanes,
    )


def _waiting(counts: Counter[State]) -> int:
    return counts[QUEUED] + counts[BACKOFF] + counts[RUNNING]


def _state(counts: Counter[State], is_paused: bool) -> RunState:
    if not _waiting(counts):
        return "held" if counts[UNKNOWN] else "finished"
    return "paused" if is_paused else "held"


async def is_live(path: Path) -> bool:
    try:
        _, writer = await sockets.connect(sockets.address_of(path))
    except OSError:
        return False
    writer.close()
    return True
