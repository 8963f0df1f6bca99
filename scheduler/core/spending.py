"""Keeping each attempt within the budget: the check, the reservation and the charge."""

from collections.abc import Iterable
from math import inf

from scheduler.core.attempt import Attempt, Finding
from scheduler.core.budget import NO_CHARGE, ROUNDING, Billing, Budget, Charge, Pricing
from scheduler.core.lane import Lane
from scheduler.core.tokens import JobSize, Usage
from scheduler.core.waits import Cause, Wait


def shortage(budget: Budget, pricing: Pricing | None, lane: Lane, job_size: JobSize) -> Wait | None:
    """For a budget that has a cap."""
    if pricing is None:
        return Wait(Cause.UNBOUNDED, detail=f"the lane {lane.name!r} has no prices")
    if reason := pricing.why_unbounded(job_size):
        return Wait(Cause.UNBOUNDED, detail=reason)
    if not budget.has_room(bound := pricing.bound(job_size) + lane.overrun):
        return Wait(Cause.BUDGET, detail=f"${bound:,.4f}")
    return None


def reserve(budget: Budget, pricing: Pricing, attempt: Attempt, job_size: JobSize) -> None:
    """With no cap too, since one may be set while the attempt is in flight."""
    attempt.pricing = pricing
    attempt.reserved = pricing.fixed(job_size) + _most_for_tokens(pricing, attempt, job_size)
    budget.reserved += attempt.reserved


def charge(
    budget: Budget, attempt: Attempt, job_size: JobSize, finding: Finding, now: float
) -> float:
    """Turn the reservation into a charge. Returns by how much that passed a cap's reservation."""
    assert attempt.pricing is not None
    attempt.charge = _billed(attempt.pricing, attempt, job_size, finding, now)
    budget.settle(attempt.reserved, attempt.charge)
    excess = attempt.charge.total - attempt.reserved
    return excess if budget.cap is not None and excess > ROUNDING else 0.0


def charge_unpriced(budget: Budget, attempt: Attempt, dollars: float) -> None:
    """A lane with no prices reserves nothing, but a bill that its reply states still counts."""
    attempt.charge = Charge(dollars)
    budget.settle(0.0, attempt.charge)


def allow_for_overrun(
    budget: Budget, lane: Lane, excess: float, running: Iterable[Attempt]
) -> None:
    """The bound was wrong for this server, so its other attempts may pass it too."""
    lane.overrun += excess
    for other in running:
        if other.lane is lane and other.pricing and other.charge is None:
            other.reserved += excess
            budget.reserved += excess


def _most_for_tokens(pricing: Pricing, attempt: Attempt, job_size: JobSize) -> float:
    """With no budget a job may have no bound, and then the estimate for the limits stands in."""
    bound = pricing.token_bound(job_size)
    if bound == inf:
        bound = pricing.of_tokens(Usage(attempt.cost.input_tokens, attempt.cost.output_tokens))
    return bound + attempt.lane.overrun


def _billed(
    pricing: Pricing, attempt: Attempt, job_size: JobSize, finding: Finding, now: float
) -> Charge:
    billing, usage = finding.billing, finding.usage
    if billing is Billing.UNSENT:
        return NO_CHARGE
    for_time = min(now - attempt.started, pricing.longest) * pricing.per_second
    if usage is not None and usage.dollars is not None:
        return Charge(usage.dollars + for_time)
    for_request = job_size.requests * pricing.per_request
    for_tokens = pricing.of_tokens(usage) if usage else 0.0
    confirmed = for_tokens + for_time
    estimated = 0.0
    if billing is Billing.SERVED:
        confirmed += for_request
    elif billing is not Billing.REFUSED:
        estimated += for_request
    # An embedding has no output, so one figure says it all.
    usage_is_whole = usage is not None and (not usage.is_partial or job_size.output_cap == 0)
    if billing is Billing.ANYTHING or (billing is Billing.SERVED and not usage_is_whole):
        estimated += max(_most_for_tokens(pricing, attempt, job_size) - for_tokens, 0.0)
    return Charge(confirmed + estimated, estimated)
