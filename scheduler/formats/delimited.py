"""CSV and TSV, with whichever separator the file uses.

Each separator is tried on the first rows. The best is one that finds the wanted header, then one
that gives several columns, then the one with the most rows as wide as the header.

Rows are parsed strictly, because a lenient parser lets one lost quote swallow the rows after it in
silence. A row that fails gets a second look for harmless slips, and is otherwise a bad row. An open
quote is followed only so far, which keeps the time and memory linear.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from scheduler.formats.tables import ROWS_SEARCHED, Rows, header_index, tidy
from scheduler.formats.text import MAX_LINE, Text, Unreadable, without_marks

_SEPARATORS = ",\t;|"
_MOST_LINES_IN_A_ROW = 1_000_000


def find_separator(text: Text, wanted: Sequence[str]) -> str:
    head = text.head()
    if stated := re.match(r'"?sep=([^\n"])"?\n', head, re.IGNORECASE):
        return stated[1]
    lines = list(enumerate((f"{line}\n" for line in head.split("\n")), 1))

    def fit(separator: str) -> tuple[bool, bool, int]:
        rows = [row for _, row in islice(_rows(lines, separator), ROWS_SEARCHED)]
        index = header_index(rows, wanted)
        found = index is not None
        if index is None:
            index = header_index(rows, ()) or 0
        width = len(rows[index]) if rows and isinstance(rows[index], list) else 0
        alike = sum(isinstance(row, list) and len(row) == width for row in rows[index:])
        return found, width > 1, alike

    return max(_SEPARATORS, key=fit)


def delimited_rows(text: Text, separator: str) -> Rows:
    return _rows(text.lines_as_written(), separator)


def _rows(lines: Iterable[tuple[int, str]], separator: str) -> Rows:
    csv.field_size_limit(MAX_LINE)
    record: list[str] = []
    first_line = size = 0

    def feed() -> Iterator[str]:
        nonlocal first_line, size
        for number, line in lines:
            if not record:
                first_line, size, line = number, 0, without_marks(line)
                if number == 1 and re.fullmatch(r'"?sep=."?\s+', line, re.IGNORECASE):
                    continue
            record.append(line)
            size += len(line)
            if size > MAX_LINE or len(record) > _MOST_LINES_IN_A_ROW:
                # Nobody can tell where the next row begins, so there is no reading on.
                cause = f"a quote is opened here and is still not closed at line {number:,}"
                raise Unreadable(cause, first_line)
            yield line

    reader = csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True)
    width = 0
    while True:
        record.clear()
        try:
            row: list[str] | str = tidy(next(reader))
        except StopIteration:
            return
        except csv.Error as error:
            row = _second_look(record, separator, error)
            if isinstance(row, str) and len(record) == 1:
                loose = _with_bare_quotes(record[0], separator)
                row = loose if len(loose) == width else row
            elif isinstance(row, str):
                row += f"; the row runs on to line {first_line + len(record) - 1:,}"
        if isinstance(row, list) and any(row):
            width = len(row)
        yield first_line, row


def _with_bare_quotes(line: str, separator: str) -> list[str]:
    """People leave quotes undoubled. Then only one before a separator can close the cell."""
    end = re.escape(separator)
    cell = re.compile(rf' *+(?:"(.*?)" *+|([^"{end}]*+))(?:({end})|$)')
    cells, position, line = [], 0, line.rstrip("\r\n")
    while match := cell.match(line, position):
        cells.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        if not match[3]:
            return tidy(cells)
        position = match.end()
    return []


def _second_look(lines: list[str], separator: str, error: csv.Error) -> list[str] | str:
    """Spaces after a closing quote are harmless. Anything else there may be a lost quote."""
    if "end of data" in str(error):
        return "a quote is opened here and never closed"
    if separator == "\t" and len(lines) == 1:
        return tidy(lines[0].rstrip("\r\n").split("\t"))  # Plain TSV has no quoting.
    quoted = r'("(?:[^"]++|"")*+")[ \t\xa0]*' if separator != "\t" else r'("(?:[^"]++|"")*+") *'
    try:
        cleaned = re.sub(quoted, r"\1", "".join(lines))
        reader = csv.reader([cleaned], delimiter=separator, strict=True, skipinitialspace=True)
        return tidy(next(reader))
    except csv.Error:
        return 'a quote is out of place: inside a quoted cell, write it twice ("")'
