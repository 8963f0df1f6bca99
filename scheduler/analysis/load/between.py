"""Placing a knee that lies between two of the loads that were tried.

A curve's own knee is then the load above, at which requests already queue. With loads that double,
that can be nearly twice the truth, and its latency nearly twice the server's own.
"""

from collections.abc import Sequence
from math import hypot
from statistics import fmean

from scheduler.analysis.load.curve import Finding, Reading
from scheduler.model.load_profile import Profile

_IN_STEP = 0.9  # of the throughput for each slot at the lowest load
_LEVEL = 0.9  # of the throughput at the first load past the knee
_CLEARLY_BELOW = 0.93  # of that load


def with_knee_between(reading: Reading, findings: Sequence[Finding], profile: Profile) -> Reading:
    """The reading as it is, unless its knee is clearly past the true one."""
    usable = [each for each in findings if each.is_valid and each.point.throughput]
    usable = [each for each in usable if not each.has_backlog]
    below = [each for each in usable if each.point.load < (reading.knee or 0)]
    if not (reading.kept and below and usable[len(below) :]):
        return reading
    lower, upper = below[-1], usable[len(below)]
    rates = [each.point.throughput for each in usable[len(below) :]]
    ceiling = fmean(rate for rate in rates if rate >= _LEVEL * rates[0])
    if profile.is_open:
        if not profile.sweep or reading.kept is not lower or ceiling <= lower.point.load:
            return reading
        knee = float(round(ceiling)) if ceiling >= 20 else float(f"{ceiling:.3g}")
        return reading._replace(knee=min(knee, upper.point.load), ceiling=ceiling)
    # Little's law. Until requests queue, a slot gives one for each service time and think time.
    first, last = (each.point.throughput / each.point.load for each in (below[0], lower))
    if last < (_IN_STEP - 2 * hypot(below[0].doubt, lower.doubt)) * first:
        return reading  # It bends gradually, so no load is the number of its workers.
    slots = ceiling / last
    most = (_CLEARLY_BELOW - 2 * hypot(lower.doubt, upper.doubt)) * upper.point.load
    if slots > most or not lower.point.load < round(slots) < upper.point.load:
        return reading
    beyond, knee = [upper, *reading.beyond], float(round(slots))
    return reading._replace(kept=lower, beyond=beyond, knee=knee, ceiling=ceiling)
