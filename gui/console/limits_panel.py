"""The left side of the console: the run's card, its lanes, and its schedule."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QApplication, QScrollArea

from gui.common.open_run import OpenRun
from gui.common.widgets import chip, column, holding, label, restyle, row, say
from gui.console.lane_card import LaneCard
from gui.console.lane_list import LaneList
from scheduler.api.snapshots import LaneSnapshot
from scheduler.model.wording import counted


class LimitsPanel(QScrollArea):
    """A few lanes each have a card. Many are listed instead, and the chosen one has a card."""

    asked = Signal(str, object)  # a command, and the lane that it is for or None
    chose = Signal(object)  # a lane's name, or None for the whole run

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self._run = run
        self.cards: dict[str | None, LaneCard] = {}
        self.chosen: str | None = None
        self.list = LaneList(run)
        self.schedule = label("", "faint", wrap=True)
        self.edit_schedule = chip("", lambda: self.asked.emit("schedule", None), checkable=False)
        add = chip("Add a lane…", lambda: self.asked.emit("add_lane", None), checkable=False)
        add.setToolTip("A lane is a queue with limits of its own. Each host starts with one.")
        self._box, self._instances, self._count = column(spacing=6), label(wrap=True), label()
        self._many = holding(
            column(row(self._count, (self.list.search, 1)), (self.list, 1), spacing=4)
        )
        title = row(label("Schedule", "strong"), None, self.edit_schedule)
        schedule = holding(column(title, self.schedule, margin=7, spacing=3), "card")
        parts = (self._box, (self._many, 100), schedule, self._instances, row(add, None), None)
        self.setWidget(holding(column(*parts, spacing=6)))
        self.setWidgetResizable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("x") * 36)
        self.list.clicked.connect(self._clicked)
        self.list.fetched.connect(self._show_cards)
        self.refresh()

    @property
    def has_many(self) -> bool:
        return self._run.snapshot.lane_count > len(self._run.snapshot.lanes)

    def refresh(self) -> None:
        now = self._run.snapshot
        self._many.setVisible(self.has_many)
        if self.has_many:
            self._count.setText(counted(now.lane_count, "lane"))
            self.list.refresh()
        self._show_cards()
        say(self.schedule, now.schedule)
        self.edit_schedule.setText("Edit…" if now.schedule else "Add…")
        say(self._instances, "\n".join(now.sharing))

    def choose(self, lane: str | None) -> None:
        if lane != self.chosen:
            self.chosen = self.list.chosen = lane
            self.list.viewport().update()
            self.refresh()
            self.chose.emit(lane)

    async def apply_what_is_typed(self) -> bool:
        """False if an entry is wrong. That one is then put in front of the user."""
        for card in list(self.cards.values()):
            for field in card.fields.values():
                if not await field.apply():
                    field.setFocus()
                    field.selectAll()
                    self.ensureWidgetVisible(card)
                    return False
        return True

    def stop(self) -> None:
        self.list.stop()
        for card in self.cards.values():
            card.stop()

    def _clicked(self, lane: str | None) -> None:
        self.choose(None if lane == self.chosen else lane)

    def _show_cards(self) -> None:
        now = self._run.snapshot
        lanes = [*filter(None, [self.list.page.chosen])] if self.has_many else now.lanes
        wanted = {lane.name: lane for lane in (now.limits, *lanes)}
        for name in self.cards.keys() - wanted.keys():
            if not any(field.isModified() for field in self.cards[name].fields.values()):
                self.cards[name].stop()
                self.cards.pop(name).deleteLater()
        # A card must not move from under the pointer, or while it is being typed in.
        is_in_use = self.underMouse() or any(
            field is QApplication.focusWidget() and field.isModified()
            for card in self.cards.values()
            for field in card.fields.values()
        )
        for place, (name, lane) in enumerate(wanted.items()):
            card = self.cards.get(name) or self._add_card(lane)
            card.show_lane(lane)
            restyle(card, "chosen", name is not None and name == self.chosen)
            if not is_in_use and self._box.indexOf(card) != place:
                self._box.insertWidget(place, card)

    def _add_card(self, lane: LaneSnapshot) -> LaneCard:
        card = self.cards[lane.name] = LaneCard(self._run, lane)
        card.asked.connect(self.asked)
        card.clicked.connect(self._clicked)
        self._box.addWidget(card)
        return card
