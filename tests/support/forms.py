"""Clicks and keys for the dialogs' tests."""

from pathlib import Path

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QPushButton

from tests.support.window import click, dialog, until


def press(parent, text):
    buttons = parent.findChildren(QPushButton)
    click(next(each for each in buttons if each.text() == text and each.isVisible()))


def tick(box):
    QTest.mouseClick(box, Qt.MouseButton.LeftButton, pos=QPoint(6, box.height() // 2))


def type_in(field, text):
    field.selectAll()
    QTest.keyClick(field, Qt.Key.Key_Delete)
    QTest.keyClicks(field, text)


def pick(box, text):
    """With the arrow keys."""
    wanted = box.findText(text)
    assert wanted >= 0
    while box.currentIndex() != wanted:
        QTest.keyClick(box, Qt.Key.Key_Down if box.currentIndex() < wanted else Qt.Key.Key_Up)


async def choose_file(window, name):
    picker = await dialog(window, QFileDialog)
    closed = []
    picker.finished.connect(closed.append)
    # A selected file outranks the typed name, and Qt unselects it only if the field has the focus.
    field = picker.findChild(QLineEdit, "fileNameEdit")
    picker.activateWindow()
    field.setFocus()
    await until(field.hasFocus)
    field.setText(str(Path(name).absolute()))
    QTest.keyClick(field, Qt.Key.Key_Return)
    await until(lambda: closed)


def is_in_view(widget):
    return widget.visibleRegion().boundingRect() == widget.rect()
