"""The limits in force at one moment: what the settings state, and what overrides that for a while.

Each field of each level, the run or a lane, is settled by itself. A temporary value that the
operator gave comes first, then the last entry of the schedule that covers the moment and sets the
field, and then the stated value. A scheduled pause is one more field, `paused`.

What is given to `*` goes to each lane that states no other value of that field than `*` does. A
lane's first own setting copies the table of `*`, and must not cost it the schedule of `*`.

A field's *stretch* lasts for as long as the schedule gives it the same value without a break.
"""

from collections.abc import Mapping
from itertools import groupby
from math import inf
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.model.local_time import occurrences
from scheduler.model.settings import (
    EVERY_LANE,
    LIMIT_FIELDS,
    SCHEDULED_FIELDS,
    LaneSettings,
    Rules,
    ScheduleEntry,
    Settings,
    Temporary,
    rules_of,
)

PAUSED = "paused"
_WEEK = 7 * 86400
Temporaries = Mapping[tuple[str | None, str], Temporary]  # by lane and field


class Override(NamedTuple):
    """Who has put a value in the place of the stated one, and until when, since the epoch."""

    by: Literal["schedule", "operator"]
    until: float


class Stretch(NamedTuple):
    """The value that the schedule gives a field now, and when it ceases to."""

    value: Any
    until: float


class Level(NamedTuple):
    """What is in force for the run or for one lane. Treat it as fixed, since it is shared."""

    rules: Rules
    overrides: dict[str, Override]  # of limits, by field
    paused_until: float | None = None  # by the schedule


