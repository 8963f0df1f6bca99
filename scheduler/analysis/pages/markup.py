"""Text and tables for a report. Whatever a user or a server wrote goes through `text`."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

from scheduler import __version__
from scheduler.model.masking import Masker, printable

MOST_ROWS = 300
_mask = Masker().everything


def page(title: str, body: str) -> str:
    template = Template(files("resources").joinpath("report.html").read_text("utf-8"))
    return template.substitute(title=text(title), body=body, version=__version__)


def text(value: object) -> str:
    """Masked and escaped, for an element or a quoted attribute."""
    return escape(printable(_mask(str(value).encode(errors="replace").decode())))


def section(title: str, *parts: str) -> str:
    """Nothing, if the parts are all empty."""
    return f"<section><h3>{text(title)}</h3>{''.join(parts)}</section>" if any(parts) else ""


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, side_by_side: bool = False
) -> str:
    """Nothing, if there are no rows. Figures are set to the right, unless columns are compared."""
    cells = [[str(cell) for cell in row] for row in rows]
    if not cells:
        return ""
    shown = cells[:MOST_ROWS]
    kinds = ["" if side_by_side else _kind_of(column) for column in zip(*shown, strict=True)]
    kinds[0] = "" if kinds[0] == " class=figure" else kinds[0]

    def line(tag: str, row: Sequence[str]) -> str:
        parts = (f"<{tag}{k}>{text(cell)}</{tag}>" for k, cell in zip(kinds, row, strict=True))
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(line("td", row) for row in shown)
    more = f"<p>And {len(cells) - MOST_ROWS:,} more.</p>" if len(cells) > MOST_ROWS else ""
    is_narrow = len(header) <= 3 and " class=long" not in kinds
    look = " class=compared" if side_by_side else " class=narrow" if is_narrow else ""
    start = f"<table{look}><thead>{line('th', header)}</thead>"
    return f"<div class=table>{start}{body}</table></div>{more}"


def _kind_of(column: Sequence[str]) -> str:
    if max(map(len, column)) > 32:
        return " class=long"
    filled = [cell for cell in column if len(cell) > 1 or cell.isdigit()]
    figures = sum(cell.lstrip("+-$<>")[:1].isdigit() for cell in filled)
    return " class=figure" if 2 * figures > len(filled) or not filled else ""
