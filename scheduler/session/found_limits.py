"""Found limits beyond the core: as settings, and in the run file."""

from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.core.found_limit import FoundLimit, Kind
from scheduler.core.limits import parse_rate
from scheduler.engine.engine import Engine
from scheduler.model.settings import Rules


def as_settings(limits: Sequence[FoundLimit], stated: Rules) -> dict[str, Any]:
    """The changes to a lane's settings. They loosen nothing that is stated there."""
    changes: dict[str, Any] = {}
    for limit in limits:
        size = int(limit.size)
        if (rate := limit.rate) is None:
            changes["slots"] = min(size, stated.slots or size)
            continue
        rates = {parse_rate(text): text for text in changes.get("rates", stated.rates)}
        if not any(each.period == rate.period and each.amount <= rate.amount for each in rates):
            others = (text for each, text in rates.items() if each.period != rate.period)
            changes["rates"] = [str(rate), *others]
        if limit.kind is Kind.BUCKET:  # One is spare, for uneven arrivals.
            changes["burst"] = min(max(size - 1, 1), stated.burst or size)
    return changes


def saved_limits(engine: Engine) -> dict[str, list[FoundLimit]]:
    return {
        lane.name: [each._replace(edge=engine.wall(each.edge)) for each in lane.finder.limits]
        for lane in engine.core.lanes
        if lane.finder.found
    }


def restore_limits(engine: Engine, saved: Mapping[str, Sequence[FoundLimit]]) -> None:
    """Call it once each lane's traffic has its recent requests back."""
    now, epoch = engine.clock.now(), engine.wall(0)
    for name, limits in saved.items():
        sound = [x._replace(edge=x.edge - epoch) for x in limits if x.size >= 1]
        sound = [x for x in sound if x.period > 0 or x.kind is Kind.OPEN]
        engine.core.lane(name, now).finder.resume(sound, now)
