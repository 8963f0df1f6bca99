"""Clicks and keys for the window's tests."""

import asyncio

from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QCursor, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QMenu, QMessageBox

from scheduler.api.plan import Plan
from scheduler.model.inputs import Input
from tests.support.programs import job_file

CTRL = Qt.KeyboardModifier.ControlModifier
DIALOG_COMMANDS = (
    "add_one",
    "open_run",
    "recent",
    "export",
    "preferences",
    "run_settings",
    "add_lane",
    "schedule",
    "pause_for",
    "limit_for",
    "rename",
    "keys",
    "priority",
    "edit",
    "shortcuts",
    "about",
)


async def until(condition):
    """Widgets redraw on a timer, so there is no event to await."""
    async with asyncio.timeout(40):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def click(widget):
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def drag(widget, start, end, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.mousePress(widget, Qt.MouseButton.LeftButton, modifier, start)
    for point in ((start + end) / 2, end):
        QTest.mouseMove(widget, point)
    QTest.mouseRelease(widget, Qt.MouseButton.LeftButton, modifier, end)


async def point_at(widget):
    QCursor.setPos(widget.mapToGlobal(widget.rect().center()))
    await until(widget.underMouse)


def turn_wheel(widget, notches, modifier=Qt.KeyboardModifier.NoModifier):
    at, turn = QPointF(widget.rect().center()), QPoint(0, 120 * notches)
    still = (Qt.MouseButton.NoButton, modifier, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(widget, QWheelEvent(at, at, QPoint(), turn, *still))


def pick_from_menu(*texts):
    """Click through the menu that is open, and its submenus."""
    for text in texts:
        menu = QApplication.activePopupWidget()
        assert isinstance(menu, QMenu)
        action = next(each for each in menu.actions() if each.text().replace("&", "") == text)
        assert action.isEnabled(), text
        at = menu.actionGeometry(action).center()
        QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=at)
        if action.menu():  # A click opens it only after a delay.
            menu.setActiveAction(action)


def from_the_menu_bar(window, title, text):
    bar = window.menuBar()
    action = next(each for each in bar.actions() if each.text().replace("&", "") == title)
    QTest.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.actionGeometry(action).center())
    pick_from_menu(text)


def enter(field, text):
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


async def dialog(window, kind=QDialog):
    return await until(lambda: next((d for d in window.findChildren(kind) if d.isVisible()), None))


async def answer(window, text):
    box = await dialog(window, QMessageBox)
    said = box.text()
    click(next(button for button in box.buttons() if button.text() == text))
    return said


async def carry_out(window, plan):
    await window.workspace.open_plan(plan)
    await window.workspace.carry_out(plan)


def session(view):
    """What is behind a run that the window owns."""
    return view.run.control.session


def headline(window):
    return window.view and window.view.banner.headline.text()


async def in_front(window):
    """Without a window manager, nothing gives the keys back after a menu or a dialog."""
    await until(lambda: window.activateWindow() or QApplication.activeWindow() is window)


async def offered(window, text):
    """The banner's button with this text, once there is one."""

    def found():
        buttons = window.view.banner.buttons if window.view else []
        return next((each for each in buttons if each.isVisible() and each.text() == text), None)

    return await until(found)


def plotted(view, title):
    """The highest value that a plot has drawn."""
    drawing = view.plots.plots[title].drawing
    return drawing.total.max(initial=0) if drawing else 0


async def load(window, jobs, **settings):
    await carry_out(window, Plan([Input.of(job_file(jobs))], settings=settings, in_window=True))
    await until(lambda: len(window.view.table.model.jobs) == len(jobs))
    await in_front(window)
    return window.view


def select(view, row):
    table = view.table.view
    table.scrollTo(index := view.table.model.index(row, 0))
    QTest.mouseClick(
        table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualRect(index).center()
    )


def press_pause(window):
    click(window.toolbar.pause)


async def finished(view):
    await until(lambda: view.banner.headline.text() == "Finished")
