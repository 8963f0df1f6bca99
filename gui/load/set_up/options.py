"""The fields of a profile that most tests leave alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

from PySide6.QtWidgets import QCheckBox, QWidget

from gui.common.entries import Entry
from gui.common.widgets import choice, choose, line
from gui.load.set_up.typed import share_text, time_text, value_in
from scheduler.model.load_profile import Profile

_USUAL = Profile()


class _Option(NamedTuple):
    """One that is typed. Left empty, it is as its `hint` says."""

    title: str
    hint: str
    help: str
    show: Callable[[Any], str] = str


_OPTIONS = {
    "think_time": _Option("Think time", "none, or a pause after each reply", "", time_text),
    "slots": _Option("Most at once", "no limit", "A request that is due waits for a slot."),
    "warm_up": _Option("Warm-up", "none", "A first stretch that is not counted.", time_text),
    "max_errors": _Option(
        "Most errors", share_text(_USUAL.max_errors), "It stops when this share fails.", share_text
    ),
    "max_open": _Option("Most open", str(_USUAL.max_open), "It stops past this many unanswered."),
    "seed": _Option("Seed", str(_USUAL.seed), "The same number repeats the random choices."),
    "timeout": _Option(
        "Timeout", "as the run, or else 60s", "A request that takes longer fails.", time_text
    ),
}


class Options:
    """Their owners lay them out, since some belong to the load and some to the connection."""

    def __init__(self) -> None:
        self.edits = {name: line(each.title, each.hint) for name, each in _OPTIONS.items()}
        self.poisson, self.reuse = QCheckBox("Random gaps"), QCheckBox("Reuse connections")
        self.reuse.setChecked(True)
        self.poisson.setToolTip("Requests come as those of independent users would (Poisson).")
        self.reuse.setToolTip("Otherwise each request opens a new one.")
        versions = [("auto", "Automatic"), ("1.1", "HTTP/1.1"), ("2", "HTTP/2")]
        self.http = choice("HTTP version", versions)
        self.entries = {name: Entry(self.edits[name], _OPTIONS[name].help) for name in _OPTIONS}
        self.entries |= {
            "poisson": Entry(self.poisson),
            "reuse": Entry(self.reuse),
            "http": Entry(self.http),
        }

    def rows(self, *names: str) -> list[tuple[str, QWidget]]:
        """For a form."""
        return [(self.entries[name].editor.accessibleName(), self.entries[name]) for name in names]

    def show_profile(self, profile: Profile) -> None:
        for name, option in _OPTIONS.items():
            value = getattr(profile, name) if name != "slots" or profile.is_open else None
            self.edits[name].setText("" if value == getattr(_USUAL, name) else option.show(value))
        self.poisson.setChecked(profile.poisson)
        self.reuse.setChecked(profile.reuse)
        choose(self.http, profile.http)

    def typed(self, in_rates: bool) -> list[str]:
        """The names of those that apply and are not empty."""
        idle = "think_time" if in_rates else "slots"
        return [name for name, edit in self.edits.items() if name != idle and edit.text().strip()]

    def filled(self, in_rates: bool) -> dict[str, Any]:
        """As a profile's fields. Raises EntryError."""
        fields = {name: value_in(self.edits[name], name, "it") for name in self.typed(in_rates)}
        return fields | {
            "poisson": in_rates and self.poisson.isChecked(),
            "reuse": self.reuse.isChecked(),
            "http": self.http.currentData(),
        }
