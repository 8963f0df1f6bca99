"""Found limits beyond the core: as settings, and in the run file."""

from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.core.found_limit import FoundLimit, Kind
from scheduler.core.limits import parse_rate
from scheduler.engine.engine import Engine


def as_settings(limits: Sequence[FoundLimit], stated_rates: Sequence[str]) -> dict[str, Any]:
    """The changes to a lane's settings. Its rates of other periods stay, as a daily quota would."""
    changes: dict[str, Any] = {}
    for limit in limits:
        if (rate := limit.rate) is None:
            changes["slots"] = int(limit.size)
            continue
        rates = changes.get("rates", stated_rates)
        changes["rates"] = [str(rate), *(r for r in rates if parse_rate(r).period != rate.period)]
        if limit.kind is Kind.BUCKET:
            changes["burst"] = max(int(limit.size) - 1, 1)  # One is spare, for uneven arrivals.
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
