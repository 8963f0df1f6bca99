"""Every command of the window, once: its menu, its text, its keys, and when it applies."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from gui.common.open_run import OpenRun, Role
from gui.console import TABS
from scheduler.api.answers import State
from scheduler.api.selections import DataColumn

if TYPE_CHECKING:
    from gui.console.job_table import JobTable

MENUS: dict[str, tuple[tuple[str, str, str] | None, ...]] = {
    "&File": (
        ("add", "New &batch…", "Ctrl+O"),
        ("add_one", "Add one &request…", "Ctrl+Shift+N"),
        ("paste", "&Paste jobs", "Ctrl+V"),
        ("update", "Lo&ad a corrected file…", "Ctrl+U"),
        None,
        ("new", "&New window", "Ctrl+N"),
        ("open_run", "&Open a run…", "Ctrl+Shift+O"),
        ("recent", "Re&cent runs…", "Ctrl+H"),
        ("rename", "Rena&me the run…", "F2"),
        ("take_over", "Ta&ke the run over", ""),
        ("close_run", "C&lose the run", "Ctrl+W"),
        None,
        ("export", "&Export…", "Ctrl+S"),
        ("report", "Export a repor&t…", "Ctrl+Shift+S"),
        None,
        ("preferences", "Pre&ferences…", "Ctrl+,"),
        ("quit", "&Quit", "Ctrl+Q"),
    ),
    "&Edit": (
        ("undo", "&Undo", "Ctrl+Z"),
        ("redo", "&Redo", "Ctrl+Shift+Z"),
        None,
        ("copy", "&Copy", "Ctrl+C"),
        ("copy_with_headers", "Copy with &headers", "Ctrl+Shift+C"),
        ("edit_cell", "&Edit the cell", ""),
        None,
        ("only_value", "Show &only this value", ""),
        ("without_value", "Hide this &value", ""),
        None,
        ("select_all", "Select &all", "Ctrl+A"),
        ("find", "&Find", "Ctrl+F"),
    ),
    "&Run": (
        ("pause", "&Pause", "Ctrl+P"),
        ("pause_1", "Pause for &1 minute", ""),
        ("pause_10", "Pause for 1&0 minutes", ""),
        ("pause_60", "Pause for an &hour", ""),
        ("pause_for", "Pause for a &while…", ""),
        ("lift_holds", "&Try held lanes again now", "Ctrl+Shift+P"),
        ("go_ahead", "&Go ahead after the trial", "Ctrl+G"),
        None,
        ("edit_limits", "Edit the &limits", "Ctrl+L"),
        ("limit_for", "&Change a limit for a while…", ""),
        ("schedule", "Sch&edule…", ""),
        ("run_settings", "&Settings of the run…", "Ctrl+Shift+L"),
        ("add_lane", "&Add a lane…", ""),
        ("adapt", "Ra&ise the slots while the server keeps up", ""),
        ("find_out", "&Find out how many slots are enough", ""),
        ("keys", "&Keys…", "Ctrl+K"),
        None,
        ("mend", "Change the reci&pe…", "Ctrl+Shift+E"),
        ("retry_failed", "&Retry the failures", "Ctrl+Shift+R"),
        ("ask_flagged", "Ask again for flagged answers…", ""),
        ("resend_unknown", "Send &unknown jobs again", ""),
        ("give_up_unknown", "Do &not send unknown jobs again", ""),
    ),
    "&Job": (
        ("front", "Move to the &front", "Ctrl+Up"),
        ("back", "Move to the &back", "Ctrl+Down"),
        ("priority", "Set &priority…", "Ctrl+I"),
        None,
        ("retry", "&Retry", "Ctrl+R"),
        ("ask_again", "&Ask again…", ""),
        ("edit", "&Edit and retry…", "Ctrl+E"),
        ("cancel", "&Cancel", "Del"),
    ),
    "&Test": (
        ("new_test", "&New load test", "Ctrl+Shift+T"),
        ("start_test", "&Start the test", "Ctrl+Return"),
        ("stop_test", "S&top the test", "Ctrl+."),
        None,
        ("repeat_test", "Run &again", "F5"),
        ("edit_test", "&Edit a copy", ""),
        ("rename_test", "Name and n&otes…", ""),
        ("delete_tests", "&Delete…", ""),
        ("compare_tests", "&Compare all, or stop comparing", ""),
    ),
    "&View": (
        *((f"tab_{n}", f"&{title}", f"Ctrl+{n + 1}") for n, title in enumerate(TABS)),
        None,
        ("zoom_in", "Zoom the plots &in", "Ctrl+="),
        ("zoom_out", "Zoom the plots &out", "Ctrl+-"),
        ("go_live", "Back to li&ve", "Ctrl+0"),
        None,
        ("load", "&Load test", "Ctrl+T"),
        ("switch_theme", "Light or dar&k", "Ctrl+D"),
    ),
    "&Help": (
        ("manual", "&Manual", "F1"),
        ("shortcuts", "&Shortcuts", "Ctrl+/"),
        ("demo", "Start the &demo", ""),
        ("about", "&About Sluiceway", ""),
    ),
}
OF_LOAD_TESTS = tuple(entry[0] for entry in MENUS["&Test"] if entry)
ON_THE_PLOTS = ("zoom_in", "zoom_out", "go_live")
_COPYING = ("copy", "copy_with_headers")
_ON_A_CELL = ("edit_cell", "only_value", "without_value")
_ON_SELECTION = (
    *("front", "back", "priority", "retry", "ask_again", "edit", "cancel"),
    *(*_COPYING, *_ON_A_CELL),
)
_IN_THE_TABLE = (
    (*_COPYING, *_ON_A_CELL),
    ("front", "back", "priority"),
    ("retry", "ask_again", "edit", "cancel"),
    ("ask_flagged", "mend"),
)
_CHANGE_THE_RUN = ("new", "open_run", "recent", "demo", "take_over", "close_run")
_START_A_RUN = ("add", "add_one", "paste", "load", "new_test", "start_test")  # if none is open
_ALWAYS = (
    *("new", "open_run", "recent", "preferences", "quit", "switch_theme"),
    *("manual", "shortcuts", "demo", "about"),
)


def applies(command: str, run: OpenRun | None, has_selection: bool) -> bool:
    if run is None:
        return command in (*_ALWAYS, *_START_A_RUN)
    if run.role is Role.SCRIPT and command in _CHANGE_THE_RUN:
        return False
    if run.is_gone:
        return command in (*_ALWAYS, *_CHANGE_THE_RUN)
    now = run.snapshot
    conditions: dict[str, object] = {
        "go_ahead": now.is_on_trial,
        "find_out": now.counts.waiting and not now.is_finding_out,
        "take_over": False,
        "mend": now.has_recipe,
        "update": now.counts.total,
        "undo": now.next_undo,
        "redo": now.next_redo,
        "retry_failed": now.counts.failed,
        "ask_flagged": now.flagged,
        "ask_again": now.counts.succeeded,
        "resend_unknown": now.counts.unknown,
        "give_up_unknown": now.counts.unknown,
    }
    if command in _ON_SELECTION and not has_selection:
        return False
    return bool(now.columns if command in _ON_A_CELL else conditions.get(command, True))


def build_menus(window: QMainWindow, do: Callable[[str], None]) -> dict[str, QAction]:
    """Every action by its command."""
    actions = {}
    for title, entries in MENUS.items():
        menu = window.menuBar().addMenu(title)
        for entry in entries:
            if entry is None:
                menu.addSeparator()
                continue
            command, text, keys = entry
            action = actions[command] = menu.addAction(text)
            action.setShortcut(QKeySequence(keys))
            action.triggered.connect(partial(_trigger, do, command))
    actions["load"].setCheckable(True)
    actions["redo"].setShortcuts([actions["redo"].shortcut(), QKeySequence("Ctrl+Y")])
    for command in _COPYING:  # The table takes these keys itself, so that other texts keep them.
        actions[command].setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
    return actions


def table_menu(actions: Mapping[str, QAction], table: "JobTable") -> QMenu:
    """With only what applies to the selected cell and rows."""
    menu, suits = QMenu(table), _what_suits(table)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    for group in _IN_THE_TABLE:
        menu.addSeparator()
        offered = (actions[command] for command in group if suits.get(command, True))
        menu.addActions([action for action in offered if action.isEnabled()])
    return menu


def _what_suits(table: "JobTable") -> dict[str, bool]:
    job, column = table.view.current_cell() or (None, None)
    is_input = isinstance(column, DataColumn) and column.kind == "input"
    suits = dict.fromkeys(_ON_A_CELL, isinstance(column, DataColumn)) | {"edit_cell": is_input}
    if not (lines := table.model.lines_of(table.selected())):
        return suits
    states = {line.state for line in lines}
    waits = bool(states & {State.QUEUED, State.BACKOFF})
    return suits | {
        **dict.fromkeys(("front", "back", "priority"), waits),
        "edit_cell": is_input and any(line.can_be_edited for line in lines if line.job == job),
        "retry": bool(states - {State.QUEUED, State.RUNNING, State.SUCCEEDED}),
        "ask_again": State.SUCCEEDED in states,
        "edit": lines[0].can_be_edited,
        "cancel": waits or bool(states & {State.RUNNING, State.UNKNOWN}),
    }


def _trigger(do: Callable[[str], None], command: str, checked: bool = False) -> None:
    do(command)
