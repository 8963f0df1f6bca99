"""What the table shows and sorts by for each job, beyond what scheduling needs."""

import zlib
from array import array
from math import nan

from scheduler.analysis.failures import cause_of
from scheduler.core.states import FAILED, SUCCEEDED, UNKNOWN
from scheduler.store.failures import explain_failure

NO_STATUS = -(2**31)


class JobFacts:
    """Columns indexed by job number, most of them about the job's latest attempt.

    A live run and a reopened one fill them through the same methods, and so show the same.
    """

    def __init__(self) -> None:
        self.source = array("i")  # the one that made its request, or 0
        self.attempt = array("q")  # its serial, or -1
        self.status = array("i")
        self.waited = array("f")
        self.took = array("f")
        self.spend = array("f")
        self.failure = array("i")  # its cause, which means nothing unless it failed or is unknown
        self.flagged = array("B")
        self.moved = array("b")  # 1 if the operator has put it forward, and -1 if back

    def grow(self, size: int) -> None:
        if (count := size - len(self.attempt)) > 0:
            self.attempt.extend(array("q", [-1]) * count)
            self.status.extend(array("i", [NO_STATUS]) * count)
            for seconds in (self.waited, self.took):
                seconds.extend(array("f", [nan]) * count)
            for column in (self.source, self.spend, self.failure, self.flagged, self.moved):
                column.extend(array(column.typecode, [0]) * count)

    def saved_moves(self) -> bytes:
        return zlib.compress(self.moved.tobytes().rstrip(b"\0"), 1)

    def restore_moves(self, saved: bytes) -> None:
        """Raises ValueError if they are damaged."""
        try:
            moves = array("b", zlib.decompress(saved)[: len(self.moved)] if saved else b"")
        except zlib.error as error:
            raise ValueError(f"the marks of moved jobs: {error}") from None
        self.moved[: len(moves)] = moves

    def set_outcome(
        self,
        job: int,
        state: int,
        note: str,
        kind: str | None = None,
        status: int | None = None,
        message: str | None = None,
        flag: str | None = None,
    ) -> None:
        """The arguments from `kind` are the last attempt's. A note takes that attempt's place."""
        if note:
            status = flag = None
        # A Windows exit code is unsigned.
        self.status[job] = NO_STATUS if status is None else (status + 2**31) % 2**32 - 2**31
        self.flagged[job] = bool(flag) and state == SUCCEEDED
        if state in (FAILED, UNKNOWN):
            self.failure[job] = cause_of(*explain_failure(state, note, kind, status, message))
