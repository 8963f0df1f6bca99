"""The target and the profile of a load test, with the profile drawn as a curve."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLabel, QLineEdit, QWidget

from gui.common.async_dialogs import pick_files, sentence, spawn
from gui.common.entries import Entry, EntryError, bound_in_words, entries
from gui.common.fitting import leave_the_wheel_to_scroll
from gui.common.graphs import Legend, make_plot, pen, pg, style_plot
from gui.common.open_run import OpenRun
from gui.common.theme import theme
from gui.common.widgets import (
    button,
    choice,
    choose,
    column,
    holding,
    label,
    line,
    row,
    say,
    text_area,
)
from scheduler.config.files import read_profile, save_profile
from scheduler.model.errors import InputError
from scheduler.model.load_profile import PARSERS, SHAPES, Profile, parse_fields, profile_from
from scheduler.model.load_test import LoadTest

_MODELS = {
    "open": "A steady or shaped rate",
    "closed": "A number at once",
    "slots": "More and more at once",
    "rate": "Higher and higher rates",
}
_MODEL_HELP = {
    "open": "Requests go out on time, however slow the server is.",
    "closed": "Each request that ends is replaced at once.",
    "slots": "A sweep, to find where more slots stop helping.",
    "rate": "A sweep, to find the rate that the server keeps up with.",
}


class _Field(NamedTuple):
    """A part of the profile that is typed."""

    title: str
    help: str
    text: str = ""  # at first
    models: str = ""  # those that it belongs to, if not all


_FIELDS = {
    "rate": _Field("Per second", "", "20", "open"),
    "peak": _Field("Peak", "The highest rate, per second.", "100", "open"),
    "steps": _Field("Steps", "", "5", "open"),
    "slots": _Field("Slots", "The most at once. Empty: no limit.", "", "open closed"),
    "sweep_slots": _Field("Slots", "Each is tried in turn.", "1, 2, 4, 6, 8, 12, 16, 24", "slots"),
    "sweep_rates": _Field("Per second", "Each is tried in turn.", "25, 50, 100, 200, 400", "rate"),
    "duration": _Field("Duration", "", "30s"),
}
_MORE = {
    "p95_under": _Field("Time goal", "95% of replies must be quicker, as in 200ms. Default: none."),
    "errors_under": _Field("Error goal", "Fewer must fail, as in 1%. Default: none."),
    "warm_up": _Field("Warm-up", "A first stretch that is not measured, as in 5s. Default: none."),
    "timeout": _Field("Timeout", "For one request. Default: the lane's, or 60s."),
    "max_open": _Field("Most open", "The test stops past this many unanswered. Default: 10000."),
    "max_errors": _Field("Most errors", "The test stops when this share fails. Default: 50%."),
    "seed": _Field("Seed", "The same number repeats the random choices. Default: 1."),
}


class LoadForm(QWidget):
    """The target and the profile of a load test. It shows only the fields that apply."""

    submitted = Signal()

    def __init__(self, need_run: Callable[[str], Awaitable[OpenRun]]) -> None:
        super().__init__()
        self.target = line("URL")
        self.target.returnPressed.connect(self.submitted)
        self.model = choice("Load", _MODELS.items())
        self.shape = choice("Shape", [(name, name.capitalize()) for name in SHAPES])
        self.http = choice(
            "HTTP version", [("auto", "Automatic"), ("1.1", "HTTP/1.1"), ("2", "HTTP/2")]
        )
        self.poisson, self.reuse = QCheckBox("Random gaps"), QCheckBox("Reuse connections")
        self.reuse.setChecked(True)
        self.headers = text_area("Headers", lines=2)
        typed = _FIELDS | _MORE
        self.edits = {name: line(field.title, text=field.text) for name, field in typed.items()}
        self._entries = {name: Entry(self.edits[name], typed[name].help) for name in typed}
        self._model_entry = Entry(self.model)
        self._shape_entry = Entry(self.shape, among=row((self.shape, 1), self.poisson))
        browse = button("Browse…", lambda: spawn(self._browse()))
        target_help = "A URL, as in http://127.0.0.1:8000/, or a job file."
        self._form = entries(
            ("Target", Entry(self.target, target_help, row((self.target, 1), browse, spacing=4))),
            ("Load", self._model_entry),
            ("Shape", self._shape_entry),
            *((field.title, self._entries[name]) for name, field in _FIELDS.items()),
        )
        extra = entries(
            *((field.title, self._entries[name]) for name, field in _MORE.items()),
            ("HTTP", Entry(self.http)),
            ("Headers", Entry(self.headers, "One to a line, as in Name: value.")),
        )
        for rows in (self._form, extra):
            rows.setSpacing(7)
        files = row(
            button("Open a profile…", lambda: spawn(self._open())),
            button("Save a profile…", lambda: spawn(self._save())),
        )
        more, self.show_more = holding(column(extra, self.reuse, files)), QCheckBox("More options")
        more.hide()
        self.show_more.toggled.connect(more.setVisible)
        self.problem, self._legend = label(wrap=True), Legend("Over time")
        self._plot, self._curve = make_plot("Profile plot"), pg.PlotCurveItem()
        self._plot.addItem(self._curve)
        self._plot.setFixedHeight(110)
        preview = holding(column(self._legend, self._plot, margin=5, spacing=0), "card")
        self.setLayout(column(self._form, self.problem, preview, self.show_more, more, None))
        leave_the_wheel_to_scroll(self)
        for edit in self.findChildren(QLineEdit):
            edit.textChanged.connect(self._refresh)
        for box in self.findChildren(QComboBox):
            box.currentIndexChanged.connect(self._refresh)
        self.model.activated.connect(self._suggest)
        theme.changed.connect(self._refresh)
        self._refresh()

    async def filled(self) -> tuple[LoadTest, dict[str, str]]:
        if not (target := self.target.text().strip()):
            raise EntryError(self.target, "enter a URL")
        return LoadTest(target, self.profile()), {}

    async def show_test(self, test: LoadTest) -> None:
        self.target.setText(test.target)
        self.show_profile(test.profile)

    def focus_first(self) -> None:
        self.target.setFocus()

    def stop(self) -> None:
        theme.changed.disconnect(self._refresh)

    def profile(self) -> Profile:
        """Raises InputError, and EntryError where one field is at fault."""
        fields: dict[str, Any] = {}
        for name, edit in self.edits.items():
            if self._applies(name) and (text := edit.text().strip()):
                try:
                    fields |= parse_fields({name: text})
                except InputError as error:  # It begins with the name of the terminal's option.
                    raise EntryError(edit, str(error).partition(": ")[2]) from None
        if self.model.currentData() == "open":
            fields |= {"shape": self.shape.currentData(), "poisson": self.poisson.isChecked()}
        fields |= {"http": self.http.currentData(), "reuse": self.reuse.isChecked()}
        needed = {"open": "rate", "closed": "slots", "slots": "sweep_slots", "rate": "sweep_rates"}
        for name in (needed[self.model.currentData()], "peak"):
            if self._applies(name) and not self.edits[name].text().strip():
                raise EntryError(self.edits[name], "enter a number")
        try:
            return profile_from(fields)
        except InputError as error:
            name, _, cause = str(error).partition(": ")
            if name not in self.edits:
                raise
            show = "{:.0%}" if name in ("max_errors", "errors_under") else "{:,}"
            raise EntryError(self.edits[name], bound_in_words(cause, show.format)) from None

    def show_profile(self, profile: Profile) -> None:
        choose(self.model, profile.sweep or ("open" if profile.rate else "closed"))
        choose(self.shape, profile.shape)
        choose(self.http, profile.http)
        self.poisson.setChecked(profile.poisson)
        self.reuse.setChecked(profile.reuse)
        fields: dict[str, Any] = msgspec.to_builtins(profile)
        for name in PARSERS.keys() & fields.keys():
            value = fields[name]
            self.edits[name].setText(
                "" if value is None or (name == "warm_up" and not value) else f"{value:.10g}"
            )
        if profile.sweep:
            edit = self.edits["sweep_slots" if profile.sweep == "slots" else "sweep_rates"]
            edit.setText(", ".join(f"{value:g}" for value in profile.sweep_values))
        if profile.has_thresholds:
            self.show_more.setChecked(True)

    def _applies(self, name: str) -> bool:
        models, shape = _FIELDS[name].models if name in _FIELDS else "", self.shape.currentData()
        if (name == "peak" and shape == "constant") or (name == "steps" and shape != "steps"):
            return False
        return not models or self.model.currentData() in models.split()

    def _suggest(self) -> None:
        model, duration = self.model.currentData(), self.edits["duration"]
        if not duration.isModified():
            duration.setText("30s" if model in ("open", "closed") else "3s")
        if not self.edits["slots"].isModified():
            self.edits["slots"].setText("10" if model == "closed" else "")

    def _refresh(self) -> None:
        for name in _FIELDS:
            self._form.setRowVisible(self._entries[name], self._applies(name))
        self._form.setRowVisible(self._shape_entry, self.model.currentData() == "open")
        if isinstance(caption := self._form.labelForField(self._entries["duration"]), QLabel):
            sweeps = self.model.currentData() in ("slots", "rate")
            caption.setText("Each step" if sweeps else "Duration")
        self._model_entry.explain(_MODEL_HELP[self.model.currentData()])
        is_closed = self.model.currentData() == "closed"
        self._entries["slots"].explain("" if is_closed else _FIELDS["slots"].help)
        style_plot(self._plot)
        say(self.problem, "")
        for entry in self._entries.values():
            entry.unflag()
        try:
            profile = self.profile()
        except EntryError as error:
            error.entry.flag(sentence(error.cause))
            if not error.entry.isVisibleTo(self):
                self.show_more.setChecked(True)
            return
        except InputError as error:
            say(self.problem, sentence(error), bad=True)
            return
        steps = profile.sweep_values
        x = np.linspace(0, profile.duration * (len(steps) or 1), 400, endpoint=False)
        if steps:
            y = np.array(steps)[(x // profile.duration).astype(int)]
        else:
            y = np.array([profile.rate_at(t) or profile.slots or 0 for t in x])
        self._curve.setData(x, y, pen=pen("blue"))
        self._plot.setRange(
            xRange=(0, x[-1] * 1.06), yRange=(-y.max() * 0.08, y.max() * 1.2), padding=0.02
        )
        self._plot.getAxis("left").setTicks([[(v, f"{v:g}") for v in (0, y.max())]])
        self._legend.set_entries(
            [("requests per second" if profile.peak_rate else "slots", "blue", False)]
        )

    async def _browse(self) -> None:
        for path in await pick_files(self, "A job file, as the mix of requests", ""):
            self.target.setText(str(path))

    async def _open(self) -> None:
        for path in await pick_files(self, "Open a profile", "", "Profiles (*.toml)"):
            self.show_profile(profile_from(read_profile(path)))

    async def _save(self) -> None:
        profile = self.profile()
        for path in await pick_files(
            self, "Save the profile", str(Path.home() / "profile.toml"), save=True
        ):
            save_profile(path, profile)
