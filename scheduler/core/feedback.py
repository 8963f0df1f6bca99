"""What a reply teaches the limits: the tokens really used, and what the server allows."""

from math import inf

from scheduler.core.attempt import Attempt, Finding, Health, Verdict
from scheduler.core.tokens import JobSize


def learn_from_reply(attempt: Attempt, job_size: JobSize, finding: Finding, now: float) -> None:
    lane, limiter = attempt.lane, attempt.lane.limiter
    assert attempt.arrived is not None
    if finding.usage is not None:
        actual = lane.estimator.actual_cost(job_size, finding.usage)
        for each in attempt.limiters:
            each.correct(attempt.cost, actual, attempt.arrived)
        attempt.cost = actual
    throttled = finding.verdict is Verdict.THROTTLED
    waited_out_a_throttle = attempt.started >= lane.throttled_at > -inf
    if throttled and waited_out_a_throttle and not attempt.is_leader:
        for advertised_limit in limiter.advertised_limits.values():
            advertised_limit.distrust_resets()
    if finding.advertised or finding.verdict is Verdict.SUCCEEDED:
        limiter.learn(finding.advertised or [], attempt.marks, attempt.arrived, now)
    if limiter.adaptive is not None:
        if throttled or (finding.verdict is Verdict.RETRY and finding.health is Health.DOWN):
            limiter.adaptive.refused(attempt.started, limiter.active - 1, now)
        elif finding.verdict is Verdict.SUCCEEDED:
            limiter.adaptive.succeeded(attempt.started, now)
