"""On 960x540, which is 1920x1080 at scale 2, everything can be reached.

A process has one screen for its life, so the scene is played in another.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from PySide6.QtCore import QEvent, QSize
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QScrollArea,
    QWidget,
)

from gui.app.application import qt_application
from gui.app.loop import PreciseLoop
from gui.app.window import MainWindow
from gui.batch.forms.base import RecipeForm
from gui.batch.page import BatchPage
from gui.common.preferences import Preferences
from gui.load.form import LoadForm
from tests.support.load_page import every_load_page
from tests.support.programs import ROOT
from tests.support.screens import every_batch_page, every_dialog
from tests.support.window import dialog

SCREEN = QSize(960, 540)
CONTROLS = (QAbstractButton, QComboBox, QLineEdit, QPlainTextEdit)
TITLE_BAR = 30
NOT_EXAMPLES = ("no limit", "as usual", "Search")


def test_every_dialog_and_form_fits_and_shows_no_example_that_looks_like_a_value(serve):
    screen = {"name": "small", "x": 0, "y": 0, "width": SCREEN.width(), "height": SCREEN.height()}
    Path("screen.json").write_text(json.dumps({"screens": [screen]}))
    env = {"QT_QPA_PLATFORM": "offscreen:configfile=screen.json", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, __file__, serve().url]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert len(done.stdout.splitlines()) > 40


async def check(name, page):
    for _ in range(10):  # A change of layout rises through one parent in each round.
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        await asyncio.sleep(0)
    # These have no room for lines of help, so their hints are in their fields.
    hinted = [
        each for kind in (BatchPage, RecipeForm, LoadForm) for each in page.findChildren(kind)
    ]
    for control in (c for c in page.findChildren(QWidget) if isinstance(c, CONTROLS)):
        if not control.isVisible() or control.objectName().startswith(("Scroll", "qt_")):
            continue
        place = f"{name}: {control.accessibleName() or control}"
        areas = [area for area in page.findChildren(QScrollArea) if area.isAncestorOf(control)]
        for area in reversed(areas):
            middle = control.mapTo(area.widget(), control.rect().center())
            area.ensureVisible(middle.x(), middle.y(), 0, control.height() // 2 + 1)
            assert not area.horizontalScrollBar().maximum(), place
        assert control.visibleRegion().boundingRect().size() == control.size(), place
        hint = control.property("placeholderText")
        if any(each.isAncestorOf(control) for each in hinted):
            continue
        assert not hint or hint.startswith("For example") or hint in NOT_EXAMPLES, place
    print(name)


async def scene(url):
    window = MainWindow(Preferences())
    window.show()
    room = window.screen().availableGeometry()
    assert room.size() == SCREEN
    async for name, opened in every_dialog(window, url):
        await check(name, opened)
        assert room.contains(opened.geometry().adjusted(0, -TITLE_BAR, 0, 0)), name
    for command in ("schedule", "pause_for", "limit_for", "rename"):
        window.do(command)
        await check(command, opened := await dialog(window))
        assert room.contains(opened.geometry().adjusted(0, -TITLE_BAR, 0, 0)), command
        opened.reject()
    async for name in every_batch_page(window, url):
        await check(name, window)
        assert room.contains(window.geometry().adjusted(0, -TITLE_BAR, 0, 0)), name
    await window.view.table.show_job(0)
    for command in ("tab_1", "tab_2", "tab_3", "tab_4", "tab_0", "load"):
        window.do(command)
        await check(command, window)
        assert room.contains(window.geometry().adjusted(0, -TITLE_BAR, 0, 0)), command
    async for name in every_load_page(window, url):
        await check(name, window)
        assert room.contains(window.geometry().adjusted(0, -TITLE_BAR, 0, 0)), name
    await window.workspace.close(asking=False)
    await window.welcome.reload()
    for page in (window.welcome, window.load_view):
        window.pages.setCurrentWidget(page)
        await check(type(page).__name__, window)
        assert room.contains(window.geometry())


if __name__ == "__main__":
    with PreciseLoop(qt_application(Preferences())) as loop:
        loop.run_until_complete(scene(sys.argv[1]))
