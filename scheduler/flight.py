"""A job's work, one attempt at it while it is under way, and what came of that."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, NamedTuple

from scheduler.config.lanes import LaneConfig
from scheduler.core.attempt import Attempt, Finding, Verdict
from scheduler.core.tokens import Usage
from scheduler.spec import JobSpec

_LIVE_PIECES = 4000


class Hop(NamedTuple):
    """Where redirects have led a job."""

    url: str
    method: str
    keeps_body: bool
    hops: int
    left_origin: bool
    home_lane: str
    seconds_left: float


class Phase(NamedTuple):
    name: str
    start: float
    end: float


@dataclass(slots=True)
class Work:
    """Either `spec` or `call` is set."""

    id: str
    spec: JobSpec | None = None
    call: Callable[[], Any] | None = None
    context: Context | None = None
    timeout: float | None = None
    repeatable: bool | None = None


@dataclass(slots=True)
class Outcome(Finding):
    kind: str = ""  # of the error
    status: int | None = None
    body: bytes = b""
    stderr: bytes | None = None
    headers: dict[str, str] | None = None
    flag: str | None = None
    hop: Hop | None = None
    value: Any = None
    exception: BaseException | None = None


class Flight:
    """Times are on the monotonic clock."""

    task: asyncio.Task[None] | None = None
    hop: Hop | None = None
    timeout = 0.0
    queued = 0.0
    sent: float | None = None
    first_byte: float | None = None
    first_token: float | None = None
    ended = 0.0
    worker = ""
    usage: Usage | None = None  # as a handler reports it
    phases: tuple[Phase, ...] = ()
    live: deque[str] | None = None
    stop: Outcome | None = None  # why it was told to stop
    winds_down = False  # its outcome waits until the work has really stopped
    in_runner = False
    settled = False
    recorded = False

    def __init__(self, attempt: Attempt, work: Work, config: LaneConfig, run_id: str) -> None:
        self.attempt = attempt
        self.work = work
        self.config = config
        self.run_id = run_id

    @property
    def correlation_id(self) -> str:
        return correlation_id(self.run_id, self.attempt.serial)

    def show(self, text: str) -> None:
        """Add to the output that can be watched arriving. Any thread may call it."""
        if self.live is None:
            self.live = deque(maxlen=_LIVE_PIECES)
        self.live.append(text)


def correlation_id(run_id: str, serial: int) -> str:
    return f"{run_id[:12]}-{serial}"


def failure(kind: str, message: str, verdict: Verdict = Verdict.FAILED) -> Outcome:
    return Outcome(verdict, message=message, kind=kind)
