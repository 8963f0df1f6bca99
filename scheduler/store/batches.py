"""A run's batches: the sources of each, and the recipe that is in force."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from scheduler.model.inputs import Recipe
from scheduler.store.file import RunFile
from scheduler.store.schema import COMMITTED, JobRow, SourceRow

_CHUNK = 24  # Each row must win the GIL back from the writer, which can take a millisecond.


class StoredBatch(NamedTuple):
    """The sources of one batch, the first first."""

    sources: list[SourceRow]

    @property
    def number(self) -> int:
        return self.sources[0].number

    @property
    def current(self) -> SourceRow:
        """A recipe that was only tried counts if there is no other."""
        return next((each for each in self.sources[::-1] if not each.trial), self.sources[-1])

    @property
    def is_trial(self) -> bool:
        """Whether a few of its rows have been tried, and the rest not yet added."""
        return bool(self.current.trial)

    @property
    def recipe(self) -> Recipe | None:
        return recipe_of(self.current)

    @property
    def columns(self) -> list[str]:
        """Of its input. It has none unless that is a table."""
        names = (name for each in self.sources for name in json.loads(each.columns))
        return list(dict.fromkeys(names))

    @property
    def answer_columns(self) -> list[str]:
        return [column.name for column in recipe.columns] if (recipe := self.recipe) else []

    @property
    def versions(self) -> int:
        return max(each.version for each in self.sources)


def recipe_of(source: SourceRow) -> Recipe | None:
    return msgspec.json.decode(source.recipe, type=Recipe) if source.recipe else None


def batches_of(file: RunFile) -> dict[int, StoredBatch]:
    """By number, in order."""
    found: dict[int, StoredBatch] = {}
    for source in file.sources():
        found.setdefault(source.batch, StoredBatch([])).sources.append(source)
    return found


def jobs_of_batch(file: RunFile, batch: int) -> NDArray[np.int32]:
    """It may block."""
    where = "source IN (SELECT number FROM sources WHERE batch = ?)"
    return file.job_numbers(f"SELECT job FROM jobs WHERE {where} ORDER BY job", batch)


def jobs_in_file_order(file: RunFile) -> NDArray[np.int32] | None:
    """None if their numbers give that order, as they do unless rows joined a batch later."""
    if all(source.number == source.batch for source in file.sources()):
        return None
    select = f"""
        SELECT job FROM jobs j LEFT JOIN sources s ON s.number = j.source WHERE {COMMITTED}
        ORDER BY s.batch IS NULL, s.batch, iif(s.batch, line, 0), job"""
    return file.job_numbers(select)


def rows_of(file: RunFile, jobs: NDArray[np.int32]) -> Iterator[tuple[JobRow, str]]:
    """Each with its cells' originals, or nothing. No query stays open between two of them."""
    select = """
        SELECT j.*, coalesce(e.originals, '') FROM json_each(?) n
        CROSS JOIN jobs j ON j.job = n.value LEFT JOIN edits e USING (job)"""
    for start in range(0, len(jobs), _CHUNK):
        for *row, originals in list(file.rows(select, str(jobs[start : start + _CHUNK].tolist()))):
            yield JobRow(*row), originals


def last_success(file: RunFile, serial: int) -> int | None:
    """The latest of this attempt and its job's earlier ones that succeeded."""
    while row := file.row("SELECT previous, verdict FROM attempts WHERE serial = ?", serial):
        if row[1] == "SUCCEEDED":
            return serial
        serial = row[0]
    return None


def change_numbers(source: int) -> range:
    """By job. Source 0 has those that wait for an attempt to end, and blanks where one did."""
    return range(source << 32, (source + 1) << 32)


def staged_changes(file: RunFile, numbers: range) -> Iterator[tuple[int, str]]:
    """In order, each with its number. No query stays open between two of them."""
    select = """
        SELECT * FROM changes WHERE number >= ? AND number < ? AND change != ''
        ORDER BY number LIMIT ?"""
    start = numbers.start
    while chunk := list(file.rows(select, start, numbers.stop, _CHUNK)):
        yield from chunk
        start = chunk[-1][0] + 1
