"""Reading a probe: how many jobs the far side serves at once, and how many slots are enough.

With n slots full, jobs end at n over their latency a second. A server with room keeps its latency,
so that rises with n. One that is full does not, whether it queues jobs or slows them all alike.
The throughput where it levels off, over that of one slot, is how many are served at once.
"""

from collections.abc import Sequence
from enum import Enum, auto
from math import ceil, exp, hypot, log
from typing import NamedTuple

from scheduler.model.probe import Step

_SURE = 2.5  # standard errors
_BUSY_CLIENT = 0.45


class Scaling(Enum):
    """How throughput went with the slots."""

    LEVELS_OFF = auto()
    KEEPS_UP = auto()
    CLIENT = auto()  # it levels off because this machine does
    DRIFTED = auto()  # the jobs or the server changed meanwhile
    UNCLEAR = auto()


class Capacity(NamedTuple):
    """What a probe shows. `alone` is a job's latency when it need not wait."""

    scaling: Scaling
    most_tried: int = 0
    gain: float = 0.0  # the throughput of the most slots, over that of one
    alone: float = 0.0
    served: int | None = None
    enough: int | None = None


def capacity_of(steps: Sequence[Step]) -> Capacity:
    singles = [step for step in steps if step.slots == 1]
    if not singles or len(singles) == len(steps):
        return Capacity(Scaling.UNCLEAR)
    top = max(steps, key=lambda step: step.slots)
    alone, error = _mean(singles)
    # Steps well under the limit are as good as one slot, and those well over it as good as the top.
    served = top.per_second * alone
    alone, error = _mean([step for step in steps if step.slots <= max(served / 2.5, 1)])
    full = [step for step in steps if step.slots >= min(1.8 * served, top.slots)]
    seconds_each, top_error = _mean(full, per_slot=True)
    gain, error = alone / seconds_each, hypot(error, top_error)
    found = Capacity(Scaling.UNCLEAR, top.slots, gain, alone)
    slowing = log(top.slots / gain)
    if slowing < log(1.25) and slowing < max(_SURE * error, 0.08) and error < 0.3:
        return found._replace(scaling=Scaling.KEEPS_UP)
    if slowing < log(1.4) or slowing - _SURE * error < log(1.15):
        return found
    if top.cpu > _BUSY_CLIENT or top.latency < 0.016:
        return found._replace(scaling=Scaling.CLIENT)
    if len(singles) < 2:
        return found
    drift = abs(log(singles[0].latency / singles[-1].latency))
    if drift > max(0.4, 3 * hypot(singles[0].error, singles[-1].error)):
        return found._replace(scaling=Scaling.DRIFTED)
    best = max(step.per_second * exp(-_SURE * step.error) for step in steps)
    gain = max(gain, best * alone)  # Some servers do worse when they are overfull.
    near_best = (x.slots for x in steps if x.per_second * exp(_SURE * x.error) * alone > 0.9 * gain)
    served = max(round(gain), 1)
    enough = min(max(slots_for(served), min(near_best, default=1)), top.slots)
    return Capacity(Scaling.LEVELS_OFF, top.slots, gain, alone, served, enough)


def slots_for(served: int) -> int:
    """A few to spare keep each worker busy while its next request is on the way."""
    return ceil(1.2 * served)


def _mean(steps: Sequence[Step], *, per_slot: bool = False) -> tuple[float, float]:
    """Of their latencies, with its relative error."""
    count = sum(step.attempts for step in steps)
    mean = sum(x.attempts * x.latency / (x.slots if per_slot else 1) for x in steps) / count
    return mean, hypot(*(step.attempts * step.error for step in steps)) / count
