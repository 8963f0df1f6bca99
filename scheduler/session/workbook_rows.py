"""Putting a batch's jobs back on the rows of the workbook that they came from."""

import contextlib
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scheduler.api.selections import Jobs
from scheduler.formats.cells import SheetCell
from scheduler.formats.escapes import as_text
from scheduler.formats.result_columns import Layout, without_credentials
from scheduler.formats.template import Template, column_key
from scheduler.formats.workbook.copying import Change, Filling
from scheduler.formats.workbook.markup import CannotCopy, letters
from scheduler.formats.workbook.original import Original
from scheduler.model.credentials import is_credential_column
from scheduler.model.inputs import Input
from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import MASK, Masker
from scheduler.session.row_matching import locate_rows
from scheduler.session.unfinished import digest_of
from scheduler.store.batches import StoredBatch, jobs_of_batch, recipe_of
from scheduler.store.file import RunFile
from scheduler.store.results import Result, lines_of_jobs, results
from scheduler.store.schema import SourceRow

_NAMED = 5


class FromWorkbook(NamedTuple):
    """A batch, the source that is its workbook, and its jobs."""

    batch: StoredBatch
    source: SourceRow
    jobs: Jobs


class Located(NamedTuple):
    """A workbook as it is now, and the job on each of its `lines`, which are in order."""

    book: Original
    lines: Jobs
    jobs: Jobs
    has_changed: bool  # since it was read


def workbook_of(file: RunFile, batch: StoredBatch) -> FromWorkbook | None:
    """The latest that still exists. One with a few corrected rows does not stand for the whole."""
    if not any(source.format == "xlsx" for source in batch.sources):
        return None
    jobs = jobs_of_batch(file, batch.number)
    rows = [source.rows for source in batch.sources]
    rows[0] = rows[0] or len(jobs)  # An older run did not count them.
    whole = [each for each, n in zip(batch.sources, rows, strict=True) if 2 * n >= max(rows)]
    if not (books := [each for each in whole[::-1] if each.format == "xlsx" and each.path]):
        return None
    source = next((each for each in books if os.path.isfile(each.path)), books[0])
    return FromWorkbook(batch, source, jobs)


@contextlib.contextmanager
def located(file: RunFile, book_of: FromWorkbook) -> Iterator[Located]:
    batch, source, _ = book_of
    path = Path(source.path)
    if not path.is_file():
        raise CannotCopy("it has been moved or removed")
    with path.open("rb") as opened:
        before = path.stat()
        digest = digest_of(Input(source.name, path))
        if all((each.digest, each.sheet) == (digest, source.sheet) for each in batch.sources):
            pairs = lines_of_jobs(file, batch.number)
        else:
            pairs = iter(locate_rows(file, batch, source).items())
        lines, jobs = np.fromiter(chain.from_iterable(pairs), np.int32).reshape(-1, 2).T
        lines, places = np.unique(lines, return_index=True)
        if not len(lines):
            raise CannotCopy("none of the run's rows is in it any more")
        recipe = recipe_of(source)
        wanted = Template(recipe).columns if recipe and recipe.is_set else ["url"]
        book = Original(opened, source.name, source.sheet or None, wanted)
        yield Located(book, lines, jobs[places], digest != source.digest)
        if path.stat().st_mtime_ns != before.st_mtime_ns:
            raise CannotCopy("it was saved while it was being copied")


class Tally:
    """Some rows or cells, of which a note names the first few."""

    def __init__(self, noun: str) -> None:
        self._noun, self._count = noun, 0
        self._first: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._count)

    def __str__(self) -> str:
        more = self._count - len(self._first)
        named = f"{self._noun}{'s' * (self._count > 1)} {', '.join(self._first)}"
        return f"{named} and {more:,} more" if more else named

    def add(self, *names: object) -> None:
        self._count += len(names)
        self._first += map(str, names[: _NAMED - len(self._first)])


