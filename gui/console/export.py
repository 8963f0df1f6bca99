"""Saving results, failures or a report."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import FormDialog, ask, pick_files, spawn
from gui.common.open_run import OpenRun
from gui.common.settings_fields import parse_field
from gui.common.widgets import button, choice, choose, form, line, row
from scheduler.api.answers import Source
from scheduler.api.commands import ExportResults
from scheduler.model.errors import InputError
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
        self.picks = line("Fields", "optional: parts of JSON replies, such as data.id, as columns")
        where = row((self.path, 1), button("Browse…", lambda: spawn(self._browse())))
        self.lay_out(form(("&What", self.kind), ("File", where), ("Fi&elds", self.picks)))
        self.kind.currentIndexChanged.connect(self._suggest)
        self._suggest()
        self.setMinimumWidth(640)

    async def apply(self) -> None:
        path, kind = Path(self.path.text().strip()).expanduser(), self.kind.currentData()
        by_name = path.suffix.lower() in (".xlsx", ".csv", ".tsv", ".html", ".jsonl")
        kind = "" if by_name and kind not in ("openai-batch", "failures") else kind
        export = Export(path, kind, parse_field("rates", self.picks.text()) or [])
        if path.is_file() and path != self._confirmed:
            answer = await ask(
                self, f"{path.name} already exists", "Replace it?", ["Replace", "Cancel"]
            )
            if answer != "Replace":
                raise InputError("choose another name")
        self.notes = (await self._run.apply(ExportResults(export))).notes

    def _suggest(self) -> None:
        self.path.setText(f"{self._stem}{_KINDS[self.kind.currentData()][1]}")

    async def _browse(self) -> None:
        for path in await pick_files(self, "Export to", self.path.text(), save=True):
            self._confirmed = path
            self.path.setText(str(path))
