"""The tables of a load test. The window, the terminal and the report all show these words."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from scheduler.model.load_comparison import (
    are_alike,
    comparison_in_words,
    like_with_like,
    most_served,
)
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
    "comparison_in_words",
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
_WHOLE = ", whole test"

InWords = Callable[[float | None], str]


class Table(NamedTuple):
    """Plain text, to be laid out. The first column names the row."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def headline_figures(record: LoadRecord) -> list[tuple[str, str]]:
    """The counts are of the whole test, and the rest of the load that its verdict names."""
    result, point = record.result, record.named_point
    steps, scope = result.steps or [result], _scope(record, point.load)
    sent, dropped = sum(step.sent for step in steps), sum(step.dropped for step in steps)
    failed = sum(step.failed for step in steps)
    ceiling = record.verdict.ceiling  # No times were measured at a knee between two loads.
    served, timed = (" at the knee", scope) if ceiling else (scope, "")
    figures = [
        (f"Throughput{served}", f"{amount(ceiling or point.throughput)}/s"),
        (f"p50{timed}", time_in_words(point.p50)),
        (f"p95{timed}", time_in_words(point.p95)),
        (f"p99{timed}", time_in_words(point.p99)),
        (_FIRST_TOKEN, time_in_words(point.first_token_p95)),
        ("Between tokens p50", time_in_words(point.between_tokens_p50)),
        (_TOKENS + timed, amount(point.output_tokens_per_second)),
        (_WITHIN, share_in_words(point.within_thresholds)),
        (f"Sent{_WHOLE * bool(point.load)}", f"{sent:,}"),
        ("Failed", f"{failed:,} ({share_in_words(failed / sent)})" if failed else "0"),
        ("Dropped", f"{dropped:,}" if dropped else NOT_MEASURED),
    ]
    return figures[:4] + [(label, text) for label, text in figures[4:] if text != NOT_MEASURED]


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
    title = f"Times{_scope(record, result.setting)}"
    return _table(title, ["", "Mean", "p50", "p95", "p99", "Max"], rows)


def stages_table(record: LoadRecord) -> Table | None:
    noun = "Step" if record.result.profile.sweep else "Stage"
    return _parts_table(noun, record.detail.stages)


def endpoints_table(record: LoadRecord) -> Table | None:
    table = _parts_table("Endpoint", record.detail.endpoints)
    if table and record.result.steps:
        return table._replace(title="Endpoints, over all steps")
    return table


def curve_table(record: LoadRecord) -> Table | None:
    result, knee = record.result, record.result.knee or inf
    past = next((point.load for point in record.detail.curve if point.load >= knee), None)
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
                ["knee" if past == knee else "past the knee"] * (point.load == past)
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
    title = f"Thresholds{_scope(record, record.result.setting)}"
    return _table(title, ["Threshold", "Measured", "Result"], rows, always=3)


def differences_table(records: Sequence[LoadRecord]) -> Table:
    """A column for each test. Each figure after the first says how far it is from the first."""
    results = [record.result for record in records]
    rows = [["Verdict", *(_gist(record.verdict) for record in records)]]
    rows += _set_ups_that_differ(records)
    for label, loads in (
        ("Knee", [each.knee for each in results]),
        ("Capacity", [each.capacity for each in results]),
    ):
        cells = [
            NOT_MEASURED
            if load is None
            else "about " * (load not in (point.load for point in each.detail.curve))
            + load_in_words(load, each.result.profile.is_open)
            + (_change(loads[0], load) if n and are_alike(records[0], each) else "")
            for n, (load, each) in enumerate(zip(loads, records, strict=True))
        ]
        rows.append([label, *cells])
    rows.append(_compared("Most succeeded/s", list(map(most_served, records)), amount))
    is_varied = any(len(record.detail.curve) > 1 for record in records)
    shared = like_with_like(records) if is_varied else []
    points = shared or [record.named_point for record in records]
    scopes = [_scope(record, point.load) for record, point in zip(records, points, strict=True)]
    scope = scopes[0] if shared or len(set(scopes)) == 1 else ", each at its own load"
    if not shared and len(set(scopes)) > 1:
        rows.append(["Its own load", *(each.strip(", ") or "whole test" for each in scopes)])
    for label, name, in_words in _COMPARED:
        rows.append(_compared(label + scope, [getattr(point, name) for point in points], in_words))
    whole = _WHOLE * any(point.load for point in points)
    rows.append(_compared(f"Errors{whole}", list(map(_errors, results)), share_in_words))
    sent = (sum(step.sent for step in each.steps or [each]) for each in results)
    rows.append([f"Sent{whole}", *(f"{count:,}" for count in sent)])
    headings = ["", *(record.label for record in records)]
    return Table("Differences", headings, [row for row in rows if _says_something(row[1:])])


def _compared(label: str, values: Sequence[float | None], in_words: InWords) -> list[str]:
    change = _points_apart if in_words is share_in_words else _change
    cells = (in_words(v) + change(values[0], v) * bool(n) for n, v in enumerate(values))
    return [label, *cells]


def _gist(verdict: Verdict) -> str:
    """A headline about failures leaves the load to the next sentences."""
    return " ".join([verdict.headline, *verdict.sentences[: 2 * (verdict.look == "bad")]])


def _errors(result: LoadResult) -> float | None:
    """Of the whole test, as in its verdict."""
    steps = result.steps or [result]
    offered = sum(step.sent + step.dropped for step in steps)
    return sum(step.failed + step.dropped for step in steps) / offered if offered else None


_COMPARED: list[tuple[str, str, InWords]] = [
    (_THROUGHPUT, "throughput", amount),
    ("p50", "p50", time_in_words),
    ("p95", "p95", time_in_words),
    ("p99", "p99", time_in_words),
    ("First token p50", "first_token_p50", time_in_words),
    (_FIRST_TOKEN, "first_token_p95", time_in_words),
    ("Between tokens p50", "between_tokens_p50", time_in_words),
    (_TOKENS, "output_tokens_per_second", amount),
    (_WITHIN, "within_thresholds", share_in_words),
]


def _set_ups_that_differ(records: Sequence[LoadRecord]) -> list[list[str]]:
    set_ups = [dict(record.set_up) for record in records]
    labels = dict.fromkeys(label for set_up in set_ups for label in set_up)
    rows = [[label, *(set_up.get(label, NOT_MEASURED) for set_up in set_ups)] for label in labels]
    return [row for row in rows if len(set(row[1:])) > 1]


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


def _scope(record: LoadRecord, load: float | None) -> str:
    """What figures are of, to follow their label. A test of one load needs no such word."""
    if load:
        return f" at {load_in_words(load, record.result.profile.is_open)}"
    return _WHOLE * (max(len(record.detail.curve), len(record.detail.stages)) > 1)
