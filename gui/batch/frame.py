"""Where the parts of a batch's page go."""

import asyncio

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QSplitter, QWidget

from gui.common.fitting import Scrolling
from gui.common.widgets import column, holding, label, restyle, row, tip

_LONGEST_LINE = 260
_FORM_WIDTH = 430


class PageFrame:
    """A heading, the steps on the left, the rows on the right under two lines of news, a footer."""

    def __init__(self, page: QWidget, title: str, try_button: QWidget, new_key: QWidget) -> None:
        self.status, self.doubts = label(wrap=True), label("", "warning", wrap=True)
        self.status.setAccessibleName("How the try went")
        self.doubts.hide()
        self.title = label(title, "heading")
        self.heading = row(self.title, spacing=16)
        self.steps = column(margin=10, spacing=12)
        self.rows = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        trying = row(try_button, (self.status, 1), new_key, spacing=10)
        self.right = column(trying, self.doubts, (self.rows, 1), spacing=6)
        left = holding(column(Scrolling(self.steps), margin=2), "card")
        left.setMinimumWidth(_FORM_WIDTH)
        halves = QSplitter(childrenCollapsible=False, handleWidth=8)
        halves.addWidget(left)
        halves.addWidget(holding(self.right))
        halves.setStretchFactor(1, 1)
        halves.setSizes([_FORM_WIDTH, 1])
        self.whole = column(self.heading, (halves, 1), spacing=6)
        page.setLayout(self.whole)
        self.whole.setContentsMargins(10, 6, 10, 6)

    def share_the_room(self) -> None:
        """Once the grid and the pane are in `rows`."""
        for place, share in enumerate((3, 1)):
            self.rows.setStretchFactor(place, share)
        self.rows.setSizes([440, 150])

    def enlarge_the_pane(self) -> None:
        grid, pane = self.rows.sizes()
        half = (grid + pane) // 2
        self.rows.setSizes([min(grid, half), max(pane, half)])

    def show_status(self, text: str, is_bad: bool) -> None:
        restyle(self.status, "role", "error" if is_bad else "faint")
        self.status.setText(_cut(text))
        self.status.setToolTip(tip(text))

    def show_doubts(self, doubts: list[str]) -> None:
        self.doubts.setText("\n".join(map(_cut, doubts[:2])))
        self.doubts.setToolTip(tip("\n".join(doubts)))
        self.doubts.setVisible(bool(doubts))


async def put_in(place: QBoxLayout | QSplitter, part: QWidget, stretch: int = 0) -> None:
    """It is placed and styled in turns of its own."""
    await asyncio.sleep(0)
    if isinstance(place, QSplitter):
        place.addWidget(part)
    else:
        place.addWidget(part, stretch)
    await asyncio.sleep(0)
    part.ensurePolished()
    await asyncio.sleep(0)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…"
