"""The commands that act on a selection of jobs."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from scheduler.api import commands
from scheduler.api.control import Receipt
from scheduler.api.selections import Ids, Jobs, Selection
from scheduler.core.states import BACKOFF, REOPENABLE, RUNNING, UNKNOWN, WAITING, State
from scheduler.model.spec import check_priority
from scheduler.model.wording import counted
from scheduler.session import cancelling, placing
from scheduler.session.actions import Operator
from scheduler.session.columns import values_of, without_repeats
from scheduler.session.job_lists import Finder
from scheduler.session.session import Session
from scheduler.session.undo import Done, Step

_NAMES_LISTED = 10
_NAMED_IN_A_LOG = 3
_MOVING = "jobs are being moved"


class _Choice(NamedTuple):
    """The selected jobs that a command applies to, and what to say of the others."""

    jobs: Jobs
    selected: int
    notes: list[str]
    kinds: str  # of job that it applies to


class JobCommands:
    """No job starts while others are half moved or half cancelled."""

    def __init__(self, run: Session, finder: Finder) -> None:
        self._run, self._finder, self._operator = run, finder, Operator(run.engine)

    async def reprioritize(self, selection: Selection, priority: int) -> Done:
        """A running job takes the priority too, for any retry."""
        check_priority(priority)
        jobs = await self._select(selection)
        with self._operator.holding_starts(_MOVING):
            choice = self._choose(selection, jobs, {*WAITING, RUNNING}, "unfinished")
            step = await placing.reprioritize(self._run, choice.jobs, priority)
        return self._done(choice, step, f"Set priority {priority} on")

    async def move(self, command: commands.Move | commands.MoveBefore) -> Done:
        run, jobs = self._run, await self._select(command.jobs)
        with self._operator.holding_starts(_MOVING):
            choice = self._choose(command.jobs, jobs, WAITING, "waiting")
            to_front = not isinstance(command, commands.Move) or command.to_front
            if isinstance(command, commands.MoveBefore):
                id = run.row_of(command.before).id
                if not len(choice.jobs):
                    return self._done(choice, None, "Moved")
                if run.engine.core.jobs.state[command.before] in WAITING:
                    anchor, after = command.before, command.after
                    step = await placing.move_beside(run, choice.jobs, anchor, after=after)
                    return self._done(
                        choice, step, "Moved", f" {'behind' if after else 'ahead of'} {id}"
                    )
                choice.notes.append(f"Job {id} is no longer waiting.")
            step = await placing.move_to_end(run, choice.jobs, to_front=to_front)
        return self._done(choice, step, "Moved", f" to the {'front' if to_front else 'back'}")

    async def cancel(self, selection: Selection) -> Done:
        # Otherwise the later ones would start in the slots that the first ones free.
        with self._operator.holding_starts("jobs are being cancelled"):
            jobs = await self._select(selection)
            choice = self._choose(selection, jobs, {*WAITING, RUNNING, UNKNOWN}, "unfinished")
            step = await cancelling.cancel(self._run, choice.jobs)
        return self._done(choice._replace(jobs=step.jobs), step, "Cancelled")

    async def retry(self, selection: Selection) -> Done:
        operator, jobs = self._operator, await self._select(selection)
        kinds = "failed, cancelled or unknown"
        choice = self._choose(selection, jobs, {*REOPENABLE, BACKOFF}, kinds)
        await operator.each(choice.jobs.data, operator.retry)
        return self._done(choice, None, "Retried")

    async def _select(self, selection: Selection) -> Jobs:
        return without_repeats(await self._finder.select(selection))

    def _choose(
        self, selection: Selection, jobs: Jobs, states: Collection[State], kinds: str
    ) -> _Choice:
        table, notes = self._run.engine.core.jobs, []
        applies = np.isin(np.arange(len(State)), list(states))[values_of(table.state, jobs)]
        if isinstance(selection, Ids) or len(jobs) <= _NAMED_IN_A_LOG:
            for job in jobs[~applies][:_NAMES_LISTED].tolist():
                id, state = self._run.row_of(job).id, State(table.state[job]).label
                notes.append(f"Job {id} was passed over: its state is {state}.")
        return _Choice(jobs[applies], len(jobs), notes, kinds)

    def _done(self, choice: _Choice, step: Step | None, did: str, where: str = "") -> Done:
        changed = len(choice.jobs)
        text = f"Nothing changed: only {choice.kinds} jobs can take that."
        if changed:
            which = ""
            if choice.selected <= _NAMED_IN_A_LOG:
                which = f" ({', '.join(self._run.row_of(job).id for job in choice.jobs.tolist())})"
            text = self._operator.log(f"{did} {counted(changed, 'job')}{which}{where}")
        receipt = Receipt(text, changed, choice.selected - changed, choice.notes)
        return Done(receipt, step if changed else None)
