"""Preferences, the list of shortcuts, and About."""

from collections.abc import Iterable
from importlib.resources import files

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from gui.common.async_dialogs import FormDialog
from gui.common.entries import Entry, entries
from gui.common.preferences import Preferences
from gui.common.theme import app_picture
from gui.common.widgets import Listing, choice, choose, column, label, row, text_area
from scheduler import __version__
from scheduler.api.commands import MAX_SLOTS
from scheduler.system.folders import user_folder
from scheduler.system.logs import log_path


class PreferencesDialog(FormDialog):
    """Changes the preferences in place, when it is accepted."""

    def __init__(self, parent: QWidget, preferences: Preferences) -> None:
        super().__init__(parent, "Preferences", "Save")
        self._preferences = preferences
        self.theme = choice(
            "Theme", [("system", "As the system"), ("light", "Light"), ("dark", "Dark")]
        )
        choose(self.theme, preferences.theme)
        self.slots = QSpinBox()
        self.slots.setRange(1, MAX_SLOTS)
        self.slots.setValue(preferences.slots)
        self.paused = QCheckBox("Wait for Start when a run begins with Add one request")
        self.paused.setChecked(preferences.start_paused)
        self.notify = QCheckBox("Notify me when a run ends or needs a decision")
        self.notify.setChecked(preferences.notify)
        slots = Entry(self.slots, "How many jobs a new run may have going at once.")
        fields = entries(("&Theme", Entry(self.theme)), ("&Slots", slots))
        self.lay_out(column(fields, self.paused, self.notify, None, spacing=10))
        self.setMinimumWidth(440)

    async def apply(self) -> None:
        chosen = self._preferences
        chosen.theme, chosen.slots = self.theme.currentData(), self.slots.value()
        chosen.start_paused, chosen.notify = self.paused.isChecked(), self.notify.isChecked()
        chosen.save()


def shortcuts(parent: QWidget, actions: Iterable[QAction]) -> FormDialog:
    dialog, table = FormDialog(parent, "Shortcuts", None), Listing("Shortcuts", ("Command", "Keys"))
    native = QKeySequence.SequenceFormat.NativeText
    rows = [(a.text().replace("&", ""), a.shortcut().toString(native)) for a in actions]
    table.set_rows(
        [*(pair for pair in rows if pair[1]), ("Timeline: zoom, pan, fit", "W S, A D, F")]
    )
    dialog.lay_out(table)
    dialog.resize(460, 560)
    return dialog


def about(parent: QWidget, keyring: str | None) -> FormDialog:
    dialog, picture, notices = (
        FormDialog(parent, "About Sluiceway", None),
        label(),
        text_area("Licences"),
    )
    picture.setPixmap(app_picture(64))
    facts = f"Runs: {user_folder('runs')}\nLog: {log_path()}\n"
    facts += f"Keyring: {keyring or 'none, so a key stays in memory until its run is closed'}"
    texts = sorted(
        files("resources").joinpath("licences").iterdir(),
        key=lambda f: (f.name != "NOTICE.txt", f.name),
    )
    notices.setPlainText("\n\n".join(each.read_text("utf-8") for each in texts))
    notices.setReadOnly(True)
    words = column(label(f"Sluiceway {__version__}", "heading"), label(facts, "faint", wrap=True))
    dialog.lay_out(column(row(picture, (words, 1), spacing=14), (notices, 1)))
    dialog.resize(720, 520)
    return dialog
