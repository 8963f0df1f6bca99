"""The cards of the run and its lanes, and the other instances that share its limits."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea

from gui.common.open_run import OpenRun
from gui.common.widgets import button, column, holding, label, row, say
from gui.console.lane_card import LaneCard


class LimitsPanel(QScrollArea):
    """A card for the run, and one for each lane that its snapshot lists."""

    def __init__(self, run: OpenRun, open_settings: Callable[[str | None], object]) -> None:
        """`open_settings` gets a lane's name, None for the run, or "" for a lane to be named."""
        super().__init__()
        self._run, self._open_settings = run, open_settings
        self.cards: dict[str | None, LaneCard] = {}
        self._box = column(spacing=6)
        self._more, self._instances = label(wrap=True), label(wrap=True)
        add = button("Add a lane…", partial(open_settings, ""))
        add.setToolTip("A lane is a queue with limits of its own. Each host starts with one.")
        parts = (row(label("Limits", "heading"), None, add), self._box, self._more, self._instances)
        self.setWidget(holding(column(*parts, None, spacing=6)))
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("x") * 38)
        self.refresh()

    def refresh(self) -> None:
        now = self._run.snapshot
        for lane in (now.limits, *now.lanes):
            if lane.name not in self.cards:
                card = LaneCard(self._run, lane, partial(self._open_settings, lane.name))
                self._box.addWidget(self.cards.setdefault(lane.name, card))
            self.cards[lane.name].show_lane(lane)
        more = f"{now.other_lanes:,} more lanes. Add one by its name to give it limits."
        say(self._more, more if now.other_lanes else "")
        say(self._instances, "\n".join(now.sharing))
