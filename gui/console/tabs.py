"""The Failures, Diagnosis and Events tabs."""

from itertools import islice

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QScrollArea, QTreeWidgetItem, QWidget

from gui.common.async_dialogs import spawn
from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots.rails import clock_time
from gui.common.widgets import Elided, Gauge, Listing, button, column, holding, label, row, say
from gui.console.holdups import describe_holdups
from gui.console.retrying import agrees_to_resend
from scheduler.api import queries
from scheduler.api.answers import FailureCount
from scheduler.api.commands import Retry
from scheduler.api.selections import Filter
from scheduler.model.events import Event
from scheduler.model.wording import duration

_DIAGNOSE_EVERY = 2.0
_EVENTS_LISTED = 300
_BARS = 4
_POINTS_SEARCHED = 1200
_WHO = {"operator": "You", "system": "Sluiceway"}


class Failures(QWidget):
    """The failed jobs by cause, each of which can be retried in one go."""

    show_group = Signal(int, str)

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.listing = Listing("Failures by cause", ("Jobs", "Kind", "For example"))
        self.retry = button("Retry all of these", lambda: spawn(self._retry()), primary=True)
        self._show = button("Show these jobs", self._show_jobs)
        self._hint = Elided("", "faint")
        self._run, self._fetcher = run, Fetcher(self._fetch)
        self._groups: list[FailureCount] = []
        self._show_groups([])
        self.setLayout(
            column(row(self.retry, self._show, (self._hint, 1)), self.listing, spacing=5)
        )

    def refresh(self) -> None:
        self._fetcher.start()

    def stop(self) -> None:
        self._fetcher.stop()

    async def _fetch(self) -> None:
        self._show_groups(await self._run.query(queries.Failures()))

    def _show_groups(self, groups: list[FailureCount]) -> None:
        # A row keeps its place, so that a selection goes on meaning the same group.
        places = {each.group: place for place, each in enumerate(self._groups)}
        self._groups = sorted(groups, key=lambda each: places.get(each.group, len(places)))
        self.listing.set_rows([(f"{g.jobs:,}", g.kind, g.example) for g in self._groups])
        if groups and not self.listing.chosen() and (first := self.listing.topLevelItem(0)):
            self.listing.setCurrentItem(first)
        self.retry.setEnabled(bool(groups))
        self._show.setEnabled(bool(groups))
        self._hint.setText("" if groups else "No job has failed.")

    def _show_jobs(self) -> None:
        self.show_group.emit(self._chosen().group, self._chosen().example)

    def _chosen(self) -> FailureCount:
        return self._groups[next(iter(self.listing.chosen()), 0)]

    async def _retry(self) -> None:
        chosen = self._chosen()
        if not await agrees_to_resend(self.window(), chosen.unknown):
            return
        # One that has become unknown since the user looked is not sent without a warning.
        jobs = Filter("all" if chosen.unknown else "failed", failure_group=chosen.group)
        await self._run.apply(Retry(jobs))


class DiagnosisTab(QScrollArea):
    """What limits the run, with the evidence."""

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.summary, self._advice = label("", "heading", wrap=True), label(wrap=True)
        self._bars = [[Gauge() for _ in range(_BARS)] for _ in range(3)]
        titles = ("Jobs at once", "What jobs waited for", "Where attempts spent their time")
        parts = [
            (column(label(title, "faint"), *bars, None, spacing=3), 1)
            for title, bars in zip(titles, self._bars, strict=True)
        ]
        self.holdups, bars = label(wrap=True), row(*parts, spacing=14)
        layout = column(self.summary, self._advice, self.holdups, (bars, 1), margin=12)
        self.setWidget(holding(layout, "card"))
        self.setWidgetResizable(True)
        self._run = run
        self._fetcher = Fetcher(self._diagnose, _DIAGNOSE_EVERY)

    def refresh(self) -> None:
        self._fetcher.start()

    def stop(self) -> None:
        self._fetcher.stop()

    async def _diagnose(self) -> None:
        found = await self._run.query(queries.Diagnose())
        self.summary.setText(found.summary)
        self._advice.setText(found.advice)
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


class Events(Listing):
    """The run's log, the latest first."""

    picked = Signal(float)  # the time of an event

    def __init__(self, run: OpenRun) -> None:
        super().__init__("Events", ("Time", "By", "What (double-click to see it in the plots)"))
        self._run = run
        self._listed: list[Event] = []
        self.itemActivated.connect(self._pick)

    def refresh(self) -> None:
        self._listed = list(islice(reversed(self._run.events), _EVENTS_LISTED))
        self.set_rows([(clock_time(e.time), _WHO[e.kind], e.text) for e in self._listed])

    def _pick(self, item: QTreeWidgetItem) -> None:
        self.picked.emit(self._listed[self.indexOfTopLevelItem(item)].time)
