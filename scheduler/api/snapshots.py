"""A run at one moment, in words and figures that are ready to show. They hold no secret."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

import msgspec

from scheduler.api.selections import DataColumn
from scheduler.model.events import Event
from scheduler.model.load_progress import LoadProgress

RunState = Literal["running", "paused", "held", "finished"]


class Status(StrEnum):
    """What the operator most needs to know. Of several that are true, the most pressing."""

    RUNNING = "running"
    THROTTLED = "throttled"  # a server has lately refused requests
    OUTAGE = "outage"  # a server or the network is down, and is being probed
    FAILING = "failing"  # every job of a lane fails
    READY = "ready"  # paused, and nothing has been sent yet
    PAUSED = "paused"
    LANES_PAUSED = "lanes_paused"  # a lane that has work
    CANNOT_RECORD = "cannot_record"  # the run file cannot be written
    RUN_HELD = "run_held"
    LANES_HELD = "lanes_held"  # by a refused key or a spent quota
    JOB_TOO_LARGE = "job_too_large"  # for a limit that was lowered
    OVER_BUDGET = "over_budget"
    TRIAL_DONE = "trial_done"
    UNKNOWN_JOBS = "unknown_jobs"  # that may have taken effect, and wait for a decision
    FINISHED = "finished"

    @property
    def word(self) -> str:
        """What the status begins with."""
        if self in (Status.RUNNING, Status.THROTTLED):
            return "Running"
        if self in (Status.READY, Status.PAUSED, Status.LANES_PAUSED):
            return "Paused"
        return "Finished" if self is Status.FINISHED else "Needs you"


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

    @property
    def share(self) -> float:
        return min(self.used / self.limit, 1.0) if self.limit else 0.0


class LimitsInForce(msgspec.Struct, frozen=True):
    """The commonest limits, as they were written, whether in the settings or in a schedule."""

    slots: int | None = None
    rates: list[str] = []
    burst: int | None = None
    tokens: list[str] = []
    budget: float | None = None


class TimedLimit(msgspec.Struct, frozen=True):
    """A limit or a pause that ends by itself, at `until` seconds since the epoch."""

    field: str  # a setting, or "paused"
    until: float
    is_scheduled: bool
    afterwards: str = ""  # what the settings state


class LaneSnapshot(msgspec.Struct, frozen=True, kw_only=True):
    """One lane, or with no name the whole run."""

    name: str | None
    colour: int | None  # its place among the lanes that the plots tell apart
    status: Status
    text: str  # its state, in a few plain words
    counts: Counts
    limits: LimitsInForce
    gauges: dict[str, Gauge]  # by the field of `limits` that each is about
    other_gauges: list[Gauge]  # further windows, and what the server advertises
    timed: list[TimedLimit]
    counts_tokens: bool
    is_paused: bool
    can_be_lifted: bool  # it is held, throttled or not answering
    needs_key: bool
    found: str = ""  # the limit that refusals have shown


class LanePage(msgspec.Struct, frozen=True):
    """Part of the list of a run's lanes."""

    total: int
    lanes: list[LaneSnapshot]
    chosen: LaneSnapshot | None


class Reading(msgspec.Struct, frozen=True):
    """How far the reading of new jobs, or of results to export, has got."""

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
    text: str  # what follows the status's word
    worst_lane: LaneSnapshot | None  # if it is a lane that decides the status
    waiting_for: str
    counts: Counts
    progress: str
    seconds_left: float | None
    seconds_range: tuple[float, float] | None  # if that is unsure
    is_finding_out: bool
    is_paused: bool
    has_started: bool
    is_on_trial: bool
    is_closed: bool
    limits: LaneSnapshot
    lanes: list[LaneSnapshot]  # the first few, with those that need attention first
    lane_count: int
    has_prices: bool
    has_recipe: bool = False  # for the rows of some table
    has_files: bool = False  # from which some batch was read
    flagged: int  # answers that do not fit, or are empty, cut short, filtered or refused
    unfit: int  # those of them that were to fill columns
    columns: list[DataColumn]  # as the table shows them; none unless some input is a table
    schedule: str  # what it does next; empty if there is none
    next_undo: str
    next_redo: str
    sharing: list[str]  # the instances that share the limits, a line for each
    reading: Reading | None
    exporting: Reading | None = None  # of an export that was asked for
    load_test: LoadProgress | None
    load_results: int  # the highest number among the finished load tests, or 0
    events: list[Event]  # since the watcher's last snapshot
    jobs_version: int
    series_version: int
