"""Finding a table's header, and turning its rows into jobs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from scheduler.formats.cells import SheetCell, is_rounded, link_of, shown, value_of
from scheduler.formats.source import BadRow, Item, ParsedJob
from scheduler.formats.template import Template, column_key, whole_priority
from scheduler.formats.text import Unreadable
from scheduler.model.errors import NeedsConsent
from scheduler.model.json_fields import json_or_none
from scheduler.model.spec import JobSpec, raw_json
from scheduler.model.wording import counted

# A line, then its cells or what is wrong with it.
Rows = Iterator[tuple[int, list[str] | str]]
ROWS_SEARCHED = 50
MAX_COLUMNS = 16_384
_KNOWN = ("url", "id", "method", "body", "priority", "lane")
_WITH_COMMA = re.compile(r"-?[0-9][0-9.]{0,20},[0-9][0-9.,]{0,20}")
_STRAY = " \t\xa0\u200b\ufeff"


def tidy(cells: list[str]) -> list[str]:
    """A sheet's richer cells are left as they are."""
    return [cell.strip(_STRAY) if type(cell) is str else cell for cell in cells]


def header_index(head: Sequence[list[str] | str], wanted: Sequence[str]) -> int | None:
    """The first row with the wanted columns; with none wanted, the first one of full width."""
    rows = [set(map(column_key, row)) - {""} if isinstance(row, list) else set() for row in head]
    if wanted:
        keys = set(map(column_key, wanted))
        return next((index for index, row in enumerate(rows) if keys <= row), None)
    widths = [sum(map(bool, row)) if isinstance(row, list) else 0 for row in head]
    usual = Counter(filter(None, widths)).most_common(1)
    index = next((n for n, width in enumerate(widths) if usual and width >= usual[0][0]), None)
    # A data frame is saved with no name over its first column.
    if index == 1 and 0 < widths[0] == widths[1] - 1 and not head[0][0] and head[1][0]:
        return 0
    return index


class Table:
    """The rows of a CSV file or a sheet, under their header, which may lie below a title.

    Making one raises Unreadable if no row near the top names the `wanted` columns.
    """

    def __init__(
        self,
        rows: Rows,
        wanted: Sequence[str],
        notes: list[str] | None = None,
        *,
        is_a_sheet: bool = False,
    ) -> None:
        head = list(islice(rows, ROWS_SEARCHED))
        cells = [row for _, row in head]
        index = header_index(cells, wanted)
        if index is None:
            raise _no_header(head, wanted)
        line, found = head[index]
        assert isinstance(found, list)
        header = list(map(str, found))
        while not header[-1]:
            header.pop()
        if len(header) > MAX_COLUMNS:
            raise Unreadable(f"a table can have at most {MAX_COLUMNS:,} columns", line)
        self._header = header
        self._about_extra_cells = (
            "give that column a heading, or clear the cell"
            if is_a_sheet
            else "a cell that holds the separator needs quotes"
        )
        self._wanted = set(map(column_key, wanted))
        self._names = _unique_names(header, self._wanted, line)
        self.columns = [name for name, cell in zip(self._names, header, strict=True) if cell]
        self._rows = chain(head[index + 1 :], rows)
        self.notes = [] if notes is None else notes  # It adds to them as the rows are read.
        self._has_repeated_header = self._has_odd_number = False
        if titles := sum(any(row) for row in cells[:index]):
            above = counted(titles, "row")
            self.notes.append(f"the header is on line {line}, and {above} above it made no job.")

    def records(self) -> Iterator[tuple[int, dict[str, str] | str]]:
        width, is_all_named = len(self._header), all(self._header)
        for line, row in self._rows:
            if isinstance(row, str):
                yield line, row
            elif not any(row):
                continue
            elif row[:width] == self._header:  # as in files that were joined
                if not self._has_repeated_header:
                    self._has_repeated_header = True
                    self.notes.append(
                        f"rows that repeat the header make no job, as on line {line}."
                    )
            elif len(row) == width and is_all_named:
                yield line, dict(zip(self._names, row, strict=True))
            elif any(row[width:]):
                cause = f"the row has {len(row)} cells, but the header has {width}"
                yield line, f"{cause}: {self._about_extra_cells}"
            elif lost := [n for n in self._names[len(row) :] if column_key(n) in self._wanted]:
                yield line, f"the row ends before its {lost[0]!r} cell"
            else:
                cells = zip(self._names, chain(row, [""] * width), self._header, strict=False)
                yield line, {name: cell for name, cell, named in cells if named or cell}

    def jobs(self, template: Template | None) -> Iterator[Item]:
        known = {name: key for name in self.columns if (key := column_key(name)) in _KNOWN}
        if template and (name := template.in_single_braces(self.columns)):
            self.notes.append(f"{{{name}}} in the URL is sent as it is. A cell is {{{{{name}}}}}.")
        for line, row in self.records():
            try:
                if isinstance(row, str):
                    yield BadRow(line, row)
                elif template is not None:
                    self._note_numbers(line, row, template)
                    yield ParsedJob(line, template.apply(row))
                else:
                    row = _plain(row, known)
                    yield ParsedJob(line, _request_of(row, known), bytes(raw_json(row)).decode())
            except NeedsConsent:
                raise
            except ValueError as error:
                yield BadRow(line, str(error))

    def _note_numbers(self, line: int, row: dict[str, str], template: Template) -> None:
        """The first that is not sent as the number that it is."""
        if self._has_odd_number or not (template.bare or SheetCell in map(type, row.values())):
            return
        for name, cell in row.items():
            if is_rounded(cell) and column_key(name) in template.as_shown:
                note = (
                    f"a number is sent as the sheet shows it: on line {line}, {value_of(cell)} is "
                    f"{cell}. For all its digits, write {{{{$value {name}}}}}."
                )
            elif _WITH_COMMA.fullmatch(value_of(cell)) and column_key(name) in template.bare:
                note = (
                    f"on line {line}, {cell} is sent as text, since its comma could mean decimals "
                    "or thousands. JSON's numbers have only a decimal point."
                )
            else:
                continue
            self._has_odd_number = True
            self.notes.append(note)
            return


