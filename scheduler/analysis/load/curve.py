"""Reading a curve of throughput against load.

Its *knee* is the load past which throughput stops growing in step, and needs no thresholds. Its
*capacity* is the highest load before the first that broke the user's thresholds. Both pass over
loads at which the server refused the credentials, since refusing is much quicker than working.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import hypot, inf, sqrt
from statistics import fmean, median
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.model.load_profile import Profile
from scheduler.model.load_record import Point

_NEARLY_THE_BEST = 0.92  # of the highest throughput
_LACKING = 0.05  # of the arrivals
_MORE_ERRORS = 0.01  # than at the lower loads
_MANY_POINTS = 10
_MOST_DOUBT = 0.1  # of a throughput


class Finding(NamedTuple):
    """A point, with what else is known of its load."""

    point: Point
    errors: float  # as a share, without the requests that were cut off as the test ended
    is_valid: bool = True  # the credentials were accepted
    breaches: Sequence[str] = ()
    shortfall: float = 0.0  # as in `Pace`
    is_behind: bool = False
    has_backlog: bool = False  # from a higher load, so that its latency is not its own
    doubt: float = 0.0  # as in `Pace`


class Reading(NamedTuple):
    """What a curve says."""

    kept: Finding | None = None  # at the highest load that the server kept up with
    beyond: Sequence[Finding] = ()  # the loads above that
    within: Finding | None = None  # at the capacity
    broke: Finding | None = None  # at the first load that broke a threshold
    knee: float | None = None
    ceiling: float | None = None  # the throughput at a knee that lies between two loads

    @property
    def named(self) -> Finding | None:
        """The one whose figures a verdict gives."""
        named = self.within if self.within and self.broke else self.kept
        return None if named is None or named.has_backlog else named

    @property
    def capacity(self) -> float | None:
        return self.within.point.load if self.within else None


def read_curve(findings: Sequence[Finding], profile: Profile) -> Reading:
    """They are by ascending load."""
    valid = [each for each in findings if each.is_valid and each.point.requests]
    valid = [each for each in valid if profile.is_open or not each.has_backlog]
    if not valid or (len(findings) < 2 and not profile.sweep):
        return Reading()
    knee = _bend(valid, is_sweep=bool(profile.sweep))
    if profile.is_open:
        kept_up = _rates_kept_up_with(valid, is_sweep=bool(profile.sweep))
    else:
        kept_up = sum(knee is None or each.point.load <= knee for each in valid)
    kept, beyond = valid[kept_up - 1] if kept_up else None, valid[kept_up:]
    if profile.is_open and not profile.sweep:
        knee = kept.point.load if kept and beyond and kept.errors <= _LACKING else None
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


def _bend(findings: Sequence[Finding], is_sweep: bool) -> float | None:
    """The first load that gives nearly the best throughput, if more load then stops paying."""
    findings = [each for each in findings if each.point.throughput]
    if len(findings) < 2:
        return None
    loads, rates = zip(
        *((each.point.load, each.point.throughput) for each in findings), strict=True
    )
    errors, best = [each.doubt for each in findings], max(rates)
    if not is_sweep and len(rates) >= _MANY_POINTS:  # The best of many short looks is a lucky one.
        best = max(median(rates[n - 5 : n]) for n in range(5, len(rates) + 1))
        rates = (*rates[:-1], median(rates[-3:]))
        errors = [0.0] * len(rates)
    best_error = errors[rates.index(max(rates))]
    doubts = [min(hypot(error, best_error), _MOST_DOUBT) for error in errors]
    bend = next(n for n, rate in enumerate(rates) if rate >= (_NEARLY_THE_BEST - doubts[n]) * best)
    more_throughput, more_load = rates[-1] / rates[bend] - 1, loads[-1] / loads[bend] - 1
    # Loads that are close together have nearly the same throughput, whatever the server.
    if not more_load or (not is_sweep and more_load < 0.5):
        return None
    still_scales = more_throughput >= max(0.1, more_load / 2) * 0.9
    return None if still_scales else loads[bend]


def points_of(findings: Sequence[Finding], reading: Reading) -> list[Point]:
    """While a backlog is worked off, throughput and latency are those of an earlier load."""
    points = []
    for each in findings:
        if not each.has_backlog or (each in reading.beyond and each.shortfall > 0):
            points.append(each.point)
        elif each is reading.kept:
            served = min(each.point.throughput, each.point.load)
            times = dict.fromkeys(("p50", "p95", "p99", "first_token_p50", "first_token_p95"))
            points.append(replace(each.point, throughput=served, **times))
    return [point for point in points if point.requests]


def _rates_kept_up_with(findings: Sequence[Finding], is_sweep: bool) -> int:
    """How many of them, from the lowest. One bad stretch among good ones is not the limit."""
    lower = findings[: max(len(findings) // 4, 1)]
    usual_errors = fmean([each.errors for each in lower], [each.point.requests for each in lower])
    is_over = [each.is_behind or _fails_more(each, usual_errors) for each in findings]
    lacks = [
        over or each.shortfall > _LACKING or each.errors > usual_errors + _LACKING
        for over, each in zip(is_over, findings, strict=True)
    ]
    for n, (lower_one, each) in enumerate(pairwise(findings), 1):
        # It has not recovered while requests wait longer still.
        is_slower = (each.point.p50 or inf) > (lower_one.point.p50 or inf)
        lacks[n] |= is_slower and lacks[n - 1] and any(f.is_behind for f in findings[:n])
    for first in range(len(findings)):
        rest = lacks[first:]
        is_proven = any(is_over[first:]) or sum(rest) >= 3
        if is_proven and rest[0] and any(rest[1:3] or rest) and sum(rest) >= 0.6 * len(rest):
            break
    else:
        return len(findings)
    return first if is_sweep else _nearest_the_ceiling(findings, first)


def _nearest_the_ceiling(findings: Sequence[Finding], first: int) -> int:
    """One short stretch near the limit can go either way. All those above it measure it well."""
    beyond = [each.point for each in findings[first:]]
    ceiling = fmean([point.throughput for point in beyond], [point.requests for point in beyond])
    is_plateau, quickest = len(beyond) >= 3, min(each.point.p50 or inf for each in findings)
    while is_plateau and first < len(findings) - 1 and findings[first].point.load <= ceiling:
        if findings[first].errors > findings[0].errors + _MORE_ERRORS:
            break
        first += 1
    while first and (load := findings[first - 1].point.load) > 1.03 * ceiling:
        before = findings[first - 1]
        is_strained = before.shortfall > 0.02 or (before.point.p50 or 0) > 3 * quickest
        # Far above the ceiling and at ease, it is the peak before a collapse.
        if not (is_strained or (is_plateau and load < 1.3 * ceiling)):
            break
        first -= 1
    return first


def _fails_more(finding: Finding, usual: float) -> bool:
    requests, more = finding.point.requests, finding.errors - usual
    chance = 3 * sqrt(max(usual * (1 - usual), 0) / requests)
    return more > _MORE_ERRORS + chance and more * requests >= 1.5
