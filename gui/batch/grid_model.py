"""What the grid shows of each row: its input's cells, its mark, and its answer."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt

from gui.common.async_dialogs import sentence
from gui.common.widgets import tip
from scheduler.api.answers import Answer, BatchRow, State
from scheduler.formats.escapes import as_text
from scheduler.formats.source import DataRow
from scheduler.model.columns import Cell
from scheduler.model.credentials import is_credential_column
from scheduler.model.masking import MASK, Masker, printable

Index = QModelIndex | QPersistentModelIndex
WHOLE_ANSWER = "answer"
_ROOT = QModelIndex()
_TEXT_ROLES = (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole)
_LONGEST = 200
_LONGEST_TIP = 1000
_MASKED_BEYOND = 1000  # A cut could leave too little of a secret to know it by.
_CACHED = 5000


class Mark(NamedTuple):
    """How a row stands."""

    sign: str
    colour: str
    meaning: str


_UNTRIED = Mark("", "faint", "")
_UNREADABLE = Mark("✗", "red", "This row cannot be read")
_FITS = Mark("✓", "green", "Done")
_FLAGGED = Mark("⚑", "amber", "Flagged")
_STALE = Mark("◌", "faint", "This answer is from an older recipe")
_MARKS = {
    State.QUEUED: Mark("○", "faint", "Waiting"),
    State.BACKOFF: Mark("↻", "amber", "Waiting to be sent again"),
    State.RUNNING: Mark("▶", "blue", "Running"),
    State.FAILED: Mark("✗", "red", "Failed"),
    State.CANCELLED: Mark("■", "faint", "Cancelled"),
    State.UNKNOWN: Mark("?", "amber", "It was sent, and its outcome is unknown"),
}


class Outcome(NamedTuple):
    """A row's answer. `earlier` has the cells that an older recipe filled otherwise."""

    mark: Mark
    cells: Sequence[str] = ()
    earlier: Sequence[str] = ()
    problem: str = ""
    is_stale: bool = False


class Rows(Protocol):
    """In the order of their lines."""

    columns: list[str]

    def __len__(self) -> int: ...
    def row(self, index: int) -> DataRow: ...
    def lines(self, start: int, stop: int) -> list[int]: ...
    def index_of(self, line: int) -> int | None: ...


class ListedRows:
    """A few rows that are at hand."""

    def __init__(self, columns: list[str], rows: Sequence[BatchRow] = ()) -> None:
        self.columns, self._rows = columns, sorted(rows, key=lambda row: row.line)

    def __len__(self) -> int:
        return len(self._rows)

    def row(self, index: int) -> DataRow:
        return self._rows[index].line, self._rows[index].cells

    def lines(self, start: int, stop: int) -> list[int]:
        return [row.line for row in self._rows[start:stop]]

    def index_of(self, line: int) -> int | None:
        return next((index for index, row in enumerate(self._rows) if row.line == line), None)


