"""The states of a job, and the one table of moves between them."""

from enum import IntEnum


class State(IntEnum):
    """Where a job stands. The numbers are stored in run files and must never change."""

    UNUSED = 0
    QUEUED = 1
    BACKOFF = 2
    RUNNING = 3
    SUCCEEDED = 4
    FAILED = 5
    CANCELLED = 6
    UNKNOWN = 7

    @property
    def label(self) -> str:
        return self.name.lower()


UNUSED, QUEUED, BACKOFF, RUNNING, SUCCEEDED, FAILED, CANCELLED, UNKNOWN = State

WAITING = frozenset({QUEUED, BACKOFF})
ENDED = frozenset({SUCCEEDED, FAILED, CANCELLED, UNKNOWN})
REOPENABLE = frozenset({FAILED, CANCELLED, UNKNOWN})

TRANSITIONS: dict[int, frozenset[State]] = {
    # A job restored from a run file enters in the state that it had.
    UNUSED: ENDED | {QUEUED},
    # A queued job fails without running when no limit could ever fit it.
    # It is unknown when a run is opened without the log that would say whether it was sent.
    QUEUED: frozenset({RUNNING, CANCELLED, FAILED, UNKNOWN}),
    BACKOFF: frozenset({QUEUED, CANCELLED}),
    RUNNING: ENDED | WAITING,
    # Only the operator sends a job again that has succeeded, and never by a mere retry.
    SUCCEEDED: frozenset({QUEUED, UNUSED}),
    FAILED: frozenset({QUEUED, UNUSED}),
    # Undoing a cancel puts a job back to wait as it did.
    CANCELLED: WAITING | {UNUSED},
    # The operator resolves an unknown job by resending it or by giving it up.
    UNKNOWN: frozenset({QUEUED, CANCELLED, UNUSED}),
}


class IllegalTransition(RuntimeError):
    """A move that is not in `TRANSITIONS`. It is a bug, and the job is left as it was."""

    def __init__(self, job: int, old: int, new: State) -> None:
        super().__init__(f"job {job} cannot go from {State(old).label} to {new.label}")
