"""A run's report: one HTML file with no scripts and nothing to fetch."""

import time
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from scheduler import __version__
from scheduler.analysis.study import Study, speed_up
from scheduler.model.arrays import Floats
from scheduler.model.charts import CHARTS, Chart, round_up, short_number
from scheduler.model.masking import Masker
from scheduler.model.wording import duration, spending

_LEFT, _WIDTH, _TOP, _HEIGHT = 46, 420, 8, 130
_MOST_ROWS = 300
_mask = Masker().everything


def report(studies: Sequence[Study]) -> str:
    """Two studies are set side by side."""
    headline = ""
    if len(studies) == 2 and (ratio := speed_up(*studies)):
        headline = f"<p class=verdict>The second run did {ratio:.2f} times the jobs per second.</p>"
    page = Template(files("resources").joinpath("report.html").read_text("utf-8"))
    return page.substitute(
        title=_text(" and ".join(each.title for each in studies)),
        headline=headline,
        runs="".join(f"<article>{_run(each)}</article>" for each in studies),
        version=__version__,
    )


def comparison(studies: Sequence[Study]) -> list[list[str]]:
    """A row for each figure, with a column for each study."""

    def figures(study: Study) -> dict[str, str]:
        found, tallies = study.diagnosis, study.tallies
        return {
            "Jobs": ", ".join(f"{count:,} {state}" for state, count in study.counts.items()),
            "Took": duration(found.seconds),
            "Succeeded per second": f"{study.throughput:,.2f}",
            "Open at once": f"{found.mean_open:.1f} on average, {found.most_open} at most",
            "Really being served": f"{found.effective_parallelism:.1f}",
            "Limited by": found.limited_by.replace("_", " "),
            **{f"Latency {k}": "" if v is None else duration(v) for k, v in study.latency.items()},
            "Tokens": f"{tallies.input_tokens:,} in, {tallies.output_tokens:,} out"
            if tallies.input_tokens
            else "",
            "Spend": spending(study.charged) if study.charged.total else "",
        }

    columns = [figures(each) for each in studies]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return [row for row in rows if any(row[1:])]


def _text(value: object) -> str:
    return escape(_mask(str(value)))


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(f"<td>{_text(cell)}</td>" for cell in row) for row in rows]
    if not lines:
        return ""
    head = "".join(f"<th>{name}</th>" for name in header)
    body = "".join(f"<tr>{line}</tr>" for line in lines[:_MOST_ROWS])
    more = f"<p>And {len(lines) - _MOST_ROWS:,} more.</p>" if len(lines) > _MOST_ROWS else ""
    return f"<h3>{title}</h3><table><tr>{head}</tr>{body}</table>{more}"


def _run(study: Study) -> str:
    found, series = study.diagnosis, study.curves
    charts = [
        _chart(chart, series)
        for chart in CHARTS
        if len(series["time"]) > 1 and (not chart.optional or series[chart.curves[0].field].any())
    ]
    audit = [
        (line.owner, line.limit, f"{line.most:,}", "kept" if line.most <= line.allowed else "over")
        for line in study.audit
    ]
    # The operator's are the last to be left out.
    ranked = sorted(study.events, key=lambda event: event.kind != "operator")
    events = [
        (time.strftime("%d %b %H:%M:%S", time.localtime(event.time)), event.kind, event.text)
        for event in (*sorted(ranked[:_MOST_ROWS], key=lambda e: e.time), *ranked[_MOST_ROWS:])
    ]
    tests = [
        (
            *(each.title, f"{each.sent:,}", f"{each.failed:,}", f"{each.rate:,.1f}"),
            *(duration(s or 0) for s in (each.latency.p50, each.latency.p95, each.latency.p99)),
        )
        for each in (record.result for record in study.experiments)
    ]
    failures = [
        (f"{group.count:,}", group.example.kind, group.example.id, group.example.message)
        for group in study.failures
    ]
    held = [(name, duration(seconds)) for name, seconds in found.held_back_by.items()]
    phases = [(name, duration(seconds)) for name, seconds in found.time_in_phases.items()]
    return "".join(
        [
            f"<h2>{_text(study.title)}</h2>",
            f"<p class=verdict>{_text(found.summary)}</p><p>{_text(found.advice)}</p>",
            f"<div class=charts>{''.join(charts)}</div>",
            _table("Figures", ("Figure", "Value"), comparison([study])),
            _table("Limits that were found", ("Lane", "Limit"), found.found_limits.items()),
            _table(
                "Throughput as the slots were varied",
                ("Slots", "Jobs a second", "Jobs measured"),
                [(x.slots, f"{x.per_second:,.1f}", f"{x.attempts:,}") for x in found.probe],
            ),
            _table("What held starts back", ("Cause", "Time"), held),
            _table("Where attempts spent their time", ("Phase", "Time, all attempts"), phases),
            _table("Limits, recomputed from the attempts", ("Of", "Limit", "Most seen", ""), audit),
            _table("Failures by cause", ("Jobs", "Kind", "For example", "Message"), failures),
            _table(
                "Load tests", ("Test", "Sent", "Failed", "Per second", "p50", "p95", "p99"), tests
            ),
            _table("Operator actions and events", ("Time", "By", "What"), events),
        ]
    )


def _chart(chart: Chart, series: dict[str, Floats]) -> str:
    times = series["time"] - series["time"][0]
    top = round_up(max(np.nan_to_num(series[curve.field]).max() for curve in chart.curves) * 1.05)
    parts = []
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        x, y = _LEFT + share * _WIDTH, _TOP + (1 - share) * _HEIGHT
        parts += [
            f'<path class=grid d="M{_LEFT} {y}h{_WIDTH}"/>',
            f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor=end>{short_number(top * share)}</text>',
            f'<text x="{x}" y="{_TOP + _HEIGHT + 16}" text-anchor={anchor}>'
            f"{duration(times[-1] * share) if share else 'start'}</text>",
        ]
    for curve in chart.curves:
        known = np.isfinite(series[curve.field])
        xs = _LEFT + times[known] / max(times[-1], 1e-9) * _WIDTH
        ys = _TOP + (1 - series[curve.field][known] / top) * _HEIGHT
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        dashed = " dashed" if curve.dashed else ""
        parts.append(f'<polyline class="{curve.colour}{dashed}" points="{points}"/>')
    legend = " ".join(
        f'<span class="{c.colour}">{"╌" if c.dashed else "━"} {c.label}</span>'
        for c in chart.curves
    )
    return (
        f"<figure><figcaption><b>{chart.title}</b>, {chart.unit} {legend}</figcaption>"
        f'<svg viewBox="0 0 472 160" role=img aria-label="{chart.title}">{"".join(parts)}</svg>'
        "</figure>"
    )
