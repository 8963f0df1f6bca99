"""Finding the job that a row of a file stands for, when the file is read a second time.

In the very same file, a row is known by its line. Otherwise it is known by its id. A row without
one is known by its content, so that sorting the file changes nothing. The cells that are not sent
may be shown in another way, as a spreadsheet shows dates and numbers.

A row that is not found so may still be guessed: by its id as a number, by the content that a job
had before it was edited, or by its key. That is the column named "id" or else the first, if no two
jobs have the same value there and at least half of the row's cells are as they were. Guesses wait
until the end of the file, or they could take the job of a later row, which would be sent again.

Only hashes are kept, in sorted arrays, since a million rows would not fit in memory.
"""

import contextlib
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scheduler.config.job_checks import MOST_PUT_OFF
from scheduler.formats.cells import cells_of
from scheduler.formats.escapes import as_text
from scheduler.formats.reading import open_source
from scheduler.formats.source import ParsedJob
from scheduler.formats.template import Template, column_key
from scheduler.formats.text import named_errors
from scheduler.model.credentials import is_credential_column
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.spec import JobSpec, decode_spec
from scheduler.session.rereading import Spelling, looks_alike, plain_number
from scheduler.store.batches import StoredBatch, jobs_of_batch, recipe_of, rows_of
from scheduler.store.file import RunFile
from scheduler.store.schema import JobRow, SourceRow
from scheduler.system.taking_turns import give_way

NO_JOB = -1
_MOST_COMPARED = 200
Cells = dict[str, Any]
_encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_sent_fields = attrgetter(
    *("url", "headers", "omit_headers", "body", "body_base64", "body_file", "multipart"),
    *("command", "cwd", "env"),
)


def request_of(spec: JobSpec) -> bytes:
    """Equal for two admitted jobs that send the same."""
    sent = (*_sent_fields(spec), _one_way(spec.json), _one_way(spec.input))
    return _encode([spec.url and spec.http_method, *[each or None for each in sent]])


def _one_way(raw: msgspec.Raw) -> msgspec.Raw:
    """Another program may have written the same JSON with other spaces and escapes."""
    try:
        return raw and msgspec.Raw(_encode(_decode(raw)))
    except (ValueError, ArithmeticError, RecursionError):
        return raw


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
        return next(self.find_all(key, taken), NO_JOB)

    def find_all(self, key: object, taken: bytearray) -> Iterator[int]:
        wanted, hashes = hash(key), self._hashes
        first = int(self._sorted.searchsorted(wanted))
        place = untaken = first + self._skipped.get(first, 0)
        while place < len(hashes) and hashes[place] == wanted:
            if not taken[self._jobs[place]]:
                yield self._jobs[place]
            elif place == untaken:
                untaken += 1
                self._skipped[first] = untaken - first
            place += 1


