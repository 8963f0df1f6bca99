"""What is compared between load tests, and the answer in words."""

from collections.abc import Sequence
from math import inf, log
from operator import le
from statistics import median

from scheduler.model.load_record import LoadRecord, Point
from scheduler.model.load_wording import (
    amount,
    load_in_words,
    rate_in_words,
    share_in_words,
    time_in_words,
)

_SAME_LOAD = 0.03  # by which the bands of two ramps may differ
_CLEAR = 1.1  # as a ratio
_CLEAR_TIME = 0.002  # seconds
_MORE_ERRORS = 0.02  # as a share of the requests


def comparison_in_words(records: Sequence[LoadRecord]) -> str:
    """How they stand against the first. Of several, it tells of the two that differ most."""
    found = [_against(records[0], other) for other in records[1:]]
    return " ".join(words for _, words in sorted(found, key=lambda each: -each[0])[:2])


def most_served(record: LoadRecord) -> float | None:
    """The throughput at which it levels off, if the test went past a knee."""
    knee = record.result.knee or inf
    rates = [point.throughput for point in record.detail.curve if point.load >= knee]
    return record.verdict.ceiling or (max(rates[0], median(rates[1:] or rates)) if rates else None)


def like_with_like(records: Sequence[LoadRecord]) -> list[Point]:
    """Their points at the highest load that all had, if they can, within the limits of all."""
    first, shared = records[0], []
    for load in (point.load for point in first.detail.curve):
        near = [_point_near(load, record) for record in records if are_alike(first, record)]
        if len(points := [point for point in near if point]) == len(records):
            shared.append(points)
    # Past its limit, a server's latency says only how long its queue is.
    limits = [record.verdict.load or inf for record in records]
    kept = [points for points in shared if all(map(le, (p.load for p in points), limits))]
    return kept[-1] if kept else shared[0] if shared else []


def are_alike(one: LoadRecord, other: LoadRecord) -> bool:
    return one.result.profile.is_open == other.result.profile.is_open


def _point_near(load: float, record: LoadRecord) -> Point | None:
    near = (p for p in record.detail.curve if abs(p.load - load) <= _SAME_LOAD * load)
    return min(near, key=lambda point: abs(point.load - load), default=None)


def _against(first: LoadRecord, other: LoadRecord) -> tuple[float, str]:
    """How much they differ, for ranking, and a sentence."""
    base, name = first.label, other.label
    for each in (first, other):
        steps = each.result.steps or [each.result]
        if not any(step.succeeded and step.valid for step in steps):
            why = "had its credentials refused" if not each.result.valid else "had no success"
            return -1, f"{name} cannot be compared with {base}, since #{each.number} {why}."
    limits = most_served(first), most_served(other)
    was, now = (
        limit or max((point.throughput for point in each.detail.curve), default=0)
        for limit, each in zip(limits, (first, other), strict=True)
    )
    # One that met no limit may serve more, so it can only be shown to be the better.
    if limits[1 if was > now else 0] and _differ(was, now):
        bound = "" if all(limits) else "at least " if now > was else "at most "
        return _size(was, now), f"{name} serves {bound}{_as_much(was, now, base)}."
    if points := like_with_like([first, other]):
        return _at_one_load(points, base, name, first.result.profile.is_open)
    if all(limits):
        return 0, f"{name} serves about as much as {base}: {_both_rates(was, now)}."
    return -1, f"{name} cannot be compared with {base}, since they had no load in common."


def _at_one_load(points: list[Point], base: str, name: str, is_open: bool) -> tuple[float, str]:
    was, now = points
    at = f"at {load_in_words(was.load, is_open)}"
    start = f"A{at[1:]}, {name}"
    doubt = "" if was.is_sure and now.is_sure else ", in too short a time to be sure"
    if abs(more := now.error_share - was.error_share) > _MORE_ERRORS:
        shares = f"{share_in_words(now.error_share)} against {share_in_words(was.error_share)}"
        often = "more" if more > 0 else "less"
        return abs(more), f"{start} fails {often} often than {base}: {shares}."
    if _differ(was.throughput, now.throughput):
        words = _as_much(was.throughput, now.throughput, base)
        return _size(was.throughput, now.throughput), f"{start} serves {words}{doubt}."
    times = f"p95 {time_in_words(now.p95)} against {time_in_words(was.p95)}"
    if was.p95 and now.p95 and _differ(was.p95, now.p95) and abs(now.p95 - was.p95) > _CLEAR_TIME:
        how = "slower" if now.p95 > was.p95 else "quicker"
        return _size(was.p95, now.p95), f"{start} is {how} than {base}: {times}{doubt}."
    rates = _both_rates(was.throughput, now.throughput)
    return 0, f"{name} shows no clear difference from {base}: {at}, {rates}, and {times}."


def _differ(was: float, now: float) -> bool:
    return min(was, now) > 0 and _size(was, now) >= log(_CLEAR)


def _size(was: float, now: float) -> float:
    return abs(log(now / was))


def _as_much(was: float, now: float, base: str) -> str:
    ratio = now / was
    how = f"{share_in_words(round(abs(ratio - 1), 2))} {'more' if ratio > 1 else 'less'} than"
    if ratio >= 1.9:
        how = f"{ratio:,.1f} times as much as"
    elif ratio < 0.01:
        how = "over 99% less than"
    return f"{how} {base}: {_both_rates(was, now)}"


def _both_rates(was: float, now: float) -> str:
    is_one_unit = min(was, now) >= 0.1
    return f"{rate_in_words(now)} against {amount(was) if is_one_unit else rate_in_words(was)}"
