"""A run at one moment, in words and figures that are ready to show. They hold no secret."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

import msgspec

from scheduler.model.events import Event
from scheduler.model.load_result import LoadProgress

RunState = Literal["running", "paused", "held", "finished"]


class Status(StrEnum):
    """What the operator most needs to know. Of several that are true, the most pressing."""

    RUNNING = "running"
    THROTTLED = "throttled"  # a server has lately refused requests
    OUTAGE = "outage"  # a server or the network is down, and is being probed
    READY = "ready"  # paused, and nothing has been sent yet
    PAUSED = "paused"
    LANES_PAUSED = "lanes_paused"  # every lane that has work
    CANNOT_RECORD = "cannot_record"  # the run file cannot be written
    RUN_HELD = "run_held"
    LANES_HELD = "lanes_held"  # by a refused key, a spent quota, or a long wait that a server asked
    JOB_TOO_LARGE = "job_too_large"  # for a limit that was lowered
    OVER_BUDGET = "over_budget"
    TRIAL_DONE = "trial_done"
    UNKNOWN_JOBS = "unknown_jobs"  # that may have taken effect, and wait for a decision
    FINISHED = "finished"


class Counts(msgspec.Struct, frozen=True):
    """Jobs by state. `waiting` counts those that are queued and those that are backing off."""

    waiting: int = 0
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    unknown: int = 0

    @property
    def unfinished(self) -> int:
        return self.waiting + self.active

    @property
    def ended(self) -> int:
        return self.succeeded + self.failed + self.cancelled + self.unknown

    @property
    def total(self) -> int:
        return self.unfinished + self.ended


class Gauge(msgspec.Struct, frozen=True):
    """How much of one limit is in use."""

    used: float
    limit: float | None
    text: str


class StatedLimits(msgspec.Struct, frozen=True):
    """The commonest limits, as the settings state them."""

    slots: int | None = None
    rates: list[str] = []
    burst: int | None = None
    tokens: list[str] = []


class LaneSnapshot(msgspec.Struct, frozen=True):
    """One lane, or with no name the limits of the whole run."""

    name: str | None
    limits: StatedLimits
    slots: Gauge
    gauges: list[Gauge]
    counts_tokens: bool
    is_paused: bool
    stopped_by: str  # a pause, a hold, a throttle or an outage, in words; empty if none


class Reading(msgspec.Struct, frozen=True):
    """How far the reading of new jobs has got."""

    jobs: int
    fraction: float


class RunSnapshot(msgspec.Struct, frozen=True, kw_only=True):
    """All that a face shows of a run without asking further.

    Each `_version` changes when the answers to the queries of that name would.
    """

    serial: int  # a later snapshot has a higher one
    title: str
    path: Path
    status: Status
    state: RunState
    text: str  # the status, as a sentence
    waiting_for: str
    counts: Counts
    progress: str
    seconds_left: float | None
    is_paused: bool
    has_started: bool
    is_on_trial: bool
    is_closed: bool
    limits: LaneSnapshot
    lanes: list[LaneSnapshot]  # those that are named in the settings, and the busiest others
    other_lanes: int
    sharing: list[str]  # the instances that share the limits, a line for each
    reading: Reading | None
    load_test: LoadProgress | None
    load_results: int
    events: list[Event]  # since the watcher's last snapshot
    jobs_version: int
    series_version: int
