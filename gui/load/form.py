"""The target and the profile of a load test, with the profile drawn as a curve."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PySide6.QtWidgets import QCheckBox, QComboBox, QLabel, QLineEdit, QWidget

from gui.common.async_dialogs import pick_files, sentence, spawn
from gui.common.graphs import Legend, make_plot, pen, pg, style_plot
from gui.common.theme import theme
from gui.common.widgets import (
    button,
    choice,
    choose,
    column,
    form,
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

_MODELS = {
    "open": "Arrivals at a rate",
    "closed": "A number of slots",
    "slots": "Sweep of slots",
    "rate": "Sweep of rates",
}
# Each with its title, first text, hint, and the models that it belongs to.
_FIELDS = {
    "rate": ("Per second", "20", "", "open"),
    "peak": ("Peak", "100", "", "open"),
    "steps": ("Steps", "5", "", "open"),
    "slots": ("Slots", "", "no limit", "open closed"),
    "sweep_slots": ("Slots", "1, 2, 4, 6, 8, 12, 16, 24", "", "slots"),
    "sweep_rates": ("Per second", "25, 50, 100, 200, 400", "", "rate"),
    "duration": ("Duration", "30s", "", ""),
    "p95_under": ("p95 under", "", "optional: 200ms", ""),
    "errors_under": ("Errors under", "", "optional: 1%", ""),
}
_MORE = {
    "warm_up": ("Warm-up", "none"),
    "timeout": ("Timeout", "60s"),
    "seed": ("Seed", "1"),
    "max_open": ("Abort at open", "10000"),
    "max_errors": ("Abort at errors", "50%"),
}


class LoadForm(QWidget):
    """The target and the profile of a load test. It shows only the fields that apply."""

    def __init__(self) -> None:
        super().__init__()
        self.target = line("URL or job file", "http://127.0.0.1:8000/")
        self.model = choice("Model", _MODELS.items())
        self.shape = choice("Shape", [(name, name.capitalize()) for name in SHAPES])
        self.http = choice(
            "HTTP version", [("auto", "Automatic"), ("1.1", "HTTP/1.1"), ("2", "HTTP/2")]
        )
        self.poisson, self.reuse = QCheckBox("Poisson"), QCheckBox("Reuse connections")
        self.reuse.setChecked(True)
        self.headers = text_area("Headers", "Name: value", 2)
        self.edits = {
            name: line(title, hint, text) for name, (title, text, hint, _) in _FIELDS.items()
        }
        self.edits |= {name: line(title, hint) for name, (title, hint) in _MORE.items()}
        self._shape_row = row((self.shape, 1), self.poisson)
        self._form = form(
            (
                "Target",
                row((self.target, 1), button("File…", lambda: spawn(self._browse())), spacing=4),
            ),
            ("Model", self.model),
            ("Shape", self._shape_row),
            *((title, self.edits[name]) for name, (title, *_) in _FIELDS.items()),
        )
        extra = form(
            *((title, self.edits[name]) for name, (title, _) in _MORE.items()),
            ("HTTP", self.http),
            ("Headers", self.headers),
        )
        files = row(
            button("Open a profile…", lambda: spawn(self._open())),
            button("Save it…", lambda: spawn(self._save())),
        )
        more, show_more = holding(column(extra, self.reuse, files)), QCheckBox("More options")
        more.hide()
        show_more.toggled.connect(more.setVisible)
        self.problem, self._legend = label(wrap=True), Legend("Profile")
        self._plot, self._curve = make_plot("Profile plot"), pg.PlotCurveItem()
        self._plot.addItem(self._curve)
        self._plot.setFixedHeight(110)
        preview = holding(column(self._legend, self._plot, margin=5, spacing=0), "card")
        self.setLayout(column(self._form, self.problem, preview, show_more, more, None))
        for edit in self.findChildren(QLineEdit):
            edit.textChanged.connect(self._refresh)
        for box in self.findChildren(QComboBox):
            box.currentIndexChanged.connect(self._refresh)
        self.model.activated.connect(self._suggest)
        theme.changed.connect(self._refresh)
        self._refresh()

    def profile(self) -> Profile:
        texts = {
            name: edit.text().strip() for name, edit in self.edits.items() if self._applies(name)
        }
        fields = parse_fields({name: text for name, text in texts.items() if text})
        if self.model.currentData() == "open":
            fields |= {"shape": self.shape.currentData(), "poisson": self.poisson.isChecked()}
        return profile_from(
            fields | {"http": self.http.currentData(), "reuse": self.reuse.isChecked()}
        )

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

    def _applies(self, name: str) -> bool:
        models, shape = _FIELDS[name][3] if name in _FIELDS else "", self.shape.currentData()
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
            self._form.setRowVisible(self.edits[name], self._applies(name))
        self._form.setRowVisible(self._shape_row, self.model.currentData() == "open")
        if isinstance(caption := self._form.labelForField(self.edits["duration"]), QLabel):
            sweeps = self.model.currentData() in ("slots", "rate")
            caption.setText("Each step" if sweeps else "Duration")
        style_plot(self._plot)
        try:
            profile = self.profile()
        except InputError as error:
            say(self.problem, sentence(error), bad=True)
            return
        say(self.problem, "")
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
            [(f"{'per second' if profile.peak_rate else 'slots'}, by seconds", "blue", False)]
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
