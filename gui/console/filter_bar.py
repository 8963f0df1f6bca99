"""The job table's filters. Each one that is active can be seen, and taken off with a click."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QPushButton

from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots.rails import clock_time
from gui.common.widgets import button, chip, holding, line, row, tip
from scheduler.api.queries import CountJobs
from scheduler.api.selections import CellIs, DataColumn, Filter, Show
from scheduler.model.errors import InputError
from scheduler.model.wording import counted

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
    "flagged": "Answers that do not fit, or are empty, cut short, filtered or refused",
}
_NO_FILTER: dict[str, dict[str, Any]] = {
    "lane": {"lane": None},
    "during": {"during": None},
    "failure_group": {"failure_group": None},
    "sort": {"sort": "", "descending": False},
}
_MOST_CELL_FILTERS = 4
_COUNT_EVERY = 0.5
_LONGEST_CHIP = 40


class Filters(QObject):
    """Holds the table's `query`. Its owner finds places for its two rows."""

    changed = Signal()
    asked = Signal(str)  # a command of the menus

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.query = Filter()
        self.states = {
            show: chip(name, partial(self.ask, show=show)) for show, name in _STATES.items()
        }
        self.active = {name: chip("", partial(self.ask, **off)) for name, off in _NO_FILTER.items()}
        self.cells = [chip("", partial(self._take_off, n)) for n in range(_MOST_CELL_FILTERS)]
        self.resend = button("", lambda: self.asked.emit("retry_edited"), primary=True)
        self.search = line("Search", "Search")
        self.search.setToolTip(
            "In ids, cells, answers, errors, lanes and requests. Enter selects all."
        )
        self.search.setClearButtonEnabled(True)
        self.search.setProperty("role", "limit")
        self.search.setFixedWidth(self.search.fontMetrics().horizontalAdvance("x") * 18)
        self.main_row = holding(row(None, *self.states.values(), self.search, spacing=4))
        self.active_row = holding(row(*self._chips, None, self.resend, spacing=4))
        self.show_unsent(0)
        self._run, self._failure = run, ""
        self._counter = Fetcher(self._fetch_counts, _COUNT_EVERY)
        for show, text in _EXPLAINED.items():
            self.states[show].setToolTip(text)  # type: ignore[index]
        self.search.textChanged.connect(lambda text: self.ask(search=text.strip()))
        self._show_query()

    @property
    def has_active(self) -> bool:
        return any(not each.isHidden() for each in (*self._chips, self.resend))

    @property
    def _chips(self) -> list[QPushButton]:
        return [*self.cells, *self.active.values()]

    def add_cell(self, wanted: CellIs) -> None:
        """It takes the place of any for the same column, unless both leave a value out."""
        others = [
            each
            for each in self.query.cells
            if each.column != wanted.column or (each.is_not and wanted.is_not and each != wanted)
        ]
        if len(others) >= _MOST_CELL_FILTERS:
            raise InputError(f"at most {_MOST_CELL_FILTERS} values can be filtered by at once")
        self.ask(cells=(*others, wanted))

    def show_unsent(self, count: int) -> None:
        self.resend.setText(f"Retry {counted(count, 'edited row')}")
        self.resend.setVisible(bool(count))

    def ask(self, **changes: object) -> None:
        before, self.query = self.query, replace(self.query, **changes)
        self._show_query()
        if self.query != before:
            self._counter.stop()
            self.refresh()
            self.changed.emit()

    def reset(self, **changes: object) -> None:
        self.search.clear()
        self.query = replace(
            self.query, lane=None, during=None, failure_group=None, show="all", cells=()
        )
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

    def _take_off(self, place: int) -> None:
        self.ask(cells=self.query.cells[:place] + self.query.cells[place + 1 :])

    async def _fetch_counts(self) -> None:
        others = replace(self.query, show="all", sort="none", descending=False)
        self._show_counts(await self._run.query(CountJobs(others)))

    def _show_counts(self, counts: Mapping[Show, int]) -> None:
        for show, each in self.states.items():
            each.setVisible(bool(counts[show]) or show not in _ONLY_IF_ANY or each.isChecked())
            if (text := f"{_STATES[show]} {counts[show]:,}") != each.text():
                each.setText(text)
                # It never shrinks, or the chips would shift as the counts change.
                each.setMinimumWidth(max(each.minimumWidth(), each.sizeHint().width()))

    def _show_query(self) -> None:
        query = self.query
        by = query.sort.title if isinstance(query.sort, DataColumn) else query.sort
        for show, each in self.states.items():
            each.setChecked(show == query.show)
        texts = {
            "lane": query.lane is not None and f"Lane: {query.lane}",
            "during": query.during and "In flight " + " to ".join(map(clock_time, query.during)),
            "failure_group": query.failure_group is not None and f"Failed with: {self._failure}",
            "sort": by and f"Sorted by {by}",
        }
        for name, each in self.active.items():
            _write_on(each, texts[name] or "")
        for place, each in enumerate(self.cells):
            _write_on(each, _in_words(query.cells[place]) if place < len(query.cells) else "")


def _in_words(wanted: CellIs) -> str:
    verb = "is not" if wanted.is_not else "is"
    return f"{wanted.column.title[:20]} {verb} {wanted.text[:1000] or 'blank'}"


def _write_on(active: QPushButton, words: str) -> None:
    text = " ".join(words.split())
    short = text if len(text) <= _LONGEST_CHIP else f"{text[:_LONGEST_CHIP]}…"
    active.setText(f"{short.replace('&', '&&')}  ✕")
    active.setToolTip(tip(f"{text}\nClick to take this filter off."))
    active.setChecked(True)
    active.setVisible(bool(text))
