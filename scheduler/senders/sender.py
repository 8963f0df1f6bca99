"""The seam between the engine, which decides when work starts, and the senders, which do it.

A sender is given one attempt, `Prepared`, with its credentials resolved. While it works it tells a
`Progress` what happens, in this order, and each report is timed at the moment it is made:

    report_sent        the work may take effect from now on: once, just before it leaves
    report_first_byte  the far side has begun to answer
    report_chunk       a piece of the answer that can be watched arriving, any number of times
    report_pieces      how far a model's stream has come, with each part of it
    report_done        the outcome is known, and only judging it is left

Any may be left out, except that nothing takes effect without `report_sent`. Returning counts as
done. What the outcome means for the job (a retry, a hold, a charge) is decided after the sender.

A sender is stopped by cancelling the task in which `send` runs. Its slot stays taken until `send`
returns, so `send` returns only when the work has really ended. The job is not kept waiting for
that, unless the sender has called `require_exit` or `report_done`. A request is the exception: no
client can know when a server has stopped, so for HTTP `send` returns once it has stopped waiting.

`tests/contracts/test_sender.py` tries all this on every sender. Add a new one to its `KINDS`.
"""

from dataclasses import dataclass
from typing import Protocol

from scheduler.config.lanes import LaneConfig
from scheduler.core.margins import Margin
from scheduler.core.tokens import Usage
from scheduler.model.spec import JobSpec
from scheduler.model.work import Hop, Outcome, Phase, Work, correlation_id
from scheduler.senders.credentials import Credentials


@dataclass(slots=True)
class Prepared:
    """All that a sender may know of one attempt. It does not change while the attempt runs."""

    work: Work
    config: LaneConfig
    credentials: Credentials
    hop: Hop | None  # where redirects have led the job
    timeout: float  # in seconds, as it was set; the engine enforces it
    lane: str
    slot: int
    tries: int  # of the job, with this one
    counts_tokens: bool
    run_id: str
    serial: int  # of the attempt in its run

    @property
    def spec(self) -> JobSpec:
        """Every job has one, except a callable."""
        assert self.work.spec is not None
        return self.work.spec

    @property
    def correlation_id(self) -> str:
        return correlation_id(self.run_id, self.serial)


class Progress(Protocol):
    """Where a sender reports on one attempt. Its methods are for the loop, unless they say so."""

    # Any thread may set these three.
    worker: str  # what did the work, in words: a process, a thread, a machine
    usage: Usage | None  # as Python work reports it
    phases: tuple[Phase, ...]

    @property
    def sent(self) -> float | None:
        """When `report_sent` was called."""

    @property
    def is_stopping(self) -> bool:
        """Whether the attempt has been told to stop. If so, nothing more may be started for it."""

    def report_sent(self, margin: Margin) -> None:
        """It has surely arrived once `margin` has passed, unless its lane sets its own margin.

        Raises CancelledError if the attempt has been told to stop. Then the work must not leave.
        """

    def report_first_byte(self) -> None:
        """The reply has begun, so the work has arrived."""

    def report_chunk(self, text: str) -> None:
        """Any thread may call it."""

    def report_pieces(self, count: int) -> None:
        """How many events of a model's stream have brought tokens so far."""

    def report_done(self) -> None:
        """From now on a stop cancels nothing, and a timeout no longer replaces the outcome."""

    def require_exit(self) -> None:
        """From now on a stop cancels `send` once, and the job waits for what it returns.

        Call it at most once, before `report_sent`.
        """

    def seconds_left(self) -> float:
        """Until the attempt times out. Any thread may call it."""

    def set_timeout(self, seconds: float) -> None:
        """Time out that long from now. `math.inf` stops the clock, for a wait that is our own."""


class Sender(Protocol):
    """Does one kind of work. It knows nothing of queues, limits, retries or the run file."""

    @property
    def may_miss_cancel(self) -> bool:
        """Whether a cancellation can get lost in it. If so, it is repeated until `send` returns."""

    async def send(self, prepared: Prepared, progress: Progress) -> Outcome:
        """Make one attempt. Work that fails is an outcome with a masked message, not an error."""

    async def close(self) -> None:
        """Let go of connections and threads. It may be called again, or without any `send`."""
