"""What a limit is, and how people write one."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

MAX_SLOTS = 100_000
MAX_COUNT = 10**12
MAX_SECONDS = 366 * 86400.0

_SECONDS_IN = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400.0),
}
_TIMES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "billion": 10**9}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER}) ?([a-z]+)(?:,? (?:and )?(?=[0-9.]))?")
_COUNT = (
    rf"(?P<count>[0-9]{{1,3}}(?P<mark>[, _'])[0-9]{{3}}(?:(?P=mark)[0-9]{{3}})*|{_NUMBER})"
    rf" ?(?P<times>{'|'.join(_TIMES)})? ?"
)
_REQUESTS = r"requests?|reqs?|r|calls?|jobs?|starts?|query|queries|rows?"
_TOKENS = r"(?:input |output )?(?:tokens?|toks?)"
_NOUN = rf"(?:(?P<requests>{_REQUESTS})|(?P<tokens>{_TOKENS})|times)?"
_RATE = re.compile(
    rf"{_COUNT}(?:{_NOUN}(?: ?/ ?| (?:per|an?|each|every|in) )(?P<period>.+)"
    r"|(?P<initial>[rqt])p(?P<unit>[smhd]))",
    re.IGNORECASE,
)
_COUNT_ALONE = re.compile(_COUNT + _NOUN, re.IGNORECASE)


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

    def slices(self, spans: tuple[float, ...]) -> list["Rate"]:
        """Its share of each span, for a server that judges a minute's rate over a few seconds.

        A rate over longer is a quota, and is not spread. A share is rounded down, unless that
        would give away over a tenth of the rate and a longer span is there to keep the average.
        """
        longest = max(spans, default=math.inf)
        if not longest < self.period <= 60:
            return []
        shares = {span: self.amount * span / self.period for span in spans}
        return [
            Rate(math.ceil(share) if share < 10 and span < longest else max(int(share), 1), span)
            for span, share in shares.items()
        ]


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits that the user has set on a lane or on the run. All of them apply at once."""

    slots: int | None = None
    rates: tuple[Rate, ...] = ()
    burst: int | None = None
    tokens: tuple[Rate, ...] = ()
    input_tokens: tuple[Rate, ...] = ()
    output_tokens: tuple[Rate, ...] = ()
    stated: "Limits | None" = None  # if these stand in for them only for a while

    def windows(self) -> tuple[tuple[Rate, ...], ...]:
        """The rates of each `Unit`, in its order."""
        return (self.rates, self.tokens, self.input_tokens, self.output_tokens)

    def never_fit(self, cost: Cost) -> str | None:
        """Why no wait could make room for `cost`, if that is so."""
        for unit, rates in zip(Unit, self.windows(), strict=True):
            for rate in rates:
                if cost[unit] > rate.amount:
                    return f"needs {cost[unit]} {unit.label}, more than the whole limit of {rate}"
        return None

    def fits_less_than(self, other: "Limits") -> bool:
        """Whether some job that fits `other` could never fit these."""
        return any(
            min(rate.amount for rate in ours) < min((r.amount for r in theirs), default=math.inf)
            for ours, theirs in zip(self.windows(), other.windows(), strict=True)
            if ours
        )


NO_LIMITS = Limits()


@lru_cache(maxsize=1024)
def parse_rate(text: str, unit: Unit | None = None) -> Rate:
    """From `50/min`, `50 requests a minute`, `90k tpm`, `100 every 5 s` and the like.

    With `unit`, a text that says that it counts something else is refused.
    """
    plain = " ".join(text.split())
    match = _RATE.fullmatch(plain)
    if not match and (alone := _COUNT_ALONE.fullmatch(plain)):
        count = alone["count"] if alone["times"] in ("m", "M") else plain
        raise ValueError(f"{text!r} does not say in how long: write {count}/s or {count}/min")
    length = (match["period"] or match["unit"]).lower() if match else ""
    period = _SECONDS_IN.get(length) or _seconds_in(length)
    if not match or period is None:
        raise ValueError(f"{text!r} is not a rate: write it as 50/min, 10/s, 100/5s or 10000/day")
    _check_what_is_counted(text, match, unit)
    digits = match["count"].replace(match["mark"] or ",", "")
    amount = Decimal(digits) * _TIMES.get((match["times"] or "").lower(), 1)
    if amount == 0:
        raise ValueError(f"{text!r} would never start anything: the count must be at least 1")
    if amount > MAX_COUNT:
        raise ValueError(f"{text!r} is too large: the count can be at most {MAX_COUNT:,}")
    if not 0.001 <= period <= MAX_SECONDS:
        raise ValueError(f"{text!r} needs a period between 1 ms and a year")
    if amount != int(amount):
        same = Rate(1, round(float(Decimal(period) / amount), 3))
        raise ValueError(f"{text!r} needs a whole count: the same pace is {same}")
    return Rate(int(amount), period)


def parse_duration(value: str | float) -> float:
    """Seconds, from a number or from text such as `250ms`, `2min` or `1 h 30 min`."""
    seconds = value
    if isinstance(seconds, str):
        plain = " ".join(seconds.lower().split())
        found = float(plain) if re.fullmatch(_NUMBER, plain) else _seconds_in(plain)
        if found is None:
            raise ValueError(f"{value!r} is not a duration: write it as 250ms, 10s, 5min or 1h30m")
        seconds = found
    if not (0 < seconds <= MAX_SECONDS and math.isfinite(seconds)):
        raise ValueError(f"{value!r} must be more than zero and at most a year")
    return float(seconds)


def _seconds_in(text: str) -> float | None:
    """Of numbers with their units, the largest unit first."""
    seconds, last_unit, read = 0.0, math.inf, 0
    while part := _PART.match(text, read):
        unit = _SECONDS_IN.get(part[2], math.inf)
        if unit >= last_unit:
            return None
        seconds, last_unit, read = seconds + float(part[1]) * unit, unit, part.end()
    return seconds if text and read == len(text) else None


def _check_what_is_counted(text: str, match: re.Match[str], unit: Unit | None) -> None:
    letters = f"{match['initial']}p{match['unit']}".lower() if match["initial"] else ""
    # "tps" is as often transactions as tokens.
    of_tokens = match["tokens"] or (letters.startswith("t") and letters != "tps")
    if of_tokens and unit is Unit.REQUESTS:
        raise ValueError(f"{text!r} counts tokens, and this limit counts requests")
    if unit and (match["requests"] or letters.startswith(("r", "q"))):
        raise ValueError(f"{text!r} counts requests, and this limit counts {unit.label}")
    if match["times"] == "m" and unit is Unit.REQUESTS:
        raise ValueError(f"{text!r} could mean minutes or millions: write a capital M for millions")
