"""What an operator does to a run. Each action is recorded."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import msgspec

from scheduler.core import steering
from scheduler.core.start_conditions import Trial
from scheduler.core.states import FAILED, RUNNING, SUCCEEDED, WAITING
from scheduler.formats.template import Template
from scheduler.model.errors import InputError
from scheduler.model.inputs import Recipe
from scheduler.model.spec import JobSpec, decode_spec, encode_spec
from scheduler.model.wording import counted
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.store.schema import JobRow, SourceRow, as_json, job_size_text
from scheduler.system.clock import monotonic

_CHUNK = 200
_FIELD_WORDS = {"rates": "rate", "use_at_most": "share of advertised limits"}


class Operator:
    def __init__(self, run: Session) -> None:
        self._run = run
        self._engine = run.engine
        self._core = run.engine.core

    def pause(self, lane: str | None = None) -> None:
        steering.set_paused(self._core, self._core.lane_named[lane] if lane else None, True)
        self._did(f"Paused {lane or 'the run'}")

    def resume(self, lane: str | None = None) -> None:
        """Also lifts holds, but not a wait that the server asked for if it ends a pause."""
        steering.resume(self._core, self._core.lane_named[lane] if lane else None)
        self._did(f"Resumed {lane or 'the run'}")

    def lift_all_holds(self) -> None:
        steering.set_paused(self._core, None, False)
        steering.lift_holds(self._core, None)
        self._did("Resumed the run")

    def change(self, changes: Mapping[str, Any], lane: str | None = None) -> None:
        """Raises SettingError, and then changes nothing."""
        engine = self._engine
        settings = engine.secrets.take_from(engine.settings.changed(changes, lane))
        if settings == engine.settings:
            return
        before = engine.settings
        engine.configure(settings)
        if problem := self._unboundable():
            engine.configure(before)
            raise InputError(problem)
        self._did(f"Set {lane or 'the run'}: {', '.join(map(_describe, changes.items()))}")

    def replace(self, fields: Mapping[str, Any], among: Iterable[str], lane: str | None) -> None:
        """Those of `among` that `fields` does not name are cleared."""
        settings = self._engine.settings
        current = settings if lane is None else settings.lanes.get(lane)
        old: dict[str, Any] = msgspec.to_builtins(current) if current else {}
        changes = {key: fields.get(key) for key in sorted(among) if fields.get(key) != old.get(key)}
        for key, table in changes.items():
            if isinstance(table, dict):
                changes[key] = dict.fromkeys(old.get(key, {})) | table
        if lane is None and "slots" in changes and not changes["slots"]:
            raise InputError("the run needs a number of slots")
        self.change(changes, lane)

    def begin_trial(self, size: int) -> None:
        self._core.trial = Trial(size)
        self._did(f"Began a trial of {counted(size, 'job')}")

    def go_ahead(self) -> None:
        self._core.trial = None
        self._did("Gave the go-ahead after the trial")

    async def reprioritize(self, jobs: Sequence[int], priority: int) -> int:
        def act(job: int) -> bool:
            return steering.reprioritize(self._core, job, priority)

        text = f"Set priority {priority} on {{}}"
        return await self._each(jobs, act, self._run.recorder.places_changed, text)

    async def move(self, jobs: Sequence[int], *, to_front: bool) -> int:
        end = steering.front if to_front else steering.back
        place, offsets = end(self._core, len(jobs), monotonic()), count()
        return await self._each(
            jobs,
            lambda job: steering.move(self._core, job, place, next(offsets)),
            self._run.recorder.places_changed,
            f"Moved {{}} to the {'front' if to_front else 'back'}",
        )

    async def cancel(self, jobs: Sequence[int]) -> int:
        def record(changed: Sequence[int]) -> None:
            self._run.recorder.states_changed(
                [j for j in changed if j not in self._engine.in_flight]
            )

        # Otherwise the later ones would start in the slots that the first ones free.
        self._engine.suspend("jobs are being cancelled")
        try:
            return await self._each(jobs, self._engine.cancel, record, "Cancelled {}")
        finally:
            self._engine.unsuspend("jobs are being cancelled")

    async def retry(self, jobs: Sequence[int]) -> int:
        def act(job: int) -> bool:
            return steering.retry(self._core, job, monotonic())

        return await self._each(jobs, act, self._run.recorder.states_changed, "Retried {}")

    async def edit(self, job: int, spec: JobSpec) -> None:
        """Replace a job that is neither running nor done, and queue it again."""
        row = self._run.file.job(job)
        if row is None or self._core.jobs.state[job] in (RUNNING, SUCCEEDED):
            raise InputError("a job that is running or has succeeded cannot be edited")
        self._engine.suspend("a job is being edited")
        try:
            self._replace(row, spec)
            steering.retry(self._core, job, monotonic())
            steering.reprioritize(self._core, job, spec.priority)
            self._run.recorder.places_changed([job])
            self._run.recorder.states_changed([job])
            await self._run.recorder.writer.flush()
        finally:
            self._engine.unsuspend("a job is being edited")
        self._did(f"Edited job {row.id}")

    async def mend_template(self, source: SourceRow, recipe: Recipe) -> int:
        """Re-apply it to the source's rows that are still waiting, or have failed."""
        run, reason = self._run, "a template is being applied"
        self._engine.suspend(reason)
        try:
            await run.recorder.writer.flush()
            for apply in (False, True):  # Every row is tried before any is changed.
                changed = await self._apply_template(source, recipe, apply)
            run.recorder.writer.put_sources([source._replace(recipe=as_json(recipe))])
            await run.recorder.writer.flush()
        finally:
            self._engine.unsuspend(reason)
        self._did(f"Applied a mended template to {counted(changed, 'job')}")
        return changed

    async def _apply_template(self, source: SourceRow, recipe: Recipe, apply: bool) -> int:
        template, slices, changed = Template(recipe), Slices(), 0
        for row in self._run.file.jobs_of_source(source.number):
            try:
                spec = template.apply(json.loads(bytes(decode_spec(row.spec).meta) or "{}"))
                if self._core.jobs.state[row.job] in (*WAITING, FAILED):
                    changed += 1
                    if apply:
                        self._replace(row, spec)
                    else:
                        self._engine.router.admit(spec)
            except ValueError as error:
                raise InputError(f"{source.name}:{row.line}: {error}") from None
            await slices.give_way()
        return changed

    def _replace(self, row: JobRow, spec: JobSpec) -> None:
        spec.id = row.id
        lane, job_size = self._engine.router.admit(spec)
        self._engine.hops.pop(row.job, None)
        self._core.redirected_from.pop(row.job, None)
        self._engine.works.pop(row.job, None)
        self._run.recorder.specs.forget()
        self._core.backlog.change_lane(row.job, self._core.lane(lane, monotonic()), job_size)
        text = encode_spec(spec).decode()
        self._run.recorder.writer.put_job(
            row._replace(lane=lane, job_size=job_size_text(job_size), spec=text)
        )

    def _unboundable(self) -> str | None:
        if self._core.budget.cap is None:
            return None
        for lane in self._core.lanes:
            if lane.queue.size and lane.policy.pricing is None:
                return f"a budget needs prices, and the lane {lane.name!r} has none"
        return None

    async def _each(
        self,
        jobs: Sequence[int],
        act: Callable[[int], bool],
        record: Callable[[Sequence[int]], None],
        text: str,
    ) -> int:
        slices, total = Slices(), 0
        for start in range(0, len(jobs), _CHUNK):
            changed = [job for job in map(int, jobs[start : start + _CHUNK]) if act(job)]
            record(changed)
            total += len(changed)
            self._engine.pump_soon()
            await slices.give_way()
        if total:
            self._did(text.format(counted(total, "job")))
        return total

    def _did(self, text: str) -> None:
        self._engine.note("operator", text)
        self._engine.pump_soon()


def _describe(change: tuple[str, Any]) -> str:
    key, value = change
    name = _FIELD_WORDS.get(key, key.replace("_", " "))
    if isinstance(value, Mapping) or key in ("proxy", "share", "token_command"):
        return name
    if isinstance(value, bool):
        return f"{name} {'on' if value else 'off'}"
    shown = " and ".join(map(str, value)) if isinstance(value, list) else value
    return f"{name} {shown}" if shown or shown == 0 else f"{name} cleared"
