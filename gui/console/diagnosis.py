"""The Diagnosis tab."""

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QScrollArea, QWidget

from gui.common.async_dialogs import spawn
from gui.common.graphs import Legend, make_plot, pen, pg, style_plot
from gui.common.open_run import Fetcher, OpenRun
from gui.common.theme import theme
from gui.common.widgets import Gauge, button, column, holding, label, row, say
from gui.console.holdups import describe_holdups
from scheduler.api import queries
from scheduler.api.commands import SetLimits
from scheduler.model.diagnosis import Diagnosis
from scheduler.model.wording import counted, duration

_DIAGNOSE_EVERY = 2.0
_BARS = 4
_POINTS_SEARCHED = 1200
_ABOUT_SLOTS = ("unknown", "slots", "serialized", "client")
_FIND_OUT = "Try 1, 2, 4, … slots on the run's own jobs, within your limits, and compare."


class ProbePlot(QWidget):
    """Throughput against slots, beside what a server with room for all would give."""

    def __init__(self) -> None:
        super().__init__()
        self._legend, self.plot = (
            Legend("Jobs/s by slots"),
            make_plot("Throughput by slots"),
        )
        self._found = Diagnosis()
        self.plot.setMinimumHeight(96)
        self.setLayout(column(self._legend, (self.plot, 1), spacing=0))
        theme.changed.connect(self._draw)

    def show_probe(self, found: Diagnosis) -> None:
        is_new = (found.probe, found.slots_enough) != (self._found.probe, self._found.slots_enough)
        self._found = found
        self.setVisible(bool(found.probe))
        if is_new:
            self._draw()

    def _draw(self) -> None:
        plot, points = self.plot, sorted(self._found.probe, key=lambda point: point.slots)
        plot.clear()
        style_plot(plot)
        if not points:
            return
        x, y, error = np.array([(each.slots, each.per_second, each.error) for each in points]).T
        one = float(np.mean(y[x == x[0]]) / x[0])
        plot.plot([0, x[-1]], [0, x[-1] * one], pen=pen("faint", dashed=True), antialias=True)
        plot.addItem(pg.ErrorBarItem(x=x, y=y, height=4 * error, pen=pen("blue")))
        dots = {"symbol": "o", "symbolSize": 7, "symbolBrush": theme["blue"], "symbolPen": None}
        plot.plot(x, y, pen=pen("blue"), antialias=True, **dots)
        entries = [("no queue", "faint", True)]
        if enough := self._found.slots_enough:
            plot.addItem(pg.InfiniteLine(enough, pen=pen("green", dashed=True)))
            entries.append(("enough", "green", True))
        plot.getAxis("bottom").setTicks(
            [[(slots, f"{slots:g}") for slots in x if slots > x[-1] / 24]]
        )
        plot.setRange(xRange=(0, x[-1] * 1.04), yRange=(0, (y + 2 * error).max() * 1.1), padding=0)
        self._legend.set_entries(entries)


class DiagnosisTab(QScrollArea):
    """What limits the run, with the evidence."""

    asked = Signal(str, object)  # a command, and a lane's name or None

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.summary, self._advice = label("", "heading", wrap=True), label(wrap=True)
        self._bars = [[Gauge() for _ in range(_BARS)] for _ in range(3)]
        titles = ("Jobs at once", "What jobs waited for", "Where attempts spent their time")
        parts = [
            (column(label(title, "faint"), *bars, None, spacing=3), 1)
            for title, bars in zip(titles, self._bars, strict=True)
        ]
        self.find_out = button("Find out", self._find_out)
        self.find_out.setToolTip(_FIND_OUT)
        self.use = button("", self._use_enough_slots, primary=True)
        self.holdups, self.probe = label(wrap=True), ProbePlot()
        for part in (self.find_out, self.use, self.probe):
            part.hide()
        words = column(self.summary, self._advice, row(self.use, self.find_out, None), None)
        verdict = row((words, 3), (self.probe, 2), spacing=14)
        layout = column(verdict, self.holdups, (row(*parts, spacing=14), 1), margin=12)
        self.setWidget(holding(layout, "card"))
        self.setWidgetResizable(True)
        self._run, self._found = run, Diagnosis()
        self.lane: str | None = None  # that is chosen
        self._fetcher = Fetcher(self._diagnose, _DIAGNOSE_EVERY)

    def refresh(self) -> None:
        self._show_buttons()
        self._fetcher.start()

    def stop(self) -> None:
        self._fetcher.stop()

    def _find_out(self) -> None:
        is_going_on = self._run.snapshot.is_finding_out
        self.asked.emit("stop_finding_out" if is_going_on else "find_out", self.lane)

    def _use_enough_slots(self) -> None:
        found = self._found
        spawn(self._run.apply(SetLimits({"slots": found.slots_enough}, found.probed_lane)))

    def _show_buttons(self) -> None:
        now, found = self._run.snapshot, self._found
        is_live = bool(now.counts.waiting) and not self._run.is_gone
        self.find_out.setVisible(is_live and found.limited_by in _ABOUT_SLOTS)
        again = "Find out again" if found.probe else "Find out"
        self.find_out.setText("Stop finding out" if now.is_finding_out else again)
        in_force = [lane.limits.slots for lane in now.lanes if lane.name == found.probed_lane]
        self.use.setVisible(is_live and found.slots_enough not in (None, *in_force))
        self.use.setText(f"Use {counted(found.slots_enough or 0, 'slot')}")

    async def _diagnose(self) -> None:
        self._found = found = await self._run.query(queries.Diagnose())
        self.summary.setText(found.summary)
        self._advice.setText(found.advice)
        self.probe.show_probe(found)
        self._show_buttons()
        whole_run = await self._run.query(queries.Plotted(points=_POINTS_SEARCHED))
        lines = describe_holdups(whole_run.stretches)
        say(self.holdups, "\n".join(["When it was held up:", *lines]) if lines else "")
        at_once = {
            "in flight, at most": float(found.most_open),
            "in flight, on average while any was": found.mean_open,
            "worked on at once by the server": found.effective_parallelism,
        }
        uses: list[list[tuple[float, float, str]]] = [
            [
                (value, found.most_open * 1.04, f"{value:.3g} {name}")
                for name, value in at_once.items()
            ]
        ]
        for seconds in (found.held_back_by, found.time_in_phases):
            total = sum(seconds.values()) or 1
            worth_naming = ((name, s) for name, s in seconds.items() if s >= 0.005 * total)
            largest = sorted(worth_naming, key=lambda pair: -pair[1])
            uses.append(
                [(s, total * 1.04, f"{s / total:.0%} {name}, {duration(s)}") for name, s in largest]
            )
        for bars, shown in zip(self._bars, uses, strict=True):
            for index, bar in enumerate(bars):
                bar.setVisible(index < len(shown))
                if index < len(shown):
                    bar.show_use(*shown[index])
