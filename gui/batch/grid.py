"""The rows of a batch as a grid, with their answers in view beside them."""

import asyncio
import csv
import io
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from PySide6.QtCore import QItemSelectionModel, QPoint, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QApplication, QFrame, QMenu, QToolTip
from shiboken6 import isValid

from gui.batch.grid_model import GridModel, ListedRows, Rows, one_line
from gui.batch.grid_panes import PADDING, AnswerPane, Pane
from gui.common.async_dialogs import spawn
from gui.common.widgets import label, restyle, row, tip
from scheduler.api.answers import BatchRow
from scheduler.formats.result_tables import never_a_formula
from scheduler.session.offline import RowTable
from scheduler.system.clock import monotonic

MOST_SELECTED = 10_000
_LONGEST_COPIED = 32_767  # as in a spreadsheet's cell
_ROWS_MEASURED, _COLUMNS_MEASURED = 25, 30
_NARROWEST, _USUAL, _WIDEST = 72, 100, 340
_SHARE_OF_ANSWERS, _MOST_FOR_ANSWERS = 0.5, 0.7
_WHOLE_ROWS = (
    QItemSelectionModel.SelectionFlag.ClearAndSelect | QItemSelectionModel.SelectionFlag.Rows
)


class RowGrid(QFrame):
    """Two panes over one model. The inputs scroll sideways alone, so the answers stay in view."""

    current_changed = Signal()  # or the selection
    column_clicked = Signal(str)

    def __init__(self, *, has_answers: bool = True) -> None:
        super().__init__()
        self._has_answers = has_answers
        self.setProperty("role", "card")
        self.model = GridModel()
        self.inputs, self.answers = Pane(self.model, "Rows"), AnswerPane(self.model, "Answers")
        self._empty = label("Your rows will appear here.", "faint")
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._tried: Sequence[BatchRow] = ()
        self._names: list[str] = []
        self._wanted: list[int] = []  # each input column's width
        self._dragged: dict[int, int] = {}
        self._is_fitting = False
        self._selection = self.inputs.selectionModel()
        self.answers.setSelectionModel(self._selection)
        self.answers.verticalHeader().hide()
        if has_answers:
            self.inputs.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.answers.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self._halves = row((self._empty, 1), self.inputs, self.answers, margin=3, spacing=0)
        self.setLayout(self._halves)
        for pane, other in ((self.inputs, self.answers), (self.answers, self.inputs)):
            pane.verticalScrollBar().valueChanged.connect(other.verticalScrollBar().setValue)
            pane.horizontalScrollBar().rangeChanged.connect(self._match_scroll_bars)
            pane.titles.sectionResized.connect(self._note_drag)
            pane.copy_asked.connect(lambda: spawn(self.copy()))
            pane.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
            pane.customContextMenuRequested.connect(lambda at, pane=pane: self._offer(pane, at))
        self.inputs.titles.picked.connect(lambda n: self.column_clicked.emit(self.model.inputs[n]))
        self.inputs.titles.setToolTip("Click a column to insert it")
        self._selection.selectionChanged.connect(self.current_changed)
        self._selection.currentRowChanged.connect(self.current_changed)
        self.show_table(None)

    def show_table(self, table: RowTable | None) -> None:
        if table is not None and self._catch_up not in table.on_more:
            table.on_more.append(self._catch_up)
        self._show(ListedRows([]) if table is None else table, self._tried)

    def show_rows(self, columns: list[str], rows: list[BatchRow]) -> None:
        """Those of a run, with no file."""
        self._show(ListedRows(columns, rows), rows)

    def set_answer_columns(self, names: list[str]) -> None:
        if names != self._names:
            self._names, self._is_fitting = list(names), True
            self.model.name_answers(names)
            self._dragged = {n: w for n, w in self._dragged.items() if n < len(self.model.inputs)}
            self._fit()

    def show_answers(self, rows: list[BatchRow]) -> None:
        """In place of all those before."""
        if rows != self._tried:
            self._tried = rows
            self.model.show_answers(rows)
            self._fit()

    def selected_lines(self) -> list[int]:
        """Of the first MOST_SELECTED rows."""
        lines: list[int] = []
        for rows in self._selected():
            lines += self.model.rows.lines(rows.start, min(rows.stop, rows.start + MOST_SELECTED))
            if len(lines) >= MOST_SELECTED:
                break
        return lines[:MOST_SELECTED]

    def first_lines(self, count: int, skipping: Collection[int] = ()) -> list[int]:
        """Of rows that can be read."""
        model = self.model
        rows = (
            n for n in range(min(model.rowCount(), MOST_SELECTED)) if model.line(n) not in skipping
        )
        return list(
            islice((model.line(n) for n in rows if not isinstance(model.cells(n), str)), count)
        )

    def current(self) -> tuple[int, dict[str, str]] | None:
        """Its line, and its cells as a recipe gets them. A row that cannot be read has none."""
        index = self._selection.currentIndex()
        if not index.isValid():
            return None
        cells = self.model.cells(index.row())
        return self.model.line(index.row()), {} if isinstance(cells, str) else cells

    def select_line(self, line: int) -> None:
        if (found := self.model.rows.index_of(line)) is not None:
            index = self.model.index(found, max(self.inputs.columnAt(0), 0))
            self._selection.setCurrentIndex(index, _WHOLE_ROWS)

    async def copy(self) -> None:
        """The selected rows under their titles, as a spreadsheet pastes them."""
        model, text, chosen = self.model, io.StringIO(), self._selected()
        table, rows, count = csv.writer(text, "excel-tab"), model.rows, model.columnCount()
        table.writerow(never_a_formula(name) for name in (*model.inputs, *model.answers))
        ends = monotonic() + 0.005
        for number in islice((n for part in chosen for n in part), MOST_SELECTED):
            cells = (model.text(number, column, _LONGEST_COPIED) for column in range(count))
            table.writerow(map(never_a_formula, cells))
            if monotonic() > ends:
                await asyncio.sleep(0)
                if model.rows is not rows or model.columnCount() != count:
                    return
                ends = monotonic() + 0.005
        if chosen:
            QApplication.clipboard().setText(text.getvalue())
        if sum(map(len, chosen)) > MOST_SELECTED and isValid(self):
            note = tip(f"Only the first {MOST_SELECTED:,} rows were copied.")
            QToolTip.showText(self.mapToGlobal(self.rect().center()), note, self)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _show(self, rows: Rows, tried: Sequence[BatchRow]) -> None:
        self._is_fitting, self._dragged, self._tried = True, {}, tried
        self.model.show(rows)
        self.model.show_answers(tried)
        sample = range(min(len(rows), _ROWS_MEASURED))
        self._wanted = [
            self._width_of([self.model.title(n), *(self.model.shown(r, n) for r in sample)])
            for n in range(min(len(rows.columns), _COLUMNS_MEASURED))
        ]
        for column in range(_COLUMNS_MEASURED, len(rows.columns)):
            self.inputs.showColumn(column)
            self.answers.hideColumn(column)
        self._empty.setVisible(not rows.columns)
        self.inputs.setVisible(bool(rows.columns))
        self.answers.setVisible(bool(rows.columns) and self._has_answers)
        self._fit()
        self.current_changed.emit()

    def _catch_up(self) -> None:
        if self.model.rows.columns != self.model.inputs:
            self._show(self.model.rows, self._tried)
            return
        self.model.catch_up()
        self.model.show_answers(self._tried)
        self._repaint()

    def _selected(self) -> list[range]:
        parts: list[range] = []
        for top, bottom in self.inputs.chosen():
            start = max(top, parts[-1].stop) if parts else top
            parts += [range(start, bottom + 1)] if start <= bottom else []
        return parts

    def _offer(self, pane: Pane, at: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Copy", lambda: spawn(self.copy())).setEnabled(bool(self._selected()))
        menu.addAction("Select all", pane.selectAll)
        menu.popup(pane.viewport().mapToGlobal(at))

    def _width_of(self, texts: list[str]) -> int:
        widest = max(self.fontMetrics().horizontalAdvance(text[:80]) for text in texts)
        return min(widest + 2 * PADDING, _WIDEST)

    def _answer_widths(self) -> Iterator[int]:
        model = self.model
        outcomes = [model.outcome(number) for number in model.tried_rows()[:_ROWS_MEASURED]]
        has_problem = any(each.problem for each in outcomes)
        for place, name in enumerate(model.answers):
            texts = [one_line(name)]
            for each in (each for each in outcomes if each.cells):
                was = each.earlier[place] if each.earlier else ""
                texts.append(one_line(each.cells[place] + (was and f", was {was}")))
            least = (_WIDEST if has_problem else 2 * _USUAL) // len(model.answers)
            yield max(self._width_of(texts), least, _NARROWEST)

    def _fit(self) -> None:
        """The answers get their room first. Then the widest inputs give way, to a point."""
        self._is_fitting, first = True, len(self.model.inputs)
        bar = self.answers.verticalScrollBar().sizeHint().width()
        room = self.width() - self.inputs.verticalHeader().sizeHint().width() - bar - 10
        most = max(int(room * _SHARE_OF_ANSWERS), room - sum(self._wanted))
        answers = _shrunk(list(self._answer_widths()), most, _NARROWEST)
        taken = max(min(sum(answers), int(room * _MOST_FOR_ANSWERS)), room - sum(self._wanted))
        taken = taken if self._has_answers else 0
        inputs = _shrunk(self._wanted, room - taken, 2 * _NARROWEST)
        self._halves.setStretchFactor(self.answers, max(taken + bar, 1))
        self._halves.setStretchFactor(self.inputs, max(self.width() - 8 - taken - bar, 1))
        for column, width in (*enumerate(inputs), *enumerate(answers, first)):
            own, other = (self.inputs, self.answers)[:: 1 if column < first else -1]
            if not other.isColumnHidden(column):
                other.hideColumn(column)
            own.showColumn(column)
            own.setColumnWidth(column, self._dragged.get(column, width))
        self._is_fitting = False
        self._repaint()

    def _repaint(self) -> None:
        for pane in (self.inputs, self.answers):
            for part in (pane, pane.titles, pane.verticalHeader()):
                part.viewport().update()

    def _note_drag(self, column: int, _: int, width: int) -> None:
        is_stretched = column in (len(self.model.inputs) - 1, self.model.columnCount() - 1)
        if width and not self._is_fitting and not is_stretched:
            self._dragged[column] = width

    def _match_scroll_bars(self) -> None:
        """Otherwise one pane would be taller, and the rows would part at the end."""
        panes, policy = (self.inputs, self.answers), Qt.ScrollBarPolicy
        is_needed = any(pane.horizontalScrollBar().maximum() for pane in panes)
        for pane in panes:
            restyle(pane.horizontalScrollBar(), "idle", not pane.horizontalScrollBar().maximum())
            pane.setHorizontalScrollBarPolicy(
                policy.ScrollBarAlwaysOn if is_needed else policy.ScrollBarAlwaysOff
            )


def _shrunk(widths: list[int], room: int, otherwise: int) -> list[int]:
    """None is wider than a cap, which is as high as `room` allows, or `otherwise` if none fits."""
    cap = _WIDEST
    while cap > _NARROWEST and sum(min(width, cap) for width in widths) > room:
        cap -= 2
    if sum(min(width, cap) for width in widths) > room:
        cap = otherwise
    return [min(width, cap) for width in widths]
