"""The bounds that a load test is judged by, and how people write them."""

import re
from typing import Literal, NamedTuple, cast

from scheduler.core.limits import parse_duration

Metric = Literal["latency", "service", "first_token", "between_tokens", "tokens_per_second"]
METRICS: dict[Metric, str] = {
    "latency": "latency",
    "service": "service time",
    "first_token": "time to first token",
    "between_tokens": "time between tokens",
    "tokens_per_second": "output tokens a second",  # of one request
}
_WRITTEN = re.compile(r"(?:([a-z_]+)\s+)?p(\d+(?:\.\d+)?)\s*([<>])=?\s*(.+)")


class Threshold(NamedTuple):
    """A percentile of one figure must be under a limit, or for tokens a second over it."""

    metric: Metric
    percentile: float  # above 0, and at most 100
    limit: float  # seconds, or tokens a second

    @property
    def is_floor(self) -> bool:
        return self.metric == "tokens_per_second"

    def __str__(self) -> str:
        bound = f"> {self.limit:g}" if self.is_floor else f"< {self.limit * 1000:.10g}ms"
        return f"{self.metric} p{self.percentile:g} {bound}"


def parse_threshold(text: str) -> Threshold:
    """`p99 < 2s`, `first_token p95 < 500ms` or `tokens_per_second p5 > 20`. Raises ValueError."""
    written = _WRITTEN.fullmatch(text.strip().lower())
    if not written or not 0 < float(written[2]) <= 100:
        raise ValueError(f"{text!r} is not a threshold: write it as first_token p95 < 500ms")
    if (metric := written[1] or "latency") not in METRICS:
        raise ValueError(f"{metric!r} is not one of {', '.join(METRICS)}")
    is_floor = metric == "tokens_per_second"
    if is_floor != (written[3] == ">"):
        raise ValueError(f"{text!r} needs {'>' if is_floor else '<'}")
    limit = float(written[4].removesuffix("/s")) if is_floor else parse_duration(written[4])
    return Threshold(cast(Metric, metric), float(written[2]), limit)
