"""Recent runs: reopen one, compare two, delete old ones."""

import asyncio
import time
from pathlib import Path

import shiboken6
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QAbstractItemView, QWidget

from gui.common.async_dialogs import FormDialog, ask, shown, spawn
from gui.common.preferences import Preferences
from gui.common.widgets import Listing, button, column, label, row
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.wording import counted
from scheduler.session.offline import ListedRun, compare, list_runs, remove_run


class RecentRuns(QWidget):
    """The user's runs, with those that are live in some process first."""

    chosen = Signal(Path)

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self.runs: list[ListedRun] = []
        self._preferences = preferences
        self.listing = Listing("Recent runs", ("Run", "Last used", "Holds", "Size", "State"))
        self.listing.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.open = button("Open", self._open)
        self._compare = button("Compare two", lambda: spawn(self._show_comparison()))
        self.delete = button("Delete…", lambda: spawn(self._delete()))
        heading = row(label("Recent runs", "heading"), None, self.delete, self._compare, self.open)
        self.setLayout(column(heading, self.listing))
        self.listing.setMinimumHeight(5 * self.fontMetrics().height())
        self.listing.itemSelectionChanged.connect(self._enable)
        self.listing.itemActivated.connect(self._open)

    async def reload(self) -> None:
        runs = await list_runs(list(map(Path, self._preferences.recent)))
        if not shiboken6.isValid(self):
            return
        is_same_list = [run.saved.path for run in runs] == [run.saved.path for run in self.runs]
        self.runs = runs
        self.listing.set_rows([_cells(run) for run in runs])
        likeliest = next((n for n, run in enumerate(runs) if run.saved.left or run.is_live), 0)
        if not is_same_list and (item := self.listing.topLevelItem(likeliest)):
            self.listing.setCurrentItem(item)
        self._enable()

    def _selected(self) -> list[ListedRun]:
        return [self.runs[index] for index in self.listing.chosen() if index < len(self.runs)]

    def _enable(self) -> None:
        runs = self._selected()
        self.open.setEnabled(len(runs) == 1)
        if len(runs) == 1 and runs[0].is_live:
            self.open.setText("Watch")
        else:
            self.open.setText("Resume" if len(runs) == 1 and runs[0].saved.left else "Open")
        self._compare.setEnabled(len(runs) == 2)
        self.delete.setEnabled(bool(runs) and not any(run.is_live for run in runs))

    def _open(self) -> None:
        for run in self._selected()[:1]:
            self.chosen.emit(run.saved.path)

    async def _delete(self) -> None:
        runs = self._selected()
        text = "Their results are lost, unless you have exported them."
        if (
            await ask(self, f"Delete {counted(len(runs), 'run')}?", text, ["Delete", "Cancel"])
            == "Delete"
        ):
            try:
                for run in runs:
                    remove_run(run.saved.path)
            except OSError as error:
                raise InputError(f"{run.saved.path}: {describe_os_error(error)}") from None
            finally:
                await self.reload()

    async def _show_comparison(self) -> None:
        later, earlier = self._selected()
        found = await asyncio.to_thread(compare, earlier.saved.path, later.saved.path)
        dialog, table = (
            FormDialog(self, "Two runs", None),
            Listing("Comparison", ("", "Earlier", "Later")),
        )
        table.set_rows([["Run", *(study.title for study in found.studies)], *found.rows])
        ratio = found.speed_up
        text = f"The later run did {ratio:.2f} times the jobs per second." if ratio else ""
        dialog.lay_out(column(label(text, "heading"), table))
        dialog.resize(760, 440)
        await shown(dialog)


def _cells(run: ListedRun) -> list[str]:
    state = f"Unfinished: {run.saved.left:,} left" if run.saved.left else "Finished"
    state += f", {run.saved.failed:,} failed" if run.saved.failed else ""
    if run.is_live:  # Its saved counts are behind.
        state = "Live"
    when = time.strftime("%d %b %H:%M", time.localtime(run.saved.modified))
    counts = ((run.saved.total, "job"), (run.saved.load_tests, "load test"))
    holds = ", ".join(counted(count, noun) for count, noun in counts if count) or "Nothing"
    return [run.saved.title, when, holds, f"{run.saved.size / 1e6:,.1f} MB", state]
