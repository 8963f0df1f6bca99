"""The Failures and Events tabs."""

from itertools import islice

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots.rails import clock_time
from gui.common.widgets import Elided, Listing, button, column, row
from scheduler.api import queries
from scheduler.api.answers import FailureCount
from scheduler.model.events import Event

_EVENTS_LISTED = 300
_WHO = {"operator": "You", "system": "Sluiceway"}


class Failures(QWidget):
    """The failed jobs by cause, each of which can be retried in one go."""

    show_group = Signal(int, str)
    asked = Signal(str)  # a command for the chosen group

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.listing = Listing("Failures by cause", ("Jobs", "Kind", "For example"))
        self.retry = button(
            "Retry all of these", lambda: self.asked.emit("retry_group"), primary=True
        )
        self.correct = button("Load a corrected file…", lambda: self.asked.emit("correct_group"))
        self._show = button("Show these jobs", self._show_jobs)
        self._hint = Elided("", "faint")
        self._run, self._fetcher = run, Fetcher(self._fetch)
        self._groups: list[FailureCount] = []
        self._show_groups([])
        self.setLayout(
            column(
                row(self.retry, self._show, self.correct, (self._hint, 1)), self.listing, spacing=5
            )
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
        self.correct.setVisible(bool(groups) and self._run.snapshot.has_files)
        self._hint.setText("" if groups else "No job has failed.")

    def _show_jobs(self) -> None:
        self.show_group.emit(self.chosen().group, self.chosen().example)

    def chosen(self) -> FailureCount:
        return self._groups[next(iter(self.listing.chosen()), 0)]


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
