"""What a reply teaches the limits: the tokens really used, and what the server allows."""

from math import inf

from scheduler.core.attempt import Attempt, Finding, Health, Verdict
from scheduler.core.limits import Unit
from scheduler.core.tokens import JobSize

_WORTH_WIDENING = 1.2  # times the margin


def learn_from_reply(attempt: Attempt, job_size: JobSize, finding: Finding, now: float) -> None:
    lane, limiter = attempt.lane, attempt.lane.limiter
    assert attempt.arrived is not None
    if finding.usage is not None:
        actual = lane.estimator.actual_cost(job_size, finding.usage)
        for each in attempt.limiters:
            each.correct(attempt.cost, actual, attempt.arrived)
        attempt.cost = actual
    waited_out_a_throttle = attempt.started >= lane.throttled_at > -inf
    if finding.verdict is Verdict.THROTTLED and waited_out_a_throttle and not attempt.went_alone:
        for advertised_limit in limiter.advertised_limits.values():
            advertised_limit.distrust_resets()
    if finding.advertised or finding.verdict is Verdict.SUCCEEDED:
        limiter.learn(finding.advertised or [], attempt.marks, attempt.arrived, now)
    if attempt.period and attempt.first_byte is not None and not is_a_refusal(finding):
        lane.widening().saw_reply(attempt.first_byte - attempt.left)


def is_a_refusal(finding: Finding) -> bool:
    """Or may be one, as a 503 may."""
    is_overloaded = finding.verdict is Verdict.RETRY and finding.health is Health.DOWN
    return is_overloaded or finding.verdict is Verdict.THROTTLED


def was_advertised(attempt: Attempt, finding: Finding) -> bool:
    """Whether the refusal's own headers say which limit is spent, and until when."""
    return any(
        each.reset is not None and each.remaining < max(attempt.cost[each.unit], 1)
        for each in finding.advertised or ()
    )


def widen_margin(attempt: Attempt, now: float) -> bool:
    """True if a wider margin would have kept this refused request back. The lane then has one."""
    if not attempt.period:
        return False
    widening, period = attempt.lane.widening(), attempt.period
    margin = widening.seconds(period, now)
    wider = widening.next_after(attempt.margin, period)
    windows = [each.sliding(Unit.REQUESTS) for each in attempt.limiters]
    extra = max(wider, margin) - attempt.margin
    if not any(each.was_full(attempt.started, extra) for each in windows) or extra <= 0:
        return False
    if margin > attempt.margin:  # It was sent before the last widening.
        return True
    if wider < _WORTH_WIDENING * attempt.margin:
        return False
    widening.widen(wider, period, now)
    for each in windows:
        each.postpone(extra, now)
    widening.news = f"Now allowing {wider * 1000:.0f} ms for a request to arrive"
    return True
