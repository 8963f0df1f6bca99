"""The tables of a load test. The window, the terminal and the report all show these words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from scheduler.model.load_record import LoadRecord, Part, Verdict
from scheduler.model.load_result import LoadResult
from scheduler.model.load_wording import (
    NOT_MEASURED,
    amount,
    load_in_words,
    share_in_words,
    time_in_words,
)

__all__ = [
    "Table",
    "checks_table",
    "curve_table",
    "differences_table",
    "endpoints_table",
    "headline_figures",
    "load_in_words",
    "outcomes_table",
    "stages_table",
    "times_table",
]

_THROUGHPUT = "Succeeded/s"
_FIRST_TOKEN = "First token p95"
_TOKENS = "Output tokens/s"
_WITHIN = "Within thresholds"


class Table(NamedTuple):
    """Plain text, to be laid out. The first column names the row."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def headline_figures(record: LoadRecord) -> list[tuple[str, str]]:
    """The counts are of the whole test. A sweep's other figures are of the step that it names."""
    result = record.result
    at = _at_step(result) or ", whole test" * (len(record.detail.curve) > 1)
    steps = result.steps or [result]
    sent, dropped = sum(step.sent for step in steps), sum(step.dropped for step in steps)
    failed = sum(step.failed for step in steps)
    figures = [
        (f"Throughput{at}", f"{amount(result.throughput)}/s"),
        ("p50", time_in_words(result.latency.p50)),
        ("p95", time_in_words(result.latency.p95)),
        ("p99", time_in_words(result.latency.p99)),
        ("Sent", f"{sent:,}"),
        ("Failed", f"{failed:,} ({share_in_words(failed / sent)})" if failed else "0"),
    ]
    optional = [
        ("Dropped", f"{dropped:,}" if dropped else NOT_MEASURED),
        (_FIRST_TOKEN, time_in_words(result.first_token.p95)),
        ("Between tokens p50", time_in_words(result.between_tokens.p50)),
        (_TOKENS, amount(result.output_tokens_per_second)),
        (_WITHIN, share_in_words(record.detail.within_thresholds)),
    ]
    return figures + [(label, text) for label, text in optional if text != NOT_MEASURED]


def times_table(record: LoadRecord) -> Table | None:
    result = record.result
    summaries = {
        "Latency": result.latency,
        "Service time": result.service,
        "Time to first token": result.first_token,
        "Time between tokens": result.between_tokens,
        "Latency of failures": result.failure_latency,
    }
    if result.service == result.latency:
        del summaries["Service time"]
    rows = [
        [name, *map(time_in_words, (each.mean, each.p50, each.p95, each.p99, each.max))]
        for name, each in summaries.items()
        if each.max is not None
    ]
    return _table(f"Times{_at_step(result)}", ["", "Mean", "p50", "p95", "p99", "Max"], rows)


def stages_table(record: LoadRecord) -> Table | None:
    noun = "Step" if record.result.profile.sweep else "Stage"
    return _parts_table(noun, record.detail.stages)


def endpoints_table(record: LoadRecord) -> Table | None:
    table = _parts_table("Endpoint", record.detail.endpoints)
    if table and record.result.steps:
        return table._replace(title="Endpoints, over all steps")
    return table


def curve_table(record: LoadRecord) -> Table | None:
    result = record.result
    rows = [
        [
            load_in_words(point.load, result.profile.is_open),
            f"{point.requests:,}",
            amount(point.throughput),
            time_in_words(point.p50),
            time_in_words(point.p95),
            share_in_words(point.error_share),
            time_in_words(point.first_token_p95),
            amount(point.output_tokens_per_second),
            ", ".join(
                ["knee"] * (point.load == result.knee)
                + ["capacity"] * (point.load == result.capacity)
                + ["unsure"] * (not point.is_sure)
            ),
        ]
        for point in record.detail.curve
    ]
    headings = ["Load", "Requests", _THROUGHPUT, "p50", "p95", "Errors", _FIRST_TOKEN, _TOKENS]
    return _table("Against load", [*headings, "Remark"], rows, always=6)


def outcomes_table(record: LoadRecord) -> Table | None:
    """A row for each of `detail.outcomes`, in their order."""
    outcomes = record.detail.outcomes
    total = sum(outcome.count for outcome in outcomes)
    rows = [
        [
            outcome.title,
            f"{outcome.count:,}",
            share_in_words(outcome.count / total),
            " ".join(outcome.example.message.split()) if outcome.example else "",
        ]
        for outcome in outcomes
    ]
    return _table("Outcomes", ["Outcome", "Requests", "Share", "Example"], rows, always=3)


def checks_table(record: LoadRecord) -> Table | None:
    rows = [
        [check.title, check.measured, "met" if check.is_met else "broken"]
        for check in record.detail.checks
    ]
    title = f"Thresholds{_at_step(record.result)}"
    return _table(title, ["Threshold", "Measured", "Result"], rows, always=3)


