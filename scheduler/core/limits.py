"""What a limit is, and how people write one."""

import math
import re
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

MAX_SLOTS = 100_000
MAX_COUNT = 10**12
MAX_SECONDS = 366 * 86400.0

_SECONDS_IN = {
    **dict.fromkeys(("ms",), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_DURATION = re.compile(rf"({_NUMBER})\s*([a-z]*)")
_RATE = re.compile(rf"([0-9]{{1,3}}(?:,[0-9]{{3}})+|{_NUMBER})\s*/\s*({_NUMBER})?\s*([a-z]+)")


class Unit(IntEnum):
    """What a window counts. Each is an index into a `Cost`."""

    REQUESTS = 0
    TOKENS = 1
    INPUT_TOKENS = 2
    OUTPUT_TOKENS = 3

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Cost(NamedTuple):
    """What one attempt is charged, in each `Unit`."""

    requests: int = 1
    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


ONE_REQUEST = Cost()


class Rate(NamedTuple):
    """At most `amount` in any `period` seconds."""

    amount: int
    period: float

    def __str__(self) -> str:
        for name, seconds in (("day", 86400), ("h", 3600), ("min", 60)):
            if self.period % seconds == 0:
                multiple = int(self.period // seconds)
                return f"{self.amount}/{multiple if multiple > 1 else ''}{name}"
        return f"{self.amount}/{'' if self.period == 1 else format(self.period, '.10g')}s"


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits that the user has set on a lane or on the run. All of them apply at once."""

    slots: int | None = None
    rates: tuple[Rate, ...] = ()
    burst: int | None = None
    tokens: tuple[Rate, ...] = ()
    input_tokens: tuple[Rate, ...] = ()
    output_tokens: tuple[Rate, ...] = ()

    def windows(self) -> tuple[tuple[Rate, ...], ...]:
        """The rates of each `Unit`, in its order."""
        return (self.rates, self.tokens, self.input_tokens, self.output_tokens)

    def fits_less_than(self, other: "Limits") -> bool:
        """Whether some job that fits `other` could never fit these."""
        return any(
            min(rate.amount for rate in ours) < min((r.amount for r in theirs), default=math.inf)
            for ours, theirs in zip(self.windows(), other.windows(), strict=True)
            if ours
        )


NO_LIMITS = Limits()


def parse_rate(text: str) -> Rate:
    match = _RATE.fullmatch(text.strip().lower())
    if not match or match[3] not in _SECONDS_IN:
        raise ValueError(f"{text!r} is not a rate: write it as 50/min, 10/s, 100/5s or 10000/day")
    amount = float(match[1].replace(",", ""))
    period = float(match[2] or 1) * _SECONDS_IN[match[3]]
    if amount == 0:
        raise ValueError(f"{text!r} would never start anything: the count must be at least 1")
    if amount > MAX_COUNT:
        raise ValueError(f"{text!r} is too large: the count can be at most {MAX_COUNT:,}")
    if not 0.001 <= period <= MAX_SECONDS:
        raise ValueError(f"{text!r} needs a period between 1 ms and a year")
    if not amount.is_integer():
        same = Rate(1, round(period / amount, 3))
        raise ValueError(f"{text!r} needs a whole count: the same pace is {same}")
    return Rate(int(amount), period)


def parse_duration(value: str | float) -> float:
    """Seconds, from a number or from text such as `250ms`, `10s` or `2min`."""
    if isinstance(value, str):
        match = _DURATION.fullmatch(value.strip().lower())
        if not match or (match[2] or "s") not in _SECONDS_IN:
            raise ValueError(f"{value!r} is not a duration: write it as 250ms, 10s, 5min or 1h")
        seconds = float(match[1]) * _SECONDS_IN[match[2] or "s"]
    else:
        seconds = value
    if not (0 < seconds <= MAX_SECONDS and math.isfinite(seconds)):
        raise ValueError(f"{value!r} must be more than zero and at most a year")
    return float(seconds)
