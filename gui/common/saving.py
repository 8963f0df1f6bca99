"""What the dialogs that export a run have in common."""

import itertools
import os
from pathlib import Path

from PySide6.QtWidgets import QProgressBar, QWidget

from gui.common.async_dialogs import FormDialog, ask, pick_files, spawn
from gui.common.entries import Entry, EntryError
from gui.common.open_run import OpenRun
from gui.common.widgets import button, line, row, say
from scheduler.api.commands import ExportResults
from scheduler.api.control import Receipt
from scheduler.model.wording import counted


class SavingDialog(FormDialog):
    """A form with the name of a file. It asks before it replaces one, and shows its progress."""

    def __init__(self, parent: QWidget, run: OpenRun, title: str) -> None:
        super().__init__(parent, title, "Export")
        self.receipt = Receipt()
        self.path = line("File")
        where = row((self.path, 1), button("Browse…", lambda: spawn(self._browse())))
        self.path_entry = Entry(self.path, among=where)
        self.progress = QProgressBar(textVisible=False)
        self.progress.hide()
        self.progress.setAccessibleName("Progress of the export")
        self._run, self._confirmed = run, Path()
        self._suggested = self._writing = ""
        run.changed.connect(self._show_progress)
        self.setMinimumWidth(640)

    def suggest(self, stem: Path, ending: str) -> bool:
        """Fill in a name that no file has. False if the user has typed one, which then stays."""
        if self.path.text().strip() not in ("", self._suggested):
            return False
        last, suffix = os.path.splitext(ending)
        copies = (f"-{n}" if n > 1 else "" for n in itertools.count(1))
        names = (f"{stem}{last}{copy}{suffix}" for copy in copies)
        self._suggested = next(name for name in names if not os.path.exists(name))
        self.path.setText(self._suggested)
        return True

    def chosen_path(self, usual_suffix: str) -> Path:
        if not (name := self.path.text().strip()):
            raise EntryError(self.path, "enter the name of a file")
        path = Path(os.path.expanduser(name))
        return path if path.suffix or os.path.exists(path) else Path(f"{path}{usual_suffix}")

    async def write(self, command: ExportResults) -> None:
        path = command.export.path
        if os.path.isfile(path) and path != self._confirmed:
            answer = await ask(
                self, f"{path.name} already exists", "Replace it?", ["Replace", "Cancel"]
            )
            if answer != "Replace":
                raise EntryError(self.path, "choose another name")
        say(self.problem, f"Writing {path.name}…")
        self._writing = path.name
        try:
            self.receipt = await self._run.apply(command)
        finally:
            self._writing = ""
            self.progress.hide()

    def _show_progress(self) -> None:
        if self._writing and (so_far := self._run.snapshot.exporting):
            say(self.problem, f"Writing {self._writing}: {counted(so_far.jobs, 'row')} so far…")
            self.progress.setValue(int(so_far.fraction * 100))
            self.progress.show()

    async def _browse(self) -> None:
        for path in await pick_files(self, "Export to", self.path.text(), save=True):
            self._confirmed = path
            self.path.setText(str(path))
