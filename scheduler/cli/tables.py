"""Tables as plain text."""

import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from scheduler.model.masking import printable

_FIGURE = re.compile(r"[\d\u2013][^()]{0,13}|under 0\.01.*|over 99\.99%")


def aligned(rows: Sequence[Sequence[str]], widest: int = 60, figures: bool = False) -> list[str]:
    """A longer cell takes several lines. With `figures`, columns of them are set to the right."""
    cells = [[_lines_of(cell, widest) for cell in row] for row in rows]
    widths = [max(len(line) for c in column for line in c) for column in zip(*cells, strict=True)]
    sides = [
        ">" if figures and n and all(map(_FIGURE.fullmatch, column[1:])) else "<"
        for n, column in enumerate(zip(*rows, strict=True))
    ]
    return [
        "  ".join(map("{:{}{}}".format, line, sides, widths)).rstrip()
        for row in cells
        for line in zip_longest(*row, fillvalue="")
    ]


def _lines_of(cell: str, widest: int) -> list[str]:
    lines = printable(cell).split("\n")
    return [part for line in lines for part in textwrap.wrap(line, widest)] or [""]
