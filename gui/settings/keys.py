"""Asking for keys. They go to the system keyring, or stay in memory."""

import asyncio
from collections.abc import Sequence

from PySide6.QtWidgets import QLineEdit, QWidget

from gui.common.async_dialogs import FormDialog
from gui.common.widgets import column, form, label, line
from scheduler.config.secrets import OUR_PREFIX, purposes
from scheduler.session.session import Session


async def keep_keys(run: Session, keys: dict[str, str]) -> None:
    secrets = run.engine.secrets
    for name, value in keys.items():
        secrets.set(name, value)
        # Our own names stand for whatever one run was given, so they mean nothing to another.
        if not name.startswith(OUR_PREFIX) and await asyncio.to_thread(secrets.save, name):
            run.engine.note("system", f"The key {name} is saved in the system keyring")
        else:
            run.engine.note(
                "system", f"The key {name} is in no keyring: it stays in memory until you quit"
            )


class Keys(FormDialog):
    def __init__(self, parent: QWidget, run: Session, names: Sequence[str]) -> None:
        super().__init__(parent, "Keys", "Use these" if names else None)
        self._run, absent = run, run.engine.secrets.missing(names)
        self.edits = {
            name: line(name, "needed" if name in absent else "unchanged") for name in names
        }
        for edit in self.edits.values():
            edit.setEchoMode(QLineEdit.EchoMode.Password)
        text = "Keys are never stored in a run. They go to the system keyring, or stay in memory."
        if any(name.startswith(OUR_PREFIX) for name in names):
            text += " For a header, type its whole value, with any “Bearer”."
        if not names:
            text = "This run uses no keys. Give one as a header in a lane's settings."
        titles, rows = purposes(run.engine.settings), form()
        for name, edit in self.edits.items():
            rows.addRow(label(titles.get(name, name)), edit)
        self.lay_out(column(label(text, wrap=True), rows))
        self.setMinimumWidth(520)

    async def apply(self) -> None:
        await keep_keys(self._run, {n: e.text() for n, e in self.edits.items() if e.text().strip()})
