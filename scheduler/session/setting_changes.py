"""A change of settings: which of it is for good and which for a while, and how it is told."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from scheduler.config.overrides import InForce, Temporaries
from scheduler.core.limits import MAX_SECONDS, parse_rate
from scheduler.engine.timetable import Timetable
from scheduler.model.errors import InputError
from scheduler.model.settings import (
    EVERY_LANE,
    LIMIT_FIELDS,
    RATE_FIELDS,
    SettingError,
    Settings,
    Temporary,
    rules_of,
)

_FIELD_WORDS = {"rates": "rate", "burst": "spreading", "use_at_most": "share of advertised limits"}
_NOT_SHOWN = ("proxy", "share", "token_command")


class Change(NamedTuple):
    """What was in force before and after, and the words of the event and the receipt."""

    before: InForce
    after: InForce
    text: str
    notes: list[str]


def check_end(until: float | None, now: float) -> None:
    if until is not None and not now < until <= now + MAX_SECONDS:
        problem = "has already passed" if until <= now else "must be within a year"
        raise InputError(f"the time at which it is to end {problem}")


def split(
    now: InForce,
    changes: Mapping[str, Any],
    lane: str | None,
    *,
    as_in_force: bool,
    until: float | None,
) -> tuple[dict[str, Any], Temporaries]:
    """The changes to the stated settings, and all the temporary values that there are to be."""
    if until is not None and (others := [key for key in changes if key not in LIMIT_FIELDS]):
        path = others[0] if lane is None else f"lanes.{lane}.{others[0]}"
        raise SettingError(path, "only slots, rates, the burst and tokens can change for a while")
    temporaries = {
        key: each
        for key, each in now.temporaries.items()
        if key[0] != lane or key[1] not in changes
    }
    stated = dict(changes)
    if not as_in_force:
        return stated, temporaries
    limits = {field: changes[field] for field in LIMIT_FIELDS if field in changes}
    level = now.level(lane)
    current = {field: getattr(level.rules, field) for field in LIMIT_FIELDS}
    wanted = rules_of(now.settings.changed(current | limits, lane), lane)
    for field in limits:
        value = getattr(wanted, field)
        if until is not None:
            temporaries[lane, field] = Temporary(lane, field, value, until)
        elif stretch := now.stretch(lane, field):
            if value != stretch.value:
                temporaries[lane, field] = Temporary(
                    lane, field, value, stretch.until, stretch.value
                )
        elif shared := now.shared_stretch(lane, field):
            temporaries[lane, field] = msgspec.structs.replace(shared, value=value)
        else:
            continue
        del stated[field]
    if lane not in (None, EVERY_LANE) and EVERY_LANE in now.named:
        # What `*` has for a while must not hide the value that the lane has just been given.
        own = {field: stated[field] for field in limits if field in stated and field != "burst"}
        result = now.changed(now.settings.changed(own, lane), temporaries).level(lane)
        for field in limits.keys() & result.overrides.keys():
            if (value := getattr(wanted, field)) != getattr(result.rules, field):
                end = result.overrides[field].until
                temporaries[lane, field] = Temporary(lane, field, value, end)
    if "burst" in stated and "rates" not in stated:
        # A burst belongs to the rate that it spreads, so it must outlast no passing one.
        if not wanted.rates:
            del stated["burst"]
        elif wanted.burst and not rules_of(now.settings, lane).rates:
            end = (temporaries.get((lane, "rates")) or level.overrides["rates"]).until
            temporaries[lane, "burst"] = Temporary(lane, "burst", stated.pop("burst"), end)
    return stated, temporaries


def describe(
    timetable: Timetable, before: InForce, changes: Mapping[str, Any], lane: str | None
) -> Change:
    """Of a change that has just been put in force."""
    after = timetable.in_force
    old, new = table_of(before.settings, lane), table_of(after.settings, lane)
    overrides, notes, ends = timetable.overrides(lane), [], {}
    for field in (each for each in changes if each in LIMIT_FIELDS):
        temporary = after.temporaries.get((lane, field))
        if field in overrides and not temporary and old.get(field) != new.get(field):
            notes.append(f"{timetable.describe_limit(lane, field)}. The change acts after that.")
            continue
        old[field], new[field] = (
            getattr(each.level(lane).rules, field) for each in (before, after)
        )
        if temporary:
            ends[field] = timetable.in_words(temporary.until)
        if temporary and temporary.hides is not None:
            notes.append(
                f"The schedule sets the {field_in_words(field)} now, so this lasts until "
                f"{ends[field]}. Edit the schedule to keep it."
            )
    differing = [key for key in changes if old.get(key) != new.get(key) or key in ends]
    parts = [_part(key, old.get(key), new.get(key), ends.get(key)) for key in differing or changes]
    notes += _dropped_windows(old, new)
    return Change(before, after, f"Set {lane or 'the run'}: {'; '.join(parts)}", notes)


def table_of(settings: Settings, lane: str | None) -> dict[str, Any]:
    return dict(msgspec.to_builtins(rules_of(settings, lane)))


def field_in_words(field: str) -> str:
    return _FIELD_WORDS.get(field, field.replace("_", " "))


def value_in_words(value: object) -> str:
    """Empty for one that is not set."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return " and ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.10g}"
    return "" if value is None else str(value)


def burst_in_words(burst: object) -> str:
    if not burst:
        return "not spread evenly"
    return "spread evenly" + (f", up to {burst} together" if burst != 1 else "")


def _part(key: str, old: object, new: object, end: str | None) -> str:
    name = field_in_words(key)
    if key == "schedule":
        return "a new schedule" if new else "no schedule"
    if key == "burst":
        return burst_in_words(new) + (f" until {end}" if end else "")
    if isinstance(old, Mapping) or isinstance(new, Mapping) or key in _NOT_SHOWN:
        return name
    was, now = value_in_words(old), value_in_words(new)
    text = f"{name} {now or 'cleared'}" + (f" until {end}" if end else "")
    if was != now and (was or key in (*LIMIT_FIELDS, "budget")):
        text += f", was {was or 'unlimited'}"
    return text


def _dropped_windows(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """New rates replace all the old ones. A note on each that none of its period replaces."""
    for field in RATE_FIELDS:
        periods = {parse_rate(each).period for each in new.get(field, ())}
        if periods and len(old.get(field, ())) > len(new[field]):
            for text in old[field]:
                if parse_rate(text).period not in periods:
                    yield (
                        f"The limit of {text} no longer applies. "
                        "To keep it, give it beside the new one."
                    )