def _plain(row: dict[str, str], known: dict[str, str]) -> dict[str, str]:
    """With the target of a link for its URL, and nothing but text."""
    if SheetCell not in map(type, row.values()):
        return row
    plain = {name: str(cell) for name, cell in row.items()}
    for name, key in known.items():
        cell = shown(row[name], name)
        if key in ("url", "priority"):
            plain[name] = link_of(cell, name) if key == "url" else value_of(cell)
    return plain


def request_of_row(row: dict[str, str]) -> JobSpec:
    """For a table that needs no template. Raises ValueError."""
    return _request_of(row, {name: key for name in row if (key := column_key(name)) in _KNOWN})


def _request_of(row: dict[str, str], known: dict[str, str]) -> JobSpec:
    given = {key: row[name] for name, key in known.items() if row[name]}
    if "url" not in given:
        raise ValueError("its url cell is empty")
    spec = JobSpec(given.get("id"), given["url"], given.get("method"), lane=given.get("lane"))
    if "priority" in given:
        spec.priority = whole_priority(given["priority"])
    if "body" in given:
        spec.body = given["body"]
        if json_or_none(spec.body.encode()) is not None:
            spec.headers = {"Content-Type": "application/json"}
    if others := {name: cell for name, cell in row.items() if name not in known}:
        spec.meta = raw_json(others)
    return spec


def _unique_names(header: list[str], wanted: set[str], line: int) -> list[str]:
    names, seen = [], Counter[str]()
    for number, cell in enumerate(header, 1):
        key = column_key(cell)
        seen[key] += 1
        if seen[key] > 1 and (key in wanted or (wanted == {"url"} and key in _KNOWN)):
            raise Unreadable(f"two columns are named {cell!r}, so it is unclear which to use", line)
        repeat = f" ({seen[key]})" if seen[key] > 1 else ""
        names.append(cell + repeat if cell else f"column {number}")
    return names


def _no_header(head: list[tuple[int, list[str] | str]], wanted: Sequence[str]) -> Unreadable:
    index = header_index([row for _, row in head], ())
    if index is None:
        broken = next(((line, row) for line, row in head if isinstance(row, str)), None)
        return Unreadable(broken[1], broken[0]) if broken else Unreadable("it holds no jobs")
    line, header = head[index]
    absent = [name for name in wanted if column_key(name) not in map(column_key, header)]
    found = ", ".join(repr(cell[:30]) for cell in header[:12] if cell)
    advice = ""
    if list(wanted) == ["url"]:
        advice = ". For its rows, give a URL or give a command; or choose another format"
    return Unreadable(f"no column is named {absent[0]!r}; the header has {found}{advice}", line)
