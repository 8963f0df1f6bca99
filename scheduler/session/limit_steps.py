"""Taking back a change of limits, field by field, so that what has changed since is left alone."""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import msgspec

from scheduler.api.control import Receipt
from scheduler.config.overrides import PAUSED, InForce, Temporaries
from scheduler.core.limits import Unit
from scheduler.engine.engine import Engine
from scheduler.engine.timetable import subject
from scheduler.model.settings import EVERY_LANE, LIMIT_FIELDS, Settings, rules_of
from scheduler.model.wording import counted, possessive
from scheduler.session.actions import Operator
from scheduler.session.setting_changes import burst_in_words, field_in_words, value_in_words
from scheduler.session.undo import Done

_UNDOABLE = (*LIMIT_FIELDS, "budget", "schedule", "adaptive", "learn_limits", "use_at_most")
_BYTES_OF_AN_EDIT = 500


class _Edit(NamedTuple):
    """One field's stated value, or its `Temporary`, before and after."""

    lane: str | None
    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class LimitStep:
    """A change of limits, of the budget or of the schedule, as a step to undo."""

    engine: Engine
    title: str
    stated: list[_Edit]
    temporary: list[_Edit]
    new_tables: list[str]  # the lanes that had no settings of their own
    lane: str | None  # whose requests it bears on
    sent_before: int
    is_faster: bool

    @property
    def size(self) -> int:
        return _BYTES_OF_AN_EDIT * (len(self.stated) + len(self.temporary))

    async def reverse(self, verb: str) -> Done:
        engine, operator = self.engine, Operator(self.engine)
        engine.timetable.catch_up()
        before, what = engine.timetable.in_force, f"the change of {self.title}"
        changed_since: list[str] = []
        try:
            settings = self._stated_as_before(before.settings, changed_since)
            temporaries = self._temporaries_as_before(before, changed_since)
            operator.put_in_force(settings, temporaries)
        except ValueError as error:  # Trying again would meet the same.
            return Done(Receipt(f"Nothing changed: {what} cannot be reversed, as {error}."))
        opposite = step_between(engine, before, engine.timetable.in_force)
        if opposite is None:
            cause = "has been changed again since" if changed_since else "has run out"
            parts = [f"Nothing changed: {what} {cause}"]
        else:
            parts = [f"{verb} {what}{self._value_now()}"]
            if changed_since:
                names = " and ".join(dict.fromkeys(map(field_in_words, changed_since)))
                parts.append(f"what was set since for the {names} stays")
        if sent := _sent(engine, self.lane) - self.sent_before:
            how = "at the higher rate" if self.is_faster else "in the meantime"
            parts.append(f"{counted(sent, 'request')} {'was' if sent == 1 else 'were'} sent {how}")
        text = "; ".join(parts)
        return Done(Receipt(operator.log(text) if opposite else text), opposite)

    def _value_now(self) -> str:
        keys = {(edit.lane, edit.field) for edit in (*self.stated, *self.temporary)}
        lane, field = keys.pop()
        if keys or field not in (*LIMIT_FIELDS, "budget"):
            return ""
        value = getattr(self.engine.timetable.limits_of(lane), field)
        if field == "burst":
            return f", so that its rate is {burst_in_words(value)}"
        return f", which is now {value_in_words(value) or 'unlimited'}"

    def _stated_as_before(self, settings: Settings, changed_since: list[str]) -> Settings:
        changes: dict[str | None, dict[str, Any]] = {}
        for lane, field, old, new in self.stated:
            if getattr(rules_of(settings, lane), field) == new:
                changes.setdefault(lane, {})[field] = msgspec.to_builtins(old)
            else:
                changed_since.append(field)
        for lane, fields in changes.items():
            if not fields.get("rates", rules_of(settings, lane).rates):
                fields["burst"] = None
            settings = settings.changed(fields, lane)
        shared = {name for table in settings.lanes.values() for name in table.shares}
        for name in self.new_tables:  # It is to follow `*` again.
            lanes = {other: table for other, table in settings.lanes.items() if other != name}
            without = msgspec.structs.replace(settings, lanes=lanes)
            if name not in shared and rules_of(without, name) == rules_of(settings, name):
                settings = without
        return settings

    def _temporaries_as_before(self, now: InForce, changed_since: list[str]) -> Temporaries:
        temporaries = dict(now.temporaries)
        for lane, field, old, new in self.temporary:
            has_run_out = new is not None and new.until <= self.engine.clock.wall_now()
            if temporaries.get((lane, field)) != (None if has_run_out else new):
                changed_since.append(field)
            elif old is None:
                temporaries.pop((lane, field), None)
            else:
                temporaries[lane, field] = old
        return temporaries


def step_between(engine: Engine, before: InForce, after: InForce) -> LimitStep | None:
    """None if they differ in nothing that undo covers."""
    old, new = before.settings, after.settings
    differing = (n for n in old.lanes | new.lanes if old.lanes.get(n) is not new.lanes.get(n))
    stated = [
        _Edit(lane, field, was, now)
        for lane in (None, *differing)
        for field in _UNDOABLE
        if (was := getattr(rules_of(old, lane), field, None))
        != (now := getattr(rules_of(new, lane), field, None))
    ]
    temporary = [
        _Edit(*key, before.temporaries.get(key), after.temporaries.get(key))
        for key in before.temporaries | after.temporaries
        if before.temporaries.get(key) != after.temporaries.get(key)
    ]
    if not stated and not temporary:
        return None
    lanes = {edit.lane for edit in (*stated, *temporary)}
    fields = {edit.field for edit in (*stated, *temporary)} - {PAUSED}
    lane = lanes.pop() if len(lanes) == 1 else None
    new_tables = [lane] if lane is not None and lane not in old.lanes and lane in new.lanes else []
    is_faster = _pace(after, lane) > _pace(before, lane)
    title, counted_in = _title(lane, fields), None if lane == EVERY_LANE else lane
    return LimitStep(
        engine,
        title,
        stated,
        temporary,
        new_tables,
        counted_in,
        _sent(engine, counted_in),
        is_faster,
    )


def _title(lane: str | None, fields: set[str]) -> str:
    if "schedule" in fields:
        return "the schedule"
    if fields == {"budget"}:
        return "the budget"
    if "rates" in fields:  # The burst goes with it.
        fields = fields - {"burst"}
    noun = field_in_words(*fields) if len(fields) == 1 else "limits"
    return f"{possessive(subject(lane))} {noun}"


def _pace(in_force: InForce, lane: str | None) -> float:
    rates = in_force.level(lane).rules.limits().rates
    return min((rate.amount / rate.period for rate in rates), default=inf)


def _sent(engine: Engine, lane: str | None) -> int:
    core = engine.core
    limiter = core.limiter if lane is None else core.lane(lane, engine.clock.now()).limiter
    requests = limiter.sliding(Unit.REQUESTS)
    return requests.arrived_total + requests.pending
