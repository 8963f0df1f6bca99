"""Ways to say which jobs a command or a query is about. None lists a million jobs one by one."""

from typing import Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

# Jobs by their numbers, which count from 0 in the order in which they joined the run.
Jobs = NDArray[np.int32]

Show = Literal[
    "all", "waiting", "running", "succeeded", "failed", "cancelled", "unknown", "flagged"
]
SortBy = Literal["", "id", "state", "priority", "lane", "tries", "waited", "took", "status", "none"]


class DataColumn(msgspec.Struct, frozen=True):
    """A column of the user's data. `text` is the whole answer, for a recipe that names none."""

    kind: Literal["input", "answer", "text", "version", "error"]
    name: str = ""

    @property
    def title(self) -> str:
        return {"text": "Answer", "version": "Recipe", "error": "Error"}.get(self.kind, self.name)


class CellIs(msgspec.Struct, frozen=True):
    """The rows that have exactly this text in a column, or with `is_not` all the others."""

    column: DataColumn
    text: str
    is_not: bool = False


class Filter(msgspec.Struct, frozen=True, tag=True):
    """The jobs that match when it is used."""

    show: Show = "all"
    search: str = ""  # in ids, lanes, cells, answers and errors, and in requests without a row
    sort: SortBy | DataColumn = ""  # by default what runs, then the queue, then what has ended
    descending: bool = False
    failure_group: int | None = None
    lane: str | None = None
    during: tuple[float, float] | None = None  # in flight at some moment between these times
    cells: tuple[CellIs, ...] = ()


class Ranges(msgspec.Struct, frozen=True, tag=True):
    """Jobs in a given order, as stretches of consecutive numbers."""

    starts: Jobs
    lengths: Jobs

    @classmethod
    def of(cls, jobs: Jobs | list[int]) -> Self:
        numbers = np.asarray(jobs, np.int32)
        firsts = np.flatnonzero(np.diff(numbers, prepend=numbers[:1]) != 1)
        return cls(numbers[firsts], np.diff(firsts, append=len(numbers)).astype(np.int32))

    def jobs(self) -> Jobs:
        offsets = self.starts - (np.cumsum(self.lengths, dtype=np.int32) - self.lengths)
        jobs: Jobs = np.repeat(offsets, self.lengths)
        jobs += np.arange(len(jobs), dtype=np.int32)
        return jobs


class Ids(msgspec.Struct, frozen=True, tag=True):
    """Jobs by the ids that their users know them by. An id that no job has is an error."""

    ids: list[str]


Selection = Filter | Ranges | Ids