class RowMatcher:
    """Give it each job of a batch with `add`, then `finish`, then ask for each row's job.

    `columns` are those that the batch and the file both have, and `sent` those that go into
    requests. A job that is given to `take` is not found again.
    """

    def __init__(
        self,
        columns: Sequence[str],
        sent: Sequence[str],
        row_of: Callable[[int], JobRow],
        *,
        by_line: bool = False,
    ) -> None:
        self.jobs = self.matched = 0
        self._row_of, self._by_line = row_of, by_line
        # An export has neither a credential nor, in front of a formula, just what the cell held.
        self._columns = [name for name in columns if not is_credential_column(name)] or columns
        self._sent = [name for name in self._columns if column_key(name) in map(column_key, sent)]
        named = (name for name in self._columns if column_key(name) == "id")
        self._key = next(named, self._columns[0] if self._columns else None)
        self._ids, self._contents, self._sent_cells = _Index(), _Index(), _Index()
        self._numbers, self._originals, self._keys = _Index(), _Index(), _Index()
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
        self._ids.add(row.id.strip(), row.job)
        self._numbers.add(plain_number(row.id.strip()), row.job)
        self._contents.add(self._content(spec, cells), row.job)
        if self._sent:
            self._sent_cells.add(_texts(cells, self._sent), row.job)
        if originals:
            before = cells | msgspec.json.decode(originals)
            self._originals.add(self._content(spec, before), row.job)
        if self._key is not None:
            self._keys.add(_text(cells, self._key), row.job)

    def finish(self) -> None:
        """It may block."""
        for index in vars(self).values():
            if isinstance(index, _Index):
                index.sort()
        if self._keys.has_repeats():
            self._key = None

    def job_of(self, line: int, spec: JobSpec, cells: Cells, id: str | None) -> int:
        """With an `id`, that alone decides."""
        if self._by_line:
            return self._contents.find(line, self._taken)
        if id is not None:
            return self._ids.find(id.strip(), self._taken)
        if (job := self._contents.find(self._content(spec, cells), self._taken)) != NO_JOB:
            return job
        alike = self._sent_cells.find_all(_texts(cells, self._sent), self._taken)
        whole = (j for j in islice(alike, _MOST_COMPARED) if all(self._alike_cells(j, cells)))
        return next(whole, NO_JOB)

    def guess(self, spec: JobSpec, cells: Cells, id: str | None) -> int:
        """For a row of which `job_of` knows nothing."""
        taken = self._taken
        if self._by_line:
            return NO_JOB
        if id is not None:
            job = self._numbers.find(plain_number(id.strip()), taken)
        elif (job := self._originals.find(self._content(spec, cells), taken)) != NO_JOB:
            return job
        elif self._key is not None and (key := _text(cells, self._key)):
            job = self._keys.find(key, taken)
        is_alike = job != NO_JOB and 2 * sum(self._alike_cells(job, cells)) >= len(self._columns)
        return job if is_alike else NO_JOB

    def take(self, job: int) -> None:
        self._taken[job] = True
        self.matched += 1

    def _alike_cells(self, job: int, cells: Cells) -> Iterator[bool]:
        row = self._row_of(job)
        before = cells_of(decode_spec(row.spec), row.cells)
        return (looks_alike(_text(before, name), _text(cells, name)) for name in self._columns)

    def _content(self, spec: JobSpec, cells: Cells) -> object:
        if not self._columns:
            return request_of(spec)
        return _texts(cells, self._columns)


def _texts(cells: Cells, names: Sequence[str]) -> tuple[str, ...]:
    return tuple([_text(cells, name) for name in names])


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
        spelling = Spelling(batch.columns, table.columns)
        common = [name for name in batch.columns if name in spelling.columns]
        matcher = RowMatcher(common, Template(options.recipe).sent_columns, row_of)
        for row, originals in rows_of(file, jobs_of_batch(file, batch.number)):
            matcher.add(row, originals)
            give_way()
        matcher.finish()
        items = (item for item in table.items if isinstance(item, ParsedJob))
        return dict(_located(matcher, spelling, items))


def _located(
    matcher: RowMatcher, spelling: Spelling, items: Iterator[ParsedJob]
) -> Iterator[tuple[int, int]]:
    put_off: list[ParsedJob] = []
    for rows in (items, put_off):
        for item in rows:
            give_way()
            spec, cells = item.spec, spelling.applied_to(cells_of(item.spec, item.cells))
            id = None if spec.id is None else str(spec.id)
            job = NO_JOB if id is None else matcher.job_of(item.line, spec, cells, id)
            if job == NO_JOB:  # Its id may have been edited since.
                job = matcher.job_of(item.line, spec, cells, None)
            if job == NO_JOB:
                job = matcher.guess(spec, cells, None)
                if job != NO_JOB and rows is items and len(put_off) < MOST_PUT_OFF:
                    put_off.append(item)
                    continue
            if job != NO_JOB:
                matcher.take(job)
                yield item.line, job
