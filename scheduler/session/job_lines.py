"""What the table and the timeline show of jobs and attempts."""

from math import isnan

import numpy as np

from scheduler.analysis.attempts import KEPT
from scheduler.api.answers import AttemptNames, JobLine, NewAttempts
from scheduler.core.states import RUNNING, SUCCEEDED, WAITING, State
from scheduler.model.arrays import ATTEMPT, GOOD
from scheduler.model.spec import decode_spec
from scheduler.session.facts import NO_STATUS
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

_NAMES_KEPT = 2000


class JobLines:
    """Makes the table's lines. It remembers ids and requests, which are slow to read and mask."""

    def __init__(self, run: Session) -> None:
        self._run = run
        self._names: dict[int, tuple[str, str]] = {}
        self._edits = 0

    def page(self, jobs: list[int], *, whole: bool = False) -> list[JobLine]:
        if self._edits != self._run.recorder.edits or len(self._names) > _NAMES_KEPT:
            self._names, self._edits = {}, self._run.recorder.edits
        return [self._line(job) for job in jobs]

    def _line(self, job: int) -> JobLine:
        id, request = self._names.get(job) or self._read_names(job)
        engine, facts, now = self._run.engine, self._run.recorder.facts, monotonic()
        table = engine.core.jobs
        state, waited, took = State(table.state[job]), facts.waited[job], facts.took[job]
        if state in WAITING:
            waited = max(round(now - table.since[job]), 1)
        elif state is RUNNING and (live := engine.in_flight.get(job)):
            took = now - live.attempt.started
        return JobLine(
            job=job,
            id=id,
            state=state,
            is_flagged=state is SUCCEEDED and bool(facts.flagged[job]),
            priority=table.priority[job],
            moved=facts.moved[job],
            lane=engine.core.lane_of(job).name,
            tries=table.tries[job],
            waited=None if isnan(waited) else waited,
            took=None if isnan(took) else took,
            status=None if facts.status[job] == NO_STATUS else facts.status[job],
            request=request,
        )

    def _read_names(self, job: int) -> tuple[str, str]:
        row = self._run.row_of(job)
        request = self._run.showable(decode_spec(row.spec).summary()[:600])[:200]
        names = self._names[job] = (" ".join(row.id.split()), " ".join(request.split()))
        return names


def new_attempts(run: Session, seen: int) -> NewAttempts:
    engine, log, now = run.engine, run.recorder.observed.attempts, monotonic()
    rows = log.rows()
    ended = rows[len(rows) - min(max(log.total - seen, 0), len(rows), KEPT) :].copy()
    serials = ended["serial"].tolist() if log.phases else ()
    phases = {serial: list(log.phases[serial]) for serial in serials if serial in log.phases}
    running = []
    for live in engine.in_flight.values():
        attempt, start, spec = live.attempt, live.sent or live.attempt.started, live.work.spec
        first_byte = (live.first_byte or now) - start if spec and spec.url else -1
        place = (attempt.serial, attempt.job, attempt.lane.number, attempt.slot)
        times = (engine.wall(start), start - live.queued, first_byte, now - start, 0)
        running.append((*place, *times, 0, GOOD))
    return NewAttempts(log.total, KEPT, ended, phases, np.array(running, ATTEMPT))


def attempt_names(run: Session, job: int, serial: int) -> AttemptNames:
    attempt = run.file.attempt(serial)
    return AttemptNames(run.row_of(job).id, attempt.worker if attempt else "")
