"""Step 4: the run's rate, slots and budget."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from gui.batch.forms.base import GAP, watch, with_notes_below
from gui.common.entries import Entry, EntryError, Fold, blamed_on, bound_in_words
from gui.common.settings_fields import parse_field, show_field
from gui.common.settings_pages import FIELDS
from gui.common.widgets import column, label, line, row, tip
from scheduler.model.settings import DEFAULT_SLOTS, SettingError, Settings

_HINTS = {
    "rates": "e.g. 50/min",
    "slots": str(DEFAULT_SLOTS),
    "budget": "none",
    "tokens": "e.g. 90000/min",
}
_FIRST_FEW = 5


class LimitFields(QWidget):
    """They start as the run has them. Only those that are changed are given back to it."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.edits = {name: line(FIELDS[name].title, hint) for name, hint in _HINTS.items()}
        for name, edit in self.edits.items():
            edit.setToolTip(tip(FIELDS[name].help))
        self.asks, self.trial = QCheckBox("Stop and ask me after"), QSpinBox()
        self.asks.setToolTip("You see their results and the likely bill first.")
        self.trial.setRange(1, 10_000)
        self.trial.setValue(_FIRST_FEW)
        self.trial.setAccessibleName("Rows to run before asking")
        self._of_the_run: dict[str, Any] = dict.fromkeys(self.edits)
        self._given: set[str] = set()  # A try may have put these in force.
        self._others: dict[str, Any] = {}  # a recipe's, which have no field
        rates, slots, budget, tokens = (Entry(edit) for edit in self.edits.values())
        at_once = label("Slots")
        for each in (at_once, self.edits["slots"]):
            each.setToolTip("How many rows are worked on at the same time.")
        usual = row(
            *(label("Rate"), (rates, 5), at_once, (slots, 2), label("Budget"), (budget, 3)),
            spacing=GAP,
        )
        asking = row(self.asks, self.trial, label("rows"), None, spacing=GAP)
        self.more = Fold("More limits", column(row(label("Tokens"), tokens), asking, spacing=GAP))
        self.setLayout(with_notes_below(usual, rates, slots, budget))
        for part in (self, self.more):
            watch(part, self.changed.emit)
        self.trial.valueChanged.connect(lambda: self.asks.setChecked(True))

    @property
    def has_budget(self) -> bool:
        return bool(self.edits["budget"].text().strip())

    def summary(self) -> str:
        """Of what is set under More."""
        tokens = self.edits["tokens"].text().strip()
        parts = [f"{tokens} tokens"] if tokens else []
        parts += [f"asks after {self.trial.value():,}"] if self.asks.isChecked() else []
        return " · ".join([*parts, *self._others])

    def show_run(self, settings: Settings) -> None:
        self._of_the_run = {name: _or_none(getattr(settings, name)) for name in self.edits}
        self.show_limits({})

    def show_limits(self, limits: Mapping[str, Any]) -> None:
        """What a recipe leaves unsaid stays as the run has it."""
        self._others = {name: value for name, value in limits.items() if name not in self.edits}
        for name, edit in self.edits.items():
            edit.setText(show_field(name, limits.get(name, self._of_the_run[name])))

    def within_the_runs(self, limits: Mapping[str, Any]) -> dict[str, Any]:
        """A recipe's limits, made no looser than those that the run has been given."""
        both = dict(limits)
        for name, own in self._of_the_run.items():
            if own is None or not limits.get(name) or (name, own) == ("slots", DEFAULT_SLOTS):
                continue
            is_a_list = isinstance(own, list)  # Each of several rates applies.
            both[name] = (
                [*dict.fromkeys(own + limits[name])] if is_a_list else min(own, limits[name])
            )
        return both

    def filled(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The changes to the run, in which None clears, and the limits to keep with a recipe."""
        values = {name: self._value(name) for name in self.edits}
        self._given |= {name for name, value in values.items() if value != self._of_the_run[name]}
        if values["slots"] is None:  # A run cannot do without.
            values["slots"] = DEFAULT_SLOTS
        changes = {name: value for name, value in values.items() if name in self._given}
        kept = {name: value for name, value in values.items() if value is not None}
        if kept["slots"] == DEFAULT_SLOTS and "slots" not in changes:
            del kept["slots"]
        return self._others | changes, self._others | kept

    def _value(self, name: str) -> Any:
        edit = self.edits[name]
        with blamed_on(edit):
            value = _or_none(parse_field(name, edit.text()))
        try:
            Settings().changed({name: value})
        except SettingError as error:
            cause = bound_in_words(error.cause, lambda bound: show_field(name, bound))
            raise EntryError(edit, cause) from None
        return value


def _or_none(value: Any) -> Any:
    return None if value == [] else value
