"""The cells of a table."""

import re
from typing import Any

from scheduler.model.json_fields import json_or_none
from scheduler.model.spec import JobSpec


class SheetCell(str):
    """The text that a spreadsheet shows in a cell, where that is not all that the cell holds."""

    link: str | None = None  # where a click on it leads
    number: str | None = None  # as JSON writes it, where a number format shows it otherwise
    iso: str | None = None  # a date or a time in ISO form, where its format shows it otherwise
    error: str | None = None  # why no job may use it, as a clause to follow "its 'name' cell"
    link_error: str | None = None  # likewise, why it is a link that gives no URL


def cells_of(spec: JobSpec, cells: str) -> dict[str, Any]:
    """A job's row. `cells` is that of its `JobRow` or `ParsedJob`."""
    found = json_or_none(cells.encode() or bytes(spec.meta))
    return found if isinstance(found, dict) else {}


def shown(cell: Any, column: str) -> Any:
    """For a cell that a job needs. Raises ValueError if it shows an error."""
    if isinstance(cell, SheetCell) and cell.error:
        raise ValueError(f"its {column!r} cell {cell.error}")
    return cell


def link_of(cell: Any, column: str) -> Any:
    """For where a URL is wanted. Raises ValueError rather than give a link's label."""
    if not isinstance(cell, SheetCell):
        return cell
    if cell.link_error:
        raise ValueError(f"its {column!r} cell {cell.link_error}")
    return cell.link or str(cell)


def value_of(cell: Any) -> Any:
    """Without the look that a number format gives it."""
    return (cell.number or cell.iso or str(cell)) if isinstance(cell, SheetCell) else cell


def is_rounded(cell: Any) -> bool:
    """Whether it shows fewer digits than it holds."""
    if not isinstance(cell, SheetCell) or cell.number is None:
        return False
    held, shown = (re.sub(r"\D", "", text.partition("E")[0]) for text in (cell.number, cell))
    return held.strip("0") not in shown
