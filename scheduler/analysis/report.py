"""A run's report: one HTML file with no scripts and nothing to fetch."""

import time
from collections.abc import Iterable, Sequence

from scheduler.analysis.pages import axes
from scheduler.analysis.pages.markup import MOST_ROWS, page, section, table, text
from scheduler.analysis.pages.plots import Line, highest, plot, plots
from scheduler.analysis.study import Study, speed_up
from scheduler.model.arrays import Floats
from scheduler.model.charts import CHARTS, Chart
from scheduler.model.wording import duration, spending


def report(studies: Sequence[Study], load_tests: str = "") -> str:
    """Two studies are set side by side. `load_tests` is HTML to follow them."""
    headline = ""
    if len(studies) == 2 and (ratio := speed_up(*studies)):
        headline = f"<p class=verdict>The second run did {ratio:.2f} times the jobs per second.</p>"
    runs = "".join(f"<article>{_run(each)}</article>" for each in studies)
    body = f"<h1>Sluiceway report</h1>{headline}<div class=runs>{runs}</div>{load_tests}"
    return page(" and ".join(each.title for each in studies), body)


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
            **study.tokens.in_words(tallies),
            "Spend": spending(study.charged) if study.charged.total else "",
        }

    columns = [figures(each) for each in studies]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return [row for row in rows if any(row[1:])]


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return section(title, table(header, rows))


def _run(study: Study) -> str:
    found, series = study.diagnosis, study.curves
    charts = [
        _chart(chart, series)
        for chart in CHARTS
        if len(series["time"]) > 1
        and (not chart.optional or (series[chart.curves[0].field] > 0).any())
    ]
    audit = [
        (line.owner, line.limit, f"{line.most:,}", "kept" if line.most <= line.allowed else "over")
        for line in study.audit
    ]
    # The operator's are the last to be left out.
    ranked = sorted(study.events, key=lambda event: event.kind != "operator")
    events = [
        (time.strftime("%d %b %H:%M:%S", time.localtime(event.time)), event.kind, event.text)
        for event in (*sorted(ranked[:MOST_ROWS], key=lambda e: e.time), *ranked[MOST_ROWS:])
    ]
    failures = [
        (f"{group.count:,}", group.example.kind, group.example.id, group.example.message)
        for group in study.failures
    ]
    held = [(name, duration(seconds)) for name, seconds in found.held_back_by.items()]
    phases = [(name, duration(seconds)) for name, seconds in found.time_in_phases.items()]
    return "".join(
        [
            f"<h2>{text(study.title)}</h2>",
            f"<p class=verdict>{text(found.summary)}</p><p>{text(found.advice)}</p>",
            plots(*charts),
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
            _table("Operator actions and events", ("Time", "By", "What"), events),
        ]
    )


def _chart(chart: Chart, series: dict[str, Floats]) -> str:
    times = series["time"] - series["time"][0]
    lines = [
        Line(c.label, c.colour, times, series[c.field], "dashed" if c.dashed else "plain")
        for c in chart.curves
    ]
    y = axes.from_zero(highest(line.ys for line in lines), whole=chart.unit == "jobs")
    return plot(chart.title, chart.unit, lines, axes.elapsed(times[-1]), y)
