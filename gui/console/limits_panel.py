"""The cards of the run and its lanes, and the other instances that share its limits."""

import heapq
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea

from gui.common.widgets import button, column, holding, label, row, say
from gui.console.lane_card import LaneCard
from scheduler.session.session import Session

_MOST_CARDS = 10


class LimitsPanel(QScrollArea):
    def __init__(self, run: Session, open_settings: Callable[[str | None], object]) -> None:
        """`open_settings` gets a lane's name, None for the run, or "" for a lane to be named."""
        super().__init__()
        self._run, self._open_settings = run, open_settings
        self.cards: dict[str | None, LaneCard] = {}
        self._box = column(spacing=6)
        self._more, self._instances = label(wrap=True), label(wrap=True)
        self._lanes_seen: object = None
        add = button("Add a lane…", partial(open_settings, ""))
        add.setToolTip("A lane is a queue with limits of its own. Each host starts with one.")
        parts = (row(label("Limits", "heading"), None, add), self._box, self._more, self._instances)
        self.setWidget(holding(column(*parts, None, spacing=6)))
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("x") * 38)
        self._add_card(None)

    def refresh(self) -> None:
        engine = self._run.engine
        core = engine.core
        if (seen := (len(core.lanes), self._run.total, engine.settings)) != self._lanes_seen:
            self._lanes_seen = seen
            busy = (
                lane for lane in core.lanes if lane.queue.size or lane.limiter.active or lane.worked
            )
            busiest = heapq.nlargest(_MOST_CARDS, busy, key=lambda lane: lane.queue.size)
            for name in [n for n in engine.settings.lanes if n in core.lane_named][
                : 5 * _MOST_CARDS
            ]:
                self._add_card(name)
            for lane in busiest:
                if len(self.cards) <= _MOST_CARDS:
                    self._add_card(lane.name)
            hidden = len(core.lanes) + 1 - len(self.cards)
            more = f"{hidden:,} more lanes. Add one by its name to give it limits."
            say(self._more, more if len(self.cards) > _MOST_CARDS and hidden > 0 else "")
        for card in self.cards.values():
            card.refresh()
        say(self._instances, self._shared_with())

    def _add_card(self, name: str | None) -> None:
        if name not in self.cards:
            self.cards[name] = LaneCard(self._run, name, partial(self._open_settings, name))
            self._box.addWidget(self.cards[name])

    def _shared_with(self) -> str:
        shared = self._run.remote_services.shared
        if shared is None:
            return ""
        total = sum(instance.rate for instance in shared.instances) or 1
        lines = [
            f"{'This window' if each.is_this_one else each.name}: {each.rate / total:.0%} , "
            f"{each.active} active, {each.queued:,} waiting"
            for each in shared.instances
        ]
        return "\n".join([f"Shared as {self._run.engine.settings.share_as or 'default'}", *lines])
