"""The bounds that judge a load test: rows of a figure, a percentile and a limit."""

import re
from typing import Any

from PySide6.QtWidgets import QWidget

from gui.batch.forms.base import GAP, needed, watch, with_notes_below
from gui.common.async_dialogs import sentence
from gui.common.entries import Entry, EntryError, blamed_on
from gui.common.widgets import chip, choice, column, label, line, row
from gui.load.set_up.rows import Cells, Row, Rows
from gui.load.set_up.typed import number_text, share_text, time_text, value_in
from scheduler.model.load_profile import Profile
from scheduler.model.load_thresholds import METRICS, Threshold, parse_threshold

_MOST = 20


class ThresholdRow(Row):
    """As in `Latency p95 under 200ms`."""

    def __init__(self) -> None:
        figures = choice("Figure", [(name, sentence(title)) for name, title in METRICS.items()])
        figures.view().setMinimumWidth(figures.view().sizeHintForColumn(0) + 24)
        super().__init__(figures, line("Percentile", "p95"), line("Limit"))
        self._sense = label("", "faint")
        figure, percentile, limit = self.entries
        percentile.setFixedWidth(self.fontMetrics().horizontalAdvance("p99.9") + 18)
        limit.setMinimumWidth(self.fontMetrics().horizontalAdvance("200ms") + 18)
        self.lay_out((figure, 5), percentile, self._sense, (limit, 2))
        figures.currentIndexChanged.connect(self._show_sense)
        self._show_sense()

    def filled(self) -> Threshold:
        percentile = needed(self.first, "a percentile").lower().removeprefix("p")
        if not (re.fullmatch(r"[0-9]+(\.[0-9]+)?", percentile) and 0 < float(percentile) <= 100):
            raise EntryError(self.first, "write a percentile up to 100, as in p95 or p99.9")
        sign, limit = ">" if self._is_floor() else "<", needed(self.second, "a limit")
        with blamed_on(self.second):
            return parse_threshold(f"{self.box.currentData()} p{percentile} {sign} {limit}")

    def _is_floor(self) -> bool:
        return Threshold(self.box.currentData(), 0, 0).is_floor

    def _show_sense(self) -> None:
        self._sense.setText("over" if self._is_floor() else "under")
        self.second.setPlaceholderText("20" if self._is_floor() else "200ms")


class ThresholdTable(Rows[ThresholdRow]):
    """It takes no room while it has no rows."""

    most = _MOST

    def __init__(self) -> None:
        super().__init__(chip("+ Threshold", self.add, checkable=False))
        self.hide()

    def _make_row(self) -> ThresholdRow:
        return ThresholdRow()

    def _suggestion(self, above: list[Cells]) -> Cells:
        return "latency", "p99" if above else "p95", ""

    def _go_to(self, number: int, field: int) -> None:
        super()._go_to(number, 2)


class Thresholds(QWidget):
    """With the share of errors. A test that breaks one has failed."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.errors = ThresholdTable(), line("Errors under", "e.g. 1%")
        self.changed = self.table.changed
        errors = Entry(self.errors)
        errors.setFixedWidth(self.fontMetrics().horizontalAdvance("e.g. 1%") + 26)
        last = row(label("Errors under"), errors, None, self.table.add_button, spacing=GAP)
        self.setLayout(column(self.table, with_notes_below(last, errors), spacing=GAP))
        watch(errors, self.changed.emit)

    def show_profile(self, profile: Profile) -> None:
        self.table.show_cells(list(map(_cells_of, profile.percentile_thresholds)))
        share = profile.errors_under
        self.errors.setText("" if share is None else share_text(share))

    def filled(self) -> dict[str, Any]:
        """As a profile's fields. Raises EntryError."""
        bounds, fields = [each.filled() for each in self.table.rows], dict[str, Any]()
        if bounds and bounds[0][:2] == ("latency", 95):  # It has a field of its own in results.
            fields["p95_under"] = bounds.pop(0).limit
        if self.errors.text().strip():
            fields["errors_under"] = value_in(self.errors, "errors_under", "a share")
        return fields | {"thresholds": list(map(str, bounds))}


def _cells_of(bound: Threshold) -> Cells:
    limit = number_text(bound.limit) if bound.is_floor else time_text(bound.limit)
    return bound.metric, f"p{number_text(bound.percentile)}", limit
