"""The lines and axes that the plots of one load test share with those of several."""

from collections.abc import Sequence
from functools import partial
from math import ceil, floor, log10
from typing import Any

import numpy as np

from scheduler.analysis.pages import axes
from scheduler.analysis.pages.plots import Line, Mark, Style, highest, plot
from scheduler.model.load_record import Distribution, LoadRecord
from scheduler.model.load_tables import load_in_words
from scheduler.model.load_thresholds import Metric
from scheduler.model.load_wording import amount, time_in_words

_WIDE_RANGE = 40  # times, beyond which the smaller times would lie flat on a plain axis


def over_time(
    record: LoadRecord, field: str, label: str, colour: str, style: Style = "plain"
) -> Line:
    timeline = record.detail.timeline
    values = getattr(timeline, field) or [None] * len(timeline.seconds)
    return Line(label, colour, np.array(timeline.seconds, float), np.array(values, float), style)


def over_load(record: LoadRecord, field: str, label: str, colour: str) -> Line:
    curve = record.detail.curve
    loads = np.array([point.load for point in curve], float)
    values = np.array([getattr(point, field) for point in curve], float)
    return Line(label, colour, loads, values, "dots", [not point.is_sure for point in curve])


def over_percentiles(found: Distribution, label: str, colour: str, style: Style = "plain") -> Line:
    places, values = np.array(found.percentiles, float), np.array(found.values, float)
    return Line(label, colour, places[places < 100], values[places < 100], style)


def spread_scope(record: LoadRecord) -> str:
    """Which requests its distributions are of."""
    load, is_open = record.result.setting, record.result.profile.is_open
    return f"at {load_in_words(load, is_open)}" if load else "over the whole test"


def between_steps(records: Sequence[LoadRecord]) -> str:
    """To go under plots over time, in which a sweep would otherwise look unsteady."""
    if not any(len(each.result.steps) > 1 for each in records):
        return ""
    return (
        "<p class=faint>A sweep lets the requests of each step end before the next begins. "
        "A dip between two steps comes from that, and not from the server.</p>"
    )


def time_axis(records: Sequence[LoadRecord]) -> axes.Axis:
    return axes.elapsed(max(max(each.detail.timeline.seconds, default=0) for each in records))


def load_axis(records: Sequence[LoadRecord]) -> tuple[axes.Axis, str]:
    """With its title. The tests must all be of rates, or all of slots."""
    is_open = records[0].result.profile.is_open
    most = max(point.load for each in records for point in each.detail.curve)
    axis = axes.from_zero(most, partial(load_in_words, is_open=is_open), whole=not is_open)
    return axis, "Load offered, in requests a second" if is_open else "Load, in slots"


def limits_on(record: LoadRecord, metric: Metric, percentile: float | None = None) -> list[Mark]:
    return [
        Mark(f"p{each.percentile:g} under {time_in_words(each.limit)}", "red", each.limit)
        for each in record.result.profile.percentile_thresholds
        if each.metric == metric and percentile in (None, each.percentile)
    ]


def amounts(title: str, unit: str, lines: Sequence[Line], x: axes.Axis, **more: Any) -> str:
    top = highest(line.ys for line in lines)
    return plot(title, unit, lines, x, axes.from_zero(top, amount), **more)


def times(
    title: str, lines: Sequence[Line], x: axes.Axis, levels: Sequence[Mark] = (), **more: Any
) -> str:
    """A limit that is far above every value is left out, or it would flatten them."""
    top = highest(line.ys for line in lines)
    levels = [mark for mark in levels if mark.value <= 4 * top]
    top = max([top, *(mark.value * 1.15 for mark in levels)])
    least = min((float(line.ys[line.ys > 0].min(initial=top)) for line in lines), default=top)
    if top > _WIDE_RANGE * least:
        low, high = 10.0 ** floor(log10(least)), 10.0 ** (ceil(2 * log10(top)) / 2)
        y, unit = axes.logarithmic(low, high, time_in_words, axes.round_seconds), "on a log scale"
    else:
        y, unit = axes.from_zero(top, time_in_words, axes.round_seconds), ""
    return plot(title, unit, lines, x, y, levels=levels, **more)
