"""The menu of the table's header: sort by a column, filter by it, and choose the columns."""

from collections import Counter
from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from gui.common.async_dialogs import FormDialog, shown, spawn
from gui.common.entries import Entry, entries
from gui.common.widgets import add_choice, line
from gui.console.column_layout import ColumnLayout
from gui.console.filter_bar import Filters
from gui.console.job_model import Column, JobModel, one_line, title_of
from scheduler.api.answers import MOST_IN_A_CELL
from scheduler.api.selections import CellIs, DataColumn
from scheduler.model.masking import MASK

_VALUES_OFFERED, _ROWS_LOOKED_AT = 12, 400
_IN_A_MENU = 25


class AskValue(FormDialog):
    """Asks for the value to filter a column by."""

    def __init__(self, parent: QWidget, column: DataColumn) -> None:
        super().__init__(parent, f"Filter by {title_of(column)}", "Show")
        self.value = line("Value")
        self.lay_out(entries(("&Value", Entry(self.value, "The whole cell, in the same case."))))
        self.setMinimumWidth(420)
        self.value.setFocus()


def add_sorts_and_filters(menu: QMenu, column: DataColumn, model: JobModel, by: Filters) -> None:
    for text, descending in (("Sort ascending", False), ("Sort descending", True)):
        is_on = (by.query.sort, by.query.descending) == (column, descending)
        add_choice(menu, text, is_on, partial(by.ask, sort=column, descending=descending))
    only = menu.addMenu("Show only")
    seen = Counter(row.line.cell(column) for row in model.latest(_ROWS_LOOKED_AT) if row.line)
    for value, _ in seen.most_common(_VALUES_OFFERED):
        if value.strip() and len(value) <= MOST_IN_A_CELL and MASK not in value:
            only.addAction(_literal(value), partial(by.add_cell, CellIs(column, value)))
    only.addSeparator()
    only.addAction("Blank cells", partial(by.add_cell, CellIs(column, "")))
    only.addAction("Filled cells", partial(by.add_cell, CellIs(column, "", is_not=True)))
    window = menu.parentWidget() or menu
    only.addAction("Another value…", lambda: spawn(_ask_value(window, column, by)))
    menu.addSeparator()


def add_choice_of_columns(menu: QMenu, columns: list[Column], layout: ColumnLayout) -> None:
    """Hundreds of them go in submenus, which are filled when they are opened."""
    if len(columns) <= _IN_A_MENU:
        for column in columns:
            is_shown = layout.is_shown(column)
            toggle = partial(layout.choose, column, not is_shown)
            add_choice(menu, _literal(title_of(column)), is_shown, toggle)
        return
    for start in range(0, len(columns), _IN_A_MENU):
        some = columns[start : start + _IN_A_MENU]
        part = menu.addMenu(" to ".join(_literal(title_of(some[n])) for n in (0, -1)))
        part.aboutToShow.connect(partial(_fill_once, part, some, layout))


def _fill_once(menu: QMenu, columns: list[Column], layout: ColumnLayout) -> None:
    if menu.isEmpty():
        add_choice_of_columns(menu, columns, layout)


async def _ask_value(parent: QWidget, column: DataColumn, filters: Filters) -> None:
    dialog = AskValue(parent, column)
    if await shown(dialog):
        filters.add_cell(CellIs(column, dialog.value.text()))


def _literal(text: str) -> str:
    text = one_line(text)
    return (text if len(text) <= 50 else f"{text[:50]}…").replace("&", "&&")
