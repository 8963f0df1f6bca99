"""One attempt while it is under way."""

import asyncio
from collections import deque

from scheduler.config.lanes import LaneConfig
from scheduler.core.attempt import Attempt
from scheduler.core.tokens import Usage
from scheduler.model.work import Hop, Outcome, Phase, Work, correlation_id

_LIVE_PIECES = 4000


class LiveAttempt:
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
    output: deque[str] | None = None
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
        if self.output is None:
            self.output = deque(maxlen=_LIVE_PIECES)
        self.output.append(text)
