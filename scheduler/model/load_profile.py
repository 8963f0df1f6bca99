"""A load profile: what load to offer, for how long, and how people write that."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from scheduler.core.limits import MAX_SECONDS, MAX_SLOTS, parse_duration
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.errors import InputError
from scheduler.model.load_stages import MAX_RATE as MAX_RATE
from scheduler.model.load_stages import (
    MOST_STAGES,
    Load,
    Seconds,
    counting_from_one,
    legs_of,
    parse_stages,
    short_load,
    short_time,
    stages_in_words,
)
from scheduler.model.load_stages import Leg as Leg
from scheduler.model.load_stages import Stage as Stage
from scheduler.model.load_stages import per_second as per_second
from scheduler.model.load_thresholds import (
    Threshold,
    parse_share,
    parse_threshold,
    split_thresholds,
)
from scheduler.model.settings import SettingError

PROFILE_VERSION = 2
_MOST_STAGES_NAMED = 4
_MOST_THRESHOLDS = 20
_SHORTEST_STAGE = 1e-6

PerSecond = Annotated[float, Meta(gt=0, le=MAX_RATE)]
Share = Annotated[float, Meta(ge=0, le=1)]


class ProfileError(InputError):
    """A field of a profile is wrong. `place` names it, as in `stages[0].duration`."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(counting_from_one(SettingError(place, cause)))
        self.place, self.cause = place, cause


class Profile(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """What load a test offers, and the thresholds that judge it. `profile_from` checks one.

    With a `rate` the model is open: requests fall due whatever the server does, and `slots` only
    caps how many are in flight. Without one it is closed: `slots` requests are always in flight. A
    `sweep` repeats the test for each of its values.
    """

    version: Annotated[int, Meta(le=PROFILE_VERSION)] = PROFILE_VERSION
    duration: Seconds = 30.0
    rate: Load | None = None  # 0 only as one end of a shape
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS)] | None = None
    shape: Literal["constant", "ramp", "steps", "spike"] = "constant"
    peak: Load | None = None
    steps: Annotated[int, Meta(ge=2, le=1000)] = 5
    poisson: bool = False
    seed: int = 1
    warm_up: Annotated[float, Meta(ge=0, le=MAX_SECONDS)] = 0.0
    timeout: Seconds | None = None  # None leaves it to the job and its lane
    reuse: bool = True
    http: Literal["auto", "1.1", "2"] = "auto"
    max_open: Annotated[int, Meta(ge=1, le=10**6)] = 10_000
    max_errors: Share = 0.5
    sweep: Literal["slots", "rate"] | None = None
    sweep_values: Annotated[list[PerSecond], Meta(max_length=100)] = []
    p95_under: Seconds | None = None
    errors_under: Share | None = None
    stages: Annotated[list[Stage], Meta(max_length=MOST_STAGES)] = []  # in place of a rate
    stages_in: Literal["rate", "slots"] = "rate"
    think_time: Annotated[float, Meta(ge=0, le=MAX_SECONDS)] = 0.0  # of a slot, after each reply
    thresholds: list[str] = []  # as `parse_threshold` reads them

    @property
    def is_open(self) -> bool:
        """Whether its load is a rate. Otherwise it is slots."""
        if self.sweep:
            return self.sweep == "rate"
        return self.stages_in == "rate" if self.stages else self.rate is not None

    @property
    def percentile_thresholds(self) -> list[Threshold]:
        p95 = [] if self.p95_under is None else [Threshold("latency", 95, self.p95_under)]
        return [*p95, *map(parse_threshold, self.thresholds)]

    def as_stages(self) -> list[Stage]:
        """However it was stated. Each step of a sweep is a stage."""
        if self.sweep:
            return [Stage("hold", value, self.duration) for value in self.sweep_values]
        if self.stages:
            return self.stages
        base = float(self.slots or 1) if self.rate is None else self.rate
        peak = base if self.peak is None else self.peak
        if self.rate is None or self.shape == "constant":
            return [Stage("hold", base, self.duration)]
        if self.shape == "steps":
            loads = (base + (peak - base) * n / (self.steps - 1) for n in range(self.steps))
            return [Stage("hold", load, self.duration / self.steps) for load in loads]
        return [Stage(self.shape, peak, self.duration)]

    def legs(self) -> list[Leg]:
        """All that it offers after the warm-up, during which the first load holds."""
        return legs_of(self.as_stages(), 0.0 if self.stages else self.rate or 0.0)

    @property
    def has_thresholds(self) -> bool:
        return bool(self.percentile_thresholds) or self.errors_under is not None

    @property
    def total_duration(self) -> float:
        """With the warm-up, which each step of a sweep has. Steps may be lengthened."""
        stages = self.as_stages()
        warm_ups = len(stages) if self.sweep else 1
        return sum(stage.duration for stage in stages) + self.warm_up * warm_ups

    @property
    def peak_load(self) -> float:
        return max(max(leg.first, leg.last) for leg in self.legs())

    def describe(self) -> str:
        """As in `ramp from 0 to 100/s over 30 s`."""
        stages, is_open = self.as_stages(), self.is_open
        time = short_time(sum(stage.duration for stage in stages))
        if self.sweep:
            words = f"sweep {self._between(stages[0].load, stages[-1].load)}"
        elif self.rate is not None and self.peak is not None and self.shape != "constant":
            words = f"{self.shape} {self._between(self.rate, self.peak)} over {time}"
        elif len(stages) > _MOST_STAGES_NAMED:
            words = (
                f"{len(stages)} stages of up to {short_load(self.peak_load, is_open)} over {time}"
            )
        else:
            words = stages_in_words(stages, is_open)
        return f"{words}, with random gaps" if self.poisson and is_open else words

    def _between(self, first: float, last: float) -> str:
        start = short_load(first, True) if self.is_open and first else f"{first:,.0f}"
        return f"from {start} to {short_load(last, self.is_open)}"