class InForce:
    """The limits of every level, which are right from `since` up to `until`. It never changes.

    `temporaries` keeps those of the given ones that still apply.
    """

    def __init__(self, settings: Settings, temporaries: Temporaries, now: float) -> None:
        self.settings, self._now = settings, now
        self._for_all = rules_of(settings, EVERY_LANE)
        self._spans = [
            list(occurrences(entry.start, entry.end, entry.days, now))
            for entry in settings.schedule
        ]
        self._entries: dict[tuple[str | None, str], list[int]] = {}  # by lane and field
        for number, entry in enumerate(settings.schedule):
            for field in SCHEDULED_FIELDS:
                if getattr(entry, field) not in (None, []):
                    self._entries.setdefault((entry.lane, field), []).append(number)
        self._stretches: dict[tuple[object, ...], Stretch | None] = {}
        self._levels: dict[object, Level] = {}
        self.temporaries = {key: each for key, each in temporaries.items() if self._applies(each)}
        # The levels that anything but the stated settings speaks of, with the fields.
        self.named: dict[str | None, set[str]] = {}
        for lane, field in (*self._entries, *self.temporaries):
            self.named.setdefault(lane, set()).add(field)

        edges = [edge for spans in self._spans for span in spans for edge in span]
        ends = [each.until for each in self.temporaries.values()]
        self.since = max((edge for edge in edges if edge <= now), default=now if edges else -inf)
        self.until = min([*(edge for edge in edges if edge > now), *ends], default=inf)

    def level(self, lane: str | None) -> Level:
        if not self.named:
            return Level(rules_of(self.settings, lane), {})
        key: object = lane
        if lane is not None and lane not in self.named:  # Lanes with equal tables are alike.
            key = msgspec.msgpack.encode(rules_of(self.settings, lane))
        if key not in self._levels:
            self._levels[key] = self._work_out(lane)
        return self._levels[key]

    def stretch(self, lane: str | None, field: str) -> Stretch | None:
        """What the schedule says of the field now, whatever the operator has laid over it."""
        numbers = [
            n for each in self._givers(lane, field) for n in self._entries.get((each, field), ())
        ]
        if not numbers:
            return None
        if (key := (field, *numbers)) not in self._stretches:
            self._stretches[key] = self._find_stretch(numbers, field)
        return self._stretches[key]

    def shared_stretch(self, lane: str | None, field: str) -> Temporary | None:
        """What another instance's schedule gives the field now."""
        temporary = self.temporaries.get((lane, field))
        return temporary if temporary and temporary.is_shared_stretch else None

    def changed(self, settings: Settings, temporaries: Temporaries) -> "InForce":
        return InForce(settings, temporaries, self._now)

    def next_start(self) -> tuple[float, ScheduleEntry] | None:
        starts = (
            (since, -number)
            for number, spans in enumerate(self._spans)
            for since, _ in spans
            if since > self._now
        )
        first = min(starts, default=None)
        return (first[0], self.settings.schedule[-first[1]]) if first else None

    def present_entry(self) -> tuple[float, ScheduleEntry] | None:
        """The last of the entries that apply now, and when it ends."""
        for entry, spans in zip(self.settings.schedule[::-1], self._spans[::-1], strict=True):
            for since, until in spans:
                if since <= self._now < until:
                    return until, entry
        return None

    def as_settings(self) -> Settings:
        """Settings that state these limits outright."""
        settings = self.settings
        if not self.named:
            return settings
        lanes = dict(settings.lanes)
        for name in [*lanes, *self.named] if EVERY_LANE in self.named else self.named:
            if name is not None and isinstance(rules := self.level(name).rules, LaneSettings):
                lanes[name] = rules
        own = {field: getattr(self.level(None).rules, field) for field in LIMIT_FIELDS}
        return replace(settings, lanes=lanes, schedule=[], **own)

    def _givers(self, lane: str | None, field: str) -> tuple[str | None, ...]:
        """The levels whose entries and temporary values reach this one, the nearest first."""
        if lane is None or lane == EVERY_LANE:
            return (lane,)
        own, for_all = rules_of(self.settings, lane), self._for_all
        follows = field == PAUSED or getattr(own, field) == getattr(for_all, field)
        return (lane, EVERY_LANE) if follows else (lane,)

    def _applies(self, temporary: Temporary) -> bool:
        if temporary.until <= self._now:
            return False
        stretch = self.stretch(temporary.lane, temporary.field)
        if temporary.hides is not None:
            return stretch == (temporary.hides, temporary.until)
        return stretch != (temporary.value, temporary.until)

    def _work_out(self, lane: str | None) -> Level:
        rules = rules_of(self.settings, lane)
        fields = self.named.get(lane, set())
        if lane is not None:
            fields = fields | self.named.get(EVERY_LANE, set())
        values: dict[str, Any] = {}
        overrides: dict[str, Override] = {}
        for field in sorted(fields):
            given = (self.temporaries.get((each, field)) for each in self._givers(lane, field))
            if temporary := next(filter(None, given), None):
                values[field] = temporary.value
                overrides[field] = Override("operator", temporary.until)
            elif stretch := self.stretch(lane, field):
                values[field] = stretch.value
                overrides[field] = Override("schedule", stretch.until)
        pause = overrides.pop(PAUSED, None)
        paused_until = pause.until if pause and values.pop(PAUSED) else None
        if values:
            rules = replace(rules, **values)
            rules.burst = rules.burst if rules.rates else None
        return Level(rules, overrides, paused_until)

    def _find_stretch(self, numbers: list[int], field: str) -> Stretch | None:
        schedule, now = self.settings.schedule, self._now
        spans = [(since, until, n) for n in numbers for since, until in self._spans[n]]
        covering = {n: until for since, until, n in spans if since <= now < until}
        if not covering:
            return None
        value, open_now = getattr(schedule[max(covering)], field), set(covering)
        edges = [(since, True, n) for since, _, n in spans if since > now]
        edges += [(until, False, n) for _, until, n in spans if until > now]
        for when, together in groupby(sorted(edges), lambda edge: edge[0]):
            if when > now + _WEEK:
                break
            for _, opens, number in together:
                (open_now.add if opens else open_now.discard)(number)
            if not open_now or getattr(schedule[max(open_now)], field) != value:
                return Stretch(value, when)
        return Stretch(value, covering[max(covering)])  # It never ends, so it goes day by day.
