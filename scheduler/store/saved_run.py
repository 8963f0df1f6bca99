"""What reopening a run reads. It comes in chunks, so that the caller can give way between them."""

from collections.abc import Iterator
from itertools import starmap

import msgspec

from scheduler.core.states import QUEUED
from scheduler.model.events import Event
from scheduler.store.file import RunFile

_CHUNK = 1000


class SavedJob(msgspec.Struct, gc=False):
    """A job as the queue needs it: with its latest place and state, and without its request."""

    job: int
    id: str
    source: int
    line: int
    lane: str
    priority: int
    position: int
    job_size: str
    state: int


class SavedOutcome(msgspec.Struct, gc=False):
    """A job that has been started or cancelled. The fields from `status` are its last attempt's."""

    job: int
    state: int
    tries: int
    attempt: int
    note: str
    hop: str
    status: int | None
    kind: str | None
    message: str | None
    flag: str | None
    waited: float | None
    took: float | None
    spend: float | None


class Arrival(msgspec.Struct, gc=False):
    """What one attempt used of its lane's limits, and the time from which that counts."""

    time: float
    lane: str
    requests: int
    input_tokens: int
    output_tokens: int
    was_refused: bool


def saved_jobs(file: RunFile) -> Iterator[list[SavedJob]]:
    """In the order of their numbers, which can have gaps."""
    select = f"""
        SELECT job, id, source, line, lane, coalesce(p.priority, j.priority),
               coalesce(p.position, j.position), demand, coalesce(state, {QUEUED:d})
        FROM jobs j LEFT JOIN places p USING (job) LEFT JOIN states USING (job) ORDER BY job"""
    return (list(starmap(SavedJob, chunk)) for chunk in file.chunks(_CHUNK, select))


def saved_outcomes(file: RunFile) -> Iterator[list[SavedOutcome]]:
    select = """
        SELECT s.job, state, tries, attempt, note, hop, status, kind, message, flag,
               started - queued, ended - started, spend
        FROM states s JOIN jobs USING (job) LEFT JOIN attempts a ON a.serial = s.attempt"""
    return (list(starmap(SavedOutcome, chunk)) for chunk in file.chunks(_CHUNK, select))


def arrivals_since(file: RunFile, since: float, longest_trip: float) -> Iterator[list[Arrival]]:
    """Oldest first. An attempt cut off by a crash counts from `longest_trip` after its start."""
    select = """
        SELECT coalesce(arrived, started + ?), lane, requests, charged_input, charged_output,
               verdict IS 'THROTTLED'
        FROM attempts WHERE started > ? ORDER BY 1"""
    chunks = file.chunks(_CHUNK, select, longest_trip, since - longest_trip)
    return (list(starmap(Arrival, chunk)) for chunk in chunks)


def next_serial(file: RunFile) -> int:
    return int(file.value("SELECT coalesce(max(serial) + 1, 0) FROM attempts"))


def event_count(file: RunFile) -> int:
    return int(file.value("SELECT coalesce(max(number), 0) FROM events"))


def saved_events(file: RunFile, after: int = 0) -> list[Event]:
    """Oldest first. Events are numbered from 1."""
    select = "SELECT time, kind, text FROM events WHERE number > ? ORDER BY number"
    return list(starmap(Event, file.rows(select, after)))