class RowFiller:
    """Says what goes into each row of the copy, as the rows go by, and keeps what to tell."""

    def __init__(self, file: RunFile, where: Located, layout: Layout, masker: Masker) -> None:
        self.changed, self.without_job, self.masked = Tally("row"), Tally("row"), Tally("cell")
        self._book, self._has_changed = where.book, where.has_changed
        self._layout, self._masker, self._shapes = layout, masker, Masker()
        self._placed = zip(where.lines, results(file, jobs=where.jobs), strict=True)
        self._next = next(self._placed, None)
        added = {column.name for column in layout.added}
        own = {name: at - 1 for name, at in self._book.columns.items() if name not in added}
        keyed = {column_key(name): place for name, place in own.items()}
        self._inputs = {n: keyed[column_key(n)] for n in layout.inputs if column_key(n) in keyed}
        self._secret = {place for name, place in own.items() if is_credential_column(name)}
        self._replaced = [at - 1 for name, at in self._book.columns.items() if name in added]

    def fill(self, line: int) -> Filling | None:
        if self._next is not None and self._next[0] < line:
            raise CannotCopy(f"its row {self._next[0]} cannot be found again")
        if self._next is None or self._next[0] > line:
            if (row := self._book.shown_row(line)) is None:
                return None
            self.without_job.add(line)
            return Filling([None] * len(self._layout.added), self._with_masks(line, row, {}))
        result, self._next = self._next[1], next(self._placed, None)
        cells, changes = self._layout.cells_of(result), {}
        if self._has_changed or result.originals or self._may_have_secret(cells):
            row = self._book.shown_row(line) or [""] * self._book.width
            changes = self._with_masks(line, row, self._corrections(line, row, result, cells))
        return Filling(self._layout.results(result), changes)

    def _corrections(
        self, line: int, row: list[str], result: Result, cells: dict[str, Any]
    ) -> dict[int, Change]:
        originals = json_or_none(result.originals.encode()) or {}
        changes, is_changed = {}, False
        for name, place in self._inputs.items():
            if name not in cells or _holds(cell := row[place], text := as_text(cells[name])):
                continue
            first = as_text(originals.get(name))
            if name in originals and (not self._has_changed or _holds(cell, first)):
                link = getattr(cell, "link", None)
                changes[place + 1] = Change(text, ends_link=link in (first, cell))
            else:
                is_changed |= self._has_changed and MASK not in cell
        if is_changed:
            self.changed.add(line)
        return changes

    def _may_have_secret(self, cells: dict[str, Any]) -> bool:
        text = "\n&".join(map(as_text, cells.values()))
        return bool(self._secret) or self._mask(text) != text

    def _with_masks(
        self, line: int, row: list[str], changes: dict[int, Change]
    ) -> dict[int, Change]:
        for place in self._replaced:
            row[place] = ""
        for column, cell in enumerate(row, 1):
            link = cell.link if isinstance(cell, SheetCell) else None
            if link and self._mask(link) != link:
                raise CannotCopy(f"the link in its cell {letters(column)}{line} has a credential")
        safe = without_credentials(row, self._secret, self._mask)
        for column, (cell, masked) in enumerate(zip(row, safe, strict=True), 1):
            change = changes.get(column)
            if change:
                secret = {0} if column - 1 in self._secret else set()
                [text] = without_credentials([change.text], secret, self._mask)
                changes[column] = change._replace(text=text, hides_secret=masked != cell)
            elif masked != cell:
                changes[column] = Change(masked, hides_secret=True)
            if masked != cell or (change and change.text != changes[column].text):
                self.masked.add(f"{letters(column)}{line}")
        return changes

    def _mask(self, text: str) -> str:
        """A key such as "test" is also a word in the user's data, where it must be left alone."""
        known = self._masker.known_in_data(text.encode(errors="replace")).decode()
        return self._shapes.credentials(known)


def _holds(cell: str, text: str) -> bool:
    """A job keeps what its recipe used of a cell: its text, its value or its link."""
    return text == cell or (
        isinstance(cell, SheetCell) and text in (cell.number, cell.iso, cell.link)
    )