def profile_from(fields: dict[str, Any]) -> Profile:
    """A checked profile. None stands for the default. Raises ProfileError."""
    try:
        profile = msgspec.convert({k: v for k, v in fields.items() if v is not None}, Profile)
    except msgspec.ValidationError as error:
        place, _, cause = explain_decode_error(error).partition(": ")
        raise (ProfileError(place, cause) if cause else ProfileError("", place)) from None
    if profile.stages:
        _check_stages(profile)
    elif profile.sweep:
        _check_sweep(profile)
    elif profile.rate is None and profile.slots is None:
        raise ProfileError("", "give a rate (an open model) or a number of slots (a closed one)")
    elif profile.shape != "constant" and None in (profile.rate, profile.peak):
        raise ProfileError("", f"the shape {profile.shape} needs a rate and a peak")
    elif not profile.peak_load:
        raise ProfileError(
            "rate", "it must be above zero, unless a shape goes on to a peak that is"
        )
    if min(stage.duration for stage in profile.as_stages()) < _SHORTEST_STAGE:
        place = "stages" if profile.stages else "duration"
        raise ProfileError(place, "a stage or a step must last at least a microsecond")
    if profile.think_time and profile.is_open:
        raise ProfileError("think_time", "it goes with slots, since a rate sets the gaps itself")
    if len(profile.thresholds) > _MOST_THRESHOLDS:
        raise ProfileError("thresholds", f"there can be at most {_MOST_THRESHOLDS}")
    try:
        profile.thresholds = list(
            dict.fromkeys(str(parse_threshold(t)) for t in profile.thresholds)
        )
    except ValueError as error:
        raise ProfileError("thresholds", str(error)) from None
    return profile


def _check_sweep(profile: Profile) -> None:
    in_slots = profile.sweep == "slots"
    values = profile.sweep_values = sorted({*profile.sweep_values, *[1.0] * in_slots})
    if len(values) < 2 or (in_slots and any(v % 1 or v > MAX_SLOTS for v in values)):
        raise ProfileError("", "a sweep needs at least two steps, and slots are whole numbers")


def _check_stages(profile: Profile) -> None:
    others = {"sweep": profile.sweep, "rate": profile.rate is not None}
    others |= {"shape": profile.shape != "constant"}
    if profile.stages_in == "slots":
        others["slots"] = profile.slots is not None
        for number, stage in enumerate(profile.stages):
            if stage.load % 1 or stage.load > MAX_SLOTS:
                cause = f"slots are a whole number, at most {MAX_SLOTS:,}"
                raise ProfileError(f"stages[{number}]", cause)
    for name in filter(others.get, others):
        raise ProfileError(name, "it cannot go with stages, which state the load themselves")
    if not profile.peak_load:
        raise ProfileError("stages", "none of them offers any load")
    if profile.total_duration > MAX_SECONDS:
        raise ProfileError("stages", "together they can last at most a year")


def _whole(text: str | int) -> int:
    if not str(text).isdecimal():
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _time_or_none(text: str) -> float:
    return 0.0 if text.strip().rstrip("mins ") in ("0", "0.0") else parse_duration(text)


def _sweep_values(text: str) -> list[float]:
    values = [per_second(part) for part in text.replace(",", " ").split()]
    if not all(values):
        raise ValueError("each step must be above zero")
    return values


# How each field is read from what was typed for it.
PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("duration", "timeout", "p95_under"), parse_duration),
    **dict.fromkeys(("warm_up", "think_time"), _time_or_none),
    **dict.fromkeys(("rate", "peak"), per_second),
    **dict.fromkeys(("max_errors", "errors_under"), parse_share),
    **dict.fromkeys(("sweep_slots", "sweep_rates"), _sweep_values),
    **dict.fromkeys(("slots", "steps", "seed", "max_open"), _whole),
}


def parse_fields(typed: dict[str, Any]) -> dict[str, Any]:
    """A profile's fields, from what was typed for them. Raises ProfileError.

    `stages` and `thresholds` may each be one text, with commas between.
    """
    fields = dict(typed)
    for name, text in typed.items():
        try:
            if name in PARSERS:
                fields[name] = PARSERS[name](text)
            elif name == "thresholds":
                fields |= split_thresholds(text)
            elif name == "stages" and isinstance(text, str):
                fields |= parse_stages(text)
        except SettingError as error:
            raise ProfileError(error.path, error.cause) from None
        except ValueError as error:
            raise ProfileError(name.replace("_", "-"), str(error)) from None
    for name, kind in (("sweep_slots", "slots"), ("sweep_rates", "rate")):
        if name in fields:
            fields |= {"sweep": kind, "sweep_values": fields.pop(name)}
    return fields
