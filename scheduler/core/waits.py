"""Why something is not starting."""

from enum import StrEnum
from math import inf
from typing import NamedTuple


class Cause(StrEnum):
    """The kinds of reason for a wait."""

    PAUSED = "paused"
    HELD = "held"  # until the operator acts
    THROTTLED = "throttled"
    BREAKER = "breaker"
    OFFLINE = "offline"  # our own network seems to be down
    RAMP = "ramp"  # slots are being opened gradually
    SLOTS = "slots"
    RATE = "rate"
    BURST = "burst"
    TOKENS = "tokens"
    FOUND = "found"  # a limit that refusals have shown, or the search for it
    PROBE = "probe"  # fewer slots for a while, to find out how many the far side serves
    OUTRANKED = "outranked"  # a better job has a claim on a shared limit
    BACKOFF = "backoff"
    SUSPENDED = "suspended"  # by the program itself, as while it closes
    BUDGET = "budget"
    UNBOUNDED = "unbounded"  # there is a budget, and no bound on the job's cost
    TOO_LARGE = "too_large"  # for a limit that an edit has lowered
    TRIAL = "trial"
    SHARED = "shared"  # by limits that are kept with other processes


class Wait(NamedTuple):
    """One reason why a job is not starting, and when it will clear if that is known."""

    cause: Cause
    lane: str | None = None  # None for the whole run
    until: float = inf  # infinite when an event, not the clock, will end it
    detail: str = ""
