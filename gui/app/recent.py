"""Recent runs: reopen one, compare two, delete old ones."""

import asyncio
import time
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QAbstractItemView, QWidget

from gui.app.preferences import Preferences
from gui.common.async_dialogs import FormDialog, ask, shown, spawn
from gui.common.widgets import Listing, button, column, label, row
from scheduler.analysis.report import comparison
from scheduler.analysis.study import speed_up
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.wording import counted
from scheduler.session.studies import study_file
from scheduler.store.file import remove_run
from scheduler.store.recent import RecentRun, recent_runs


class RecentRuns(QWidget):
    chosen = Signal(Path)

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self.runs: list[RecentRun] = []
        self._preferences = preferences
        self.listing = Listing("Recent runs", ("Run", "Last used", "Jobs", "Size", "State"))
        self.listing.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.open = button("Open", self._open)
        self._compare = button("Compare two", lambda: spawn(self._show_comparison()))
        self.delete = button("Delete…", lambda: spawn(self._delete()))
        heading = row(label("Recent runs", "heading"), None, self.delete, self._compare, self.open)
        self.setLayout(column(heading, self.listing))
        self.listing.itemSelectionChanged.connect(self._enable)
        self.listing.itemActivated.connect(self._open)

    async def reload(self) -> None:
        self.runs = await asyncio.to_thread(recent_runs, list(map(Path, self._preferences.recent)))
        self.listing.set_rows([_cells(run) for run in self.runs])
        if first := self.listing.topLevelItem(
            next((n for n, r in enumerate(self.runs) if r.left), 0)
        ):
            self.listing.setCurrentItem(first)
        self._enable()

    def _selected(self) -> list[RecentRun]:
        return [self.runs[index] for index in self.listing.chosen() if index < len(self.runs)]

    def _enable(self) -> None:
        runs = self._selected()
        self.open.setEnabled(len(runs) == 1)
        self.open.setText("Resume" if len(runs) == 1 and runs[0].left else "Open")
        self._compare.setEnabled(len(runs) == 2)
        self.delete.setEnabled(bool(runs))

    def _open(self) -> None:
        for run in self._selected()[:1]:
            self.chosen.emit(run.path)

    async def _delete(self) -> None:
        runs = self._selected()
        text = "Their replies are lost, unless you have exported them."
        if (
            await ask(self, f"Delete {counted(len(runs), 'run')}?", text, ["Delete", "Cancel"])
            == "Delete"
        ):
            try:
                for run in runs:
                    remove_run(run.path)
            except OSError as error:
                raise InputError(f"{run.path}: {describe_os_error(error)}") from None
            finally:
                await self.reload()

    async def _show_comparison(self) -> None:
        studies = [
            await asyncio.to_thread(study_file, run.path) for run in reversed(self._selected())
        ]
        dialog, table = (
            FormDialog(self, "Two runs", None),
            Listing("Comparison", ("", "Earlier", "Later")),
        )
        table.set_rows([["Run", *(each.title for each in studies)], *comparison(studies)])
        ratio = speed_up(*studies)
        text = f"The later run did {ratio:.2f} times the jobs per second." if ratio else ""
        dialog.lay_out(column(label(text, "heading"), table))
        dialog.resize(760, 440)
        await shown(dialog)


def _cells(run: RecentRun) -> list[str]:
    state = f"Unfinished: {run.left:,} left" if run.left else "Finished"
    state += f", {run.failed:,} failed" if run.failed else ""
    when = time.strftime("%d %b %H:%M", time.localtime(run.modified))
    return [run.title, when, f"{run.total:,}", f"{run.size / 1e6:,.1f} MB", state]
