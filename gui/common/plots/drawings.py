"""What each plot draws of a `Series`. It knows nothing of Qt."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scheduler.api.plots import Series
from scheduler.model.arrays import Floats
from scheduler.model.charts import short_number
from scheduler.model.wording import dollars, duration, possessive

ALWAYS_SHOWN = ("Active slots", "Queue depth", "Throughput")
ON_REQUEST = ("Latency", "Tokens", "Spend")
OF_MODELS = ("First token", "Between tokens", "Output tokens")
_NEGLIGIBLE = 1e-9  # Averaging leaves rounding errors where nothing happened.
_UNITS = {1.0: "/s", 60.0: "/min", 3600.0: "/h", 86400.0: "/day"}
_PRIORITIES = {
    "urgent": ("before 10", "purple"),
    "normal": ("at 10", "blue"),
    "low": ("after 10", "grey"),
}


class Curve(NamedTuple):
    """Values at the times of a series, with a name and a colour of the theme."""

    name: str
    colour: str
    values: Floats


class Drawing(NamedTuple):
    """One plot: areas that are stacked from the bottom, lines over them, and a dashed limit."""

    total: Floats
    areas: list[Curve]
    lines: list[Curve] = []
    limit: Curve | None = None
    unit: str = ""  # follows a value
    show: Callable[[float], str] = short_number
    legend: list[Curve] = []  # those whose colours no lane's card explains
    note: str = ""


class Choices(NamedTuple):
    """How the user wants the plots drawn."""

    by_priority: bool = False
    period: float | None = None  # of throughput; by default that of the user's limit


def lane_colour(colour: int | None) -> str:
    return "grey" if colour is None else f"lane_{colour}"


def drawing_of(title: str, series: Series, choices: Choices) -> Drawing:
    curves = series.curves
    match title:
        case "Active slots":
            limit = Curve("limit", "text", curves["limit"])
            return Drawing(curves["active"], _by_lane(series, "active"), limit=limit, show=_slots)
        case "Queue depth":
            return _queue(series, choices.by_priority and "urgent" in curves)
        case "Throughput":
            return _throughput(series, choices.period or series.period)
        case "Latency":
            names = {"p95": "p95", "p50": "p50"} if "p95" in curves else {"p50": "mean"}
            lines = [
                Curve(name, "purple" if field == "p95" else "blue", curves[field])
                for field, name in names.items()
            ]
            return Drawing(curves["p50"], [], lines, show=_seconds, legend=lines)
        case "Tokens":
            return Drawing(curves["tokens"] * 60, _by_lane(series, "tokens", 60), unit="/min")
        case "First token" | "Between tokens" | "Output tokens":
            return _of_models(title, series)
    return Drawing(curves["spend"], _by_lane(series, "spend"), show=dollars)


def has_token_times(series: Series) -> bool:
    return bool(np.isfinite(series.curves.get("first_token", [])).any())


def failure_lines(curves: dict[str, Floats], period: float) -> list[Curve]:
    return [
        Curve(name, colour, np.where(curves[name] > _NEGLIGIBLE, curves[name] * period, np.nan))
        for name, colour in (("failed", "red"), ("throttled", "amber"))
    ]


def unit_of(period: float) -> str:
    return _UNITS.get(period, f"/{duration(period)}".replace(".0 ", " "))


def _of_models(title: str, series: Series) -> Drawing:
    curves = series.curves
    if "first_token" not in curves:
        note = "Tokens are timed for the whole run, and not by lane."
        return Drawing(np.full(len(curves["time"]), np.nan), [], note=note)
    if title == "Output tokens":
        area = Curve("output tokens", "teal", curves["output_tokens"])
        note = "Of all the answers together. Each counts once it has succeeded."
        return Drawing(area.values, [area], unit="/s", show=pace, note=note)
    if title == "Between tokens":
        line = Curve("p50", "blue", curves["between_tokens"])
        note = "The mean gap in each streamed answer, at the median of recent ones."
        return Drawing(line.values, [], [line], show=_seconds, note=note)
    median = Curve("p50", "blue", curves["first_token"])
    lines = [Curve("p95", "purple", curves["first_token_p95"]), median]
    note = "From sending to the first token, in recent streamed answers."
    return Drawing(median.values, [], lines, show=_seconds, legend=lines, note=note)


def _by_lane(series: Series, field: str, scale: float = 1) -> list[Curve]:
    layers = series.layers
    if all(layer.colour is None for layer in layers):
        return [Curve(layers[0].name if layers else "all", "blue", series.curves[field] * scale)]
    # A lane with a rate lies at the bottom, where its limit can be drawn as a straight line.
    layers = sorted(layers, key=lambda x: x.colour is None or np.isnan(x.curves["rate"]).all())
    return [Curve(x.name, lane_colour(x.colour), x.curves[field] * scale) for x in layers]


def _queue(series: Series, by_priority: bool) -> Drawing:
    total = series.curves["waiting"]
    if not by_priority:
        return Drawing(total, _by_lane(series, "waiting"), show=whole)
    areas = [
        Curve(f"priority {name}", colour, series.curves[field])
        for field, (name, colour) in _PRIORITIES.items()
    ]
    legend = [area._replace(name=area.name.removeprefix("priority ")) for area in areas[::-1]]
    return Drawing(total, areas, show=whole, legend=legend)


def _throughput(series: Series, period: float) -> Drawing:
    curves, areas = series.curves, _by_lane(series, "succeeded", period)
    lines = failure_lines(curves, period)
    limit = Curve("limit", "text", curves["rate"] * period)
    bottom = next((layer for layer in series.layers if layer.name == areas[0].name), None)
    # The time before any rate was set, when nothing ran, does not cost the run its line.
    unlimited = np.isnan(limit.values)
    has_gaps = unlimited.all() or (unlimited & (curves["succeeded"] > _NEGLIGIBLE)).any()
    if has_gaps and bottom is not None and len(series.layers) > 1:
        limit = Curve(f"{possessive(bottom.name)} limit", "text", bottom.curves["rate"] * period)
    unit = unit_of(period)
    note = (
        f"Jobs that succeeded, averaged over up to {duration(series.window)}.\n"
        "A limit counts starts, so replies that bunch up can pass its line for a moment."
    )
    return Drawing(curves["succeeded"] * period, areas, lines, limit, unit, pace, lines, note)


def whole(value: float) -> str:
    return f"{value:,.0f}" if value < 1e6 else short_number(value)


def _slots(value: float) -> str:
    """It is a mean, so jobs that are brief take part of a slot."""
    return whole(value) if value >= 0.95 else f"{value:.1f}".removesuffix(".0")


def pace(value: float) -> str:
    return whole(value) if value >= 9.95 else f"{value:.2g}" if value >= 0.005 else "0"


def _seconds(value: float) -> str:
    return duration(value) if value else "0"
