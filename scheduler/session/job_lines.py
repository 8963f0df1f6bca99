"""What the table and the timeline show of jobs and attempts."""

from math import isnan

import numpy as np

from scheduler.analysis.attempts import KEPT
from scheduler.api.answers import (
    MOST_IN_A_CELL,
    MOST_IN_A_WHOLE_CELL,
    AttemptNames,
    JobLine,
    NewAttempts,
)
from scheduler.api.queries import JobPage
from scheduler.core.states import RUNNING, WAITING, State
from scheduler.model.arrays import ATTEMPT, GOOD
from scheduler.session.facts import NO_STATUS
from scheduler.session.job_texts import JobTexts, texts_of
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.system.clock import monotonic

_TEXTS_KEPT = 200


class JobLines:
    """Makes the table's lines. It remembers their texts, which are slow to read and mask."""

    def __init__(self, run: Session) -> None:
        self._run = run
        self._texts: dict[int, tuple[object, JobTexts]] = {}

    async def lines(self, query: JobPage) -> list[JobLine]:
        lines, slices = [], Slices()
        for job in query.jobs:
            if query.whole:
                texts = await texts_of(self._run, job, MOST_IN_A_WHOLE_CELL, query.columns, slices)
            else:
                texts = await self._short_texts(job, slices)
            lines.append(self._line(job, texts))
            await slices.give_way()
        return lines

    def _line(self, job: int, texts: JobTexts) -> JobLine:
        engine, facts, now = self._run.engine, self._run.recorder.facts, monotonic()
        table = engine.core.jobs
        state, waited, took = State(table.state[job]), facts.waited[job], facts.took[job]
        if state in WAITING:
            waited = max(round(now - table.since[job]), 1)
        elif state is RUNNING and (live := engine.in_flight.get(job)):
            took = now - live.attempt.started
        return JobLine(
            job=job,
            state=state,
            priority=table.priority[job],
            moved=facts.moved[job],
            lane=engine.core.lane_of(job).name,
            tries=table.tries[job],
            waited=None if isnan(waited) else waited,
            took=None if isnan(took) else took,
            status=None if facts.status[job] == NO_STATUS else facts.status[job],
            attempt=facts.attempt[job],
            **texts._asdict(),
        )

    async def _short_texts(self, job: int, slices: Slices) -> JobTexts:
        run, recorder = self._run, self._run.recorder
        run.require_job(job)
        state, sources = run.engine.core.jobs.state[job], len(recorder.recipes.sources)
        as_of = (state, recorder.facts.attempt[job], recorder.edits, sources)
        kept = self._texts.pop(job, None)
        if kept is None or kept[0] != as_of:
            kept = (as_of, await texts_of(run, job, MOST_IN_A_CELL, None, slices))
        self._texts[job] = kept
        if len(self._texts) > _TEXTS_KEPT:
            del self._texts[next(iter(self._texts))]
        return kept[1]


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
