"""The evidence that this machine, and not the server, held a test back."""

import numpy as np

from scheduler.analysis.load.books import LATE
from scheduler.model.arrays import Floats
from scheduler.model.load_profile import Profile
from scheduler.model.load_result import LoadStep
from scheduler.model.load_samples import Span
from scheduler.model.load_wording import share_in_words, time_in_words

_BUSY_SENDER = 0.85  # of one core
_WORKING_SENDER = 0.2
_BUSY_MACHINE = 0.95
_MANY_LATE, _MANY_FAILED = 0.05, 0.2  # of the requests
_FEW_LATE = 2  # requests

# Seconds: in all; with a busy sender; with a full machine; with both a full machine and a sender
# that works; with late timers. Then the lateness of timers, times seconds.
_SECONDS, _SENDER, _MACHINE, _CROWDED, _STALLED, _LAG = range(6)


class Strain:
    """How hard this machine worked in each stage."""

    def __init__(self, profile: Profile, stages: int) -> None:
        self.longest_lag = 0.0
        self._is_open = profile.is_open
        self._most_slots = min(profile.slots or np.inf, profile.max_open)
        self._sums = np.zeros((stages, _LAG + 1))

    def offer(self, span: Span) -> None:
        self.longest_lag = max(self.longest_lag, span.sender_lag)
        is_full = span.machine_busy >= _BUSY_MACHINE
        signs = [
            span.sender_busy >= _BUSY_SENDER,
            is_full,
            is_full and span.sender_busy >= _WORKING_SENDER,
            span.sender_lag > LATE,
        ]
        if self._is_open and span.active >= 0.8 * self._most_slots:
            signs = [False] * 4  # Requests then wait for a slot, however fast this machine is.
        seconds = span.end - span.start
        self._sums[span.stage] += seconds * np.array([1, *signs, span.sender_lag])

    def evidence(self, stage: int | None, step: LoadStep, sent_late: int) -> str | None:
        """Of one stage or of them all, in words. None if this machine kept up."""
        if self._is_open and sent_late <= max(_MANY_LATE * (step.sent + step.dropped), _FEW_LATE):
            return None
        sums = self._sums.sum(axis=0) if stage is None else self._sums[stage]
        # Failing is quick, so it keeps a sender busy, and such a server would not take more.
        failed = step.failed - step.statuses.get("stopped", 0)
        if not sums[_SECONDS] or failed > _MANY_FAILED * step.sent:
            return None
        if self._is_open:
            return _why_late(sums / sums[_SECONDS], sent_late / (step.sent + step.dropped))
        return _why_slow(sums / sums[_SECONDS], step)


def _why_late(shares: Floats, late: float) -> str | None:
    effect = f"{_whole(late)} of the requests left over {time_in_words(LATE)} late"
    for sign in (_SENDER, _MACHINE, _STALLED):
        if shares[sign] >= late / 4:
            return f"{effect}, and {_cause(sign, shares)}"
    return None


def _why_slow(shares: Floats, step: LoadStep) -> str | None:
    if shares[_SENDER] >= 0.5:
        return _cause(_SENDER, shares)
    is_felt = shares[_LAG] >= 0.2 * (step.latency.p50 or np.inf)
    if is_felt and max(shares[_CROWDED], min(shares[_MACHINE], shares[_STALLED])) >= 0.5:
        lag = time_in_words(shares[_LAG])
        return f"{_cause(_MACHINE, shares)}, and the sender was held up by about {lag} at a time"
    return None


def _cause(sign: int, shares: Floats) -> str:
    if sign == _SENDER:
        return f"the sender used a whole core for {_whole(shares[sign])} of the time"
    if sign == _STALLED:
        return f"the sender's timers ran as late for {_whole(shares[sign])} of the time"
    return f"every core was in use for {_whole(shares[_MACHINE])} of the time"


def _whole(share: float) -> str:
    return share_in_words(max(round(float(share), 2), 0.01))
