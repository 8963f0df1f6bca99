"""The stages of a load test, and how people write them."""

import re
from collections.abc import Sequence
from math import isfinite
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from scheduler.core.limits import MAX_SECONDS, Unit, parse_duration, parse_rate
from scheduler.model.load_wording import amount
from scheduler.model.settings import SettingError
from scheduler.model.wording import duration

MAX_RATE = 1_000_000
MOST_STAGES = 100
_CURVES = ("ramp", "hold", "spike")
_KEYS = ("curve", "rate", "slots", "duration")
_SPIKE_START, _SPIKE_END = 0.4, 0.6  # of the duration
_WRITTEN = re.compile(
    r"(?P<curve>[a-z]+) (?:(?:to |at )?(?P<load>[\d.,]+)(?P<unit> ?/ ?\w+| ?slots?)? )?"
    r"(?:for |over |in )?(?P<duration>[\d.]+ ?[a-z][\w. ]*)"
)

Seconds = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
Load = Annotated[float, Meta(ge=0, le=MAX_RATE)]


class Stage(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """A row of the table of stages. The load before the first is 0.

    A ramp goes from the load before to its own. A hold keeps to its own. A spike keeps to the load
    before, except for the middle fifth of its time.
    """

    curve: Literal["ramp", "hold", "spike"]
    load: Load  # a rate, or slots
    duration: Seconds


class Leg(NamedTuple):
    """A stretch of a profile over which the load is a straight line."""

    stage: int
    duration: float
    first: float
    last: float


def legs_of(stages: Sequence[Stage], before: float) -> list[Leg]:
    legs = []
    for number, stage in enumerate(stages):
        load, seconds = stage.load, stage.duration
        if stage.curve == "spike":
            legs += [
                Leg(number, seconds * _SPIKE_START, before, before),
                Leg(number, seconds * (_SPIKE_END - _SPIKE_START), load, load),
                Leg(number, seconds * (1 - _SPIKE_END), before, before),
            ]
            continue
        legs.append(Leg(number, seconds, before if stage.curve == "ramp" else load, load))
        before = load
    return legs


def short_load(load: float, is_open: bool) -> str:
    if not is_open:
        return f"{load:,.0f} slot{'s' * (load != 1)}"
    if 0 < load < 1:
        return f"{amount(load * 60)}/min" if load >= 1 / 60 else f"{amount(load * 3600)}/h"
    return f"{amount(load)}/s"


def short_time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 59.95 else duration(seconds)


def stages_in_words(stages: Sequence[Stage], is_open: bool) -> str:
    words, before = [], None
    for stage in stages:
        load, time = short_load(stage.load, is_open), short_time(stage.duration)
        if stage.curve == "hold":
            words.append(f"{'hold' if stage.load == before else load} for {time}")
        else:
            link = "over" if stage.curve == "ramp" else "within"
            words.append(f"{stage.curve} to {load} {link} {time}")
        before = before if stage.curve == "spike" else stage.load
    return ", ".join(words)


def per_second(text: str) -> float:
    """`200`, `200/s` or `600/min`. It may be 0."""
    if re.fullmatch(r"0 ?/ ?\w+", text.strip()):
        return 0.0
    try:
        value = float(text.removesuffix("/s"))
    except ValueError:
        rate = parse_rate(text, Unit.REQUESTS)
        value = rate.amount / rate.period
    if not (isfinite(value) and 0 <= value <= MAX_RATE):
        raise ValueError(f"{text!r} must be from 0 to {MAX_RATE:,}/s")
    return value


def parse_stages(written: object) -> dict[str, Any]:
    """A profile's `stages` and `stages_in`. Raises SettingError.

    They are written as `ramp 100/s 30s, hold 1m`, or as the tables of a file.
    """
    if isinstance(written, str):
        parts = re.split(r"[,;] ?(?=[a-z])", " ".join(written.lower().split()).strip(",; "))
        written = [_table_of(part.strip(), number) for number, part in enumerate(parts)]
    if not (isinstance(written, list) and all(isinstance(each, dict) for each in written)):
        raise SettingError("stages", "write each stage under a heading [[stages]] of its own")
    if len(written) > MOST_STAGES:
        raise SettingError("stages", f"there can be at most {MOST_STAGES}")
    stages, before = [], None
    unit = next((key for table in written for key in ("rate", "slots") if key in table), "rate")
    for number, table in enumerate(written):
        stages.append(stage := _stage_of(table, f"stages[{number}]", unit, before))
        before = before if stage["curve"] == "spike" else stage["load"]
    return {"stages": stages, "stages_in": unit}


def _table_of(text: str, number: int) -> dict[str, Any]:
    found = _WRITTEN.fullmatch(text)
    if not found or (found["load"] and not found["unit"] and found["load"] != "0"):
        examples = "ramp 100/s 30s, ramp 8 slots 30s or hold 1m"
        raise SettingError(f"stages[{number}]", f"write {text[:60]!r} as in {examples}")
    table: dict[str, Any] = {"curve": found["curve"], "duration": found["duration"]}
    load, unit = found["load"], found["unit"] or ""
    if "/" in unit:
        return table | {"rate": load + unit}
    if unit:
        is_whole = re.fullmatch(r"\d{1,12}(,\d{3}){0,2}", load)
        return table | {"slots": int(load.replace(",", "")) if is_whole else load}
    return table | {"load": 0} if load else table


def _stage_of(table: dict[str, Any], place: str, unit: str, before: float | None) -> dict[str, Any]:
    """Nothing needs no unit, so `load = 0` does for either."""
    for key in table:
        if key not in _KEYS and (key, table[key]) != ("load", 0):
            raise SettingError(f"{place}.{key[:60]}", f"choose from {', '.join(_KEYS)}")
    if (curve := str(table.get("curve", "hold")).lower()) not in _CURVES:
        raise SettingError(f"{place}.curve", f"{curve!r} is not ramp, hold or spike")
    if (other := "slots" if unit == "rate" else "rate") in table:
        raise SettingError(f"{place}.{other}", "the stages are all in rates, or all in slots")
    load = table.get(unit, table.get("load", before if curve == "hold" else None))
    if load is None:
        raise SettingError(place, "it needs a rate or a number of slots")
    if "duration" not in table:
        raise SettingError(place, "it needs a duration")
    if "slots" in table and (type(load) is not int or load < 0):
        raise SettingError(f"{place}.slots", "it must be a whole number")
    key = unit
    try:
        load = per_second(str(load))
        key = "duration"
        return {"curve": curve, "load": load, "duration": parse_duration(str(table[key]))}
    except ValueError as error:
        raise SettingError(f"{place}.{key}", str(error)) from None


def counting_from_one(error: SettingError) -> str:
    """Its words, with `stage 1` for the place `stages[0]`."""
    return re.sub(
        r"^stages\[(\d+)\](\.?)",
        lambda at: f"stage {int(at[1]) + 1}{', ' * len(at[2])}",
        str(error),
    )
