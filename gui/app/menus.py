"""Every command of the window, once: its menu, its text and its keys."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from gui.console import TABS

MENUS: dict[str, tuple[tuple[str, str, str] | None, ...]] = {
    "&File": (
        ("add", "&Add jobs…", "Ctrl+O"),
        ("add_one", "Add one &request…", "Ctrl+Shift+N"),
        ("paste", "&Paste jobs", "Ctrl+V"),
        None,
        ("new", "&New run", "Ctrl+N"),
        ("open_run", "&Open a run…", "Ctrl+Shift+O"),
        ("recent", "Re&cent runs…", "Ctrl+H"),
        ("take_over", "Ta&ke the run over", ""),
        None,
        ("export", "&Export…", "Ctrl+S"),
        ("report", "Export a repor&t…", "Ctrl+Shift+S"),
        None,
        ("preferences", "Pre&ferences…", "Ctrl+,"),
        ("quit", "&Quit", "Ctrl+Q"),
    ),
    "&Run": (
        ("pause", "&Pause", "Ctrl+P"),
        ("resume", "Lift all &holds", "Ctrl+Shift+P"),
        ("go_ahead", "&Go ahead after the trial", "Ctrl+G"),
        None,
        ("edit_limits", "Edit the &limits", "Ctrl+L"),
        ("run_settings", "&Settings of the run…", "Ctrl+Shift+L"),
        ("add_lane", "&Add a lane…", ""),
        ("adapt", "A&dapt to the server", ""),
        ("keys", "&Keys…", "Ctrl+K"),
        None,
        ("retry_failed", "&Retry the failures", "Ctrl+Shift+R"),
        ("resend_unknown", "Send &unknown jobs again", ""),
        ("give_up_unknown", "G&ive up unknown jobs", ""),
    ),
    "&Job": (
        ("front", "Move to the &front", "Ctrl+Up"),
        ("back", "Move to the &back", "Ctrl+Down"),
        ("priority", "Set &priority…", "Ctrl+I"),
        None,
        ("retry", "&Retry", "Ctrl+R"),
        ("edit", "&Edit and retry…", "Ctrl+E"),
        ("mend", "Mend the &template…", "Ctrl+Shift+E"),
        ("cancel", "&Cancel", "Del"),
        None,
        ("select_all", "Select &all", "Ctrl+A"),
        ("find", "Fi&nd", "Ctrl+F"),
    ),
    "&View": (
        *((f"tab_{n}", f"&{title}", f"Ctrl+{n + 1}") for n, title in enumerate(TABS)),
        None,
        ("load", "&Load test", "Ctrl+T"),
        ("switch_theme", "Light or dar&k", "Ctrl+D"),
    ),
    "&Help": (
        ("demo", "Start the &demo", ""),
        ("shortcuts", "&Shortcuts", "F1"),
        ("about", "&About Sluiceway", ""),
    ),
}
ON_SELECTION = ("front", "back", "priority", "retry", "edit", "mend", "cancel")
CHANGE_THE_RUN = ("new", "open_run", "recent", "demo", "take_over")  # for another, or for none
NEED_A_RUN = ("add", "add_one", "paste", "load")  # and start one if none is open
WITHOUT_A_RUN = (
    *("add", "add_one", "paste", "open_run", "recent", "preferences", "quit", "load"),
    *("switch_theme", "demo", "shortcuts", "about"),
)


def build_menus(window: QMainWindow, do: Callable[[str], None]) -> tuple[dict[str, QAction], QMenu]:
    """Every action by its command, and the Job menu, which is also the table's context menu."""
    actions, menus = {}, {}
    for title, entries in MENUS.items():
        menu = menus[title] = window.menuBar().addMenu(title)
        for entry in entries:
            if entry is None:
                menu.addSeparator()
                continue
            command, text, keys = entry
            action = actions[command] = menu.addAction(text)
            action.setShortcut(QKeySequence(keys))
            action.triggered.connect(partial(_trigger, do, command))
    return actions, menus["&Job"]


def _trigger(do: Callable[[str], None], command: str, checked: bool = False) -> None:
    do(command)
