"""Giving a merged cell's value to the rows and columns that it covers.

A workbook stores the value once, at the top left. Down to the header, merging is only layout, and
spreading it would make a title look like a header, or name two columns alike. So the header is
found first. A row that has nothing of its own stays out, as it would repeat the job above it.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from scheduler.formats.tables import ROWS_SEARCHED, header_index
from scheduler.formats.template import column_key
from scheduler.formats.workbook.sheet import Area, Sweep

Line = tuple[int, list[str]]
Lines = Iterator[Line]


def spread(rows: Lines, merges: list[Area], wanted: Sequence[str]) -> Lines:
    head = list(islice(rows, ROWS_SEARCHED))
    sweep, keys = Sweep(merges), set(map(column_key, wanted))
    crossing = [list(sweep.crossing(number)) for number, _ in head]
    tiers = [_tiers(head, crossing, index, keys) for index in range(len(head))]
    first = header_index([names for names, _ in tiers], wanted)
    if first is None:
        yield from chain(head, rows)
        return
    header, count = tiers[first]
    line, body = head[first][0], head[first + count :]
    named = {column for column, name in enumerate(header, 1) if name}
    yield from head[:first]
    yield line, _with_covered_columns(header, crossing[first + count - 1], body)
    below = [area for area in merges if area.top > head[first + count - 1][0]]
    yield from _spread_body(chain(body, rows), below, named)


def _at(cells: list[str], column: int) -> str:
    return cells[column - 1] if column <= len(cells) else ""


def _tiers(
    head: list[Line], crossing: list[list[Area]], index: int, keys: set[str]
) -> tuple[list[str], int]:
    """The names that a row would give as a header, and the count of rows that the header takes.

    A header has tiers where names are merged down, beside others that are merged across a group of
    columns. Below a group, the lowest name counts.
    """
    number, names = head[index]
    own = [area for area in crossing[index] if area.top == number and _at(names, area.left)]
    tall = [area for area in own if area.bottom > number]
    bottom = min((area.bottom for area in tall), default=number)
    groups = {area.left for area in own if area.right > area.left and area.bottom < bottom}
    if not groups and not any(column_key(_at(names, area.left)) in keys for area in tall):
        return names, 1
    lower = [cells for line, cells in head[index + 1 :] if line <= bottom]
    for cells in lower:
        names = names + [""] * (len(cells) - len(names))
        for column, name in enumerate(cells, 1):
            above = names[column - 1]
            gives_way = not above or column in groups or column_key(name) in keys
            if name and gives_way and column_key(above) not in keys:
                names[column - 1] = name
    return names, 1 + len(lower)


def _with_covered_columns(header: list[str], merges: list[Area], body: list[Line]) -> list[str]:
    """A column that shares its neighbour's name, but has values of its own, is numbered."""
    used = {column for _, cells in body for column, cell in enumerate(cells, 1) if cell}
    header = header + [""] * (max(used, default=0) - len(header))
    for area in merges:
        name = _at(header, area.left)
        for column in used:
            if name and area.left < column <= area.right and not header[column - 1]:
                header[column - 1] = f"{name} ({column - area.left + 1})"
    return header


def _spread_body(rows: Lines, merges: list[Area], named: set[int]) -> Lines:
    sweep, first, last = Sweep(merges), min(named), max(named)
    values: dict[Area, str] = {}
    for number, cells in rows:
        values = {
            area: _at(cells, area.left) if area.top == number else values.get(area, "")
            for area in sweep.crossing(number)
        }
        covered = {
            column: area
            for area in values
            for column in range(area.left, min(area.right, max(last, len(cells))) + 1)
        }
        cells += [""] * (max(covered, default=0) - len(cells))
        for column, area in covered.items():  # LibreOffice may keep what a merged cell hides.
            if (number, column) != (area.top, area.left):
                cells[column - 1] = ""
        if not any(cells):
            continue
        for column, area in covered.items():
            is_banner = area.left <= first and area.right >= last  # a heading among the rows
            if column in named and not is_banner:
                cells[column - 1] = values[area]
        yield number, cells
