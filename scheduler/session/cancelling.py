"""Cancelling many jobs, and taking that back. Hold starts meanwhile.

Undo must never be what sends a request twice. So it leaves a job cancelled if it was unknown, or
had been sent and is unsafe to repeat, or has had another attempt since. A job that redirects had
led somewhere goes on from there, and one that was backing off waits out the rest of its time.
"""

import asyncio
import contextlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scheduler.api.control import Receipt
from scheduler.api.selections import Jobs
from scheduler.core.states import BACKOFF, CANCELLED, QUEUED, RUNNING, UNKNOWN, WAITING
from scheduler.engine.attempt import LiveAttempt
from scheduler.model.wording import counted
from scheduler.model.work import Hop
from scheduler.session.actions import Operator
from scheduler.session.columns import chunks_by_lane, values_of
from scheduler.session.session import Session
from scheduler.session.undo import Done

_WAIT_FOR_STOPS = 5.0
_BYTES_OF_A_HOP = 500


@dataclass(frozen=True)
class Cancelling:
    """A cancel, as a step to undo. The arrays are of the jobs that it applied to."""

    run: Session
    jobs: Jobs
    attempt: NDArray[np.int64]  # the serial of each one's latest
    backoff_until: NDArray[np.float64]
    in_doubt: NDArray[np.bool_]
    hops: dict[int, Hop]

    @property
    def title(self) -> str:
        return _title(self.jobs)

    @property
    def size(self) -> int:
        arrays = (self.jobs, self.attempt, self.backoff_until, self.in_doubt)
        return sum(each.nbytes for each in arrays) + _BYTES_OF_A_HOP * len(self.hops)

    async def reverse(self, verb: str) -> Done:
        run, operator = self.run, Operator(self.run.engine)
        table, is_back = run.engine.core.jobs, np.zeros(len(self.jobs), bool)
        with operator.holding_starts("jobs are being put back"):
            await self._let_them_stop()
            is_as_left = values_of(run.recorder.facts.attempt, self.jobs) == self.attempt
            async for chunk in chunks_by_lane(table, self.jobs):
                is_cancelled = values_of(table.state, self.jobs[chunk]) == CANCELLED
                chunk = chunk[is_cancelled & is_as_left[chunk] & ~self.in_doubt[chunk]]
                self._put_back(self.jobs[chunk], self.backoff_until[chunk])
                is_back[chunk] = True
        back, states = self.jobs[is_back], values_of(table.state, self.jobs)
        stays = ~is_back & ((states == CANCELLED) | ((states == RUNNING) & is_as_left))
        in_doubt = int(np.count_nonzero(stays & (self.in_doubt | ~is_as_left)))
        stopping = int(np.count_nonzero(stays)) - in_doubt
        others = len(self.jobs) - len(back) - in_doubt - stopping
        parts = [f"{verb} the {self.title}" if len(back) else f"The {self.title} stands"]
        if in_doubt:
            parts.append(f"{in_doubt:,} may have taken effect, and will not be sent again")
        if stopping:
            parts.append(f"{stopping:,} had yet to stop, and will stay cancelled")
        if others:
            parts.append(f"{others:,} had ended first or been retried since")
        notes = ["Retry sends a cancelled job again regardless."] if in_doubt or stopping else []
        if len(back) and run.is_a_scripts:
            notes.append("A script that was waiting for them has been told of the cancel.")
        receipt = Receipt(
            operator.log("; ".join(parts)), len(back), len(self.jobs) - len(back), notes
        )
        return Done(receipt, Reinstating(run, back) if len(back) else None)

    async def _let_them_stop(self) -> None:
        engine = self.run.engine
        is_running = values_of(engine.core.jobs.state, self.jobs) == RUNNING
        lives = [engine.in_flight[job] for job in self.jobs[is_running & ~self.in_doubt].tolist()]
        jobs = [live.attempt.job for live in lives if live.stop_reason is not None]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_STOPS):
                await engine.until(lambda: engine.in_flight.keys().isdisjoint(jobs))

    def _put_back(self, jobs: Jobs, backoff_until: NDArray[np.float64]) -> None:
        engine, backlog = self.run.engine, self.run.engine.core.backlog
        must_wait = backoff_until > engine.clock.now()
        backlog.enqueue_many(jobs[~must_wait].tolist(), CANCELLED)
        for job, until in zip(
            jobs[must_wait].tolist(), backoff_until[must_wait].tolist(), strict=True
        ):
            backlog.delay(job, until)
        for job in self.hops.keys() & jobs.tolist():
            engine.follow(job, self.hops[job])
        engine.faults.record(self.run.recorder.states_changed, jobs.tolist())


@dataclass(frozen=True)
class Reinstating:
    """The undo of a cancel, as a step to redo."""

    run: Session
    jobs: Jobs

    @property
    def title(self) -> str:
        return _title(self.jobs)

    @property
    def size(self) -> int:
        return self.jobs.nbytes

    async def reverse(self, verb: str) -> Done:
        operator = Operator(self.run.engine)
        with operator.holding_starts("jobs are being cancelled"):
            states = values_of(self.run.engine.core.jobs.state, self.jobs)
            step = await cancel(self.run, self.jobs[np.isin(states, (QUEUED, BACKOFF, RUNNING))])
        text, ended = f"{verb} the {self.title}", len(self.jobs) - len(step.jobs)
        if ended:
            text += f"; {ended:,} had already ended"
        receipt = Receipt(operator.log(text), len(step.jobs), ended)
        return Done(receipt, step if len(step.jobs) else None)


async def cancel(run: Session, jobs: Jobs) -> Cancelling:
    engine, table, operator = run.engine, run.engine.core.jobs, Operator(run.engine)
    backoffs, hops = engine.core.backlog.backoff_until, dict[int, Hop]()
    applied, in_doubt = np.zeros(len(jobs), bool), np.zeros(len(jobs), bool)
    until = np.full(len(jobs), -np.inf)
    async for chunk in chunks_by_lane(table, jobs):
        states = values_of(table.state, jobs[chunk])
        if engine.hops:
            hops |= {job: engine.hops[job] for job in engine.hops.keys() & jobs[chunk].tolist()}
        backing_off = chunk[states == BACKOFF]
        until[backing_off] = [backoffs[job] for job in jobs[backing_off].tolist()]
        in_doubt[chunk[states == UNKNOWN]] = True
        idle = chunk[(states == QUEUED) | (states == BACKOFF) | (states == UNKNOWN)]
        engine.cancel_idle(some := jobs[idle].tolist())
        engine.faults.record(run.recorder.states_changed, some)
        applied[idle] = True
        for index in chunk[states == RUNNING].tolist():
            if live := engine.in_flight.get(job := int(jobs[index])):
                in_doubt[index] = _may_have_taken_effect(live)
                if live.result is not None and (hop := live.result[0].hop):
                    hops[job] = hop
            applied[index] = operator.cancel(job)
    jobs = jobs[applied]
    attempts = values_of(run.recorder.facts.attempt, jobs)
    return Cancelling(run, jobs, attempts, until[applied], in_doubt[applied], hops)


def _may_have_taken_effect(live: LiveAttempt) -> bool:
    """And is unsafe to repeat."""
    was_to_go_again = live.result is not None and live.result[1].state in WAITING
    return live.sent is not None and not live.attempt.repeatable and not was_to_go_again


def _title(jobs: Jobs) -> str:
    return f"cancel of {counted(len(jobs), 'job')}"
