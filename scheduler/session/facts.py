"""What the table shows and sorts by for each job, beyond what scheduling needs."""

from array import array
from math import nan

from scheduler.analysis.failures import FailureGroups

NO_STATUS = -(2**31)


class JobFacts:
    """Columns indexed by job number, about the job's latest attempt."""

    def __init__(self) -> None:
        self.id_hash = array("q")
        self.attempt = array("q")
        self.status = array("i")
        self.waited = array("f")
        self.took = array("f")
        self.failure = array("H")
        self.flagged = array("B")
        self.failures = FailureGroups()

    def grow(self, size: int) -> None:
        if (count := size - len(self.attempt)) > 0:
            self.id_hash.extend(array("q", [0]) * count)
            self.attempt.extend(array("q", [-1]) * count)
            self.status.extend(array("i", [NO_STATUS]) * count)
            for column in (self.waited, self.took):
                column.extend(array("f", [nan]) * count)
            for small in (self.failure, self.flagged):
                small.extend(array(small.typecode, [0]) * count)

    def set_outcome(
        self, job: int, status: int | None, kind: str | None, message: str, flag: str | None
    ) -> None:
        self.status[job] = NO_STATUS if status is None else (status + 2**31) % 2**32 - 2**31
        self.flagged[job] = bool(flag)
        self.failure[job] = self.failures.number_of(kind, status, message) if kind else 0
