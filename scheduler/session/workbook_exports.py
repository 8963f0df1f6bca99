"""Exporting to xlsx: a copy of the user's workbook where that can be, and otherwise a new one."""

import contextlib
import logging
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import msgspec
import numpy as np

from scheduler.api.selections import Jobs
from scheduler.formats.result_columns import Layout, leftover_results
from scheduler.formats.tables import MAX_COLUMNS
from scheduler.formats.text import Unreadable
from scheduler.formats.workbook.archive import DAMAGE, DAMAGED
from scheduler.formats.workbook.copying import WorkbookCopy
from scheduler.formats.workbook.markup import CannotCopy
from scheduler.formats.workbook.new_book import write_new_book
from scheduler.formats.workbook.original import Original
from scheduler.formats.workbook.package import NeedsZip64
from scheduler.formats.workbook.sheet import MAX_ROWS
from scheduler.formats.workbook.values import Value, is_code, lossless
from scheduler.formats.workbook.widening import NewColumn
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.exporting import TABLE_FORMATS
from scheduler.model.masking import Masker
from scheduler.model.wording import counted
from scheduler.session.workbook_rows import (
    FromWorkbook,
    Located,
    RowFiller,
    Tally,
    located,
    workbook_of,
)
from scheduler.store.batches import StoredBatch
from scheduler.store.errors import DamagedRunFile
from scheduler.store.file import RunFile
from scheduler.store.results import every_job, results

log = logging.getLogger("sluiceway")
_OTHERS = "Other results"
_ROWS_SAMPLED = 2000
# The kind, the style and the stored value of a row's numbers, dates and booleans, by column name.
_Kinds = dict[str, tuple[str, int, str]]


class WorkbookExport:
    """One export to xlsx. `lay_out` makes its layout, given the names to keep clear of.

    `added` has the names of all the answers and picks that an earlier export may have had.
    """

    def __init__(
        self,
        file: RunFile,
        batches: list[StoredBatch],
        lay_out: Callable[..., Layout],
        masker: Masker,
        added: list[str],
    ) -> None:
        self.layout, self.is_copy = lay_out(), False
        self._file, self._batches, self._masker = file, batches, masker
        self._lay_out, self._added = lay_out, added
        sources = (source for batch in batches for source in batch.sources)
        self._from_tables = {each.number for each in sources if each.format in TABLE_FORMATS}

    def write(self, path: Path, jobs: Jobs | None, *, may_copy: bool) -> list[str]:
        """Gives what the user should be told."""
        every = every_job(self._file)
        books = list(filter(None, (workbook_of(self._file, batch) for batch in self._batches)))
        if not books or not may_copy or (jobs is not None and len(jobs) < len(every)):
            return self._write_new(path, every if jobs is None else jobs, books)
        largest = max(books, key=lambda book: len(book.jobs))
        if 2 * len(largest.jobs) <= len(every):
            note = "This is a new table, not a copy of a workbook, as the run has several inputs."
            return [note, *self._write_new(path, every, books)]
        try:
            with _reasons(), located(self._file, largest) as where:
                notes = self._write_copy(path, where, every[~np.isin(every, where.jobs)])
            self.is_copy = True
            return notes
        except CannotCopy as why:
            note = (
                f"This is a new table, not a copy of {largest.source.path}: {str(why).rstrip('.')}."
            )
        return [note, *self._write_new(path, every, books)]

    def _write_copy(
        self, path: Path, where: Located, others: Jobs, zip64: bool = False
    ) -> list[str]:
        book = where.book
        not_inputs = [name for name in book.columns if name not in self.layout.inputs]
        leftovers = leftover_results(not_inputs, self._added)
        layout = self.layout = self._lay_out(name for name in not_inputs if name not in leftovers)
        columns = [NewColumn(each.name, each.width, not each.is_main) for each in layout.added]
        reused = {each.name: book.columns[each.name] for each in columns if each.name in leftovers}
        if len(others) >= MAX_ROWS:
            raise CannotCopy("the jobs that are not in it would not fit on one more sheet")
        table = list(map(NewColumn, layout.header, layout.widths))
        extra = (_OTHERS, table, self._rows(others, lambda _: None)) if len(others) else None
        copy = WorkbookCopy(book, columns, reused)
        filler = RowFiller(self._file, where, layout, self._masker)
        try:
            notes = copy.write(path, filler.fill, extra, zip64=zip64)
        except NeedsZip64:
            book.rewind()
            return self._write_copy(path, where, others, zip64=True)
        return [*_what_differs(copy, filler, book.title, len(others)), *notes]

    def _write_new(self, path: Path, jobs: Jobs, books: list[FromWorkbook]) -> list[str]:
        layout = self.layout = self._lay_out()
        if len(layout.header) > MAX_COLUMNS:
            raise InputError(f"a sheet has room for only {MAX_COLUMNS:,} columns: export as CSV")
        with tempfile.TemporaryFile() as spool:
            stored = _StoredCells(spool, jobs)
            for book in (each for each in books if np.isin(each.jobs, jobs).any()):
                # Without its workbook, a row's cells are only the text that they showed.
                with contextlib.suppress(CannotCopy), _reasons(), located(self._file, book) as at:
                    stored.add(at)
            return write_new_book(path, layout.header, layout.widths, self._rows(jobs, stored.of))

    def _rows(
        self, jobs: Jobs, kinds_of: Callable[[int], tuple[Original, _Kinds] | None]
    ) -> Iterator[list[Value]]:
        layout, codes = self.layout, self._columns_of_codes(jobs)
        for result in results(self._file, jobs=jobs):
            texts = layout.given(layout.cells_of(result))
            given: list[Value] = [*texts]
            if found := kinds_of(result.job):
                book, kinds = found
                for place, name in enumerate(layout.inputs):
                    if name in kinds:
                        given[place] = book.for_another_book(book.typed(texts[place], *kinds[name]))
            elif result.source in self._from_tables:
                given = [text if n in codes else lossless(text) for n, text in enumerate(texts)]
            yield [*given, *layout.results(result)]

    def _columns_of_codes(self, jobs: Jobs) -> set[int]:
        """Where some ZIP codes have a zero in front, the others stay text too."""
        layout = self.layout
        sample = islice(results(self._file, jobs=jobs), _ROWS_SAMPLED)
        rows = (layout.given(layout.cells_of(result)) for result in sample)
        return {place for row in rows for place, text in enumerate(row) if is_code(text)}


