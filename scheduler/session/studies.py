"""Reading a run file for what `explain` and the report say. All of it may block."""

import contextlib
from array import array
from functools import partial
from pathlib import Path

import numpy as np

from scheduler.analysis.attempts import KEPT, AttemptLog
from scheduler.analysis.audit import audit
from scheduler.analysis.curves import overview
from scheduler.analysis.diagnosis import diagnose
from scheduler.analysis.failures import MOST_GROUPS, cause_of, group_failures
from scheduler.analysis.percentiles import Percentiles
from scheduler.analysis.study import Study
from scheduler.analysis.token_figures import TokenFigures
from scheduler.core.states import RUNNING, WAITING
from scheduler.model.failures import FailureGroup
from scheduler.session.stored_load_tests import records_of
from scheduler.store import meta
from scheduler.store.attempts import (
    latest_timings,
    limit_uses,
    settings_changes,
    successful_latencies,
    successful_streams,
)
from scheduler.store.errors import DamagedRunFile
from scheduler.store.failures import failure_of, failures
from scheduler.store.file import RunFile
from scheduler.store.plots import saved_history
from scheduler.store.results import total_charge
from scheduler.store.saved_run import saved_events
from scheduler.store.status import saved_status

_POINTS_IN_A_REPORT = 600


def study_file(path: Path) -> Study:
    with contextlib.closing(RunFile.read(path)) as file:
        return study(file)


def study(file: RunFile) -> Study:
    """Raises DamagedRunFile."""
    try:
        return _study(file)
    except DamagedRunFile:
        raise
    except ValueError as error:
        raise DamagedRunFile(file.path, error) from None


def failure_groups(file: RunFile, most: int = MOST_GROUPS) -> list[FailureGroup]:
    """Largest first. They are those that `Recorder.failure_groups` gives while the run is live."""
    jobs, causes = array("i"), array("i")
    for failure in failures(file):
        jobs.append(failure.job)
        causes.append(cause_of(failure.kind, failure.status, failure.message))
    return group_failures(np.array(jobs), np.array(causes), partial(failure_of, file), most)


def saved_latency(file: RunFile) -> Percentiles:
    latency = Percentiles()
    for chunk in successful_latencies(file):
        latency.add(chunk)
    return latency


def saved_token_figures(file: RunFile) -> TokenFigures:
    figures = TokenFigures()
    for chunk in successful_streams(file):
        figures.add([first for first, _ in chunk], [gap for _, gap in chunk])
    return figures


def _study(file: RunFile) -> Study:
    log, tallies = AttemptLog(), file.meta(meta.TALLIES)
    lanes: dict[str, int] = {}
    log.load(latest_timings(file, KEPT), lambda name: lanes.setdefault(name, len(lanes)))
    status = saved_status(file)
    has_ended = not any(status.counts[state] for state in (*WAITING, RUNNING))
    return Study(
        title=file.meta(meta.TITLE) or file.path.stem,
        counts={state.label: count for state, count in sorted(status.counts.items())},
        diagnosis=diagnose(log.rows(), log.phases, tallies, has_ended=has_ended),
        latency=saved_latency(file).summary(),
        tokens=saved_token_figures(file),
        tallies=tallies,
        charged=total_charge(file),
        failures=failure_groups(file),
        events=saved_events(file),
        audit=audit(limit_uses(file), list(settings_changes(file))),
        curves=overview(saved_history(file), _POINTS_IN_A_REPORT),
        experiments=records_of(file),
    )
