"""How much to send: a goal, the load over time, its thresholds, and the rarer options."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from gui.batch.forms.base import GAP, fields, in_reading_order, order_tabs, watch
from gui.batch.forms.chips import KindChips
from gui.common.async_dialogs import sentence
from gui.common.entries import Entry, EntryError, Fold
from gui.common.fitting import Scrolling
from gui.common.widgets import Elided, column, label, row
from gui.load.set_up.curve import LoadCurve
from gui.load.set_up.goals import goals_for
from gui.load.set_up.options import Options
from gui.load.set_up.plan import LoadPlan
from gui.load.set_up.thresholds import Thresholds
from gui.load.set_up.typed import checked_profile
from scheduler.model.load_profile import Profile

_UNDER_MORE = ("warm_up", "slots", "poisson", "max_errors", "max_open", "seed")


class LoadSide(QFrame):
    """Its owner lays out its `curve`. It signals `edited` for what the user changes."""

    edited = Signal()

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.options, self._goals = options, goals_for(a_model=False)
        self.goals = KindChips({name: goal.title for name, goal in self._goals.items()})
        self.plan, self.thresholds, self.curve = LoadPlan(), Thresholds(), LoadCurve()
        self._goal, self._is_quiet, self._flagged = "", False, list[Entry]()
        self._lay_out()
        for name, goal in self._goals.items():
            self.goals.chips[name].setToolTip(goal.help)
        self.goals.chosen.connect(self._choose)
        self.plan.changed.connect(self._leave_the_goal)
        self.thresholds.changed.connect(self._take_edit)
        for entry in options.entries.values():
            watch(entry, self._take_edit)
        self._aim_at("steady")

    def profile(self) -> Profile:
        """Raises EntryError."""
        load, in_rates = self.plan.filled(), self.plan.in_rates
        typed = {name: self.options.edits[name] for name in self.options.typed(in_rates)}
        stated = load | self.thresholds.filled() | self.options.filled(in_rates)
        return checked_profile(stated, self.plan.places() | typed)

    async def show_profile(self, profile: Profile) -> None:
        await self.plan.stages.get_ready(len(profile.stages))
        self._is_quiet = True
        for part in (self.plan, self.thresholds, self.options):
            part.show_profile(profile)
        self._is_quiet = False
        self._show_goal("")

    def suit(self, *, a_model: bool) -> None:
        """A goal that has not been edited gets the load for this kind of server."""
        if (goals := goals_for(a_model=a_model)) != self._goals:
            self._goals = goals
            if self._goal:
                self._aim_at(self._goal)

    def _lay_out(self) -> None:
        self._thinking = fields(*self.options.rows("think_time"), margin_for="Think time")
        self._rare = fields(*self.options.rows(*_UNDER_MORE), margin_for="Think time")
        self.more = Fold("More about the load", self._rare)
        self._about_goal, self._about_more = label("", "faint", wrap=True), Elided("", "faint")
        about = Elided("A test that breaks one has failed.", "faint")
        more = row(label("Options", "strong"), (self._about_more, 1), self.more.toggle)
        page = column(
            column(label("How much", "strong"), self.goals, self._about_goal, spacing=GAP),
            column(self.plan, self._thinking, spacing=GAP),
            column(row(label("Thresholds", "strong"), (about, 1)), self.thresholds, spacing=GAP),
            column(more, self.more, spacing=GAP),
            None,
            margin=10,
            spacing=10,
        )
        scrolling = Scrolling(page)
        scrolling.content.setProperty("role", "close")
        self.setLayout(column(scrolling, margin=2))
        self._page = page

    def _choose(self, goal: str) -> None:
        self._aim_at(goal)
        self.edited.emit()

    def _aim_at(self, goal: str) -> None:
        self._is_quiet = True
        self.plan.show_profile(self._goals[goal].profile)
        self._is_quiet = False
        self._show_goal(goal)

    def _show_goal(self, goal: str) -> None:
        self._goal = goal
        self.goals.show_chosen(goal)
        self._about_goal.setText(
            self._goals[goal].help if goal else "Choose one to replace the load below."
        )
        self._follow()

    def _leave_the_goal(self) -> None:
        if not self._is_quiet:
            self._show_goal("")
            self.edited.emit()

    def _take_edit(self) -> None:
        if not self._is_quiet:
            self._follow()
            self.edited.emit()

    def _follow(self) -> None:
        entries, in_rates = self.options.entries, self.plan.in_rates
        self._thinking.setRowVisible(entries["think_time"], not in_rates)
        for name in ("slots", "poisson"):
            self._rare.setRowVisible(entries[name], in_rates)
        edits = [self.options.edits[n] for n in self.options.typed(in_rates) if n in _UNDER_MORE]
        said = [f"{edit.accessibleName()} {edit.text().strip()}" for edit in edits]
        said += ["Random gaps"] if in_rates and self.options.poisson.isChecked() else []
        self._about_more.setText(" · ".join(said))
        order_tabs([*self.goals.chips.values(), *in_reading_order(self._page)])
        self._check()

    def _check(self) -> None:
        """An empty field is not flagged, since the user may be about to fill it."""
        while self._flagged:
            self._flagged.pop().unflag()
        try:
            self.curve.show_profile(self.profile())
        except EntryError as error:
            if not error.cause.startswith("enter "):
                error.entry.flag(sentence(error.cause))
                self._flagged.append(error.entry)
            if self.plan.isAncestorOf(error.entry):
                self.curve.show_profile(None)
