"""Saving the report of load tests, or a row for each of their requests."""

import os
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import ask, shown
from gui.common.entries import Entry, entries
from gui.common.open_run import OpenRun
from gui.common.saving import SavingDialog
from gui.common.widgets import choice, choose
from scheduler.api import queries
from scheduler.api.commands import ExportResults
from scheduler.model.errors import InputError
from scheduler.model.exporting import FORMAT_OF_SUFFIX, Export
from scheduler.model.load_record import ListedTest

_ROWS = "Each request that was sent, with its time, endpoint, status and latency."
_KINDS = {
    "html": ("Report: verdict, plots and tables", "One file, which opens offline in any browser."),
    "csv": ("CSV: a row for each request", _ROWS),
    "jsonl": ("JSON Lines: a line for each request", _ROWS),
}
_OPEN = "Open the report"
_MOST_NUMBERS = 6


async def export_load_tests(
    parent: QWidget, run: OpenRun, numbers: list[int], folder: str = ""
) -> str:
    """Gives a line that says what was done, or nothing if the user cancelled.

    `numbers` are the tests that are chosen at first, with the baseline first. Empty means all.
    """
    if not (tests := await run.query(queries.LoadTestList())):
        raise InputError("there is no load test to export yet")
    dialog = LoadExportDialog(parent, run, tests, numbers, folder)
    if not await shown(dialog):
        return ""
    receipt, report = dialog.receipt, dialog.report
    notes = "\n\n".join(receipt.notes)
    if report is None:
        if notes:
            await ask(parent, receipt.text, notes, ["OK"])
    elif await ask(parent, receipt.text, notes, [_OPEN, "Close"]) == _OPEN:
        _open(report)
    return receipt.text


def _open(report: Path) -> None:
    if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(report))):
        raise InputError(f"no browser could be started. The report is in {report}")


class LoadExportDialog(SavingDialog):
    """Asks which load tests to export, as what and where, and writes the file."""

    def __init__(
        self, parent: QWidget, run: OpenRun, tests: list[ListedTest], chosen: list[int], folder: str
    ) -> None:
        super().__init__(parent, run, "Export load tests")
        self.report: Path | None = None  # once one has been written
        self._stem = Path(folder or Path.home(), "load")
        every = [each.number for each in tests]
        self._numbers = {"chosen": chosen, "all": every}
        offered = [("all", f"All {len(every):,} tests" if len(every) > 1 else _named(every))]
        if chosen and chosen != every:
            offered.insert(0, ("chosen", _named(chosen)))
        self.kind = choice("What to export", [(name, text) for name, (text, _) in _KINDS.items()])
        self.tests = choice("Tests", offered)
        self.tests.setEnabled(len(offered) > 1)
        self._what = Entry(self.kind)
        fields = entries(
            ("&What", self._what), ("&Tests", Entry(self.tests)), ("&File", self.path_entry)
        )
        self.lay_out(fields, (self.progress, 10))
        self.kind.currentIndexChanged.connect(self._follow_kind)
        self.path.textChanged.connect(self._follow_name)
        self._follow_kind()

    async def apply(self) -> None:
        kind = self.kind.currentData()
        path, numbers = self.chosen_path(f".{kind}").absolute(), self.tests.currentData()
        export = Export(path, load_tests=self._numbers[numbers])
        export.format = FORMAT_OF_SUFFIX.get(path.suffix.lower(), kind)
        await self.write(ExportResults(export))
        self.report = path if export.format == "html" else None

    def _follow_kind(self) -> None:
        """A name of the user's own is kept, with an extension that suits."""
        kind, typed = self.kind.currentData(), self.path.text().strip()
        ending = "-report.html" if kind == "html" else f"-requests.{kind}"
        if not self.suggest(self._stem, ending) and _kind_of(typed) != kind:
            self.path.setText(f"{os.path.splitext(typed)[0]}.{kind}")
        self._what.explain(_KINDS[kind][1])

    def _follow_name(self, name: str) -> None:
        if (kind := _kind_of(name.strip())) in _KINDS:
            blocked = self.kind.blockSignals(True)
            choose(self.kind, kind)
            self.kind.blockSignals(blocked)
            self._what.explain(_KINDS[kind][1])


def _kind_of(name: str) -> str:
    format = FORMAT_OF_SUFFIX.get(os.path.splitext(name)[1].lower(), "")
    return "csv" if format == "tsv" else format


def _named(numbers: list[int]) -> str:
    *others, last = map(str, numbers)
    if len(numbers) > _MOST_NUMBERS:
        return f"The {len(numbers):,} chosen tests"
    return f"Tests {', '.join(others)} and {last}" if others else f"Test {last}"
