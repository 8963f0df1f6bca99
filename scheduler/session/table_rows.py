"""Every row of an input, for a grid to show before any of them is a job.

The first rows come from a glance. Then the input is read as a run reads it, a few milliseconds at a
time, into the pages of a temporary file. So the rows take little memory, however many there are.
"""

import asyncio
import contextlib
import pickle
import re
import tempfile
import threading
import time
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import IO, Any

import numpy as np

from scheduler.config.job_checks import MAX_JOBS
from scheduler.formats.escapes import as_text
from scheduler.formats.reading import open_source
from scheduler.formats.source import DataRow, Source
from scheduler.formats.text import Unreadable, named_errors
from scheduler.model.credentials import is_credential_column
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.inputs import Input
from scheduler.session.first_look import FIRST_ROWS, FirstLook, columns_of
from scheduler.system.clock import monotonic
from scheduler.system.taking_turns import in_turns

_SLICE = 0.005
_IDLE_WORK = 0.002  # what the loop does in one slice when nothing else is going on
_LONGEST_PAUSE = 0.1
_TELL_EVERY = 0.25
_PAGES_KEPT = 8
_FIRST_CELLS = 10_000
_ID_NAME = re.compile(r"(?i:(.*[ _-])?(id|uuid|key|sku|ref|no\.?|number))|.*[a-z](Id|ID)|#")
_ID_CELL = re.compile(r"[A-Za-z_#-]{0,12}\d[\w-]{0,40}")


