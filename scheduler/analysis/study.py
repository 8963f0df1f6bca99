"""Everything that `explain` and the report say, worked out from a run file alone."""

import contextlib
import sqlite3
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec

from scheduler.analysis.attempts import AttemptLog
from scheduler.analysis.audit import AuditLine, audit
from scheduler.analysis.diagnosis import diagnose
from scheduler.analysis.failures import FailureGroup, FailureGroups
from scheduler.analysis.percentiles import Percentiles
from scheduler.analysis.tallies import Tallies
from scheduler.core.budget import Charge
from scheduler.core.states import FAILED, UNKNOWN, State
from scheduler.model.diagnosis import Diagnosis
from scheduler.model.errors import InputError
from scheduler.model.events import Event
from scheduler.model.history import History
from scheduler.model.load_result import LoadResult, stored_results
from scheduler.store.file import RunFile
from scheduler.store.results import error_of_job, total_charge


@dataclass(slots=True)
class Study:
    title: str
    counts: dict[str, int]
    diagnosis: Diagnosis
    latency: dict[str, float | None]
    tallies: Tallies
    charged: Charge
    failures: list[tuple[int, str, FailureGroup]]  # count, and the id of one job
    events: list[Event]
    audit: list[AuditLine]
    history: History
    experiments: list[LoadResult]

    @property
    def throughput(self) -> float:
        working = self.diagnosis.seconds - self.tallies.binding.get("paused", 0)
        return self.counts.get("succeeded", 0) / max(working, 1e-3)

    def as_json(self) -> dict[str, Any]:
        lines = [line._asdict() for line in self.audit]
        return asdict(self.diagnosis) | {
            "jobs": self.counts,
            "latency": self.latency,
            "audit": lines,
        }


def speed_up(before: Study, after: Study) -> float | None:
    """By jobs done per second, so that runs of different sizes can be compared."""
    return after.throughput / before.throughput if before.throughput else None


def saved_history(file: RunFile) -> tuple[History, Tallies]:
    data = file.meta("history")
    tallies = msgspec.convert(file.meta("tallies", {}), Tallies)
    return History.from_bytes(data) if data else History(), tallies


def successful_latencies(file: RunFile) -> Percentiles:
    latency = Percentiles()
    rows = file.db.execute("SELECT ended - started FROM attempts WHERE verdict = 'SUCCEEDED'")
    while chunk := rows.fetchmany(50_000):
        latency.add([took for (took,) in chunk])
    return latency


def study_file(path: Path) -> Study:
    """May block."""
    with contextlib.closing(RunFile.read(path)) as file:
        try:
            return study(file)
        except (sqlite3.Error, ValueError) as error:
            raise InputError(f"{path}: the run file is damaged ({error})") from None


def study(file: RunFile) -> Study:
    """May block."""
    db, log = file.db, AttemptLog()
    lanes: dict[str, int] = {}
    log.load(db, lambda name: lanes.setdefault(name, len(lanes)))
    history, tallies = saved_history(file)
    states = "SELECT coalesce(state, 1), count(*) FROM jobs LEFT JOIN states USING (job) GROUP BY 1"
    groups, sizes = FailureGroups(), Counter[int]()
    examples: dict[int, str] = {}
    for id, state, note, kind, message, status in db.execute(
        "SELECT j.id, s.state, s.note, a.kind, a.message, a.status FROM states s JOIN jobs j"
        " USING (job) LEFT JOIN attempts a ON a.serial = s.attempt WHERE s.state IN (?, ?)",
        (int(FAILED), int(UNKNOWN)),
    ):
        error = error_of_job(state, note, kind, message) or {"kind": "", "message": ""}
        number = groups.number_of(error["kind"], status, error["message"])
        sizes[number] += 1
        examples.setdefault(number, id)
    return Study(
        title=file.meta("title", file.path.stem),
        counts={State(state).label: count for state, count in db.execute(states)},
        diagnosis=diagnose(log.rows(), log.phases, tallies),
        latency=successful_latencies(file).summary(),
        tallies=tallies,
        charged=total_charge(file),
        failures=[(size, examples[n], groups.groups[n]) for n, size in sizes.most_common()],
        events=[Event(*row) for row in db.execute("SELECT time, kind, text FROM events")],
        audit=audit(db),
        history=history,
        experiments=stored_results(file.meta("experiments", [])),
    )
