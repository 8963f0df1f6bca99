"""What every reader is given, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from scheduler.model.spec import JobSpec


class ParsedJob(msgspec.Struct, gc=False):
    """A job as its file states it, and the line where it begins. It may yet be unfit to run."""

    line: int
    spec: JobSpec
    cells: str = ""  # its row as a JSON object, if it came from a table with no template


class BadRow(msgspec.Struct, gc=False):
    """A part of a file that makes no job. `cause` says why, and is not yet masked."""

    line: int
    cause: str


Item = ParsedJob | BadRow
DataRow = tuple[int, dict[str, Any] | str]  # a line, then its cells or what is wrong with it


@dataclass(slots=True)
class Source:
    """An open input, in any format. Its `items` can be gone through once; then `close` it.

    A bad row is an item too, so that reading goes on and every problem can be reported.
    `templated` says that its rows were plain data, which the recipe made into jobs. `notes` are
    what the user should know of how it was read; a reader may add to them as it goes.
    A table can be gone through as its `rows` instead, one for each item.
    """

    format: str
    items: Iterator[Item]
    columns: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    templated: bool = False
    notes: list[str] = field(default_factory=list)
    encoding: str | None = None  # if it is text
    example: str = ""  # a word that shows whether the encoding is right
    sheet: str = ""  # the one that is read
    rows: Iterator[DataRow] | None = None
    is_cut: bool = False  # It is a glance that ends before the input does.
    book: object = None  # While it is held, other readings of the workbook start at once.
    fraction_read: Callable[[], float] = lambda: 0.0
    close: Callable[[], None] = lambda: None
