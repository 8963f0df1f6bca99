"""Asking for keys. They go to the system keyring, or stay in memory."""

from PySide6.QtWidgets import QLineEdit, QWidget

from gui.common.async_dialogs import FormDialog, shown
from gui.common.open_run import OpenRun
from gui.common.widgets import column, form, label, line
from scheduler.api.answers import Key
from scheduler.api.commands import SetKeys
from scheduler.api.queries import KeysNeeded


async def ask_for_keys(parent: QWidget, run: OpenRun, names: list[str] | None = None) -> bool:
    """By default, for all that the run uses. False if the user cancels."""
    return bool(await shown(Keys(parent, run, await run.query(KeysNeeded(names)))))


class Keys(FormDialog):
    """A field for each key. One that is left empty keeps its value."""

    def __init__(self, parent: QWidget, run: OpenRun, keys: list[Key]) -> None:
        super().__init__(parent, "Keys", "Use these" if keys else None)
        self._run, rows = run, form()
        self.edits: dict[str, QLineEdit] = {}
        for key in keys:
            edit = self.edits[key.name] = line(key.name, "unchanged" if key.is_set else "needed")
            edit.setEchoMode(QLineEdit.EchoMode.Password)
            rows.addRow(label(key.purpose), edit)
        text = "Keys are never stored in a run. They go to the system keyring, or stay in memory."
        if any(key.was_typed for key in keys):
            text += " For a header, type its whole value, with any “Bearer”."
        if not keys:
            text = "This run uses no keys. Give one as a header in a lane's settings."
        self.lay_out(column(label(text, wrap=True), rows))
        self.setMinimumWidth(520)

    async def apply(self) -> None:
        typed = {name: edit.text() for name, edit in self.edits.items() if edit.text().strip()}
        await self._run.apply(SetKeys(typed))
