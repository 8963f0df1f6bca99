"""The table of stages."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy, QWidget

from gui.common.widgets import Part, chip, choice, label, line, row
from gui.load.set_up.rows import BUTTON_WIDTH, SPACING, Cells, Row, Rows
from gui.load.set_up.typed import rate_text, time_text, value_in
from scheduler.model.load_stages import MOST_STAGES, Stage

_CURVES = {
    "ramp": ("Ramp to", "It goes evenly from the load before to this one."),
    "hold": ("Hold at", "It keeps to this load."),
    "spike": ("Spike to", "It keeps to the load before, and jumps here for the middle fifth."),
}


class StageRow(Row):
    """A curve, a load and a duration."""

    def __init__(self) -> None:
        curves = choice("Curve", [(name, title) for name, (title, _) in _CURVES.items()])
        for place, (_, help) in enumerate(_CURVES.values()):
            curves.setItemData(place, help, Qt.ItemDataRole.ToolTipRole)
        super().__init__(curves, line("Load"), line("Duration", "e.g. 30s"))
        self.lay_out(*_in_columns(self.entries))

    def filled(self, in_rates: bool) -> dict[str, Any]:
        field, what = ("rate", "a rate") if in_rates else ("slots", "a number of slots")
        return {
            "curve": self.box.currentData(),
            "load": value_in(self.first, field, what),
            "duration": value_in(self.second, "duration", "a duration"),
        }


class StageTable(Rows[StageRow]):
    """Its rows are offered in order. The load before the first is 0."""

    fewest, most, is_ordered = 1, MOST_STAGES, True

    def __init__(self) -> None:
        super().__init__(chip("+ Stage", self.add, checkable=False))
        self.add_button.setToolTip("Or press Enter in a stage.")
        self.unit = label("", "faint")
        titles = (label("Curve", "faint"), self.unit, label("Duration", "faint"))
        heading = row(*_in_columns(titles), spacing=SPACING)
        heading.setContentsMargins(2, 0, 3 * (BUTTON_WIDTH + SPACING), 0)
        self._layout.addLayout(heading)

    def _make_row(self) -> StageRow:
        return StageRow()

    def _suggestion(self, above: list[Cells]) -> Cells:
        return "hold", next((load for curve, load, _ in above[::-1] if curve != "spike"), ""), "30s"


def _in_columns(parts: Sequence[QWidget]) -> list[Part]:
    """Their widths depend on the room alone, so that each title stays over its fields."""
    for part in parts:
        part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return list(zip(parts, (6, 5, 5), strict=True))


def cells_of(stage: Stage) -> Cells:
    return stage.curve, rate_text(stage.load), time_text(stage.duration)
