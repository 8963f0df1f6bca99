"""The load over time, as it is typed: stages, a sweep, or even steps."""

from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from gui.batch.forms.base import GAP, fields, watch
from gui.common.entries import Entry, EntryError
from gui.common.widgets import choice, choose, column, line, row
from gui.load.set_up.stages import StageTable, cells_of
from gui.load.set_up.typed import rate_text, time_text, value_in
from scheduler.model.load_profile import Profile

_ON_TIME = "Requests go out on time, however slow the server is."
_IN_TURN = "Each slot sends again when its reply has come."
_WAYS = {
    "rate": ("Stages, in requests a second", _ON_TIME),
    "slots": ("Stages, in slots (requests at once)", _IN_TURN),
    "sweep_rates": ("A sweep of rates", "A step starts once the last one has drained."),
    "sweep_slots": (
        "A sweep of slots (requests at once)",
        "A step that is too short to tell runs up to three times as long.",
    ),
    "steps": ("Even steps, in requests a second", _ON_TIME),
}
_FIELDS = {  # the title, the text at first, and the ways that have it
    "sweep_rates": ("Rates", "25, 50, 100, 200, 400", "sweep_rates"),
    "sweep_slots": ("Slots", "1, 2, 4, 8, 16, 32", "sweep_slots"),
    "each": ("Each step", "5s", "sweep_rates sweep_slots"),
    "rate": ("From", "20", "steps"),
    "peak": ("To", "100", "steps"),
    "steps": ("Steps", "5", "steps"),
    "duration": ("In all", "30s", "steps"),
    "start": ("Starts at", "", ""),
}
_LEAD_IN = "5s"


class LoadPlan(QWidget):
    """It shows only the fields of the way that is chosen.

    A lone ramp or spike in rates can start above 0, as a profile's `shape` does.
    """

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.way = choice("Load", [(name, title) for name, (title, _) in _WAYS.items()])
        self.stages = StageTable()
        self.edits = {name: line(title, text=text) for name, (title, text, _) in _FIELDS.items()}
        self.edits["start"].setPlaceholderText("0 a second")
        self._way_entry = Entry(self.way)
        self._entries = {name: Entry(edit) for name, edit in self.edits.items()}
        titled = ((_FIELDS[name][0], entry) for name, entry in self._entries.items())
        self._rows = fields(*titled, margin_for="Think time")
        adding = row(self.stages.add_button, None)
        self.setLayout(column(self._way_entry, self._rows, self.stages, adding, spacing=GAP))
        watch(self, self._follow)
        self.stages.changed.connect(self._follow)

    @property
    def in_rates(self) -> bool:
        return self.way.currentData() not in ("slots", "sweep_slots")

    def show_profile(self, profile: Profile) -> None:
        texts, way = {"start": ""}, "rate" if profile.is_open else "slots"
        start, is_shaped = profile.rate or 0.0, profile.is_open and not profile.stages
        if profile.sweep:
            way = "sweep_rates" if profile.is_open else "sweep_slots"
            texts[way] = ", ".join(map(rate_text, profile.sweep_values))
            texts["each"] = time_text(profile.duration)
        elif is_shaped and profile.shape == "steps":
            way = "steps"
            texts |= {"rate": rate_text(start), "peak": rate_text(profile.peak or 0.0)}
            texts |= {"steps": str(profile.steps), "duration": time_text(profile.duration)}
        elif is_shaped and profile.shape != "constant" and start:
            texts["start"] = rate_text(start)
        was_blocked = self.blockSignals(True)
        self.edits["start"].clear()
        choose(self.way, way)
        if way in ("rate", "slots"):
            self.stages.show_cells(list(map(cells_of, profile.as_stages())))
        for name, text in texts.items():
            self.edits[name].setText(text)
        self.blockSignals(was_blocked)
        self._follow()

    def filled(self) -> dict[str, Any]:
        """As a profile's fields. Raises EntryError."""
        way, edits = self.way.currentData(), self.edits
        if way == "steps":
            names = ("rate", "peak", "steps", "duration")
            return {name: value_in(edits[name], name, "a number") for name in names} | {
                "shape": "steps"
            }
        if way.startswith("sweep"):
            return {
                "sweep": "rate" if self.in_rates else "slots",
                "sweep_values": value_in(edits[way], way, "the steps, with commas between"),
                "duration": value_in(edits["each"], "duration", "a duration"),
            }
        stages = [each.filled(self.in_rates) for each in self.stages.rows]
        curve, load, duration = stages[0].values()
        start = edits["start"].text().strip() and value_in(edits["start"], "rate", "a rate")
        if start:
            return {"shape": curve, "rate": start, "peak": load, "duration": duration}
        if not any(stage["load"] for stage in stages):
            raise EntryError(self.stages.rows[0].first, "give some stage a load above 0")
        if len(stages) == 1 and curve == "hold":
            return {way: load, "duration": duration}
        return {"stages": stages, "stages_in": way}

    def places(self) -> dict[str, QLineEdit]:
        """Its fields, by the place in a profile that each fills. The main one is first."""
        way = self.way.currentData()
        if way not in ("rate", "slots"):
            return {name: self.edits[name] for name in _FIELDS if way in _FIELDS[name][2].split()}
        return {f"stages[{n}]": each.first for n, each in enumerate(self.stages.rows)}

    def _follow(self) -> None:
        way, table, start = self.way.currentData(), self.stages.cells(), self.edits["start"]
        can_start_higher = way == "rate" and len(table) == 1 and table[0][0] != "hold"
        if (typed := start.text().strip()) and not can_start_higher:
            start.clear()
            if way in ("rate", "slots") and table[0][0] != "hold":  # The curve keeps its shape.
                self.stages.show_cells([("hold", typed, _LEAD_IN), *table])
        for name, (_, _, ways) in _FIELDS.items():
            is_shown = can_start_higher if name == "start" else way in ways.split()
            self._rows.setRowVisible(self._entries[name], is_shown)
        for part in (self.stages, self.stages.add_button):
            part.setVisible(way in ("rate", "slots"))
        self.stages.unit.setText("Per second" if self.in_rates else "Slots")
        self._way_entry.explain(_WAYS[way][1])
        self.changed.emit()
