"""The files that go with a collection: its environment and its data table."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from scheduler.formats.delimited import delimited_rows, find_separator
from scheduler.formats.postman.schema import Entry, read_document
from scheduler.formats.records import Records, json_array, json_lines
from scheduler.formats.source import Source
from scheduler.formats.tables import ROWS_SEARCHED, Rows, Table
from scheduler.formats.template import column_key
from scheduler.formats.text import Text, Unreadable, named_errors
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import check_nesting
from scheduler.store.parts import refuse_if_owned

# A line, then its cells by name or what is wrong with it.
DataRows = Iterator[tuple[int, dict[str, Any] | str]]


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """What goes wrong here is reported under this file's name, and not the collection's."""
    with named_errors(Input(str(path))):
        refuse_if_owned(path)
        with path.open("rb") as file:
            yield file


def read_environment(path: Path) -> list[Entry]:
    """A file of globals has the same form. Raises InputError."""
    with _opened(path) as file:
        top = read_document(Text(file).whole())
        if top.environment:
            top = read_document(bytes(top.environment).decode())
        if top.values is None:
            raise Unreadable("it is not a Postman environment, since it has no list of values")
        return top.values


def read_data(path: Path, names: Set[str], options: ReadOptions, source: Source) -> DataRows:
    """`names` are the variables that the collection uses. `source` gets its notes and progress.

    Raises InputError as it goes.
    """
    with _opened(path) as file:
        is_empty, found, size = True, list[str](), max(path.stat().st_size, 1)
        source.fraction_read = lambda: 1.0 if file.closed else file.tell() / size
        for row in _rows(file, path, names, options, found):
            while found:
                source.notes.append(f"{path}: {found.pop(0)}")
            is_empty = False
            yield row
        if is_empty:
            raise Unreadable("the data table has no rows")
    source.notes += [f"{path}: {note}" for note in found]


def _rows(
    file: BinaryIO, path: Path, names: Set[str], options: ReadOptions, notes: list[str]
) -> DataRows:
    if file.read(4) == b"PK\x03\x04":
        from scheduler.formats.workbook import Workbook

        book = Workbook(file)
        yield from _table(book.rows(book.choose(str(path), options.sheet, ())), names, notes)
        notes += book.notes
        return
    text = Text(file, options.encoding)
    notes += text.notes
    start = text.head().lstrip()
    if start.startswith("{"):
        yield from _objects(json_lines(text), names)
    elif start.startswith("[") and path.suffix.lower() not in (".csv", ".tsv"):
        yield from _objects(json_array(text), names)
    else:
        yield from _table(delimited_rows(text, find_separator(text, ())), names, notes)


def _table(rows: Rows, names: Set[str], notes: list[str]) -> DataRows:
    """The header is the row near the top that names the most variables."""
    if not (head := list(islice(rows, ROWS_SEARCHED))):
        return
    named = ([cell for cell in row if cell in names] for _, row in head if isinstance(row, list))
    wanted = max(named, key=lambda cells: len(set(cells)), default=[])
    table = Table(chain(head, rows), wanted)
    if not wanted:
        raise Unreadable(_unused(table.columns, names))
    by_key = {column_key(name): name for name in names - set(table.columns)}
    for column in table.columns:
        if column not in names and (name := by_key.get(column_key(column))):
            notes.append(
                f"the column {column!r} does not fill {{{{{name}}}}}, which is spelt otherwise."
            )
    yield from table.records()
    notes += table.notes


def _objects(records: Records, names: Set[str]) -> DataRows:
    for line, record in records:
        try:
            check_nesting(record.encode())
            row = msgspec.json.decode(record, type=dict[str, Any])
        except msgspec.ValidationError:
            yield line, "a row must be an object, with a field for each variable"
        except msgspec.DecodeError as error:
            yield line, explain_decode_error(error, record)
        except ValueError as error:
            yield line, str(error)
        else:
            yield line, _unused(list(row), names) if names.isdisjoint(row) else row


def _unused(columns: list[str], names: Set[str]) -> str:
    """Every row would then send the same requests."""
    has = ", ".join(map(repr, columns))[:200] or "none"
    uses = ", ".join(f"{{{{{name}}}}}" for name in sorted(names))[:200] or "no variables"
    return f"no request uses any of its columns ({has}); the collection uses {uses}"
