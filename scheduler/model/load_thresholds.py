"""The bounds that a load test is judged by, and how people write them."""

import re
from typing import Any, Literal, NamedTuple

from scheduler.core.limits import parse_duration

Metric = Literal["latency", "service", "first_token", "between_tokens", "tokens_per_second"]
METRICS: dict[Metric, str] = {
    "latency": "latency",
    "service": "service time",
    "first_token": "time to first token",
    "between_tokens": "time between tokens",
    "tokens_per_second": "output tokens a second",  # of one request
}
_WRITTEN = re.compile(r"(?:([a-z_ -]+?) )?p\(?(\d+(?:\.\d+)?)\)? ?([<>])=? ?(.+)")
_OF_ERRORS = re.compile(r"errors? ?<=? ?(.+)")


class Threshold(NamedTuple):
    """A percentile of one figure must be under a limit, or for tokens a second over it."""

    metric: Metric
    percentile: float  # above 0, and at most 100
    limit: float  # seconds, or tokens a second

    @property
    def is_floor(self) -> bool:
        return self.metric == "tokens_per_second"

    def __str__(self) -> str:
        time = f"{self.limit:.10g}s" if self.limit >= 1 else f"{self.limit * 1000:.10g}ms"
        bound = f"> {self.limit:.10g}" if self.is_floor else f"< {time}"
        return f"{self.metric} p{self.percentile:.10g} {bound}"


def parse_threshold(text: str) -> Threshold:
    """`p99 < 2s`, `first_token p95 < 500ms` or `tokens_per_second p5 > 20`. Raises ValueError."""
    written = _WRITTEN.fullmatch(" ".join(text[:200].lower().split()))
    if not written:
        examples = "p99 < 2s or first_token p95 < 500ms"
        raise ValueError(f"{text[:60]!r} is not a threshold: write it as {examples}")
    if not 0.001 <= float(written[2]) <= 100:
        raise ValueError(f"{text!r}: a percentile is above 0, and at most 100")
    if (metric := re.sub("[ -]", "_", written[1] or "latency")) not in METRICS:
        raise ValueError(f"{metric!r} is not one of {', '.join(METRICS)}")
    is_floor = metric == "tokens_per_second"
    if is_floor != (written[3] == ">"):
        raise ValueError(f"{text!r} needs {'>' if is_floor else '<'}")
    limit = _speed(written[4]) if is_floor else _time(written[4])
    return Threshold(metric, float(written[2]), limit)


def split_thresholds(typed: Any) -> dict[str, Any]:
    """A profile's fields, from one text or a list. `errors < 1%` is its `errors_under`."""
    texts = typed if isinstance(typed, list | tuple) else [typed]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError('each is text in quotes, as in ["p99 < 2s"]')
    fields: dict[str, Any] = {"thresholds": []}
    for text in texts:
        for part in filter(None, map(str.strip, re.split(r"[;\n]|,(?!\d)", text))):
            if errors := _OF_ERRORS.fullmatch(part.lower()):
                if re.fullmatch(r"1(\.0*)?", errors[1]):
                    raise ValueError("'1' could be a count or a share: write it as 1%, or 0%")
                fields["errors_under"] = min(parse_share(errors[1]), fields.get("errors_under", 1))
            else:
                fields["thresholds"].append(str(parse_threshold(part)))
    return fields


def parse_share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise ValueError(f"{text!r} is not a share: write it as 2% or 0.02")
    return share


def _time(text: str) -> float:
    """Other tools read a bare number as milliseconds, and the rest of Sluiceway as seconds."""
    if not text[-1].isalpha():
        raise ValueError(f"{text!r} needs a unit, as in 200ms or 2s")
    return max(parse_duration(text), 1e-6)


def _speed(text: str) -> float:
    number = text.removesuffix("/s")
    if not re.fullmatch(r"\d+(\.\d+)?", number) or not 0.001 <= float(number) < 1e9:
        raise ValueError(f"{text!r} is not a number of tokens a second")
    return float(number)
