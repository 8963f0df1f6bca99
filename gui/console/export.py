"""Saving results, failures or a report."""

import os
from pathlib import Path

from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import FormDialog, ask, pick_files, spawn
from gui.common.entries import Entry, EntryError, entries
from gui.common.open_run import OpenRun
from gui.common.widgets import button, choice, choose, line, row
from scheduler.api.answers import Source
from scheduler.api.commands import ExportResults
from scheduler.model.exporting import Export

_KINDS = {
    "xlsx": ("Excel workbook: your rows, with the results beside them", "-results.xlsx"),
    "csv": ("CSV: your rows, with the results beside them", "-results.csv"),
    "jsonl": ("JSON Lines: every reply, whole", "-results.jsonl"),
    "openai-batch": ("OpenAI batch output", "-batch-output.jsonl"),
    "failures": ("Failures alone, as jobs to run again", "-failures.jsonl"),
    "html": ("Report: plots, diagnosis and an audit of the limits", "-report.html"),
}


class ExportDialog(FormDialog):
    """Asks what to export and where. Afterwards `notes` holds what the user should be told."""

    def __init__(
        self, parent: QWidget, run: OpenRun, sources: list[Source], folder: str, kind: str = ""
    ) -> None:
        super().__init__(parent, "Export", "Export")
        self._run, self._confirmed = run, Path()
        self.notes: list[str] = []
        first = sources[0].path if sources else None
        self._stem = first.with_suffix("") if first else Path(folder or Path.home(), "sluiceway")
        self.kind = choice("What to export", [(name, text) for name, (text, _) in _KINDS.items()])
        is_table = any(source.format in ("csv", "tsv", "xlsx") for source in sources)
        choose(self.kind, kind or ("xlsx" if is_table else "jsonl"))
        self.path = line("File")
        self.picks = line("Extra columns")
        where = row((self.path, 1), button("Browse…", lambda: spawn(self._browse())))
        picks_help = (
            "Optional. Fields of JSON replies, or headers, with commas between, "
            "as in data.id, total, header:ETag."
        )
        self.lay_out(
            entries(
                ("&What", Entry(self.kind)),
                ("&File", Entry(self.path, among=where)),
                ("&Extra columns", Entry(self.picks, picks_help)),
            )
        )
        self.kind.currentIndexChanged.connect(self._suggest)
        self._suggest()
        self.setMinimumWidth(640)

    async def apply(self) -> None:
        if not (name := self.path.text().strip()):
            raise EntryError(self.path, "enter the name of a file")
        path, kind = Path(os.path.expanduser(name)), self.kind.currentData()
        by_name = path.suffix.lower() in (".xlsx", ".csv", ".tsv", ".html", ".jsonl")
        kind = "" if by_name and kind not in ("openai-batch", "failures") else kind
        picks = [part.strip() for part in self.picks.text().split(",") if part.strip()]
        export = Export(path, kind, picks)
        if os.path.isfile(path) and path != self._confirmed:
            answer = await ask(
                self, f"{path.name} already exists", "Replace it?", ["Replace", "Cancel"]
            )
            if answer != "Replace":
                raise EntryError(self.path, "choose another name")
        self.notes = (await self._run.apply(ExportResults(export))).notes

    def _suggest(self) -> None:
        self.path.setText(f"{self._stem}{_KINDS[self.kind.currentData()][1]}")

    async def _browse(self) -> None:
        for path in await pick_files(self, "Export to", self.path.text(), save=True):
            self._confirmed = path
            self.path.setText(str(path))
