"""Sending a few rows now, to see their answers. They are jobs of the run like any other."""

import asyncio

import numpy as np

from scheduler.api.selections import Jobs
from scheduler.core import steering
from scheduler.core.start_conditions import Trial
from scheduler.core.states import BACKOFF, ENDED, WAITING
from scheduler.model.inputs import Recipe
from scheduler.model.settings import Settings, rules_of
from scheduler.session import placing
from scheduler.session.actions import Operator
from scheduler.session.columns import values_of
from scheduler.session.session import Session
from scheduler.session.unfinished import destination_of
from scheduler.session.updating import jobs_of
from scheduler.store.batches import StoredBatch


class Tries:
    """Lets tried rows go ahead of the others.

    In a paused run, the pause is exchanged for a trial of just those jobs until they have ended.
    So a crash meanwhile leaves a run that still waits for the operator.
    """

    def __init__(self, run: Session) -> None:
        self._run, self._operator = run, Operator(run.engine)
        self._watching: asyncio.Task[None] | None = None
        self._paused_until: float | None = None
        self._trial_before: Trial | None = None

    async def send_first(self, tried: list[int], batch: StoredBatch) -> None:
        """Starts must be held."""
        run, core = self._run, self._run.engine.core
        self.end()
        for job in jobs_of(run, batch).tolist() if batch.is_trial else ():
            if job not in tried and core.jobs.state[job] in WAITING:  # left from an earlier try
                self._operator.cancel(job)
        waiting = np.array([job for job in tried if core.jobs.state[job] in WAITING], np.int32)
        if not len(waiting):
            return
        self.clear_the_way(waiting)
        if core.waiting > len(waiting):
            await placing.move_to_end(run, waiting, to_front=True)
        if core.limiter.paused_by_operator:
            self._suspend_the_pause(waiting.tolist())
        elif core.trial is not None:
            more = set(waiting.tolist()) - core.trial.jobs
            core.trial = Trial(core.trial.size + len(more), core.trial.jobs | more)

    def clear_the_way(self, jobs: Jobs) -> None:
        """What held an earlier try back may have been mended since."""
        core = self._run.engine.core
        for job in jobs[values_of(core.jobs.state, jobs) == BACKOFF].tolist():
            self._operator.retry(job)
        for lane in np.unique(values_of(core.jobs.lane, jobs)).tolist():
            steering.lift_holds(core, core.lanes[lane], keep_throttles=True)
        if core.unfinished <= len(jobs):
            steering.lift_holds(core, None, keep_throttles=True)
        self._run.engine.pump_soon()

    @property
    def has_lifted_a_pause(self) -> bool:
        return self._watching is not None

    def end(self) -> None:
        """Put back the pause that a try has lifted, if there is one."""
        if self._watching is not None:
            self._watching.cancel()
            self._watching, engine = None, self._run.engine
            engine.core.trial = self._trial_before
            engine.timetable.set_paused(None, True, self._paused_until)
            self._run.recorder.save_state()
            engine.pump_soon()

    async def load_handlers(
        self, settings: Settings, recipe: Recipe, batch: StoredBatch | None
    ) -> None:
        """A handler that was edited since the batch's last try is imported again."""
        run, lane = self._run, recipe.settings_lane
        if batch and recipe.handler and (name := rules_of(settings, lane).handler):
            now = await asyncio.to_thread(destination_of, settings, lane)
            if now != batch.sources[-1].details.destination:
                run.engine.senders.handlers.forget(name)
        await run.load_handlers(settings)

    def _suspend_the_pause(self, jobs: list[int]) -> None:
        engine, states = self._run.engine, self._run.engine.core.jobs.state
        self._paused_until = engine.timetable.pause_ends.get(None)
        self._trial_before, engine.core.trial = engine.core.trial, Trial(len(jobs), set(jobs))
        engine.timetable.set_paused(None, False)
        self._run.recorder.save_state()

        async def watch() -> None:
            await engine.until(lambda: all(states[job] in ENDED for job in jobs))
            self.end()

        self._watching = asyncio.ensure_future(watch())
