"""A lane's limits, and how much of each is in use."""

from collections.abc import Iterator

from scheduler.api.snapshots import Gauge, LaneSnapshot, StatedLimits
from scheduler.core.budget import Budget
from scheduler.core.lane import Lane
from scheduler.core.limiter import Limiter
from scheduler.core.limits import Unit
from scheduler.engine.reasons import describe_wait
from scheduler.model.settings import lane_settings
from scheduler.model.wording import dollars
from scheduler.session.session import Session

_SHORTEST_STOP_SHOWN = 0.5


def lane_snapshot(run: Session, lane: Lane | None, now: float) -> LaneSnapshot:
    """Without a lane, of the whole run."""
    core, settings = run.engine.core, run.engine.settings
    limiter = lane.limiter if lane else core.limiter
    rules = lane_settings(settings, lane.name) if lane else settings
    stopped_by = ""
    stop = lane and (limiter.stop(now) or lane.breaker_wait(now))
    if stop and stop.until - now > _SHORTEST_STOP_SHOWN:
        stopped_by = run.showable(describe_wait(stop, core, now))
    return LaneSnapshot(
        name=lane.name if lane else None,
        limits=StatedLimits(rules.slots, rules.rates, rules.burst, rules.tokens),
        slots=_slots(limiter),
        gauges=[*_windows(limiter, now), *(() if lane else _spend(core.budget))],
        counts_tokens=bool(rules.tokens) or Unit.TOKENS in limiter.sliding_by_unit,
        is_paused=limiter.paused,
        stopped_by=stopped_by,
    )


def _slots(limiter: Limiter) -> Gauge:
    limits = (limiter.limits.slots, limiter.adaptive.slots if limiter.adaptive else None)
    slots = min(filter(None, limits), default=None)
    of = f" of {slots}" if slots else ""
    return Gauge(limiter.active, slots, f"{limiter.active}{of} in use")


def _windows(limiter: Limiter, now: float) -> Iterator[Gauge]:
    for unit, sliding in limiter.sliding_by_unit.items():
        noun = f" {unit.label}" if unit else ""
        for rate, used in sliding.usage(now):
            origin = "set" if rate in limiter.limits.windows()[unit] else "our share"
            yield Gauge(used, rate.amount, f"{used:,} of {rate}{noun}, {origin}")
    for advertised in limiter.advertised_limits.values():
        used, limit = advertised.used(now), advertised.rate or advertised.limit
        noun = f" {advertised.unit.label}" if advertised.unit else ""
        yield Gauge(used, advertised.limit, f"{used:,} of {limit}{noun}, advertised")
    if limiter.adaptive and limiter.adaptive.rate:
        yield Gauge(0, 1, f"Adapted to {limiter.adaptive.rate:.3g}/s")


def _spend(budget: Budget) -> Iterator[Gauge]:
    if (cap := budget.cap) is not None:
        charged = budget.charged
        text = f"{dollars(charged.confirmed)} spent of the {dollars(cap)} budget"
        yield Gauge(charged.confirmed, cap, text)
        if charged.estimated:
            yield Gauge(charged.total, cap, f"+ {dollars(charged.estimated)} estimated")
