"""The plots of one load test."""

import numpy as np

from scheduler.analysis.load_report.drawing import (
    amounts,
    between_steps,
    limits_on,
    load_axis,
    over_load,
    over_percentiles,
    over_time,
    spread_scope,
    time_axis,
    times,
)
from scheduler.analysis.pages import axes
from scheduler.analysis.pages.plots import Line, Mark, highest, plot, plots
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_tables import load_in_words
from scheduler.model.load_thresholds import METRICS, Metric
from scheduler.model.load_wording import time_in_words

_SPREADS: tuple[Metric, ...] = ("latency", "first_token", "between_tokens")


def plots_over_time(record: LoadRecord) -> str:
    """What was offered goes with the throughput if it is a rate, and else with those in flight."""
    x, is_open = time_axis([record]), record.result.profile.is_open
    offered = over_time(record, "offered", "offered" if is_open else "slots", "grey", "dashed")
    rates = [over_time(record, "throughput", "succeeded", "green", "filled")]
    if any(record.detail.timeline.failures):
        rates.append(over_time(record, "failures", "failed", "red"))
    in_flight = [over_time(record, "active", "in flight", "blue", "filled")]
    (rates if is_open else in_flight).append(offered)
    latency = [over_time(record, "p50", "p50", "blue"), over_time(record, "p95", "p95", "purple")]
    first = over_time(record, "first_token_p95", "p95", "purple")
    between = over_time(record, "between_tokens_p50", "p50", "blue")
    tokens = over_time(record, "output_tokens_per_second", "all requests", "teal", "filled")
    drawn = plots(
        amounts("Throughput", "a second", rates, x),
        times("Latency", latency, x, limits_on(record, "latency", 95)),
        amounts("Requests in flight", "", in_flight, x),
        times("Time to first token", [first], x, limits_on(record, "first_token", 95)),
        times("Time between tokens", [between], x, limits_on(record, "between_tokens", 50)),
        amounts("Output tokens", "a second", [tokens], x),
    )
    return drawn and drawn + between_steps([record])


def plots_over_load(record: LoadRecord) -> str:
    """Nothing for a single load, of which the figures say all."""
    if len(record.detail.curve) < 2:
        return ""
    (x, x_title), is_open = load_axis([record]), record.result.profile.is_open
    along = {"x_title": x_title, "uprights": _bends(record)}
    rates = [over_load(record, "throughput", "succeeded", "green")]
    if is_open:
        rates.insert(0, Line("offered", "grey", rates[0].xs, rates[0].xs, "dashed"))
    latency = [over_load(record, "p50", "p50", "blue"), over_load(record, "p95", "p95", "purple")]
    errors = over_load(record, "error_share", "failed", "red")
    errors = errors._replace(ys=errors.ys * 100)
    first = over_load(record, "first_token_p95", "p95", "purple")
    tokens = over_load(record, "output_tokens_per_second", "all requests", "teal")
    drawn = plots(
        amounts("Throughput", "a second", rates, x, **along),
        times("Latency", latency, x, limits_on(record, "latency", 95), **along),
        amounts("Errors", "in percent", [errors], x, **along) if errors.ys.any() else "",
        times("Time to first token", [first], x, limits_on(record, "first_token", 95), **along),
        amounts("Output tokens", "a second", [tokens], x, **along),
    )
    is_sure = all(point.is_sure for point in record.detail.curve)
    return drawn if is_sure else f"{drawn}<p class=faint>The hollow dots are unsure.</p>"


def plots_of_spread(record: LoadRecord) -> str:
    figures, scope = [], spread_scope(record)
    for metric in _SPREADS:
        found = record.detail.distributions.get(metric)
        if found is None or not found.counts:
            continue
        name, counts = METRICS[metric].capitalize(), np.array(found.counts, float)
        bars = Line("requests", "blue", np.array(found.edges), counts, "bars")
        x = axes.logarithmic(found.edges[0], found.edges[-1], time_in_words, axes.round_seconds)
        y = axes.from_zero(counts.max(), whole=True)
        curve = over_percentiles(found, METRICS[metric], "purple", "filled")
        by_percentile = axes.percentiles(highest([curve.xs]))
        limits = limits_on(record, metric)
        figures += [
            plot(f"{name} {scope}", "as a histogram", [bars], x, y),
            times(f"{name} by percentile, {scope}", [curve], by_percentile, limits),
        ]
    return plots(*figures)


def _bends(record: LoadRecord) -> list[Mark]:
    result = record.result
    found = [("knee", "amber", result.knee), ("capacity", "teal", result.capacity)]
    if result.knee == result.capacity:
        found = [("knee and capacity", "amber", result.knee)]
    return [
        Mark(f"{name}: {load_in_words(load, result.profile.is_open)}", colour, load)
        for name, colour, load in found
        if load
    ]
