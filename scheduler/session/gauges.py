"""The limits in force for a lane or the run: how much of each is in use, and when it changes."""

from collections.abc import Iterator

from scheduler.api.snapshots import Gauge, LimitsInForce, TimedLimit
from scheduler.core.budget import Budget
from scheduler.core.limiter import Limiter
from scheduler.core.limits import Unit
from scheduler.model.charts import short_number
from scheduler.model.settings import lane_settings
from scheduler.model.wording import dollars
from scheduler.session.session import Session

_FIELD_OF = {Unit.REQUESTS: "rates", Unit.TOKENS: "tokens"}


def limits_in_force(run: Session, lane: str | None) -> LimitsInForce:
    rules = run.engine.timetable.limits_of(lane)
    budget = run.engine.settings.budget if lane is None else None
    return LimitsInForce(rules.slots, rules.rates, rules.burst, rules.tokens, budget)


def timed_limits(run: Session, lane: str | None) -> Iterator[TimedLimit]:
    timetable, settings = run.engine.timetable, run.engine.settings
    if pause := timetable.pause_of(lane):
        yield TimedLimit("paused", pause.until, pause.by == "schedule")
    for field, override in timetable.overrides(lane).items():
        stated = getattr(settings if lane is None else lane_settings(settings, lane), field)
        text = ", ".join(stated) if isinstance(stated, list) else str(stated or "")
        yield TimedLimit(field, override.until, override.by == "schedule", text or "no limit")


def schedule_in_words(run: Session) -> str:
    """What it does now, or else what it does next."""
    timetable = run.engine.timetable
    if (coming := timetable.next_start()) is None:
        return "In force all day" if run.engine.settings.schedule else ""
    present = timetable.in_force.present_entry()
    moment, entry = present or coming
    limits = [*entry.rates, *(f"{each} tokens" for each in entry.tokens)]
    limits += [f"{entry.slots} slots"] if entry.slots else []
    goes_on = f"runs at {' and '.join(limits)}" if limits else "goes on"
    when = f"{'Until' if present else 'From'} {timetable.in_words(moment)}"
    does = "is paused" if entry.paused else goes_on
    return run.showable(f"{when}, {entry.lane or 'the run'} {does}")


def gauges(limiter: Limiter, now: float) -> tuple[dict[str, Gauge], list[Gauge]]:
    """One for each field that has a limit, which is its fullest window, and then the others."""
    own, others = {"slots": _slots(limiter)}, []
    for unit, sliding in limiter.sliding_by_unit.items():
        noun, of_the_field = f" {unit.label}" if unit else "", []
        for rate, used in sliding.usage(now):
            if rate not in limiter.limits.windows()[unit]:
                others.append(Gauge(used, rate.amount, f"Our share of {rate}{noun}: {used:,} used"))
            elif unit in _FIELD_OF:
                of_the_field.append(Gauge(used, rate.amount, f"{short_number(used)} used"))
            else:
                others.append(Gauge(used, rate.amount, f"{rate}{noun}: {used:,} used"))
        if of_the_field:
            own[_FIELD_OF[unit]] = max(of_the_field, key=lambda gauge: gauge.share)
    for advertised in limiter.advertised_limits.values():
        used, limit = advertised.used(now), advertised.rate or advertised.limit
        noun = f" {advertised.unit.label}" if advertised.unit else ""
        others.append(Gauge(used, advertised.limit, f"Server allows {limit}{noun}: {used:,} used"))
    return own, others


def spend_gauges(budget: Budget) -> tuple[Gauge, list[Gauge]]:
    """An estimate is never called money spent, so it has a gauge of its own."""
    charged = budget.charged
    spent = Gauge(charged.confirmed, budget.cap, f"{dollars(charged.confirmed)} spent")
    if not charged.estimated:
        return spent, []
    return spent, [Gauge(charged.total, budget.cap, f"+ {dollars(charged.estimated)} estimated")]


def _slots(limiter: Limiter) -> Gauge:
    stated, adapted = limiter.limits.slots, limiter.adaptive.slots if limiter.adaptive else None
    slots = min(filter(None, (stated, adapted)), default=None)
    of = f" of {slots}" if slots != stated else ""
    return Gauge(limiter.active, slots, f"{limiter.active:,}{of} in use")
