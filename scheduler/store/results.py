"""Each job with its latest attempt, as every export needs it."""

from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

from scheduler.core.budget import Charge
from scheduler.core.states import QUEUED, State
from scheduler.model.failures import JobError
from scheduler.store import meta
from scheduler.store.errors import DamagedRunFile
from scheduler.store.failures import error_of_job
from scheduler.store.file import RunFile
from scheduler.store.schema import COMMITTED, FINAL_URL, SAVED_AS

# An attempt that never ended stays charged at what it had reserved.
_ESTIMATE = "CASE WHEN a.ended IS NULL THEN a.spend ELSE e.dollars END"
_SELECT = f"""
SELECT j.job, j.id, j.source, j.lane, coalesce(p.priority, j.priority), j.spec, j.cells,
       coalesce(s.state, {QUEUED:d}), coalesce(s.tries, 0), coalesce(s.note, ''), a.status, a.kind,
       a.message, a.flag, a.started, a.ended, a.first_token, a.input_tokens, a.output_tokens,
       a.spend, {_ESTIMATE}, coalesce(a.headers, ''), a.stderr, coalesce(a.body, x''),
       substr(?1, 1, 12) || '-' || a.serial
FROM jobs j LEFT JOIN states s USING (job) LEFT JOIN places p USING (job)
LEFT JOIN attempts a ON a.serial = s.attempt LEFT JOIN estimates e ON e.serial = a.serial
"""


class Result(NamedTuple):
    """A job, its state, and its latest attempt. The attempt's fields are None if it had none."""

    job: int
    id: str
    source: int
    lane: str
    priority: int
    spec: str
    cells: str
    state_number: int
    tries: int
    note: str
    status: int | None
    kind: str | None
    message: str | None
    flag: str | None
    started: float | None
    ended: float | None
    first_token: float | None
    input_tokens: int | None
    output_tokens: int | None
    spend: float | None
    estimate: float | None  # the part of `spend` that nothing confirms
    headers: str
    stderr: bytes | None
    body: bytes
    correlation_id: str | None

    @property
    def state(self) -> State:
        return State(self.state_number)

    @property
    def error(self) -> JobError | None:
        return error_of_job(self.state_number, self.note, self.kind, self.message)

    @property
    def tokens_per_second(self) -> float | None:
        if not (self.output_tokens and self.ended and self.first_token):
            return None
        return round(self.output_tokens / max(self.ended - self.first_token, 0.001), 1)


class Features(NamedTuple):
    """Which of the optional result fields some job of a run has."""

    usage: bool
    cost: bool
    cost_is_estimate: bool
    stderr: bool
    final_url: bool
    file: bool


def result_of(file: RunFile, run_id: str, job: int) -> Result:
    row = file.row(f"{_SELECT} WHERE j.job = ?2", run_id, job)
    if row is None:
        raise DamagedRunFile(file.path, f"job {job} is missing")
    return Result(*row)


def final_url_of(file: RunFile, job: int) -> str | None:
    """What the job's latest attempt requested, masked, if a redirect had led it there."""
    state = file.state(job)
    attempt = file.attempt(state.attempt) if state else None
    return attempt.final_url if attempt else None


def results(file: RunFile, states: frozenset[State] | None = None) -> Iterator[Result]:
    """In the order of the input. `states` can name only those in which a job has ended."""
    wanted = f" AND s.state IN ({','.join(str(int(s)) for s in states)})" if states else ""
    select = f"{_SELECT} WHERE {COMMITTED}{wanted} ORDER BY j.job"
    return starmap(Result, file.rows(select, file.meta(meta.RUN_ID)))


def features_of(file: RunFile) -> Features:
    select = f"""
        SELECT count(coalesce(input_tokens, first_token, nullif(flag, ''))), max(spend) > 0,
               max({_ESTIMATE}) > 0, count(stderr), max(instr(headers, ?)),
               max(instr(headers, ?))
        FROM attempts a LEFT JOIN estimates e USING (serial)"""
    row = file.row(select, f'"{FINAL_URL}":', f'"{SAVED_AS}":')
    return Features(*map(bool, row))


def total_charge(file: RunFile) -> Charge:
    """Of every attempt, and of the jobs that were tried outside the run."""
    select = f"SELECT total(spend), total({_ESTIMATE}) FROM attempts a"
    row = file.row(f"{select} LEFT JOIN estimates e USING (serial)")
    return Charge(*row).plus(file.meta(meta.TRIED))
