"""Warning a script that its work cannot move until somebody acts."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import inf

from scheduler.core.lane import Lane
from scheduler.core.states import WAITING
from scheduler.core.waits import Cause, Wait
from scheduler.engine.engine import Engine
from scheduler.engine.reasons import describe_wait
from scheduler.system.clock import monotonic

_LOOK_AT_MOST_EVERY = 0.25
# The script asked for a pause and has been told of a hold, so they are news only once it waits.
_ALREADY_KNOWN = (Cause.PAUSED, Cause.HELD)


class Stalls:
    """Logs each reason for a standstill once. It never raises: somebody may yet resume."""

    def __init__(self, engine: Engine, awaited_jobs: Callable[[], Iterable[int]]) -> None:
        self._engine = engine
        self._awaited_jobs = awaited_jobs
        self._waiting_for_all = 0
        self._said: set[object] = set()
        self._next_look: asyncio.Handle | None = None
        self._looked_at = -inf
        engine.on_pump.append(self.look_soon)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Marks a wait that any job can hold up."""
        self._waiting_for_all += 1
        self.look_soon()
        try:
            yield
        finally:
            self._waiting_for_all -= 1

    def look_soon(self) -> None:
        if self._next_look is None:
            delay = max(self._looked_at + _LOOK_AT_MOST_EVERY - monotonic(), 0)
            self._next_look = self._engine.loop.call_later(delay, self._look)

    def _look(self) -> None:
        core, now = self._engine.core, monotonic()
        self._next_look, self._looked_at = None, now
        stops = [
            (self._reason(wait), wait, lane)
            for wait, lane in self._stops(now)
            if not self._ends_by_itself(wait)
        ]
        self._said &= {reason for reason, _, _ in stops}
        awaited: set[Lane] | None = None
        for reason, wait, lane in stops:
            if reason in self._said:
                continue
            if wait.cause in _ALREADY_KNOWN and not self._waiting_for_all:
                awaited = self._awaited_lanes() if awaited is None else awaited
                if not awaited or (lane is not None and lane not in awaited):
                    continue
            self._said.add(reason)
            text = f"Work is waiting. {describe_wait(wait, core, now, self._engine.timetable)}"
            self._engine.note("system", text, logging.WARNING)

    def _stops(self, now: float) -> Iterator[tuple[Wait, Lane | None]]:
        """What only an operator can end, with the lane that it stops, or None for all."""
        core = self._engine.core
        if not core.waiting or core.suspensions:  # Whoever suspends the run says why.
            return
        if core.limiter.paused or core.limiter.hold is not None or core.is_stuck(now):
            wait = core.run_wait(now)
            if wait is not None and wait.lane is None:
                yield wait, None
        for lane in core.lanes:
            if lane.queue.size and core.needs_operator(lane, now):
                wait = core.lane_wait(lane, now)
                if wait is not None and wait.lane is not None:
                    yield wait, lane

    def _ends_by_itself(self, wait: Wait) -> bool:
        return wait.cause is Cause.PAUSED and self._engine.timetable.pause_of(wait.lane) is not None

    def _reason(self, wait: Wait) -> object:
        detail = self._engine.core.budget.cap if wait.cause is Cause.BUDGET else wait.detail
        return wait.cause, wait.lane, detail

    def _awaited_lanes(self) -> set[Lane]:
        core = self._engine.core
        state = core.jobs.state
        return {core.lane_of(job) for job in self._awaited_jobs() if state[job] in WAITING}
