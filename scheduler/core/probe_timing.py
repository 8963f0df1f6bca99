"""When to send one request over a found limit, to see whether it still holds."""

from math import inf

from scheduler.core.found_limit import FoundLimit, Kind
from scheduler.core.traffic import Traffic

_STARTS_BETWEEN = (10, 20, 40, 80)  # as one probe after another is refused
_SECONDS_BETWEEN = 2.0
_MOST_COST = 0.025  # the share of the time that refused probes may take
_EARLY = 0.12  # of a period


def due_at(probes: int, starts: int, refused_at: float, cost: float) -> float:
    """After so many `probes`, and `starts` since the last refusal. One stops us for `cost`."""
    if starts < _STARTS_BETWEEN[min(probes, len(_STARTS_BETWEEN) - 1)]:
        return inf
    if not probes and cost < _SECONDS_BETWEEN:
        return -inf  # The refusals may have been a passing trouble.
    return refused_at + max(_SECONDS_BETWEEN, cost / _MOST_COST)


def best_moment(probes: int, traffic: Traffic, limit: FoundLimit, room_at: float) -> float:
    """When a server that counts in some other way would have room. They take turns."""
    starts, ends, is_odd = traffic.starts, traffic.ends, probes % 2
    if not starts:
        return -inf
    if limit.kind is Kind.OPEN:  # It may keep a pace.
        recent = starts[-10:]
        return recent[-1] + (0.9 if is_odd else 0.6) * (recent[-1] - recent[0]) / len(recent)
    if is_odd:  # Its period may be shorter.
        return room_at - _EARLY * limit.period
    if limit.kind is Kind.BUCKET or not 0 < len(ends) <= len(starts):
        return -inf
    latency = ends[-1] - starts[len(ends) - 1]  # It may count what is open.
    return starts[-1] + min(1.5 * latency, limit.period / 4)
