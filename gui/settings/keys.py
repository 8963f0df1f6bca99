"""Asking for keys. They go to the system keyring, or stay in memory."""

import asyncio

from PySide6.QtWidgets import QLineEdit, QWidget

from gui.common.async_dialogs import FormDialog, sentence, shown
from gui.common.entries import Entry
from gui.common.open_run import OpenRun
from gui.common.widgets import column, label, line
from scheduler.api.answers import Key
from scheduler.api.commands import SetKeys
from scheduler.api.queries import CurrentSettings, KeysNeeded
from scheduler.model.key_names import UNKNOWN_KEY, key_titles
from scheduler.session.offline import keyring_backend

IN_MEMORY = "It stays in memory until you quit."
_NO_KEYS = "This run uses no keys. To give one, add it under Headers in a lane's settings."


async def has_keyring() -> bool:
    return await asyncio.to_thread(keyring_backend) is not None


def where_a_key_goes(has_keyring: bool) -> str:
    """For a key with a name of its own. One that was typed into a setting is never saved."""
    if has_keyring:
        return "It is saved in this machine's keyring."
    return "This machine has no keyring, so it stays in memory until you quit."


async def ask_for_keys(parent: QWidget, run: OpenRun, names: list[str] | None = None) -> bool:
    """By default, for all that the run uses. False if the user cancels."""
    can_save = await has_keyring()
    titles = key_titles((await run.query(CurrentSettings())).as_dict())
    keys = await run.query(KeysNeeded(names))
    return bool(await shown(Keys(parent, run, keys, titles, can_save)))


class Keys(FormDialog):
    """A field for each key. One that is left empty keeps its value."""

    def __init__(
        self, parent: QWidget, run: OpenRun, keys: list[Key], titles: dict[str, str], can_save: bool
    ) -> None:
        super().__init__(parent, "Keys", "Use these keys" if keys else None)
        self._run = run
        self.edits: dict[str, QLineEdit] = {}
        lead = "A key is never stored in the run file." if keys else _NO_KEYS
        body = column(label(lead, wrap=True), spacing=14)
        for key in keys:
            title = sentence(titles.get(key.name, UNKNOWN_KEY)) if key.was_typed else key.name
            edit = self.edits[key.name] = line(title)
            edit.setEchoMode(QLineEdit.EchoMode.Password)
            help = ["Leave it empty to keep the present key." if key.is_set else "It is missing."]
            if key.was_typed:
                help += ["Type the whole value, with any “Bearer”.", IN_MEMORY]
            else:
                help.append(where_a_key_goes(can_save))
            entry = Entry(edit, " ".join(help))
            body.addLayout(column(label(title, "strong", wrap=True), entry, spacing=3))
        body.addStretch()
        self.lay_out(body)
        self.setMinimumWidth(520)
        for key in sorted(keys, key=lambda key: key.is_set)[:1]:
            self.edits[key.name].setFocus()

    async def apply(self) -> None:
        typed = {name: edit.text() for name, edit in self.edits.items() if edit.text().strip()}
        await self._run.apply(SetKeys(typed))