class GridModel(QAbstractTableModel):
    """The columns are the input's and then the answer's. A cell is masked as it is shown."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: Rows = ListedRows([])
        self.inputs: list[str] = []
        self.answers = [WHOLE_ANSWER]
        self._count, self._is_named = 0, False
        self._tried: dict[int, BatchRow] = {}  # by index
        self._outcomes: dict[int, Outcome] = {}
        self._texts: dict[tuple[int, int], str] = {}
        self._masker = Masker()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else self._count

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.inputs) + len(self.answers)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation is Qt.Orientation.Horizontal:
            return self.title(section) if role in _TEXT_ROLES else None
        if role == Qt.ItemDataRole.ToolTipRole:
            return tip(self._standing(section))
        return self._standing(section) if role == Qt.ItemDataRole.AccessibleTextRole else None

    def data(self, index: Index, role: int = 0) -> Any:
        row, column = index.row(), index.column()
        if role in _TEXT_ROLES:
            return self.text(row, column, _LONGEST) or self.outcome(row).problem
        if role != Qt.ItemDataRole.ToolTipRole:
            return None
        lines, outcome = [self.text(row, column, _LONGEST_TIP)], self.outcome(row)
        if (place := column - len(self.inputs)) >= 0 or outcome.mark is _UNREADABLE:
            was = outcome.earlier[place] if outcome.earlier else ""
            notes = [outcome.problem, _STALE.meaning * outcome.is_stale, was and f"It was: {was}"]
            lines = [lines[0][: _LONGEST_TIP // 2], *notes]
        return tip("\n".join(filter(None, lines)))

    def show(self, rows: Rows) -> None:
        self.beginResetModel()
        self.rows, self.inputs, self._count = rows, list(rows.columns), len(rows)
        self._tried, self._outcomes, self._texts = {}, {}, {}
        self.endResetModel()

    def catch_up(self) -> None:
        """With rows that have been read since, which may also correct the first ones."""
        self._texts = {}
        if (count := len(self.rows)) > self._count:
            self.beginInsertRows(_ROOT, self._count, count - 1)
            self._count = count
            self.endInsertRows()
        elif count < self._count:
            self.beginRemoveRows(_ROOT, count, self._count - 1)
            self._count = count
            self.endRemoveRows()

    def name_answers(self, names: list[str]) -> None:
        """Columns come and go at the end only, so that the selection is kept."""
        answers, first = list(names) or [WHOLE_ANSWER], len(self.inputs)
        before, after = first + len(self.answers), first + len(answers)
        if after > before:
            self.beginInsertColumns(_ROOT, before, after - 1)
        elif after < before:
            self.beginRemoveColumns(_ROOT, after, before - 1)
        self.answers, self._is_named, self._outcomes = answers, bool(names), {}
        if after > before:
            self.endInsertColumns()
        elif after < before:
            self.endRemoveColumns()

    def show_answers(self, tried: Sequence[BatchRow]) -> None:
        """Several rows of a JSON array can share a line. They are tried from its start."""
        self._tried, self._outcomes = {}, {}
        in_order = sorted(tried, key=lambda row: (row.line, row.job))
        for line, rows in groupby(in_order, lambda row: row.line):
            if (first := self.rows.index_of(line)) is not None:
                for index, row in enumerate(rows, first):
                    if self.rows.lines(index, index + 1) == [line]:
                        self._tried[index] = row

    def tried_rows(self) -> list[int]:
        return list(self._tried)

    def title(self, column: int) -> str:
        place = column - len(self.inputs)
        return one_line(self.inputs[column] if place < 0 else self.answers[place])

    def line(self, row: int) -> int:
        return next(iter(self.rows.lines(row, row + 1)), 0)

    def cells(self, row: int) -> dict[str, Any] | str:
        """Or why it has none."""
        return self.rows.row(row)[1] if row < len(self.rows) else {}

    def text(self, row: int, column: int, most: int) -> str:
        """Masked, and cut to `most` characters."""
        if (place := column - len(self.inputs)) >= 0:
            answered = self.outcome(row).cells
            return answered[place][:most] if answered else ""
        cells, name = self.cells(row), self.inputs[column]
        text = "" if isinstance(cells, str) else as_text(cells.get(name))
        if text and is_credential_column(name):
            return MASK
        return self._masker.credentials(text[: most + _MASKED_BEYOND])[:most]

    def shown(self, row: int, column: int) -> str:
        """An input's cell, for painting."""
        if (text := self._texts.get((row, column))) is None:
            if len(self._texts) > _CACHED:
                self._texts.clear()
            text = self._texts[row, column] = one_line(self.text(row, column, _LONGEST))
        return text

    def unreadable(self, row: int) -> str:
        cells = self.cells(row)
        return sentence(self._masker.everything(cells)) if isinstance(cells, str) else ""

    def outcome(self, row: int) -> Outcome:
        if row not in self._tried:
            cause = self.unreadable(row)
            return Outcome(_UNREADABLE if cause else _UNTRIED, problem=cause)
        if row not in self._outcomes:
            self._outcomes[row] = self._outcome_of(self._tried[row])
        return self._outcomes[row]

    def _outcome_of(self, row: BatchRow) -> Outcome:
        answer, mark = row.answer, _MARKS.get(row.state)
        earlier = self._cells_of(row.earlier) if row.earlier else []
        if answer is None:
            why = row.waiting_for if row.state in (State.QUEUED, State.BACKOFF) else ""
            problem = "" if any(earlier) else sentence(why)
            return Outcome(mark or _STALE, earlier, (), problem, is_stale=bool(row.earlier))
        cells = self._cells_of(answer) if mark is None else [""] * len(self.answers)
        problem = answer.problem or (row.flag and f"it is flagged: {row.flag}")
        changed = [old * (old != new) for old, new in zip(earlier, cells, strict=False)]
        return Outcome(mark or (_FLAGGED if problem else _FITS), cells, changed, sentence(problem))

    def _cells_of(self, answer: Answer) -> list[str]:
        if not self._is_named:
            return [answer.text]
        return [_in_words(answer.cells.get(name)) for name in self.answers]

    def _standing(self, row: int) -> str:
        outcome = self.outcome(row)
        return ". ".join(
            filter(None, (f"Line {self.line(row):,}", outcome.mark.meaning, outcome.problem))
        )


def one_line(text: str) -> str:
    return printable(" ".join(text[:_LONGEST].split()))


def _in_words(cell: Cell) -> str:
    return ("no", "yes")[cell] if isinstance(cell, bool) else as_text(cell)