def differences_table(records: Sequence[LoadRecord]) -> Table:
    """A column for each test. Each figure after the first says how far it is from the first."""
    results = [record.result for record in records]
    rows = [["Verdict", *(_gist(record.verdict) for record in records)]]
    rows += _set_ups_that_differ(records)
    rows.append(
        ["Throughput and times are of", *(_step_in_words(each) or NOT_MEASURED for each in results)]
    )
    for label, loads in (
        ("Knee", [each.knee for each in results]),
        ("Capacity", [each.capacity for each in results]),
    ):
        cells = [
            NOT_MEASURED
            if load is None
            else load_in_words(load, each.profile.is_open)
            + (_change(loads[0], load) if n and _are_alike(results[0], each) else "")
            for n, (load, each) in enumerate(zip(loads, results, strict=True))
        ]
        rows.append([label, *cells])
    for label, figure, in_words in _COMPARED:
        first, *others = values = [figure(record) for record in records] or [None]
        change = _points_apart if in_words is share_in_words else _change
        changes = ["", *(change(first, value) for value in others)]
        rows.append([label, *(in_words(v) + c for v, c in zip(values, changes, strict=True))])
    rows.append(["Sent", *(f"{sum(s.sent for s in each.steps or [each]):,}" for each in results)])
    headings = ["", *(f"{record.number}. {record.title}" for record in records)]
    return Table("Differences", headings, [row for row in rows if _says_something(row[1:])])


def _gist(verdict: Verdict) -> str:
    """A headline about failures leaves the load to the next sentences."""
    return " ".join([verdict.headline, *verdict.sentences[: 2 * (verdict.look == "bad")]])


def _errors(result: LoadResult) -> float | None:
    """Of the whole test, as in its verdict."""
    steps = result.steps or [result]
    offered = sum(step.sent + step.dropped for step in steps)
    return sum(step.failed + step.dropped for step in steps) / offered if offered else None


_COMPARED: list[tuple[str, Callable[[LoadRecord], float | None], Callable[[float | None], str]]] = [
    (_THROUGHPUT, lambda record: record.result.throughput, amount),
    ("p50", lambda record: record.result.latency.p50, time_in_words),
    ("p95", lambda record: record.result.latency.p95, time_in_words),
    ("p99", lambda record: record.result.latency.p99, time_in_words),
    ("Errors", lambda record: _errors(record.result), share_in_words),
    ("First token p50", lambda record: record.result.first_token.p50, time_in_words),
    (_FIRST_TOKEN, lambda record: record.result.first_token.p95, time_in_words),
    ("Between tokens p50", lambda record: record.result.between_tokens.p50, time_in_words),
    (_TOKENS, lambda record: record.result.output_tokens_per_second, amount),
    (_WITHIN, lambda record: record.detail.within_thresholds, share_in_words),
]


def _set_ups_that_differ(records: Sequence[LoadRecord]) -> list[list[str]]:
    set_ups = [dict(record.set_up) for record in records]
    labels = dict.fromkeys(label for set_up in set_ups for label in set_up)
    rows = [[label, *(set_up.get(label, NOT_MEASURED) for set_up in set_ups)] for label in labels]
    return [row for row in rows if len(set(row[1:])) > 1]


def _are_alike(one: LoadResult, other: LoadResult) -> bool:
    return one.profile.is_open == other.profile.is_open


def _change(first: float | None, value: float | None) -> str:
    if not first or value is None:
        return ""
    if (ratio := value / first) >= 3:
        return f" ({amount(round(ratio, 1))} times)"
    return " (same)" if abs(ratio - 1) < 0.005 else f" ({ratio - 1:+.0%})"


def _points_apart(first: float | None, share: float | None) -> str:
    if first is None or share is None or abs(share - first) < 0.0005:
        return ""
    return f" ({(share - first) * 100:+.1f} points)"


def _parts_table(noun: str, parts: Sequence[Part]) -> Table | None:
    """None for one part, which would only repeat the result."""
    rows = [
        [
            part.title,
            f"{part.figures.sent:,}",
            f"{part.figures.failed:,}",
            amount(part.figures.throughput),
            time_in_words(part.figures.latency.p50),
            time_in_words(part.figures.latency.p95),
            time_in_words(part.figures.latency.p99),
            f"{part.figures.dropped:,}" if part.figures.dropped else NOT_MEASURED,
            time_in_words(part.figures.first_token.p95),
            amount(part.figures.output_tokens_per_second),
            share_in_words(part.within_thresholds),
            part.remark,
        ]
        for part in parts
    ]
    headings = [noun, "Sent", "Failed", _THROUGHPUT, "p50", "p95", "p99", "Dropped"]
    headings += [_FIRST_TOKEN, _TOKENS, _WITHIN, "Remark"]
    return _table(f"{noun}s", headings, rows, always=7) if len(rows) > 1 or noun == "Step" else None


def _table(title: str, headings: list[str], rows: list[list[str]], always: int = 1) -> Table | None:
    """Past the first `always` columns, those that are empty are left out."""
    if not rows:
        return None
    columns = enumerate(zip(*rows, strict=True))
    kept = [n for n, cells in columns if n < always or _says_something(cells)]
    return Table(title, [headings[n] for n in kept], [[row[n] for n in kept] for row in rows])


def _says_something(cells: Sequence[str]) -> bool:
    return any(cell not in ("", NOT_MEASURED) for cell in cells)


def _step_in_words(result: LoadResult) -> str:
    return "" if result.setting is None else load_in_words(result.setting, result.profile.is_open)


def _at_step(result: LoadResult) -> str:
    return f" at {step}" if (step := _step_in_words(result)) else ""
