"""A server that went down in the course of a test, and stayed down."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.analysis.load.curve import Reading
from scheduler.analysis.load.flow import LastSuccess
from scheduler.analysis.load.load_sentences import Said
from scheduler.analysis.load.outcomes import STALE, Ending
from scheduler.model.load_record import Outcome
from scheduler.model.load_result import LoadResult
from scheduler.model.load_samples import Cause
from scheduler.model.load_wording import load_in_words, rate_in_words, time_in_words
from scheduler.model.wording import duration

_FEWEST = 5  # failures in a row
_BY_CHANCE = 1e-4
_GONE = (Ending(0, Cause.CONNECT).title, Ending(0, Cause.RESET).title, STALE)
_TIMED_OUT = Ending(0, Cause.TIMEOUT).title


class Outage(NamedTuple):
    last: LastSuccess
    is_silent: bool  # otherwise something answers with errors, as a proxy in front of it would

    def sentences(self, result: LoadResult, reading: Reading) -> Said:
        """In place of those about load, which would average the outage away."""
        what = "it stopped answering" if self.is_silent else "it stopped succeeding"
        since = f"all {self.last.failed_since:,} requests since then failed"
        yield "bad", f"{what} after {duration(self.last.seconds)}, and {since}"
        if reading.kept:
            point, served = reading.kept.point, reading.kept.point.throughput
            at, p95 = f"at {load_in_words(point.load, result.profile.is_open)} ", point.p95
        else:
            at, p95, served = "", result.latency.p95, self.last.succeeded / self.last.seconds
        times = f", at p95 {time_in_words(p95)}" if p95 else ""
        yield "bad", f"before that, {at}it served {rate_in_words(served)}{times}"


def outage_in(
    last: LastSuccess | None, failures: Sequence[Outcome], result: LoadResult, reading: Reading
) -> Outage | None:
    """None if the failures at the end may be chance, refusals, or the work of overload."""
    if not (last and failures and last.failed_since >= _FEWEST):
        return None
    usual = (last.failed_before + 1) / (last.failed_before + last.succeeded + 2)
    if usual**last.failed_since > _BY_CHANCE:
        return None
    title, steps = failures[0].title, result.steps or [result]
    if title == _TIMED_OUT:  # Under overload, successes take longer until they too time out.
        slowest = max(step.latency.max or 0 for step in steps)
        is_down = 2 * slowest < max(step.failure_latency.p50 or 0 for step in steps)
    else:
        is_down = title in _GONE or (title.startswith("5") and not reading.beyond)
    return Outage(last, not title.startswith("5")) if is_down else None
