"""Finding the job that a row of a file stands for, when the file is read a second time.

In the very same file, a row is known by its line. Otherwise it is known by its id. A row without
one is known by its content, so that sorting the file changes nothing. If its content has changed,
it is known by its key: the column named "id" or else the first, if no two jobs have the same value
there, and only if at least half of its cells are as they were.

Only hashes are kept, in sorted arrays, since a million rows would not fit in memory.
"""

import contextlib
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scheduler.formats.escapes import as_text
from scheduler.formats.reading import open_source
from scheduler.formats.source import ParsedJob
from scheduler.formats.template import column_key
from scheduler.formats.text import named_errors
from scheduler.model.credentials import is_credential_column
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.json_fields import json_or_none
from scheduler.model.spec import JobSpec, decode_spec
from scheduler.store.batches import StoredBatch, jobs_of_batch, recipe_of, rows_of
from scheduler.store.file import RunFile
from scheduler.store.schema import JobRow, SourceRow
from scheduler.system.taking_turns import give_way

NO_JOB = -1
Cells = dict[str, Any]
_encode = msgspec.json.Encoder().encode
_sent_fields = attrgetter(
    *("url", "headers", "omit_headers", "json", "body", "body_base64", "body_file", "multipart"),
    *("command", "cwd", "env", "input"),
)


def cells_of(spec: JobSpec, cells: str) -> Cells:
    """A job's row. `cells` is that of its `JobRow` or `ParsedJob`."""
    found = json_or_none(cells.encode() or bytes(spec.meta))
    return found if isinstance(found, dict) else {}


def request_of(spec: JobSpec) -> bytes:
    """Equal for two admitted jobs that send the same."""
    return _encode([spec.url and spec.http_method, *[each or None for each in _sent_fields(spec)]])


class _Index:
    """Jobs by a hash, which several may share. Add them all, `sort`, and then look them up."""

    def __init__(self) -> None:
        self._hashes, self._jobs = array("q"), array("i")
        self._skipped: dict[int, int] = {}  # how many with a shared hash are known to be taken

    def add(self, key: object, job: int) -> None:
        self._hashes.append(hash(key))
        self._jobs.append(job)

    def sort(self) -> None:
        hashes, jobs = np.frombuffer(self._hashes, np.int64), np.frombuffer(self._jobs, np.int32)
        order = np.argsort(hashes, kind="stable")
        hashes[:], jobs[:] = hashes[order], jobs[order]
        self._sorted = hashes

    def has_repeats(self) -> bool:
        return bool((self._sorted[1:] == self._sorted[:-1]).any())

    def find(self, key: object, taken: bytearray) -> int:
        wanted, hashes = hash(key), self._hashes
        first = int(self._sorted.searchsorted(wanted))
        place = first + self._skipped.get(first, 0)
        while place < len(hashes) and hashes[place] == wanted:
            if not taken[self._jobs[place]]:
                return self._jobs[place]
            place += 1
            self._skipped[first] = place - first
        return NO_JOB


class RowMatcher:
    """Give it each job of a batch with `add`, then `finish`, then ask for each row's job.

    `columns` are those that the batch and the file both have. No job is given out twice.
    """

    def __init__(
        self, columns: Sequence[str], row_of: Callable[[int], JobRow], *, by_line: bool = False
    ) -> None:
        self.jobs = self.matched = 0
        self._row_of, self._by_line = row_of, by_line
        # An export has neither a credential nor, in front of a formula, just what the cell held.
        self._columns = [name for name in columns if not is_credential_column(name)] or columns
        named = (name for name in self._columns if column_key(name) == "id")
        self._key = next(named, self._columns[0] if self._columns else None)
        self._ids, self._contents, self._keys = _Index(), _Index(), _Index()
        self._taken = bytearray()

    def add(self, row: JobRow, originals: str) -> None:
        """In the order of their numbers. `originals` is that of its `EditRow`, if it has one."""
        self.jobs += 1
        self._taken.extend(bytes(row.job + 1 - len(self._taken)))
        if self._by_line:
            self._contents.add(row.line, row.job)
            return
        spec = decode_spec(row.spec)
        cells = cells_of(spec, row.cells)
        self._ids.add(row.id, row.job)
        self._contents.add(self._content(spec, cells), row.job)
        if originals:
            self._contents.add(self._content(spec, cells | msgspec.json.decode(originals)), row.job)
        if self._key is not None:
            self._keys.add(_text(cells, self._key), row.job)

    def finish(self) -> None:
        """It may block."""
        for index in (self._ids, self._contents, self._keys):
            index.sort()
        if self._keys.has_repeats():
            self._key = None

    def job_of(self, line: int, spec: JobSpec, cells: Cells, id: str | None) -> int:
        """With an `id`, that alone decides."""
        taken = self._taken
        if self._by_line:
            job = self._contents.find(line, taken)
        elif id is not None:
            job = self._ids.find(id.strip(), taken)
        elif (job := self._contents.find(self._content(spec, cells), taken)) == NO_JOB:
            job = self._with_the_key(cells)
        if job != NO_JOB:
            taken[job] = True
            self.matched += 1
        return job

    def _with_the_key(self, cells: Cells) -> int:
        if self._key is None or not (key := _text(cells, self._key)):
            return NO_JOB
        if (job := self._keys.find(key, self._taken)) == NO_JOB:
            return NO_JOB
        row = self._row_of(job)
        before = cells_of(decode_spec(row.spec), row.cells)
        same = sum(_text(before, name) == _text(cells, name) for name in self._columns)
        return job if 2 * same >= len(self._columns) else NO_JOB

    def _content(self, spec: JobSpec, cells: Cells) -> object:
        if not self._columns:
            return request_of(spec)
        return tuple([_text(cells, name) for name in self._columns])


def _text(cells: Mapping[str, Any], name: str) -> str:
    cell = cells.get(name)
    return (cell if type(cell) is str else as_text(cell)).removeprefix("'")


def locate_rows(file: RunFile, batch: StoredBatch, source: SourceRow) -> dict[int, int]:
    """The job of each line of the source's table, as that file is now. It may block."""
    origin = Input(source.name, Path(source.path))
    options = ReadOptions(sheet=source.sheet or None, recipe=recipe_of(source) or Recipe())
    options.allow_outside_files = True  # Nothing is sent.

    def row_of(job: int) -> JobRow:
        row = file.job(job)
        assert row is not None
        return row

    with contextlib.closing(open_source(origin, options)) as table, named_errors(origin):
        matcher = RowMatcher([name for name in batch.columns if name in table.columns], row_of)
        for row, originals in rows_of(file, jobs_of_batch(file, batch.number)):
            matcher.add(row, originals)
            give_way()
        matcher.finish()
        return dict(
            _located(matcher, (item for item in table.items if isinstance(item, ParsedJob)))
        )


def _located(matcher: RowMatcher, items: Iterator[ParsedJob]) -> Iterator[tuple[int, int]]:
    for item in items:
        give_way()
        spec, cells = item.spec, cells_of(item.spec, item.cells)
        job = NO_JOB if spec.id is None else matcher.job_of(item.line, spec, cells, str(spec.id))
        if job == NO_JOB:  # Its id may have been edited since.
            job = matcher.job_of(item.line, spec, cells, None)
        if job != NO_JOB:
            yield item.line, job
