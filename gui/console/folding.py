"""Folding the plots away, so that a finished table has the window."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from gui.common.widgets import chip

_NO_LIMIT = 2**24 - 1  # Qt's own
_TABLE_AND_DETAILS = [300, 220]


class Folding:
    """While the plots are away, the details go below the table, where they hide no column."""

    def __init__(self, card: QWidget, parts: list[QWidget], jobs: QSplitter) -> None:
        """`parts` are those of `card` that fold away. `jobs` has the table and the details."""
        self.button = chip("Hide plots", self._choose)
        self.button.setCheckable(False)
        self.button.hide()
        self.is_folded = False
        self._card, self._parts, self._jobs = card, parts, jobs
        self._beside = jobs.saveState()
        self._is_chosen = False  # by the user, whose choice then stands
        self._settled_for = 0  # jobs

    def follow(self, total: int, *, is_finished: bool, is_in_use: bool) -> None:
        """They fold once for each batch, and not while the user is editing a cell or zoomed in."""
        self.button.setVisible(is_finished or self.is_folded or self._is_chosen)
        if self._is_chosen or total == self._settled_for:
            return
        if is_finished:
            self._settled_for = total
        if not is_in_use:
            self.fold(is_finished)

    def fold(self, away: bool) -> None:
        if away == self.is_folded:
            return
        self.is_folded = away
        self.button.setText("Show plots" if away else "Hide plots")
        for part in self._parts:
            part.setVisible(not away)
        if layout := self._card.layout():
            layout.setContentsMargins(8, 5, 8, 5 if away else 0)
        self.fit()
        if away:
            self._beside = self._jobs.saveState()
            self._jobs.setOrientation(Qt.Orientation.Vertical)
            self._jobs.setSizes(_TABLE_AND_DETAILS)
        else:
            self._jobs.restoreState(self._beside)

    def fit(self) -> None:
        """The banner's words may need more lines, or fewer."""
        card, height = self._card, _NO_LIMIT
        if self.is_folded:
            height = max(card.heightForWidth(card.width()), card.minimumSizeHint().height())
        card.setMaximumHeight(height)

    def _choose(self) -> None:
        self._is_chosen = True
        self.fold(not self.is_folded)
