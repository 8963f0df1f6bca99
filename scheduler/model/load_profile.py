"""A load profile: what load to offer, for how long, and how people write that."""

from collections.abc import Callable
from math import floor, isfinite
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from scheduler.core.limits import MAX_SECONDS, MAX_SLOTS, Unit, parse_duration, parse_rate
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.errors import InputError
from scheduler.model.load_thresholds import Threshold, parse_threshold

PROFILE_VERSION = 2
MAX_RATE = 1_000_000
SHAPES = ("constant", "ramp", "steps", "spike")
_SPIKE_START, _SPIKE_END = 0.4, 0.6  # of the duration

Seconds = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
PerSecond = Annotated[float, Meta(gt=0, le=MAX_RATE)]
Share = Annotated[float, Meta(ge=0, le=1)]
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


class Profile(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """What load a test offers, and the thresholds that judge it. `profile_from` checks one.

    With a `rate` the model is open: requests fall due whatever the server does, and `slots` only
    caps how many are in flight. Without one it is closed: `slots` requests are always in flight. A
    `sweep` repeats the test for each of its values.
    """

    version: Annotated[int, Meta(le=PROFILE_VERSION)] = PROFILE_VERSION
    duration: Seconds = 30.0
    rate: Load | None = None  # 0 only as the start of a shape
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS)] | None = None
    shape: Literal["constant", "ramp", "steps", "spike"] = "constant"
    peak: PerSecond | None = None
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
    stages: Annotated[list[Stage], Meta(max_length=100)] = []  # in place of a rate and a shape
    stages_in: Literal["rate", "slots"] = "rate"
    think_time: Annotated[float, Meta(ge=0, le=MAX_SECONDS)] = 0.0  # of a slot, after each reply
    thresholds: Annotated[list[str], Meta(max_length=20)] = []  # as `parse_threshold` reads them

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
        peak = self.peak or base
        if self.rate is None or self.shape == "constant":
            return [Stage("hold", base, self.duration)]
        if self.shape == "steps":
            loads = (base + (peak - base) * n / (self.steps - 1) for n in range(self.steps))
            return [Stage("hold", load, self.duration / self.steps) for load in loads]
        return [Stage(self.shape, peak, self.duration)]

    def legs(self) -> list[Leg]:
        """All that it offers after the warm-up, during which the first load holds."""
        legs, before = [], 0.0 if self.stages else self.rate or 0.0
        for number, stage in enumerate(self.as_stages()):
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

    def rate_at(self, seconds: float) -> float:
        """`seconds` counts from the end of the warm-up, during which the first rate holds."""
        base, done = self.rate or 0.0, min(max(seconds / self.duration, 0.0), 1 - 1e-9)
        rise = (self.peak or base) - base
        if self.shape == "ramp":
            return base + rise * done
        if self.shape == "steps":
            return base + rise * floor(done * self.steps) / (self.steps - 1)
        if self.shape == "spike" and _SPIKE_START <= done < _SPIKE_END:
            return base + rise
        return base

    @property
    def has_thresholds(self) -> bool:
        return bool(self.percentile_thresholds) or self.errors_under is not None

    @property
    def peak_rate(self) -> float | None:
        if self.sweep:
            return max(self.sweep_values) if self.sweep == "rate" else None
        if self.rate is None or self.shape == "constant":
            return self.rate
        return max(self.rate, self.peak or 0)

    def describe(self) -> str:
        if self.sweep:
            values = self.sweep_values
            return f"sweep of {self.sweep} from {values[0]:g} to {values[-1]:g}"
        if self.rate is None:
            return f"{self.slots} slots for {self.duration:g} s"
        rates = f"{self.rate:g}/s"
        if self.shape != "constant":
            rates = f"{self.shape} from {rates} to {self.peak:g}/s"
        if self.poisson:
            rates = f"Poisson {rates}"
        return f"{rates} for {self.duration:g} s"

    def as_toml(self) -> str:
        fields = msgspec.to_builtins(self).items()
        lines = (f"{k} = {msgspec.json.encode(v).decode()}\n" for k, v in fields if v is not None)
        return "".join(lines)


def profile_from(fields: dict[str, Any]) -> Profile:
    """A checked profile. None stands for the default. Raises InputError."""
    try:
        profile = msgspec.convert({k: v for k, v in fields.items() if v is not None}, Profile)
    except msgspec.ValidationError as error:
        raise InputError(explain_decode_error(error)) from None
    if profile.sweep:
        values = sorted({*profile.sweep_values, *([1.0] if profile.sweep == "slots" else [])})
        if len(values) < 2 or (
            profile.sweep == "slots" and any(v % 1 or v > MAX_SLOTS for v in values)
        ):
            raise InputError("a sweep needs at least two steps, and slots are whole numbers")
        profile.sweep_values = values
    elif profile.stages:
        pass
    elif profile.rate is None and profile.slots is None:
        raise InputError("give a rate (an open model) or a number of slots (a closed one)")
    elif profile.shape != "constant" and not (profile.peak and profile.rate is not None):
        raise InputError(f"the shape {profile.shape} needs a rate and a peak")
    return profile


def per_second(text: str) -> float:
    """`200`, `200/s` or `600/min`."""
    try:
        value = float(text.removesuffix("/s"))
    except ValueError:
        rate = parse_rate(text, Unit.REQUESTS)
        value = rate.amount / rate.period
    if not (isfinite(value) and 0 < value <= MAX_RATE):
        raise ValueError(f"{text!r} must be above zero and at most {MAX_RATE:,}/s")
    return value


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError(f"{text!r} is not a share: write it as 2% or 0.02") from None


def _whole(text: str | int) -> int:
    if not str(text).isdecimal():
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _sweep_values(text: str) -> list[float]:
    return [per_second(part) for part in text.replace(",", " ").split()]


# How each field is read from what was typed for it.
PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("duration", "timeout", "warm_up", "p95_under"), parse_duration),
    **dict.fromkeys(("rate", "peak"), per_second),
    **dict.fromkeys(("max_errors", "errors_under"), _share),
    **dict.fromkeys(("sweep_slots", "sweep_rates"), _sweep_values),
    **dict.fromkeys(("slots", "steps", "seed", "max_open"), _whole),
}


def parse_fields(typed: dict[str, Any]) -> dict[str, Any]:
    """A profile's fields, from what was typed for them."""
    fields = dict(typed)
    for name in typed.keys() & PARSERS.keys():
        try:
            fields[name] = PARSERS[name](typed[name])
        except ValueError as error:
            raise InputError(f"{name.replace('_', '-')}: {error}") from None
    for name, kind in (("sweep_slots", "slots"), ("sweep_rates", "rate")):
        if name in fields:
            fields |= {"sweep": kind, "sweep_values": fields.pop(name)}
    return fields
