"""The job table's filters. Each one that is active can be seen, and taken off with a click."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots.rails import clock_time
from gui.common.widgets import chip, holding, line, row, tip
from scheduler.api.queries import CountJobs
from scheduler.api.selections import Filter, Show

_STATES: dict[Show, str] = {
    "all": "All",
    "running": "Running",
    "waiting": "Waiting",
    "succeeded": "Done",
    "failed": "Failed",
    "unknown": "Unknown",
    "cancelled": "Cancelled",
    "flagged": "Flagged",
}
_ONLY_IF_ANY = ("unknown", "cancelled", "flagged")
_EXPLAINED = {
    "unknown": "Cut off in flight, so they may or may not have taken effect",
    "flagged": "Answers that are empty, cut short, filtered or refused",
}
_NO_FILTER: dict[str, dict[str, Any]] = {
    "lane": {"lane": None},
    "during": {"during": None},
    "failure_group": {"failure_group": None},
    "sort": {"sort": "", "descending": False},
}
_COUNT_EVERY = 0.5
_LONGEST_CHIP = 40


class Filters(QObject):
    """Holds the table's `query`. Its owner finds places for its two rows."""

    changed = Signal()

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.query = Filter()
        self.states = {
            show: chip(name, partial(self.ask, show=show)) for show, name in _STATES.items()
        }
        self.active = {name: chip("", partial(self.ask, **off)) for name, off in _NO_FILTER.items()}
        self.search = line("Search", "Search")
        self.search.setToolTip("In ids, lanes, requests and the cells of rows. Enter selects all.")
        self.search.setClearButtonEnabled(True)
        self.search.setProperty("role", "limit")
        self.search.setFixedWidth(self.search.fontMetrics().horizontalAdvance("x") * 18)
        self.main_row = holding(row(None, *self.states.values(), self.search, spacing=4))
        self.active_row = holding(row(*self.active.values(), None, spacing=4))
        self._run, self._failure = run, ""
        self._counter = Fetcher(self._fetch_counts, _COUNT_EVERY)
        for show, text in _EXPLAINED.items():
            self.states[show].setToolTip(text)  # type: ignore[index]
        self.search.textChanged.connect(lambda text: self.ask(search=text.strip()))
        self._show_query()

    @property
    def has_active(self) -> bool:
        return any(not each.isHidden() for each in self.active.values())

    def ask(self, **changes: object) -> None:
        before, self.query = self.query, replace(self.query, **changes)
        self._show_query()
        if self.query != before:
            self._counter.stop()
            self.refresh()
            self.changed.emit()

    def reset(self, **changes: object) -> None:
        self.search.clear()
        self.query = replace(self.query, lane=None, during=None, failure_group=None, show="all")
        self.ask(sort="", descending=False, **changes)
        self.changed.emit()

    def show_failure(self, group: int, words: str) -> None:
        self._failure = words
        self.reset(failure_group=group)

    def refresh(self) -> None:
        if replace(self.query, show="all", sort="", descending=False) != Filter():
            self._counter.start()
            return
        now = self._run.snapshot
        counts = {show: getattr(now.counts, show, 0) for show in _STATES}
        self._show_counts(
            counts | {"all": now.counts.total, "running": now.counts.active, "flagged": now.flagged}
        )

    def stop(self) -> None:
        self._counter.close()

    async def _fetch_counts(self) -> None:
        others = replace(self.query, show="all", sort="none", descending=False)
        self._show_counts(await self._run.query(CountJobs(others)))

    def _show_counts(self, counts: Mapping[Show, int]) -> None:
        for show, button in self.states.items():
            button.setVisible(bool(counts[show]) or show not in _ONLY_IF_ANY or button.isChecked())
            if (text := f"{_STATES[show]} {counts[show]:,}") != button.text():
                button.setText(text)
                # It never shrinks, or the chips would shift as the counts change.
                button.setMinimumWidth(max(button.minimumWidth(), button.sizeHint().width()))

    def _show_query(self) -> None:
        query = self.query
        for show, button in self.states.items():
            button.setChecked(show == query.show)
        texts = {
            "lane": query.lane is not None and f"Lane: {query.lane}",
            "during": query.during and "In flight " + " to ".join(map(clock_time, query.during)),
            "failure_group": query.failure_group is not None and f"Failed with: {self._failure}",
            "sort": query.sort and f"Sorted by {query.sort}",
        }
        for name, button in self.active.items():
            text = " ".join((texts[name] or "").split())
            short = text if len(text) <= _LONGEST_CHIP else f"{text[:_LONGEST_CHIP]}…"
            button.setText(f"{short.replace('&', '&&')}  ✕")
            button.setToolTip(tip(f"{text}\nClick to take this filter off."))
            button.setChecked(True)
            button.setVisible(bool(text))
