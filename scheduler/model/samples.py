"""What is measured of a run and of its lanes, four times a second, for the plots."""

from typing import NamedTuple

import numpy as np

SAMPLE_EVERY = 0.25
# What work waited for. They are stored by position, so new ones go at the end.
BINDINGS = (
    *("none", "slots", "rate", "tokens", "throttled", "retries", "paused", "held"),
    *("idle", "budget", "outage", "closed", "trial", "failing", "unready"),
)


class Sample(NamedTuple):
    """A run at one moment, and over the time since the sample before.

    Counts are running totals, so that samples can be dropped. It is stored by position, so new
    fields go at the end.
    """

    time: float
    active: float = 0  # the mean since the sample before
    limit: float = np.nan  # of slots
    urgent: float = 0  # this and the next two are waiting jobs, by priority
    normal: float = 0
    low: float = 0
    succeeded: float = 0
    failed: float = 0
    throttled: float = 0
    p50: float = np.nan
    p95: float = np.nan
    tokens: float = 0
    spend: float = 0
    binding: float = 0  # an index into BINDINGS
    culprit: float = -1  # the lane that the binding is about, if it is about one
    rate: float = np.nan  # the limit in requests a second, or what a load test offers
    first_token: float = np.nan  # this and `between_tokens` are medians of recent successes
    first_token_p95: float = np.nan
    between_tokens: float = np.nan
    output_tokens: float = 0


class LaneSample(NamedTuple):
    """The columns of an array that has a row for each lane. They are stored by position."""

    busy: float  # from here to `latency` they are running totals; this one is of seconds in slots
    succeeded: float
    failed: float
    throttled: float
    tokens: float
    spend: float
    latency: float  # the seconds that the successes took
    waiting: float
    limit: float  # this and the next are 0 where there is none
    rate: float
    binding: float


MEDIANS = ("p50", "first_token", "between_tokens")
TAILS = ("p95", "first_token_p95")
PERCENTILES = (*MEDIANS, *TAILS)
COLUMN = {name: index for index, name in enumerate(Sample._fields)}
LANE_COLUMN = {name: index for index, name in enumerate(LaneSample._fields)}