class RowTable:
    """`len` rows can be shown so far: `count` good ones, and `bad` ones that cannot be read.

    `error` says why the reading ended early. Use it from the loop only, and `close` it.
    """

    def __init__(self, origin: Input, look: FirstLook) -> None:
        self.columns, self.holds_requests = look.columns, look.holds_requests
        self.is_counted, self.error = False, ""
        self._origin, self._options = origin, look.options
        self._first = look.rows
        self._lines = array("I", (line for line, _ in look.rows))
        self.bad = _bad_among(look.rows)
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []  # of each page: its first row, and its place in the file
        self._places: list[int] = []
        self._page = lru_cache(_PAGES_KEPT)(self._load)
        self._source: Source | None = None
        self._is_stopped = False
        self.on_more: list[Callable[[], object]] = []  # called as more rows are known
        self._ids: list[_Distinct] = []

    def __len__(self) -> int:
        return len(self._lines)

    def __bool__(self) -> bool:
        return True

    @property
    def count(self) -> int:
        return len(self._lines) - self.bad

    def row(self, index: int) -> DataRow:
        """Its cells are not masked."""
        if index < len(self._first):
            return self._first[index]
        if self._file is None:
            return self._lines[index], {}
        page = bisect_right(self._starts, index) - 1
        return self._page(page)[index - self._starts[page]]

    def lines(self, start: int, stop: int) -> list[int]:
        return self._lines[start:stop].tolist()

    def index_of(self, line: int) -> int | None:
        """Of the first row on that line."""
        index = bisect_left(self._lines, line)
        return index if self.lines(index, index + 1) == [line] else None

    def first_rows(self) -> list[dict[str, str]]:
        first = self._first[: max(_FIRST_CELLS // max(len(self.columns), 1), 1)]
        rows = (cells for _, cells in first if isinstance(cells, dict))
        return [{name: as_text(cell) for name, cell in cells.items()} for cells in rows]

    def likely_id_column(self) -> str | None:
        """One that looks like ids, and in which no row so far is empty or repeats another."""
        ids = self._ids or self._likely_ids()
        return next((each.column for each in ids if each.holds), None)

    async def read_on(self) -> None:
        """To the end, unless it is stopped."""
        try:
            await self._read_on()
        except InputError as error:
            self.error = str(error)
        except OSError as error:
            self.error = f"no more rows can be shown: a temporary file: {describe_os_error(error)}"
        finally:
            if self._source is not None:
                self._source.close()
        if not self._is_stopped:
            self.is_counted = not self.error
            self._tell()

    def stop_reading(self) -> None:
        self._is_stopped, self.on_more = True, []

    def close(self) -> None:
        self.stop_reading()
        self._page.cache_clear()
        file, self._file = self._file, None
        if file is not None:  # The system takes a while to free a large one.
            threading.Thread(target=_discard, args=[file]).start()

    def _tell(self) -> None:
        for listener in list(self.on_more):
            listener()

    async def _read_on(self) -> None:
        source, first = await in_turns(self._open)
        if self._is_stopped:
            return
        self.columns, self._first, self.bad = columns_of(source, first), first, _bad_among(first)
        self._lines = array("I", (line for line, _ in first))
        self._ids, told_at, pause = self._likely_ids(), 0.0, 0.0
        while True:
            used = time.thread_time()
            await asyncio.sleep(pause)
            page = [] if self._is_stopped else await in_turns(self._next_page, source.rows)
            # The busier the loop is with a run or an import, the less this takes from it.
            pause = min(3 * max(time.thread_time() - used - _IDLE_WORK, 0), _LONGEST_PAUSE)
            if self._is_stopped or not page:
                break
            self._keep(page)
            if monotonic() - told_at > _TELL_EVERY:
                told_at = monotonic()
                self._tell()
        for each in self._ids if not self._is_stopped else ():
            await asyncio.to_thread(each.conclude)

    def _open(self) -> tuple[Source, list[DataRow]]:
        self._source = source = open_source(self._origin, self._options)
        first: list[DataRow] = []
        while len(first) < FIRST_ROWS and (
            page := self._next_page(source.rows, FIRST_ROWS - len(first))
        ):
            first += page
        return source, first

    def _next_page(self, rows: Iterator[DataRow] | None, most: int = 1000) -> list[DataRow]:
        """What ends the reading is noted, so that the rows before it are still shown."""
        page, ends = [], monotonic() + _SLICE
        try:
            with named_errors(self._origin):
                for row in () if self.error else rows or ():
                    page.append(row)
                    if len(page) == most or monotonic() > ends:
                        break
                if len(self._lines) + len(page) > MAX_JOBS:
                    raise Unreadable(f"a file can hold at most {MAX_JOBS:,} rows")
        except InputError as error:
            self.error = str(error)
        return page

    def _keep(self, page: list[DataRow]) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        place = self._file.seek(0, 2)
        pickle.dump(page, self._file)
        self._file.flush()
        self._starts.append(len(self._lines))
        self._places.append(place)
        self._lines.extend([line for line, _ in page])
        self.bad += _bad_among(page)
        for each in self._ids:
            each.add(page)

    def _load(self, page: int) -> list[DataRow]:
        assert self._file is not None
        self._file.seek(self._places[page])
        rows: list[DataRow] = pickle.load(self._file)
        return rows

    def _likely_ids(self) -> list["_Distinct"]:
        names = [name for name in self.columns if len(name) < 50 and _ID_NAME.fullmatch(name)]
        for name in self.columns[:1]:
            cells = (cells.get(name) for _, cells in self._first if isinstance(cells, dict))
            if all(_ID_CELL.fullmatch(as_text(cell)) for cell in cells):
                names.append(name)
        names = [name for name in dict.fromkeys(names) if not is_credential_column(name)]
        names.sort(key=lambda name: name.lower() != "id")
        found = [_Distinct(name) for name in names[:8]]
        for each in found:
            each.add(self._first)
            each.check()
        return [each for each in found if each.holds][:2]


class _Distinct:
    """Whether a column `holds` something different in each row. It keeps only their hashes."""

    def __init__(self, column: str) -> None:
        self.column, self.holds = column, True
        self._hashes = array("q")

    def add(self, rows: list[DataRow]) -> None:
        if self.holds:
            cells: list[Any] = [row.get(self.column) for _, row in rows if isinstance(row, dict)]
            texts = list(map(as_text, cells))
            self.holds = all(texts)
            self._hashes.extend(map(hash, texts))

    def check(self) -> None:
        hashes = np.sort(np.array(self._hashes))
        self.holds = self.holds and len(hashes) > 0 and not (hashes[1:] == hashes[:-1]).any()

    def conclude(self) -> None:
        self.check()
        self._hashes = array("q")


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # What it could not write is not wanted.
        file.close()


def _bad_among(rows: list[DataRow]) -> int:
    return sum(type(cells) is str for _, cells in rows)
