"""The jobs of a run file that failed, or whose effect is unknown."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.core.states import CANCELLED, FAILED, RUNNING, SUCCEEDED, UNKNOWN
from scheduler.model.failures import JobError, JobFailure
from scheduler.store.file import RunFile
from scheduler.store.writer import Writer


class FailureCause(NamedTuple):
    """What a failure is grouped by. It is the same from a live run and from its file."""

    kind: str
    status: int | None
    message: str


def error_of_job(state: int, note: str, kind: str | None, message: str | None) -> JobError | None:
    """`kind` and `message` are its last attempt's. A note says how it ended without one."""
    if state in (SUCCEEDED, RUNNING):
        return None
    if state == CANCELLED:
        return JobError("cancelled", "cancelled")
    if note and state in (FAILED, UNKNOWN):
        return JobError("too_large" if state == FAILED else "interrupted", note)
    return JobError(kind, message or "") if kind else None


def explain_failure(
    state: int, note: str, kind: str | None, status: int | None, message: str | None
) -> FailureCause:
    error = error_of_job(state, note, kind, message) or JobError("", "")
    # With a note, the status is of an earlier attempt and has nothing to do with the failure.
    return FailureCause(error.kind, None if note else status, error.message)


def failures(file: RunFile) -> Iterator[JobFailure]:
    """In the order of the input."""
    select = f"""
        SELECT s.job, j.id, s.state, s.note, a.kind, a.status, a.message
        FROM states s JOIN jobs j USING (job) LEFT JOIN attempts a ON a.serial = s.attempt
        WHERE s.state IN ({FAILED:d}, {UNKNOWN:d}) ORDER BY s.job"""
    for job, id, *ending in file.rows(select):
        yield JobFailure(job, id, *explain_failure(*ending))


def failure_of(file: RunFile, job: int, writer: Writer | None = None) -> JobFailure | None:
    """None unless it failed or is unknown. With the run's `writer`, unwritten rows count too."""
    row = (writer and writer.unwritten_job(job)) or file.job(job)
    ending = (writer and writer.unwritten_state(job)) or file.state(job)
    if row is None or ending is None or ending.state not in (FAILED, UNKNOWN):
        return None
    last = (writer and writer.unwritten_attempt(ending.attempt)) or file.attempt(ending.attempt)
    kind, status, message = (last.kind, last.status, last.message) if last else (None, None, None)
    return JobFailure(
        job, row.id, *explain_failure(ending.state, ending.note, kind, status, message)
    )
