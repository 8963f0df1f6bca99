"""A profile drawn over time, with how long it takes and how much it sends."""

from PySide6.QtWidgets import QFrame

from gui.common.graphs import make_plot, pen, pg, style_plot
from gui.common.theme import theme
from gui.common.widgets import Elided, column, label, row, tip
from scheduler.model.load_profile import Profile
from scheduler.model.load_stages import Leg, short_time
from scheduler.model.load_wording import amount, load_in_words
from scheduler.model.wording import counted

_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)
_MOST_TICKS = 5


class LoadCurve(QFrame):
    """It is empty while the load cannot be read."""

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.totals, self._unit = Elided("", "strong"), label("", "faint")
        self.plot, self.curve = make_plot("The load over time"), pg.PlotCurveItem(antialias=True)
        self.plot.addItem(self.curve)
        self.plot.setMinimumHeight(60)
        self.plot.showGrid(y=False)  # With a grid, a low plot drops its labels.
        heading = row((self.totals, 1), self._unit)
        self.setLayout(column(heading, (self.plot, 1), margin=8, spacing=2))
        theme.changed.connect(self._paint)
        self._paint()

    def show_profile(self, profile: Profile | None) -> None:
        self.totals.setText(totals_of(profile) if profile else "Complete the load to see it here.")
        self.totals.setToolTip(tip(self.totals.text()))
        if profile is None:
            self.curve.setData([], [])
            return
        times, loads = [0.0], [0.0]
        for leg in _legs_of(profile):
            times += [times[-1], times[-1] + leg.duration]
            loads += [leg.first, leg.last]
        end, top = times[-1], max(loads)
        self.curve.setData([*times, end], [*loads, 0.0])
        self.plot.setRange(xRange=(0, end * 1.06), yRange=(-top * 0.1, top * 1.15), padding=0)
        step = next((each for each in _TIME_STEPS if end / each <= _MOST_TICKS), end / 2)
        marks = [step * n for n in range(1, int(end / step) + 1)] or [end]
        self.plot.getAxis("bottom").setTicks([[(at, short_time(at)) for at in marks]])
        self.plot.getAxis("left").setTicks([[(load, amount(load)) for load in (0, top)]])
        self._unit.setText("per second" if profile.is_open else "slots")

    def _paint(self) -> None:
        style_plot(self.plot)
        self.curve.setPen(pen("blue", bold=True))
        self.curve.setFillLevel(0)
        self.curve.setBrush(theme["tint"])


def totals_of(profile: Profile) -> str:
    """How many requests slots make depends on the server."""
    time = short_time(profile.total_duration)
    if profile.sweep == "slots":
        time = f"{time} or more"
    if not profile.is_open:
        return f"{time} · up to {load_in_words(profile.peak_load, False)}"
    count = sum((leg.first + leg.last) / 2 * leg.duration for leg in _legs_of(profile))
    return f"{time} · about {counted(round(count), 'request')}"


def _legs_of(profile: Profile) -> list[Leg]:
    """With the warm-ups."""
    legs: list[Leg] = []
    for leg in profile.legs():
        if profile.warm_up and (profile.sweep or not legs):
            legs.append(Leg(leg.stage, profile.warm_up, leg.first, leg.first))
        legs.append(leg)
    return legs
