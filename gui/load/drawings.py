"""What each chart of a load test shows, for one record or for several laid over each other."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from gui.load import scales
from gui.load.charts import Drawing, Line, Mark
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_thresholds import METRICS, Metric
from scheduler.model.load_wording import (
    amount,
    load_in_words,
    metric_in_words,
    numbered,
    time_in_words,
)
from scheduler.model.wording import counted, duration

_COLOURS = 6
_LONGEST_LEGEND = 60


class _Figure(NamedTuple):
    """A field of `Point` and of `Timeline` that gets a chart."""

    field: str
    title: str
    unit: str = ""  # A time has none, since each tick has its own.

    def words(self, value: float | None) -> str:
        return f"{amount(value)} {self.unit}" if self.unit else time_in_words(value)

    def scale(self, lines: list[Line]) -> scales.Scale:
        values = [value for line in lines for value in line.y]
        return scales.linear(self.unit, values) if self.unit else scales.times(values)


_THROUGHPUT = _Figure("throughput", "Throughput", "succeeded a second")
_P50, _P95 = _Figure("p50", "Latency p50"), _Figure("p95", "Latency p95")
_OF_MODELS = (
    _Figure("first_token_p95", "First token p95"),
    _Figure("output_tokens_per_second", "Output tokens", "a second"),
)
_FAILURES = _Figure("failures", "Failures", "a second")


class Overlaid(NamedTuple):
    """A record, and how its lines are told from the others'."""

    record: LoadRecord
    name: str = ""
    colour: str = "blue"
    dashed: bool = False

    def line(self, x: Sequence[float], y: Sequence[float | None], tips: list[str]) -> Line:
        whose = f"{numbered(self.record.number, self.record.title)}\n" if self.name else ""
        return Line(self.name, self.colour, x, y, self.dashed, tips=[whose + tip for tip in tips])


