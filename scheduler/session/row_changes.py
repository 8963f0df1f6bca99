"""Giving a job of the run another request, other cells or another recipe."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Literal

import msgspec

from scheduler.core.states import CANCELLED, RUNNING, SUCCEEDED, UNKNOWN
from scheduler.formats.cells import cells_of
from scheduler.model.spec import JobSpec, decode_spec, encode_spec
from scheduler.model.work import work_for
from scheduler.session.actions import Operator
from scheduler.session.row_matching import Cells
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.store.schema import EditRow, JobRow, as_json, job_size_text
from scheduler.system.clock import monotonic

_UNWRITTEN_ROWS = 4096


class RowChange(msgspec.Struct, gc=False):
    """What a job is to become. `send` says whether it is then queued, if it has ended.

    With "unless succeeded", a job that succeeds first keeps the request that gave its answer.
    """

    job: int
    spec: JobSpec
    source: int
    is_same_request: bool = False
    send: Literal["no", "unless succeeded", "yes"] = "no"
    cells: str | None = None  # None keeps that field of its row, as does `line`
    line: int | None = None
    state: int | None = None  # the job's when this was decided, if it is not made at once
    is_typed: bool = False  # by the operator, and not read from a file


class RowChanger:
    """Hold starts from the first `change` until they are recorded: jobs start from the file."""

    def __init__(self, run: Session) -> None:
        self._run, self._operator = run, Operator(run.engine)
        self._slices, self._unwritten = Slices(), 0

    def change_as_things_stand(self, change: RowChange) -> None:
        """For one that was decided a while ago. It raises nothing."""
        run = self._run
        if (state := run.engine.core.jobs.state[change.job]) != change.state and (
            state == CANCELLED or (state == UNKNOWN and change.send != "yes")
        ):
            change.send = "no"  # Whether it goes again is for the operator to say.
        try:
            self.change(change)
        except ValueError as error:  # The settings have changed meanwhile.
            text = f"Job {run.row_of(change.job).id} was left as it was: {error}"
            run.engine.note("system", text, logging.WARNING)

    def change(self, change: RowChange) -> None:
        """Its spec must have been admitted. A job in flight is changed when its attempt ends."""
        run, job, spec = self._run, change.job, change.spec
        state = run.engine.core.jobs.state[job]
        if run.after_attempt.pop(job, None):
            run.recorder.writer.put_change(job, "")
        if state == RUNNING and not change.is_same_request:
            change.state, run.after_attempt[job] = state, _Later(run, change)
            run.recorder.writer.put_change(job, as_json(change))
            return
        if state == SUCCEEDED and not change.is_same_request and change.send != "yes":
            return
        old = run.row_of(job)
        before = decode_spec(old.spec)
        spec.id = old.id if spec.id is None else str(spec.id)
        row = old._replace(
            id=spec.id,
            source=change.source,
            line=old.line if change.line is None else change.line,
            spec=encode_spec(spec).decode(),
            cells=old.cells if change.cells is None else change.cells,
        )
        if state != RUNNING and (state != SUCCEEDED or change.send == "yes"):
            row = self._route(row, spec, keeps_redirects=change.is_same_request)
        if row.cells != old.cells or spec.meta != before.meta:
            self._keep_originals(change, cells_of(before, old.cells), cells_of(spec, row.cells))
        if row.id != old.id:
            run.recorder.ids.remove(old.id)
            run.recorder.ids.add(row.id)
        run.recorder.replaced(row)
        sources = run.recorder.recipes.sources
        if change.send == "yes" or (change.send != "no" and state != SUCCEEDED):
            send_again(run, job)
        elif state == SUCCEEDED and sources[old.source].version != sources[row.source].version:
            run.recorder.read_again(job)
        if spec.priority != before.priority:
            self._operator.reprioritize(job, spec.priority)

    async def give_way(self) -> None:
        """Call it after each change, so that the loop turns and few rows wait in memory."""
        self._unwritten += 1
        if self._unwritten >= _UNWRITTEN_ROWS:
            self._unwritten = 0
            await self._run.record()
        await self._slices.give_way()

    def _route(self, row: JobRow, spec: JobSpec, *, keeps_redirects: bool) -> JobRow:
        engine, core, job = self._run.engine, self._run.engine.core, row.job
        if keeps_redirects and job in engine.hops:
            return row
        lane, job_size = engine.router.admit(spec)
        engine.hops.pop(job, None)
        core.redirected_from.pop(job, None)
        if job in engine.works:  # A script's job stays in memory, to give the script its result.
            engine.works[job] = work_for(spec, row.id)
        core.backlog.change_lane(job, core.lane(lane, monotonic()), job_size)
        return row._replace(
            lane=lane, job_size=job_size_text(job_size), spec=encode_spec(spec).decode()
        )

    def _keep_originals(self, change: RowChange, before: Cells, after: Cells) -> None:
        run, job = self._run, change.job
        changed = {name: cell for name, cell in before.items() if after.get(name, cell) != cell}
        if not changed:
            return
        earlier = run.recorder.writer.unwritten_edit(job) or run.file.edit(job)
        originals, overruled = map(msgspec.json.decode, earlier[1:] if earlier else ("{}", "{}"))
        if change.is_typed:
            overruled = changed | overruled
        else:
            overruled = {name: cell for name, cell in overruled.items() if name not in changed}
        run.recorder.writer.put_edit(EditRow(job, as_json(changed | originals), as_json(overruled)))


def send_again(run: Session, job: int) -> None:
    """Queue it, whatever way it has ended, or cut its backoff short."""
    operator = Operator(run.engine)
    if operator.send_again(job) or operator.retry(job):
        run.recorder.facts.flagged[job] = False


def change_awaiting(run: Session, job: int) -> RowChange | None:
    """The one that is to be made when the job's attempt ends."""
    later = run.after_attempt.get(job)
    return later.change if isinstance(later, _Later) else None


@dataclass(slots=True)
class _Later:
    """Called when the job's attempt has ended."""

    run: Session
    change: RowChange

    def __call__(self) -> None:
        run, job = self.run, self.change.job
        run.engine.suspend(reason := f"job {run.row_of(job).id} is being changed")
        run.recorder.writer.put_change(job, "")
        run.recorder.writer.then(partial(run.engine.unsuspend, reason))
        RowChanger(run).change_as_things_stand(self.change)
