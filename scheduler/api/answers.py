"""The records that answer queries."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from scheduler.api.selections import DataColumn, Ranges
from scheduler.api.snapshots import RunState
from scheduler.core.states import State as State
from scheduler.model.arrays import Attempts
from scheduler.model.columns import Cell
from scheduler.model.inputs import SavedRecipe
from scheduler.model.work import Phase

# The characters of a cell in a `JobLine`, and in a whole one. A longer cell ends in an ellipsis.
MOST_IN_A_CELL, MOST_IN_A_WHOLE_CELL = 200, 100_000


class LaneReport(msgspec.Struct, frozen=True):
    """One lane in `control status --json`. Its fields are public."""

    name: str
    state: RunState
    waiting: int
    active: int
    slots: int | None
    rates: list[str]
    waiting_for: str
    found_limit: str | None = None


class StatusReport(msgspec.Struct, frozen=True):
    """The output of `control status --json`. Its fields are public."""

    state: RunState
    live: bool
    waiting: int
    active: int
    succeeded: int
    failed: int
    cancelled: int
    unknown: int
    seconds_left: float | None
    waiting_for: str
    slots: int | None
    rates: list[str]
    lanes: list[LaneReport]
    seconds_range: tuple[float, float] | None = None  # if `seconds_left` is unsure


class FailureCount(msgspec.Struct, frozen=True):
    """Jobs that failed in the same way. `group` is for `Filter.failure_group`."""

    group: int
    kind: str
    example: str
    jobs: int
    unknown: int  # those of them that may have taken effect


class RunSummary(msgspec.Struct, frozen=True):
    """The closing words on a run."""

    totals: list[str]  # such as tokens and spend
    failures: list[FailureCount]
    findings: list[str]  # what has been found out about the servers
    found_settings: dict[str, Any]  # that would keep what the run's only lane has found
    waits: list[str]  # why jobs are left
    unrecorded: str | None  # why the latest results are not in the run file
    lacks_budget: bool


class Trial(msgspec.Struct, frozen=True):
    """The outcome of a trial, and the first job that was part of it."""

    text: str
    first_job: int


class JobLine(msgspec.Struct, frozen=True):
    """One row of the job table. Its times, in seconds, are those of the latest attempt."""

    job: int
    id: str
    state: State
    flag: str  # what is wrong with the answer of a job that succeeded, or empty
    priority: int
    lane: str
    tries: int
    waited: float | None
    took: float | None
    status: int | None
    request: str
    moved: int  # below zero if the operator moved it forward, and above if back
    attempt: int = -1  # the serial of its latest
    batch: int | None = None
    cells: dict[str, str] = {}  # of its row, if it was made from one
    answers: dict[str, str] = {}
    text: str = ""  # the whole answer, if its batch is a table that gets no columns back
    version: int | None = None  # of the recipe by which it ended
    error: str = ""  # or why its answer is flagged

    @property
    def can_be_edited(self) -> bool:
        return bool(self.flag) or self.state not in (State.RUNNING, State.SUCCEEDED)

    def cell(self, column: DataColumn) -> str:
        match column.kind:
            case "input":
                return self.cells.get(column.name, "")
            case "answer":
                return self.answers.get(column.name, "")
            case "version":
                return str(self.version or "")
        return self.text if column.kind == "text" else self.error


class Section(msgspec.Struct, frozen=True):
    """A heading and its text, which may hold a terminal's colour codes but no other escapes."""

    heading: str
    text: str
    part: Literal["summary", "request", "reply", "headers", "attempts", "row"]
    is_prose: bool = False
    is_live: bool = False  # It grows at its end.


class Detail(msgspec.Struct, frozen=True):
    """One job in words. `status` and `took` are those of its latest attempt."""

    id: str
    state: State
    sections: list[Section]
    is_command: bool
    tries: int
    status: int | None
    took: float | None
    flag: str = ""
    version: int | None = None  # of the recipe, if its batch has had several

    @property
    def is_waiting(self) -> bool:
        return self.state in (State.QUEUED, State.BACKOFF)


class Batch(msgspec.Struct, frozen=True):
    """The rows of one input, and the recipe that is in force for them."""

    number: int
    name: str
    path: Path | None
    columns: list[str]  # of the input
    recipe: SavedRecipe | None  # with the settings and limits as they are now
    version: int
    waiting: int  # or in flight
    bad: int  # failed or flagged
    good: int
    spent_on_bad: float
    spent_on_good: float
    jobs: Ranges
    digest: str  # of its file as that was last read, or empty


class Answer(msgspec.Struct, frozen=True):
    """What one attempt gave. Its texts are masked and cut."""

    version: int  # of the recipe
    cells: dict[str, Cell]  # by the name of the column to get back
    text: str  # a model's answer, or else the reply
    problem: str  # why it failed or does not fit, or empty


class BatchRow(msgspec.Struct, frozen=True):
    """One row of a batch. `JobDetail` has its request and its whole reply."""

    job: int
    line: int
    id: str
    cells: dict[str, str]
    state: State
    flag: str
    answer: Answer | None  # None until it has ended
    earlier: Answer | None  # the last one from another version of the recipe
    waiting_for: str
    cost: float
    took: float | None
    tokens: int | None  # in and out


class Comparison(msgspec.Struct, frozen=True):
    """A file's rows beside those of a batch, which is 0 if no row matched any."""

    batch: int
    name: str  # of that batch
    new: int
    changed: int
    unchanged: int
    absent: int  # jobs of the batch that the file does not have. They are left as they are.
    sent: int  # the changed and unchanged rows that have been sent already
    bad: int
    edited: int = 0  # rows that keep a cell which the operator typed, since the file's is as it was

    def __str__(self) -> str:
        text = f"{self.new:,} new, {self.changed:,} changed and {self.unchanged:,} unchanged"
        return f"{text}; {self.absent:,} not in the file" if self.absent else text


class Outlay(msgspec.Struct, frozen=True):
    """A number of jobs, and the dollars that their latest attempts cost."""

    jobs: int
    dollars: float


class NewAttempts(msgspec.Struct, frozen=True):
    """An update to a list of attempts, which keeps the latest `kept` that have ended."""

    seen: int  # to ask with next time
    kept: int
    ended: Attempts
    phases: dict[int, list[Phase]]  # of those that have ended, by serial
    running: Attempts


class AttemptNames(msgspec.Struct, frozen=True):
    """The id of an attempt's job, and its worker if it had one."""

    id: str
    worker: str


class Key(msgspec.Struct, frozen=True):
    """A secret that settings refer to, without its value."""

    name: str
    purpose: str
    is_set: bool
    was_typed: bool  # into a setting, so that its value is that setting's whole text


class Source(msgspec.Struct, frozen=True):
    """One input of a run. Pasted text has no path."""

    name: str
    path: Path | None
    format: str
