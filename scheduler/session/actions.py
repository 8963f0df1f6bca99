"""What an operator does to an engine. Commands and the library both act through it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Literal

import msgspec

from scheduler.core import steering
from scheduler.core.lane import Lane
from scheduler.core.limits import parse_rate
from scheduler.core.start_conditions import Trial
from scheduler.engine.engine import Engine
from scheduler.model.errors import InputError
from scheduler.model.settings import RATE_FIELDS, Settings, lane_settings, settings_from
from scheduler.model.wording import counted
from scheduler.session.slices import Slices
from scheduler.system.clock import monotonic

_CHUNK = 200
_FIELD_WORDS = {"rates": "rate", "use_at_most": "share of advertised limits"}


class Operator:
    """Each action takes effect at once, and goes to the engine's journal if it has one.

    An action on a job says whether it applied. `each` does one to many jobs.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._core = engine.core

    def pause(self, lane: str | None = None) -> str:
        steering.set_paused(self._core, self._lane(lane), True)
        return self.log(f"Paused {lane or 'the run'}")

    def resume(self, lane: str | None = None, *, even_if_throttled: bool = False) -> str:
        """End a pause, and lift holds."""
        steering.resume(self._core, self._lane(lane), keep_throttles=not even_if_throttled)
        return self.log(f"Resumed {lane or 'the run'}")

    def begin_trial(self, size: int) -> str:
        self._core.trial = Trial(size)
        return self.log(f"Began a trial of {counted(size, 'job')}")

    def go_ahead(self) -> str:
        self._core.trial = None
        return self.log("Gave the go-ahead after the trial")

    def change(self, changes: Mapping[str, Any], lane: str | None = None) -> str:
        with self.changing(changes, lane) as text:
            return text

    @contextlib.contextmanager
    def changing(self, changes: Mapping[str, Any], lane: str | None = None) -> Iterator[str]:
        """The settings are in force inside the block, and taken back if it raises.

        So a block that awaits must hold starts, or jobs would run under limits that are refused.
        Raises SettingError or InputError, with nothing changed, if they make no sense.
        """
        engine, before = self._engine, self._engine.settings
        after = engine.secrets.take_from(before.changed(changes, lane))
        if not changes or after == before:
            yield "Nothing changed: those are already the settings."
            return
        old, new = _table(before, lane), _table(after, lane)
        differing = [each for each in changes.items() if old.get(each[0]) != new.get(each[0])]
        text = f"Set {lane or 'the run'}: {', '.join(map(_describe, differing or changes.items()))}"
        engine.configure(after)
        try:
            self._require_prices()
            yield text
        except BaseException:
            now = engine.settings  # Somebody else may have changed others meanwhile.
            engine.configure(before if now is after else _taken_back(now, before, changes, lane))
            raise
        self.log(text)

    def reprioritize(self, job: int, priority: int) -> bool:
        return self._recorded(job, steering.reprioritize(self._core, job, priority), "place")

    def mover(self, jobs: int, *, to_front: bool) -> Callable[[int], bool]:
        """The action that puts up to this many jobs at one end of the queue, in turn."""
        end = steering.front if to_front else steering.back
        place, offsets = end(self._core, jobs, monotonic()), count()
        return lambda job: self._recorded(
            job, steering.move(self._core, job, place, next(offsets)), "place"
        )

    def cancel(self, job: int) -> bool:
        engine = self._engine
        is_in_flight = job in engine.in_flight  # Then the end of its attempt is recorded instead.
        applied = engine.cancel(job)
        return applied if is_in_flight else self._recorded(job, applied, "state")

    def retry(self, job: int) -> bool:
        return self._recorded(job, steering.retry(self._core, job, monotonic()), "state")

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
        return None if name is None else self._core.lane(name, monotonic())

    def _recorded(self, job: int, applied: bool, what: Literal["place", "state"]) -> bool:
        engine = self._engine
        if applied:
            if journal := engine.journal:
                record = journal.places_changed if what == "place" else journal.states_changed
                engine.faults.record(record, [job])
            engine.pump_soon()
        return applied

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


def dropped_windows(before: Settings, after: Settings, lane: str | None) -> list[str]:
    """New rates replace all the old ones. A note on each that none of its period replaces."""
    old, new = _table(before, lane), _table(after, lane)
    return [
        f"The limit of {text} no longer applies. To keep it, give it beside the new one."
        for field in RATE_FIELDS
        for text in old.get(field, ())
        if field in new
        and len(old[field]) > len(new[field])
        and parse_rate(text).period not in {parse_rate(each).period for each in new[field]}
    ]


def _table(settings: Settings, lane: str | None) -> dict[str, Any]:
    return dict(msgspec.to_builtins(settings if lane is None else lane_settings(settings, lane)))


def _taken_back(
    now: Settings, before: Settings, changes: Mapping[str, Any], lane: str | None
) -> Settings:
    old = _table(before, lane)
    fields = now.as_dict()
    table = fields if lane is None else fields["lanes"][lane]
    table |= {key: old.get(key) for key in changes}
    return settings_from(fields)


def _describe(change: tuple[str, Any]) -> str:
    key, value = change
    name = _FIELD_WORDS.get(key, key.replace("_", " "))
    if isinstance(value, Mapping) or key in ("proxy", "share", "token_command"):
        return name
    if isinstance(value, bool):
        return f"{name} {'on' if value else 'off'}"
    shown = " and ".join(map(str, value)) if isinstance(value, list) else value
    return f"{name} {shown}" if shown or shown == 0 else f"{name} cleared"
