"""Each job with its latest attempt, as every export needs it."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.core.budget import Charge
from scheduler.core.states import ENDED, QUEUED, State
from scheduler.model.failures import JobError
from scheduler.store import meta
from scheduler.store.batches import batches_of, jobs_in_file_order, recipe_of
from scheduler.store.errors import DamagedRunFile
from scheduler.store.failures import error_of_job
from scheduler.store.file import RunFile
from scheduler.store.schema import COMMITTED, FINAL_URL, SAVED_AS
from scheduler.system.taking_turns import give_way

_CHUNK = 500
# Told how many results a pass has given so far, however deep in an export that is.
on_results: ContextVar[Callable[[int], None] | None] = ContextVar("on_results", default=None)
# An attempt that never ended stays charged at what it had reserved.
_ESTIMATE = "CASE WHEN a.ended IS NULL THEN a.spend ELSE e.dollars END"
_FIELDS = f"""
SELECT j.job, j.id, j.source, j.lane, coalesce(p.priority, j.priority), j.spec, j.cells,
       coalesce(s.state, {QUEUED:d}), coalesce(s.tries, 0), coalesce(s.note, ''), a.status, a.kind,
       a.message, a.flag, a.started, a.ended, a.first_token, a.input_tokens, a.output_tokens,
       a.spend, {_ESTIMATE}, coalesce(a.headers, ''), a.stderr, coalesce(a.body, x''),
       substr(?1, 1, 12) || '-' || a.serial, iif(a.serial IS NULL, NULL, coalesce(n.version, 1)),
       coalesce(n.cells, ''), coalesce(n.problem, ''), coalesce(d.originals, '')"""
# A job that has been queued again still names the attempt that succeeded, which no longer counts.
_JOINS = f"""
LEFT JOIN states s ON s.job = j.job LEFT JOIN places p ON p.job = j.job
LEFT JOIN attempts a ON a.serial = s.attempt
    AND (a.verdict != 'SUCCEEDED' OR s.state IN ({",".join(f"{each:d}" for each in ENDED)}))
LEFT JOIN estimates e ON e.serial = a.serial LEFT JOIN answers n ON n.serial = a.serial
LEFT JOIN edits d ON d.job = j.job"""


class Asked(NamedTuple):
    """What a job's batch gets back, by the recipe that is in force."""

    columns: tuple[str, ...] = ()
    names_version: bool = False  # whether its results say which version of the recipe gave them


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
    version: int | None  # of the recipe
    answer_cells: str  # a JSON object, or empty
    problem: str  # why they do not fit
    originals: str  # the first values of the cells that have been changed, likewise
    asked: Asked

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


class ResultReader:
    """Reads the results of single jobs, from a run that may be gaining batches meanwhile."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._asked = {0: Asked()}

    def read(self, file: RunFile, job: int) -> Result:
        row = file.row(f"{_FIELDS} FROM jobs j {_JOINS} WHERE j.job = ?2", self._run_id, job)
        if row is None:
            raise DamagedRunFile(file.path, f"job {job} is missing")
        return self.result_from(file, row)

    def result_from(self, file: RunFile, row: tuple[Any, ...]) -> Result:
        if (source := row[2]) not in self._asked:
            self._asked = {0: Asked(), source: Asked()} | _asked_by_source(file)
        return Result._make((*row, self._asked.get(source, Asked())))


def _asked_by_source(file: RunFile) -> dict[int, Asked]:
    found = {}
    for batch in batches_of(file).values():
        recipe, has_several = batch.recipe, batch.versions > 1
        for source in batch.sources:
            # A recipe that is being tried has columns of its own.
            own = recipe_of(source) if source.number > batch.current.number else recipe
            columns = tuple(column.name for column in own.columns) if own else ()
            asks = own is not None and bool(own.columns or own.model)
            found[source.number] = Asked(columns, has_several or asks)
    return found


def final_url_of(file: RunFile, job: int) -> str | None:
    """What the job's latest attempt requested, masked, if a redirect had led it there."""
    state = file.state(job)
    attempt = file.attempt(state.attempt) if state else None
    return attempt.final_url if attempt else None


def results(
    file: RunFile, states: frozenset[State] | None = None, jobs: NDArray[np.int32] | None = None
) -> Iterator[Result]:
    """In the order of `jobs`, or of the input. `states` can name only those of an ended job."""
    wanted = f" AND s.state IN ({','.join(str(int(s)) for s in states)})" if states else ""
    run_id = file.meta(meta.RUN_ID)
    reader = ResultReader(run_id)
    if jobs is None and (jobs := jobs_in_file_order(file)) is None:
        select = f"{_FIELDS} FROM jobs j {_JOINS} WHERE {COMMITTED}{wanted} ORDER BY j.job"
        rows = file.rows(select, run_id)
    else:
        listed = "json_each(?2) listed CROSS JOIN jobs j ON j.job = listed.value"
        select = f"{_FIELDS} FROM {listed} {_JOINS} WHERE {COMMITTED}{wanted}"
        chunks = (jobs[start : start + _CHUNK].tolist() for start in range(0, len(jobs), _CHUNK))
        rows = (row for chunk in chunks for row in file.rows(select, run_id, str(chunk)))
    tell = on_results.get()
    for count, row in enumerate(rows, 1):
        give_way()
        if tell:
            tell(count)
        yield reader.result_from(file, row)


def columns_answered(file: RunFile) -> list[str]:
    """The names of the columns that the jobs' latest answers have a value for."""
    select = """
        SELECT DISTINCT c.key FROM states s JOIN answers n ON n.serial = s.attempt,
        json_each(nullif(n.cells, '')) c WHERE c.value IS NOT NULL"""
    return [name for (name,) in file.rows(select)]


def lines_of_jobs(file: RunFile, batch: int) -> Iterator[tuple[int, int]]:
    """The line that each of a batch's jobs was read from, and the job."""
    where = "source IN (SELECT number FROM sources WHERE batch = ?)"
    for chunk in file.chunks(_CHUNK, f"SELECT line, job FROM jobs WHERE {where}", batch):
        give_way()
        yield from chunk


def every_job(file: RunFile) -> NDArray[np.int32]:
    """In the order of the input."""
    if (jobs := jobs_in_file_order(file)) is not None:
        return jobs
    return np.sort(file.job_numbers(f"SELECT job FROM jobs j WHERE {COMMITTED}"))


def batches_holding(file: RunFile, jobs: NDArray[np.int32]) -> set[int]:
    select = """
        SELECT DISTINCT s.batch FROM json_each(?) n
        CROSS JOIN jobs j ON j.job = n.value JOIN sources s ON s.number = j.source"""
    parts = np.array_split(jobs, len(jobs) // 10_000 + 1)
    return {batch for part in parts for (batch,) in file.rows(select, str(part.tolist()))}


def count_unfit(file: RunFile) -> int:
    select = f"""
        SELECT count(*) FROM states s JOIN answers n ON n.serial = s.attempt
        WHERE s.state = {State.SUCCEEDED:d} AND length(n.problem)"""
    return int(file.value(select))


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
