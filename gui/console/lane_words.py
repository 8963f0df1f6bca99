"""The words and colours in which a lane's card and its row in the list both show it."""

import time

from scheduler.api.snapshots import Counts, LaneSnapshot, Status, TimedLimit
from scheduler.model.local_time import time_in_words
from scheduler.model.wording import countdown

TITLES = {"slots": "Slots", "rates": "Rate", "tokens": "Tokens", "budget": "Budget"}
_COUNT_DOWN_FROM = 3600


def severity(lane: LaneSnapshot) -> str:
    """The role of a label."""
    if lane.status.word == "Needs you":
        return "error"
    return "warning" if lane.status in (Status.THROTTLED, Status.LANES_PAUSED) else ""


def counts_text(counts: Counts) -> str:
    others = {"waiting": counts.waiting, "failed": counts.failed, "unknown": counts.unknown}
    parts = [f"{count:,} {name}" for name, count in others.items() if count]
    return " · ".join([f"{counts.succeeded:,} done", *parts])


def until_text(timed: TimedLimit) -> str:
    left = timed.until - time.time()
    if left < _COUNT_DOWN_FROM:
        return f"for another {countdown(left)}"
    return f"until {time_in_words(timed.until, time.time())} ({countdown(left)})"


def timed_text(timed: TimedLimit) -> str:
    """Which limit is in force, why, and for how long."""
    why = "by the schedule" if timed.is_scheduled else "by you"
    if timed.field == "paused":
        return f"Paused {why} {until_text(timed)}"
    name = TITLES.get(timed.field, timed.field.replace("_", " ").capitalize())
    return f"{name} set {why} {until_text(timed)}, then {timed.afterwards}"
