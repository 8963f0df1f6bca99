"""The empty window, which shows how to begin."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from gui.app.recent import RecentRuns
from gui.common.fitting import Scrolling
from gui.common.preferences import Preferences
from gui.common.theme import app_picture
from gui.common.widgets import button, column, holding, label, row

_WAYS = (
    (
        {"add_file": "Choose a file…", "add": "New batch…"},
        "Run a batch",
        "Ask a model or call an API for each row of a spreadsheet, or send a list of requests. "
        "You can also drop a file here, or paste.",
    ),
    (
        {"demo": "Start the demo"},
        "See it work",
        "A mixed batch against a practice server on this machine. It needs no key and no network.",
    ),
    (
        {"load": "Load test"},
        "Measure a server",
        "Send requests at a rate that you choose, or find how much the server can take.",
    ),
)


class Welcome(QWidget):
    """What the window shows while no run is open: ways to begin, and the recent runs."""

    def __init__(self, preferences: Preferences, do: Callable[[str], None]) -> None:
        super().__init__()
        self.recent = RecentRuns(preferences)
        picture = label()
        picture.setPixmap(app_picture(72))
        words = column(
            label("Sluiceway", "title"),
            label("Runs your jobs at the limit, and never over it.", "faint"),
            spacing=0,
        )
        cards = []
        for actions, title, text in _WAYS:
            go = row(
                *(button(a, partial(do, c), primary=c == "add_file") for c, a in actions.items())
            )
            parts = column(
                label(title, "heading"), label(text, "faint", wrap=True), None, go, margin=14
            )
            cards.append((holding(parts, "card"), 1))
        middle = holding(
            column(
                row(picture, (words, 1), spacing=16),
                row(*cards, spacing=12),
                self.recent,
                spacing=22,
            )
        )
        middle.setMaximumWidth(900)
        page = column(None, (row(None, (middle, 20), None), 0), None, margin=18)
        self.setLayout(column(Scrolling(page)))

    async def reload(self) -> None:
        await self.recent.reload()
        self.recent.setVisible(bool(self.recent.runs))
