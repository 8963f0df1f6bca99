"""What an operator does to an engine. Commands and the library both act through it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, Literal

from scheduler.config.key_changes import has_another_key
from scheduler.config.overrides import Temporaries
from scheduler.config.secrets import references
from scheduler.core import steering
from scheduler.core.lane import Lane
from scheduler.core.start_conditions import Trial
from scheduler.engine.engine import Engine
from scheduler.engine.timetable import subject
from scheduler.model.errors import InputError
from scheduler.model.settings import LIMIT_FIELDS, Settings, settings_from
from scheduler.model.wording import counted
from scheduler.session.setting_changes import Change, check_end, describe, split, table_of
from scheduler.session.slices import Slices

_CHUNK = 200
_LANES_NAMED = 3
_KEY_FIELDS = ("headers", "token_command", "provider", "lanes")


class Operator:
    """Each action takes effect at once, and goes to the engine's journal if it has one.

    An action on a job says whether it applied. `each` does one to many jobs.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._core = engine.core

    def pause(self, lane: str | None = None, until: float | None = None) -> str:
        """`until` is in seconds since the epoch. It replaces the end of any earlier pause."""
        timetable = self._engine.timetable
        check_end(until, self._engine.clock.wall_now())
        timetable.set_paused(lane, True, until)
        end = "" if until is None else f" until {timetable.in_words(until)}"
        return self.log(f"Paused {lane or 'the run'}{end}")

    def resume(
        self, lane: str | None = None, *, even_if_throttled: bool = False, lift_holds: bool = True
    ) -> str:
        """End the operator's pause, or else the present stretch of a scheduled one.

        Ending both at once would leave no way to start a run that is then to wait for its hours.
        """
        timetable, found = self._engine.timetable, self._lane(lane)
        timetable.catch_up()
        limiter, text = found.limiter if found else self._core.limiter, ""
        if limiter.paused_by_operator:
            timetable.set_paused(lane, False)
        elif pause := timetable.pause_of(lane):
            timetable.waive_pause(lane)
            text = f", which the schedule had paused until {timetable.in_words(pause.until)}"
        if lift_holds:
            steering.lift_holds(self._core, found, keep_throttles=not even_if_throttled)
        verb = "Resumed" if lane or self._core.next_serial else "Started"
        return self.log(f"{verb} {lane or 'the run'}{text}")

    def lift_holds(self, lane: str | None = None) -> str:
        steering.lift_holds(self._core, self._lane(lane))
        return self.log(f"Lifted the holds of {lane}" if lane else "Lifted all holds")

    def set_keys(self, keys: Mapping[str, str]) -> str:
        """Says which holds that has lifted, if any."""
        engine = self._engine
        new = engine.secrets.differing(keys)
        engine.secrets.update(keys)
        uses_one = cache(lambda config: not new.isdisjoint(references(config.options)))
        return self._change_keys(lambda lane: uses_one(engine.router.config(lane))) if new else ""

    def begin_trial(self, size: int) -> str:
        self._core.trial = Trial(size)
        return self.log(f"Began a trial of {counted(size, 'job')}")

    def go_ahead(self) -> str:
        self._core.trial = None
        return self.log("Gave the go-ahead after the trial")

    def change(self, changes: Mapping[str, Any], lane: str | None = None) -> str:
        with self.changing(changes, lane) as change:
            return change.text

    @contextlib.contextmanager
    def changing(
        self,
        changes: Mapping[str, Any],
        lane: str | None = None,
        *,
        as_in_force: bool = False,
        until: float | None = None,
    ) -> Iterator[Change]:
        """The settings are in force inside the block, and taken back if it raises.

        So a block that awaits must hold starts, or jobs would run under limits that are refused.
        Raises SettingError or InputError, with nothing changed, if they make no sense.
        `as_in_force` and `until` are as for the command `SetLimits`.
        """
        engine, timetable = self._engine, self._engine.timetable
        check_end(until, engine.clock.wall_now())
        timetable.catch_up()
        before, router = timetable.in_force, engine.router
        stated, temporaries = split(before, changes, lane, as_in_force=as_in_force, until=until)
        settings = before.settings.changed(stated, lane) if stated else before.settings
        if not stated.keys() <= set(LIMIT_FIELDS):
            settings = engine.secrets.take_from(settings)
        if settings == before.settings and temporaries == before.temporaries:
            yield Change(before, before, "Nothing changed: those are already the settings.", [])
            return
        self.put_in_force(settings, temporaries)
        after = timetable.in_force
        try:
            change = describe(timetable, before, changes, lane)
            yield change
        except BaseException:
            now = engine.settings  # Somebody else may have changed others meanwhile.
            back = (
                before.settings
                if now is after.settings
                else _taken_back(now, before.settings, stated, lane)
            )
            engine.configure(back, before.temporaries)
            raise
        self.log(change.text)
        if not stated.keys().isdisjoint(_KEY_FIELDS):
            differs = cache(partial(has_another_key, engine.secrets))
            self._change_keys(lambda name: differs(router.config(name), engine.router.config(name)))

    def put_in_force(self, settings: Settings, temporaries: Temporaries) -> None:
        """Raises InputError, with nothing changed, if they have a budget that cannot be kept."""
        engine, before = self._engine, self._engine.timetable.in_force
        engine.configure(settings, temporaries)
        try:
            self._require_prices()
        except InputError:
            engine.configure(before.settings, before.temporaries)
            raise

    def end_temporary_limits(self, lane: str | None = None) -> Change:
        engine, timetable = self._engine, self._engine.timetable
        timetable.catch_up()
        before = timetable.in_force
        fields = [field for field in LIMIT_FIELDS if (lane, field) in before.temporaries]
        if not fields:
            text = f"Nothing changed: {subject(lane)} has no temporary limit of its own."
            return Change(before, before, text, [])
        ended = {(lane, field) for field in fields}
        kept = {key: each for key, each in before.temporaries.items() if key not in ended}
        engine.configure(engine.settings, kept)
        change = describe(timetable, before, dict.fromkeys(fields), lane)
        self.log(change.text)
        return change

    def reprioritize(self, job: int, priority: int) -> bool:
        return self._recorded(job, steering.reprioritize(self._core, job, priority), "place")

    def cancel(self, job: int) -> bool:
        engine = self._engine
        is_in_flight = job in engine.in_flight  # Then the end of its attempt is recorded instead.
        applied = engine.cancel(job)
        return applied if is_in_flight else self._recorded(job, applied, "state")

    def retry(self, job: int) -> bool:
        return self._recorded(
            job, steering.retry(self._core, job, self._engine.clock.now()), "state"
        )

    def send_again(self, job: int) -> bool:
        return self._recorded(
            job, steering.send_again(self._core, job, self._engine.clock.now()), "state"
        )

    async def each(self, jobs: Sequence[int], action: Callable[[int], bool]) -> int:
        """How many it applied to. Work goes on meanwhile."""
        slices, applied = Slices(), 0
        for start in range(0, len(jobs), _CHUNK):
            applied += sum(map(action, jobs[start : start + _CHUNK]))
            await slices.give_way()
        return applied

    @contextlib.contextmanager
    def holding_starts(self, reason: str) -> Iterator[None]:
        self._engine.suspend(reason)
        try:
            yield
        finally:
            self._engine.unsuspend(reason)

    def log(self, text: str) -> str:
        """Make it one of the run's events. Gives the text back, for a receipt."""
        self._engine.note("operator", text)
        self._engine.pump_soon()
        return text

    def _lane(self, name: str | None) -> Lane | None:
        return None if name is None else self._core.lane(name, self._engine.clock.now())

    def _recorded(self, job: int, applied: bool, what: Literal["place", "state"]) -> bool:
        engine = self._engine
        if applied:
            if journal := engine.journal:
                record = journal.places_changed if what == "place" else journal.states_changed
                engine.faults.record(record, [job])
            engine.pump_soon()
        return applied

    def _change_keys(self, has_new_key: Callable[[str], bool]) -> str:
        core = self._core
        changed = (lane for lane in core.lanes if has_new_key(lane.name))
        freed = [lane.name for lane in changed if steering.change_key(core, lane)]
        if not freed:
            return ""
        which = ", ".join(freed) if len(freed) <= _LANES_NAMED else counted(len(freed), "lane")
        return self.log(f"Lifted the hold of {which}: there is a new key")

    def _require_prices(self) -> None:
        if self._core.budget.cap is not None:
            for lane in self._core.lanes:
                if lane.queue.size and lane.policy.pricing is None:
                    raise InputError(f"a budget needs prices, and the lane {lane.name!r} has none")


def as_meant(changes: Mapping[str, Any], lane: str | None) -> Mapping[str, Any]:
    """A burst goes with the rate that it spreads. Only a script may lift the run's slots."""
    if lane is None and changes.get("slots", 1) is None:
        raise InputError("the run needs a number of slots")
    return changes if changes.get("rates", True) else {"burst": None, **changes}


def _taken_back(
    now: Settings, before: Settings, changes: Mapping[str, Any], lane: str | None
) -> Settings:
    old = table_of(before, lane)
    fields = now.as_dict()
    table = fields if lane is None else fields["lanes"][lane]
    table |= {key: old.get(key) for key in changes}
    return settings_from(fields)
