"""Clicks and keys for the window's tests."""

import asyncio

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog, QMessageBox

from scheduler.api.plan import Plan
from scheduler.model.inputs import Input
from tests.support.programs import job_file

CTRL = Qt.KeyboardModifier.ControlModifier


async def until(condition):
    """Widgets redraw on a timer, so there is no event to await."""
    async with asyncio.timeout(40):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def click(widget):
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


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


async def load(window, jobs, **settings):
    await carry_out(window, Plan([Input.of(job_file(jobs))], settings=settings, in_window=True))
    window.activateWindow()
    await until(lambda: len(window.view.table.model.jobs) == len(jobs) and window.isActiveWindow())
    return window.view


def select(view, row):
    table = view.table.view
    table.scrollTo(index := view.table.model.index(row, 0))
    QTest.mouseClick(
        table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualRect(index).center()
    )


def press_pause(window):
    click(window.toolbar.widgetForAction(window.commands["pause"]))


async def finished(view):
    await until(lambda: view.banner.headline.text() == "Finished")