def overlaid(records: Sequence[LoadRecord]) -> list[Overlaid]:
    """The legend gives their names too, where that takes little room."""
    names = [numbered(record.number, record.name) for record in records]
    if sum(map(len, names)) > _LONGEST_LEGEND:
        names = [f"#{record.number}" for record in records]
    return [
        Overlaid(record, name, f"lane_{n % _COLOURS}", n // _COLOURS % 2 == 1)
        for n, (record, name) in enumerate(zip(records, names, strict=True))
    ]


def against_load(tests: Sequence[Overlaid]) -> list[Drawing]:
    """Rates and slots get charts of their own, unless only the other kind has a success."""
    drawings, has_successes = [], any(test.record.result.succeeded for test in tests)
    for is_open in (True, False):
        alike = [
            test
            for test in tests
            if test.record.detail.curve and test.record.result.profile.is_open == is_open
        ]
        if has_successes and not any(test.record.result.succeeded for test in alike):
            continue
        loads = [point.load for test in alike for point in test.record.detail.curve]
        title = "offered, requests a second" if is_open else "slots (requests at once)"
        across = scales.linear(title, loads, least_step=0 if is_open else 1)
        knees = [mark for test in alike for mark in _marks(test)]
        for figure in (_THROUGHPUT, _P95, *_OF_MODELS) if alike else ():
            lines = [_by_load(test, figure) for test in alike]
            if figure is _THROUGHPUT or _has_values(lines):
                if not alike[0].name:
                    figure, lines = _with_company(alike[0], figure, lines[0])
                up = figure.scale(lines)
                drawings.append(Drawing(figure.title, across, up, lines, knees, bool(figure.unit)))
    return drawings


def over_time(tests: Sequence[Overlaid]) -> list[Drawing]:
    tests = [test for test in tests if test.record.detail.timeline.seconds]
    if not tests:
        return []
    across = scales.clock(max(test.record.detail.timeline.seconds[-1] for test in tests))
    drawings = []
    for figure in (_THROUGHPUT, _P95, _FAILURES, *_OF_MODELS):
        lines = [_by_time(test, figure) for test in tests]
        if figure is _THROUGHPUT or _has_values(lines):
            drawings.append(Drawing(figure.title, across, figure.scale(lines), lines))
    return drawings


def histogram(record: LoadRecord, metric: Metric) -> Drawing:
    spread, words = record.detail.distributions[metric], _words_for(metric)
    tips = [
        f"{words(low)} to {words(high)}: {counted(count, 'request')}"
        for (low, high), count in zip(pairwise(spread.edges), spread.counts, strict=True)
    ]
    across = scales.logarithmic(
        f"{METRICS[metric]}, log scale", spread.edges[0], spread.edges[-1], words
    )
    bars = Line("", "blue", spread.edges, spread.counts, is_bars=True, tips=tips)
    up = scales.linear("requests that succeeded", spread.counts, least_step=1)
    return Drawing(f"Histogram{_at_its_step(record)}", across, up, [bars])


def percentile_curve(tests: Sequence[Overlaid], metric: Metric) -> Drawing:
    """At least one of the tests has measured the metric."""
    lines, words = [], _words_for(metric)
    for test in tests:
        if spread := test.record.detail.distributions.get(metric):
            points = zip(spread.percentiles, spread.values, strict=True)
            tips = [f"p{percentile:.5g}: {words(value)}" for percentile, value in points]
            line = test.line(spread.percentiles, spread.values, tips)
            lines.append(line._replace(name=line.name and line.name + _at_its_step(test.record)))
    highest = max((each for line in lines for each in line.x if each < 100), default=0)
    unit = "of one request" if metric == "tokens_per_second" else ""
    figure = _Figure(metric, f"{METRICS[metric].capitalize()} by percentile", unit)
    title = figure.title + ("" if tests[0].name else _at_its_step(tests[0].record))
    return Drawing(title, scales.percentiles(highest), figure.scale(lines), lines)


def _at_its_step(record: LoadRecord) -> str:
    """A sweep's distributions are those of one step."""
    result = record.result
    return f" at {load_in_words(result.setting, result.profile.is_open)}" if result.setting else ""


def _words_for(metric: Metric) -> Callable[[float], str]:
    return lambda value: metric_in_words(metric, value)


def _has_values(lines: list[Line]) -> bool:
    return any(any(line.y) for line in lines)


def _by_load(test: Overlaid, figure: _Figure) -> Line:
    points, is_open = test.record.detail.curve, test.record.result.profile.is_open
    values = [getattr(point, figure.field) for point in points]
    tips = [
        f"At {load_in_words(point.load, is_open)}: {figure.words(value)}"
        for point, value in zip(points, values, strict=True)
    ]
    line = test.line([point.load for point in points], values, tips)
    return line._replace(sure=[point.is_sure for point in points])


def _with_company(test: Overlaid, figure: _Figure, line: Line) -> tuple[_Figure, list[Line]]:
    """A test on its own has room for a second line."""
    if figure is _P95:
        median = _by_load(test, _P50)._replace(name="p50")
        return figure._replace(title="Latency"), [
            median,
            line._replace(name="p95", colour="purple"),
        ]
    if figure is _THROUGHPUT and test.record.result.profile.is_open:
        ends = [0, line.x[-1]]
        return figure, [
            Line("offered", "grey", ends, ends, dashed=True, is_bold=False),
            line._replace(name="achieved"),
        ]
    return figure, [line]


def _by_time(test: Overlaid, figure: _Figure) -> Line:
    timeline = test.record.detail.timeline
    values = getattr(timeline, figure.field) or [None] * len(timeline.seconds)
    moments = zip(timeline.seconds, values, strict=True)
    tips = [f"After {duration(seconds)}: {figure.words(value)}" for seconds, value in moments]
    return test.line(timeline.seconds, values, tips)._replace(is_bold=False)


def _marks(test: Overlaid) -> list[Mark]:
    result = test.record.result
    loads = {"knee": (result.knee, "amber"), "capacity": (result.capacity, "green")}
    if result.knee == result.capacity:
        loads = {"knee and capacity": loads["capacity"]}
    return [
        Mark(f"{name} {amount(load)}", test.colour if test.name else colour, load)
        for name, (load, colour) in loads.items()
        if load
    ]
