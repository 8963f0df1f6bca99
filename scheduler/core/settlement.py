"""Squaring an attempt's charges with what its reply says: tokens, money and learned limits."""

from math import inf

from scheduler.core.attempt import Attempt, Finding, Health, Verdict
from scheduler.core.budget import Budget, Tariff
from scheduler.core.tokens import Demand, Usage

# These may have been carried out, so they are paid for even without a usage figure.
_MAY_BE_BILLED = frozenset(
    {Verdict.SUCCEEDED, Verdict.CUT_OFF, Verdict.CANCELLED, Verdict.ABORTED, Verdict.RETRY_IF_SAFE}
)


def settle(attempt: Attempt, demand: Demand, finding: Finding, budget: Budget, now: float) -> None:
    lane, gate = attempt.lane, attempt.lane.gate
    assert attempt.arrived is not None
    if lane.policy.tariff:
        attempt.spend = _spend(lane.policy.tariff, attempt, demand, finding, now)
    if attempt.spend or attempt.reserved:
        budget.settle(attempt.reserved, attempt.spend)
    if finding.usage is not None:
        actual = lane.estimator.settle(demand, finding.usage)
        for each in attempt.gates:
            each.correct(attempt.cost, actual, attempt.arrived)
        attempt.cost = actual
    throttled = finding.verdict is Verdict.THROTTLED
    if throttled and attempt.started >= lane.throttled_at > -inf and not attempt.is_leader:
        for allowance in gate.allowances.values():
            allowance.distrust_resets()
    if finding.advertised or finding.verdict is Verdict.SUCCEEDED:
        gate.learn(finding.advertised or [], attempt.marks, attempt.arrived, now)
    if gate.adaptive is not None:
        if throttled or (finding.verdict is Verdict.RETRY and finding.health is Health.DOWN):
            gate.adaptive.refused(attempt.started, gate.active - 1, now)
        elif finding.verdict is Verdict.SUCCEEDED:
            gate.adaptive.succeeded(attempt.started, now)


def _spend(tariff: Tariff, attempt: Attempt, demand: Demand, finding: Finding, now: float) -> float:
    if finding.verdict is Verdict.WITHDRAWN:
        return 0.0
    for_time = min(now - attempt.started, tariff.longest) * tariff.per_second
    if finding.usage is not None:
        return for_time + demand.requests * tariff.per_request + tariff.of_tokens(finding.usage)
    if finding.verdict not in _MAY_BE_BILLED:
        return for_time
    bound = tariff._replace(per_second=0.0).bound(demand)
    if bound == inf:
        guess = Usage(attempt.cost.input_tokens, attempt.cost.output_tokens)
        bound = demand.requests * tariff.per_request + tariff.of_tokens(guess)
    return for_time + bound
