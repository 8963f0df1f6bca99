"""The plots of a run, as the window and the report both draw them."""

from math import floor, log10
from typing import NamedTuple


class Curve(NamedTuple):
    """One line of a chart. `field` names a series of `History`."""

    field: str
    label: str
    colour: str  # a name in each theme's palette
    dashed: bool = False


class Chart(NamedTuple):
    """One plot: curves that share an axis."""

    title: str
    unit: str
    curves: tuple[Curve, ...]
    optional: bool = False  # shown only when a run has such figures


CHARTS = (
    Chart(
        "Active slots",
        "jobs",
        (Curve("active", "active", "blue"), Curve("limit", "limit", "grey", dashed=True)),
    ),
    Chart(
        "Queue depth",
        "jobs",
        (
            Curve("normal", "normal", "blue"),
            Curve("urgent", "urgent", "purple", dashed=True),
            Curve("low", "low", "grey", dashed=True),
        ),
    ),
    Chart(
        "Throughput",
        "per second",
        (
            Curve("succeeded", "ok", "green"),
            Curve("failed", "failed", "red", dashed=True),
            Curve("throttled", "throttled", "amber", dashed=True),
        ),
    ),
    Chart(
        "Latency",
        "seconds",
        (Curve("p50", "p50", "blue"), Curve("p95", "p95", "purple", dashed=True)),
    ),
    Chart("Tokens", "per second", (Curve("tokens", "used", "green"),), optional=True),
    Chart(
        "Time to first token",
        "seconds",
        (Curve("first_token", "p50", "blue"), Curve("first_token_p95", "p95", "purple", True)),
        optional=True,
    ),
    Chart("Time between tokens", "seconds", (Curve("between_tokens", "p50", "blue"),), True),
    Chart("Output tokens", "per second", (Curve("output_tokens", "of successes", "green"),), True),
    Chart("Spend", "dollars", (Curve("spend", "so far", "amber"),), optional=True),
)


def round_up(value: float) -> float:
    """A round top for an axis, so that it moves in steps."""
    if not value > 0:
        return 1.0
    power = 10.0 ** floor(log10(value))
    return (
        next(step for step in (1, 1.5, 2, 3, 4, 6, 8, 10) if step * power >= value * 0.9999) * power
    )


def short_number(value: float) -> str:
    if abs(value) >= 1e6:
        return f"{value / 1e6:.3g}M"
    if abs(value) >= 1e4:
        return f"{value / 1e3:.3g}k"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
