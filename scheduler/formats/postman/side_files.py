"""The files that go with a collection: its environment and its data table."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from scheduler.formats.delimited import delimited_rows, find_separator
from scheduler.formats.postman.schema import Document, Entry
from scheduler.formats.records import Records, decode_document, json_array, json_lines
from scheduler.formats.tables import ROWS_SEARCHED, Rows, Table
from scheduler.formats.text import Text, Unreadable
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.inputs import ReadOptions
from scheduler.model.spec import check_nesting, explain_decode_error
from scheduler.store.parts import refuse_if_owned

# A line, then its cells by name or what is wrong with it.
DataRows = Iterator[tuple[int, dict[str, Any] | str]]


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """What goes wrong here is reported under this file's name, and not the collection's."""
    try:
        refuse_if_owned(path)
        with path.open("rb") as file:
            yield file
    except Unreadable as error:
        raise InputError(f"{path}{f':{error.line}' if error.line else ''}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path}: its text changed while it was being read") from None
    except OSError as error:
        raise InputError(f"{path}: {describe_os_error(error)}") from None


def read_environment(path: Path) -> list[Entry]:
    """A file of globals has the same form. Raises InputError."""
    with _opened(path) as file:
        top = decode_document(Text(file).whole(), Document)
        if top.environment:
            top = decode_document(bytes(top.environment).decode(), Document)
        if top.values is None:
            raise Unreadable("it is not a Postman environment, since it has no list of values")
        return top.values


def read_data(path: Path, names: Set[str], options: ReadOptions) -> DataRows:
    """`names` are the variables that the collection uses. Raises InputError as it goes."""
    with _opened(path) as file:
        is_empty = True
        for row in _rows(file, path, names, options):
            is_empty = False
            yield row
        if is_empty:
            raise Unreadable("the data table has no rows")


def _rows(file: BinaryIO, path: Path, names: Set[str], options: ReadOptions) -> DataRows:
    if file.read(4) == b"PK\x03\x04":
        from scheduler.formats.workbook import Workbook

        book = Workbook(file)
        return _table(book.rows(book.choose(str(path), options.sheet, ())), names)
    text = Text(file, options.encoding)
    start = text.head().lstrip()
    if start.startswith("{"):
        return _objects(json_lines(text), names)
    if start.startswith("[") and path.suffix.lower() not in (".csv", ".tsv"):
        return _objects(json_array(text), names)
    return _table(delimited_rows(text, find_separator(text, ())), names)


def _table(rows: Rows, names: Set[str]) -> DataRows:
    """The header is the row near the top that names the most variables."""
    head = list(islice(rows, ROWS_SEARCHED))
    named = ([cell for cell in row if cell in names] for _, row in head if isinstance(row, list))
    wanted = max(named, key=lambda cells: len(set(cells)), default=[])
    if not head:
        return
    table = Table(chain(head, rows), wanted)
    if not wanted:
        raise Unreadable(_unused(table.columns, names))
    yield from table.records()


def _objects(records: Records, names: Set[str]) -> DataRows:
    for line, record in records:
        try:
            check_nesting(record.encode())
            row = msgspec.json.decode(record, type=dict[str, Any])
        except msgspec.ValidationError:
            yield line, "a row must be an object, with a field for each variable"
        except msgspec.DecodeError as error:
            yield line, explain_decode_error(error)
        except ValueError as error:
            yield line, str(error)
        else:
            yield line, _unused(list(row), names) if names.isdisjoint(row) else row


def _unused(columns: list[str], names: Set[str]) -> str:
    """Every row would then send the same requests."""
    has = ", ".join(map(repr, columns))[:200] or "none"
    uses = ", ".join(f"{{{{{name}}}}}" for name in sorted(names))[:200] or "no variables"
    return f"no request uses any of its columns ({has}); the collection uses {uses}"
