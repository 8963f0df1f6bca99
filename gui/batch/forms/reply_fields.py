"""A sample reply as a tree, in which a click on a field picks it as a column."""

import json
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem, QWidget

from gui.common.theme import theme
from gui.common.widgets import column, label, say, tip
from scheduler.model.json_fields import json_or_none, parse_path
from scheduler.model.masking import printable
from scheduler.model.wording import counted
from scheduler.providers.column_checks import header_named

LARGEST_REPLY = 2**19  # characters
_MOST_KEYS, _MOST_ITEMS = 200, 20  # of one object, and of one list
_OPENED_AT_FIRST = 120  # rows
_DEEPEST = 20
_LONGEST_VALUE = 120
_HINT = "Click a field to make it a column."
_NO_PATH = (
    "This field cannot be picked: its name is empty, or has a dot, a bracket or a space at its end."
)
Steps = tuple[str | int, ...]


def path_to(steps: Steps) -> str | None:
    """None if no path says it."""
    whole = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    for path in (whole.removeprefix("."), f"${whole}"):
        with suppress(ValueError):
            if path.isprintable() and header_named(path) is None and parse_path(path) == steps:
                return path
    return None


class _Field(QTreeWidgetItem):
    def __init__(self, steps: Steps, value: Any) -> None:
        name = f"[{steps[-1]}]" if isinstance(steps[-1], int) else steps[-1][:_LONGEST_VALUE]
        super().__init__([" ".join(printable(name).split()), _in_brief(value)])
        self.steps, self.value = steps, value
        self.opens = isinstance(value, dict | list) and bool(value) and len(steps) < _DEEPEST
        if self.opens:
            self.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
        else:
            self.setToolTip(0, tip(path_to(steps) or _NO_PATH))


class ReplyFields(QWidget):
    """It signals `picked` with a field's path. A branch is filled only when it is opened."""

    picked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.tree, self.note = QTreeWidget(), label(wrap=True)
        self.tree.setAccessibleName("Fields of the reply")
        self.tree.setColumnCount(2)
        self.tree.setHeaderHidden(True)
        self.tree.setUniformRowHeights(True)
        self.tree.setExpandsOnDoubleClick(False)
        self.tree.setIndentation(14)
        self.tree.setMinimumHeight(40)
        self.tree.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.setLayout(column(self.note, (self.tree, 1), spacing=3))
        self.tree.itemExpanded.connect(self._open)
        self.tree.itemClicked.connect(self._pick)
        self.tree.itemActivated.connect(self._pick_a_leaf)

    def show_reply(self, text: str) -> None:
        self.tree.clear()
        is_large = len(text) > LARGEST_REPLY
        document = None if is_large else json_or_none(text.encode(errors="replace"))
        self.tree.setVisible(bool(document))
        if not document:
            cause = "is too long to show as fields" if is_large else "has no JSON fields"
            say(self.note, f"This reply {cause}. You can type a field's path in step 3.")
            return
        say(self.note, _HINT)
        waiting = deque(self._fill(self.tree.invisibleRootItem(), (), document))
        shown = len(waiting)
        while waiting and shown < _OPENED_AT_FIRST:
            field = waiting.popleft()
            if field.opens and (isinstance(field.steps[-1], str) or field.steps[-1] == 0):
                waiting += self._fill(field, field.steps, field.value)
                shown += field.childCount()
                field.setExpanded(True)
        self.tree.resizeColumnToContents(0)
        self.tree.setColumnWidth(0, min(self.tree.columnWidth(0) + 12, 220))

    def _fill(self, parent: QTreeWidgetItem, steps: Steps, value: Any) -> list[_Field]:
        is_a_list = isinstance(value, list)
        pairs = enumerate(value[:_MOST_ITEMS]) if is_a_list else islice(value.items(), _MOST_KEYS)
        fields = [_Field((*steps, step), item) for step, item in pairs]
        for field in fields:
            field.setForeground(1, theme["grey"])
        parent.addChildren(fields)
        if left := len(value) - len(fields):
            QTreeWidgetItem(parent, ["…", f"and {left:,} more"]).setDisabled(True)
        return fields

    def _open(self, item: QTreeWidgetItem) -> None:
        if isinstance(item, _Field) and not item.childCount():
            self._fill(item, item.steps, item.value)

    def _pick(self, item: QTreeWidgetItem) -> None:
        if isinstance(item, _Field) and item.opens:
            item.setExpanded(not item.isExpanded())
        self._pick_a_leaf(item)

    def _pick_a_leaf(self, item: QTreeWidgetItem) -> None:
        if isinstance(item, _Field) and not item.opens:
            path = path_to(item.steps)
            say(self.note, _HINT if path else _NO_PATH, bad=not path)
            if path:
                self.picked.emit(path)


def _in_brief(value: Any) -> str:
    if isinstance(value, dict | list):
        return counted(len(value), "field" if isinstance(value, dict) else "item")
    text = value if isinstance(value, str) else json.dumps(value)
    return " ".join(printable(text[:_LONGEST_VALUE]).split()) + "…" * (len(text) > _LONGEST_VALUE)
