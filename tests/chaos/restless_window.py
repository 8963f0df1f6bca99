"""Sluiceway as the command line starts it, with a restless operator at the window.

Usage: restless_window.py SEED ARGUMENTS...
"""

import asyncio
import sys
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parents[2]))

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog

from gui.app.window import MainWindow
from gui.common.async_dialogs import spawn
from gui.console.export import ExportDialog
from sluiceway.__main__ import main

random = Random(sys.argv.pop(1))


async def export(window):
    window.commands["export"].trigger()
    await asyncio.sleep(0.02)
    for dialog in window.findChildren(ExportDialog):
        name = f"{random.getrandbits(32)}.{random.choice(('csv', 'xlsx', 'jsonl', 'html'))}"
        dialog.path.setText(random.choice((name, name, name, "r.sluice", "r.sluice-shm")))
        dialog._confirmed = Path(dialog.path.text())
        QTest.mouseClick(dialog.ok, Qt.MouseButton.LeftButton)


async def recent_runs(window):
    window.commands["recent"].trigger()


async def drop_the_runs_own_files(window):
    window.offer_files([Path(f"r.sluice{s}") for s in random.sample(("", "-wal", "-shm"), 2)])


async def pause_a_moment(window):
    for _ in range(2):
        window.commands["pause"].trigger()
        await asyncio.sleep(0.05)


async def change_the_slots(window):
    field = window.view.limits.cards[None].fields["slots"]
    field.selectAll()
    QTest.keyClicks(field, str(random.randint(1, 4)))
    QTest.keyClick(field, Qt.Key.Key_Return)


async def move_a_job(window):
    table = window.view.table
    window.view.filters.search.setText(random.choice(("", "1", "/2")))
    if len(table.model.jobs):
        table.view.selectRow(random.randrange(len(table.model.jobs)))
        window.commands[random.choice(("front", "back"))].trigger()


async def undo_or_redo(window):
    window.commands[random.choice(("undo", "redo"))].trigger()


async def switch_tabs(window):
    window.commands[f"tab_{random.randrange(5)}"].trigger()


ACTIONS = [
    *(export, recent_runs, drop_the_runs_own_files),
    *(pause_a_moment, change_the_slots, move_a_job, undo_or_redo, switch_tabs),
]


async def operate(window):
    while not window.closed.is_set():
        await asyncio.sleep(0.05)
        if window.view and window.view.run.snapshot.counts.total:
            action = random.choice(ACTIONS)
            await action(window)
            await asyncio.sleep(random.random() / 5)
            for dialog in window.findChildren(QDialog):
                dialog.reject()
            with open("actions.log", "a") as log:
                print(action.__name__, file=log)


def show(window, show=MainWindow.show):
    show(window)
    spawn(operate(window))


MainWindow.show = show
main()
