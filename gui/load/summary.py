"""The top of a load test's results: its verdict, and its headline figures."""

from collections.abc import Callable, Sequence
from math import ceil

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QSizePolicy

from gui.common.theme import theme
from gui.common.widgets import button, column, label, restyle, row, scaled_font, tip
from scheduler.model.load_record import LoadRecord

_ROLES = {"good": "done", "doubtful": "stopped", "bad": "trouble"}
_APPLY = "Limit batches to this"
_REFUSALS = (401, 403)
_LONGEST = 700
_BAD_UNLESS_ZERO = ("Failed", "Dropped")
_PADDING, _GAP = 10, 22


class VerdictPanel(QFrame):
    """The verdict in its colour, with the limit that it suggests or the means to mend a key."""

    def __init__(self, apply_limit: Callable[[], object], change_key: Callable[[], object]) -> None:
        super().__init__()
        self.headline, self.sentences = label(role="heading", wrap=True), label(wrap=True)
        self.apply = button(_APPLY, apply_limit)
        self.key = button("Change the key…", change_key)
        self.headline.setAccessibleName("Verdict")
        for words in (self.headline, self.sentences):
            words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            policy = words.sizePolicy()
            policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)  # A long word must not widen it.
            words.setSizePolicy(policy)
        layout = row((column(self.headline, self.sentences, spacing=2), 1), self.key, self.apply)
        layout.setContentsMargins(_PADDING, 7, _PADDING, 7)
        self.setLayout(layout)

    def show_record(self, record: LoadRecord) -> None:
        verdict, result = record.verdict, record.result
        is_too_early = record.going_on and verdict.look != "bad"
        restyle(self, "role", "card" if is_too_early else _ROLES[verdict.look])
        restyle(self.headline, "look", "" if is_too_early else _ROLES[verdict.look])
        self.headline.setText(verdict.headline[:_LONGEST])
        # Sentences that came and went would move the plots up and down.
        text = "" if record.going_on else " ".join(verdict.sentences)
        self.sentences.setText(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…")
        self.sentences.setVisible(bool(text))
        self.setToolTip(tip(str(verdict)) if record.going_on or len(text) > _LONGEST else "")
        examples = (each.example for each in record.detail.outcomes if not each.is_success)
        was_refused = any(each and each.status in _REFUSALS for each in examples)
        self.key.setVisible(was_refused and not record.going_on)
        limit = None if record.going_on else result.suggested_limit()
        self.apply.setVisible(bool(limit))
        self.apply.setToolTip(tip(f"Hold this run's batches for {result.lane} to that load."))

    def show_limit(self, *, can_apply: bool, is_applied: bool) -> None:
        self.key.setEnabled(can_apply)
        self.apply.setEnabled(can_apply and not is_applied)
        self.apply.setText("Applied" if is_applied else _APPLY)


class Figures(QFrame):
    """Large numbers under their labels, in as few rows as there is room for."""

    def __init__(self) -> None:
        super().__init__()
        self.figures: Sequence[tuple[str, str]] = ()
        self._large = scaled_font(self, 1.5, QFont.Weight.Bold)
        self._small = scaled_font(self, 0.92)
        self._places: list[QRect] = []
        self.setProperty("role", "card")

    def show_figures(self, figures: Sequence[tuple[str, str]]) -> None:
        if figures != self.figures:
            self.figures = figures
            self.setAccessibleName(", ".join(f"{name}: {text}" for name, text in figures))
            self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            for (name, text), place in zip(self.figures, self._places, strict=True):
                painter.setFont(self._small)
                painter.setPen(theme["faint"])
                painter.drawText(place, Qt.AlignmentFlag.AlignTop, name)
                painter.setFont(self._large)
                painter.setPen(theme["red" if name in _BAD_UNLESS_ZERO and text != "0" else "text"])
                painter.drawText(place, Qt.AlignmentFlag.AlignBottom, text)

    def _arrange(self) -> None:
        small, large = QFontMetrics(self._small), QFontMetrics(self._large)
        # Widths move in steps, so that the figures hold still as they change.
        needs = [
            ceil(max(small.horizontalAdvance(name), large.horizontalAdvance(text)) / _GAP + 0.7)
            * _GAP
            for name, text in self.figures
        ]
        room, height = self.width() - _PADDING, small.height() + large.height()
        widths: list[int] = []
        for rows in range(1, len(needs) + 1):
            across = ceil(len(needs) / rows)
            widths = [max(needs[first::across]) for first in range(across)]
            if sum(widths) <= room:
                break
        self._places = []
        for number in range(len(needs)):
            down, along = divmod(number, len(widths))
            left = _PADDING + sum(widths[:along]) + (room - sum(widths)) * along // len(widths)
            self._places.append(QRect(left, 6 + down * (height + 4), widths[along], height))
        self.setFixedHeight(self._places[-1].bottom() + 6 if self._places else 0)
        self.update()
