"""The Failures, Diagnosis and Events tabs."""

import asyncio
import time
from itertools import islice

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QScrollArea, QWidget

from gui.common.async_dialogs import ask, spawn
from gui.common.widgets import Elided, Gauge, Listing, button, column, holding, label, row
from scheduler.core.states import UNKNOWN
from scheduler.model.wording import counted, duration
from scheduler.session import forecasts
from scheduler.session.actions import Operator
from scheduler.session.job_lists import Finder, Query
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

_DIAGNOSE_EVERY = 2.0
_EVENTS_LISTED = 300
_BARS = 4


class Failures(QWidget):
    show_group = Signal(int)

    def __init__(self, run: Session) -> None:
        super().__init__()
        self.listing = Listing("Failures by cause", ("Jobs", "Kind", "For example"))
        self.retry = button("Retry all of these", lambda: spawn(self._retry()), primary=True)
        self._show = button("Show these jobs", lambda: self.show_group.emit(self._chosen()))
        self._hint = Elided("", "faint")
        self._run, self._finder = run, Finder(run)
        self._groups: list[int] = []
        self.setLayout(
            column(row(self.retry, self._show, (self._hint, 1)), self.listing, spacing=5)
        )

    def refresh(self) -> None:
        groups = {group.cause: group for group in self._run.recorder.failure_groups()}
        # A row keeps its place, so that a selection goes on meaning the same group.
        self._groups = [g for g in dict.fromkeys([*self._groups, *groups]) if g in groups]
        self.listing.set_rows(
            [
                (f"{groups[g].count:,}", groups[g].example.kind, groups[g].example.message)
                for g in self._groups
            ]
        )
        if self._groups and not self.listing.chosen() and (first := self.listing.topLevelItem(0)):
            self.listing.setCurrentItem(first)
        self.retry.setEnabled(bool(groups))
        self._show.setEnabled(bool(groups))
        self._hint.setText("" if groups else "No job has failed.")

    def _chosen(self) -> int:
        return self._groups[next(iter(self.listing.chosen()), 0)]

    async def _retry(self) -> None:
        jobs = await self._finder.find(Query(failure_group=self._chosen()))
        states = self._run.engine.core.jobs.state
        if unknown := sum(states[job] == UNKNOWN for job in jobs.tolist()):
            title = f"{counted(unknown, 'job')} may already have taken effect"
            text = "Sending them again may do their work, and charge for it, a second time."
            if (
                await ask(self.window(), title, text, ["Cancel", "Send again"], escape=0)
                == "Cancel"
            ):
                return
        await Operator(self._run).retry(jobs.tolist())
        self.refresh()


class DiagnosisTab(QScrollArea):
    def __init__(self, run: Session) -> None:
        super().__init__()
        self.summary, self._advice = label("", "heading", wrap=True), label(wrap=True)
        self._bars = [[Gauge() for _ in range(_BARS)] for _ in range(3)]
        titles = ("Jobs at once", "What held starts back", "Where attempts spent their time")
        parts = [
            (column(label(title, "faint"), *bars, None, spacing=3), 1)
            for title, bars in zip(titles, self._bars, strict=True)
        ]
        layout = column(self.summary, self._advice, (row(*parts, spacing=14), 1), margin=12)
        self.setWidget(holding(layout, "card"))
        self.setWidgetResizable(True)
        self._run = run
        self._working: asyncio.Task[None] | None = None
        self._next_at = 0.0

    def refresh(self) -> None:
        if monotonic() > self._next_at and (self._working is None or self._working.done()):
            self._next_at = monotonic() + _DIAGNOSE_EVERY
            self._working = spawn(self._diagnose())

    def stop(self) -> None:
        if self._working is not None:
            self._working.cancel()

    async def _diagnose(self) -> None:
        found = await forecasts.diagnosis(self._run)
        self.summary.setText(found.summary)
        self._advice.setText(found.advice)
        at_once = {
            "open, at most": float(found.most_open),
            "open, on average": found.mean_open,
            "really being served": found.effective_parallelism,
        }
        uses: list[list[tuple[float, float, str]]] = [
            [
                (value, found.most_open * 1.04, f"{value:.3g} {name}")
                for name, value in at_once.items()
            ]
        ]
        for seconds in (found.held_back_by, found.time_in_phases):
            total = sum(seconds.values()) or 1
            largest = sorted(seconds.items(), key=lambda pair: -pair[1])
            uses.append(
                [(s, total * 1.04, f"{s / total:.0%} {name}, {duration(s)}") for name, s in largest]
            )
        for bars, shown in zip(self._bars, uses, strict=True):
            for index, bar in enumerate(bars):
                bar.setVisible(index < len(shown))
                if index < len(shown):
                    bar.show_use(*shown[index])


class Events(Listing):
    def __init__(self, run: Session) -> None:
        super().__init__("Events", ("Time", "By", "What"))
        self._run = run

    def refresh(self) -> None:
        latest = islice(reversed(self._run.recorder.events), _EVENTS_LISTED)
        self.set_rows(
            [(time.strftime("%H:%M:%S", time.localtime(e.time)), e.kind, e.text) for e in latest]
        )