class _StoredCells:
    """How workbooks store the cells of some jobs. It is on disk, as they may come in any order."""

    def __init__(self, spool: IO[bytes], jobs: Jobs) -> None:
        self._spool, self._jobs = spool, jobs
        self._offsets = np.full(jobs.max(initial=0) + 1, -1, np.int64)
        self._books: list[Original] = []

    def add(self, where: Located) -> None:
        book, is_wanted = where.book, np.isin(where.jobs, self._jobs)
        lines, jobs = where.lines[is_wanted], where.jobs[is_wanted]
        self._books.append(book)
        for place, cells in book.stored_rows(map(int, lines)):
            kinds = {
                name: (kind, cell.style, cell.value)
                for name, column in book.columns.items()
                if (cell := cells.get(column)) and (kind := cell.kind) in ("n", "d", "b")
            }
            self._offsets[jobs[place]] = self._spool.tell()
            self._spool.write(msgspec.json.encode((len(self._books) - 1, kinds)) + b"\n")

    def of(self, job: int) -> tuple[Original, _Kinds] | None:
        if (offset := self._offsets[job]) < 0:
            return None
        self._spool.seek(offset)
        index, kinds = msgspec.json.decode(self._spool.readline())
        return self._books[index], kinds


def _what_differs(copy: WorkbookCopy, filler: RowFiller, sheet: str, others: int) -> Iterator[str]:
    if filler.changed:
        yield (
            f"The workbook has changed since it was read, in {filler.changed}. The results there "
            "are for the earlier values."
        )
    if filler.without_job:
        yield f"The run has no job for {filler.without_job}, so there are no results there."
    if others:
        jobs = counted(others, "job")
        yield f"The sheet {copy.added_sheet!r} has {jobs} with no row in {sheet!r}."
    if copy.unwritten:
        (cells := Tally("cell")).add(*copy.unwritten)
        yield f"A formula or a merged cell is kept, so a new value is not written to {cells}."
    if filler.masked:
        yield (
            f"Credentials are replaced by *** in {filler.masked} of {sheet!r}. Other sheets, and "
            "comments, are copied as they are."
        )


@contextlib.contextmanager
def _reasons() -> Iterator[None]:
    """Whatever is wrong with the workbook, as CannotCopy. A disk that is full fails again later."""
    try:
        yield
    except DamagedRunFile:
        raise
    except (InputError, Unreadable) as error:
        raise CannotCopy(str(error)) from None
    except OSError as error:
        raise CannotCopy(describe_os_error(error)) from None
    except DAMAGE:
        log.info("A workbook cannot be copied", exc_info=True)
        raise CannotCopy(DAMAGED) from None
