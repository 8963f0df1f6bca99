"""Reading a curve of throughput against load.

Its *knee* is the load past which throughput stops growing in step, and needs no thresholds. Its
*capacity* is the highest load before the first that broke the user's thresholds. Both pass over
loads at which the server refused the credentials, since refusing is much quicker than working.
"""

from collections.abc import Sequence
from math import sqrt
from statistics import median
from typing import NamedTuple

from scheduler.model.load_profile import Profile
from scheduler.model.load_record import Point

_NEARLY_THE_BEST = 0.92  # of the highest throughput
_LACKING = 0.05  # of the arrivals
_MORE_ERRORS = 0.01  # than at the lower loads
_MANY_POINTS = 10


class Finding(NamedTuple):
    """A point, with what else is known of its load."""

    point: Point
    is_valid: bool = True  # the credentials were accepted
    breaches: Sequence[str] = ()
    shortfall: float = 0.0  # as in `Pace`
    is_behind: bool = False
    has_backlog: bool = False  # from a higher load, so that its latency is not its own


class Reading(NamedTuple):
    """What a curve says."""

    kept: Finding | None = None  # at the highest load that the server kept up with
    beyond: Sequence[Finding] = ()  # the loads above that
    within: Finding | None = None  # at the capacity
    broke: Finding | None = None  # at the first load that broke a threshold
    knee: float | None = None

    @property
    def capacity(self) -> float | None:
        return self.within.point.load if self.within else None


def read_curve(findings: Sequence[Finding], profile: Profile) -> Reading:
    """They are by ascending load."""
    valid = [each for each in findings if each.is_valid and each.point.requests]
    if not valid or (len(findings) < 2 and not profile.sweep):
        return Reading()
    knee = _bend([each.point for each in valid], is_noisy=not profile.sweep)
    if profile.is_open:
        kept_up = _rates_kept_up_with(valid)
    else:
        kept_up = sum(knee is None or each.point.load <= knee for each in valid)
    kept, beyond = valid[kept_up - 1] if kept_up else None, valid[kept_up:]
    if profile.is_open and not profile.sweep:
        knee = kept.point.load if kept and beyond else None
    within = broke = None
    for each in valid if profile.has_thresholds else ():
        if each.has_backlog or not (profile.sweep or each.point.requests >= 3):
            continue
        if each.breaches:
            broke = each
            break
        if profile.sweep or not (profile.is_open and each in beyond):
            within = each
    return Reading(kept, beyond, within, broke, knee)


def _bend(points: Sequence[Point], is_noisy: bool) -> float | None:
    """The first load that gives nearly the best throughput, if more load then stops paying."""
    points = [point for point in points if point.throughput]
    if len(points) < 2:
        return None
    rates = [point.throughput for point in points]
    if is_noisy and len(points) >= _MANY_POINTS:  # The best of many short looks is a lucky one.
        around = [min(n, len(rates) - 1 - n, 2) for n in range(len(rates) - 1)]
        rates = [median(rates[n - k : n + k + 1]) for n, k in enumerate(around)] + [
            median(rates[-3:])
        ]
    bend = next(n for n, rate in enumerate(rates) if rate >= _NEARLY_THE_BEST * max(rates))
    more_throughput = rates[-1] / rates[bend] - 1
    more_load = points[-1].load / points[bend].load - 1
    if bend == len(points) - 1 or (is_noisy and more_load < 0.25):
        return None
    still_scales = more_throughput >= max(0.1, more_load / 2) * 0.9
    return None if still_scales else points[bend].load


def _rates_kept_up_with(findings: Sequence[Finding]) -> int:
    """How many of them, from the lowest. One bad stretch among good ones is not the limit."""
    lower = [each.point for each in findings[: max(len(findings) // 4, 1)]]
    usual_errors = sum(p.error_share * p.requests for p in lower) / sum(p.requests for p in lower)
    is_over = [each.is_behind or _fails_more(each.point, usual_errors) for each in findings]
    lacks = [
        over or each.shortfall > _LACKING or each.point.error_share > usual_errors + _LACKING
        for over, each in zip(is_over, findings, strict=True)
    ]
    for first in range(len(findings)):
        rest = lacks[first:]
        is_proven = any(is_over[first:]) or sum(rest) >= 3
        if is_proven and rest[0] and any(rest[1:3] or rest) and sum(rest) >= 0.6 * len(rest):
            break
    else:
        return len(findings)
    # Just past the limit a backlog grows too slowly to be seen in one short stretch.
    ceiling = _ceiling(findings[first:])
    quickest = min(each.point.p50 or float("inf") for each in findings)
    while first and findings[first - 1].point.load > 1.02 * ceiling:
        before = findings[first - 1]
        if before.shortfall < 0.02 and (before.point.p50 or 0) < 3 * quickest:
            break
        first -= 1
    return first


def _ceiling(beyond: Sequence[Finding]) -> float:
    """What the server did under the three loads next above its limit, or under all if more."""
    rates = [each.point.throughput for each in beyond]
    return max(median(rates[:3]), median(rates))


def _fails_more(point: Point, usual: float) -> bool:
    chance = 3 * sqrt(usual * (1 - usual) / point.requests)
    more = point.error_share - usual
    return more > _MORE_ERRORS + chance and more * point.requests >= 1.5
