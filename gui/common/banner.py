"""One sentence on what holds the run back, with the button that deals with it."""

from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QSizePolicy

from gui.common.widgets import button, label, restyle, row


class Notice(NamedTuple):
    """What a banner shows."""

    look: str  # calm, stopped, trouble or done
    headline: str
    text: str
    offers: tuple[tuple[str, str], ...] = ()  # a command and its button's text


class Banner(QFrame):
    """Shows a notice, and tells of the command whose button was pressed."""

    asked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.headline, self.text = label(role="heading"), label(wrap=True)
        self.text.setAccessibleName("What holds the run back")
        self.buttons = [button("", lambda n=n: self._clicked(n), primary=bool(n)) for n in (0, 1)]  # type: ignore[misc]
        self._offers: dict[int, str] = {}
        self._shown: Notice | None = None
        layout = row(self.headline, (self.text, 1), *self.buttons, spacing=10)
        layout.setContentsMargins(12, 0, 6, 0)
        self.setLayout(layout)
        self.setFixedHeight(self.fontMetrics().lineSpacing() * 2 + 12)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def show_notice(self, now: Notice) -> None:
        before, self._shown = self._shown, now
        self.text.setText(now.text[:400])
        if before is None or before._replace(text="") != now._replace(text=""):
            restyle(self, "role", now.look)
            self.headline.setText(now.headline)
            self.headline.setVisible(bool(now.headline))
            offers = dict(zip((1, 0), reversed(now.offers), strict=False))
            self._offers = {place: command for place, (command, _) in offers.items()}
            for place, made in enumerate(self.buttons):
                made.setText(offers[place][1] if place in offers else "")
                made.setVisible(place in offers)

    def _clicked(self, place: int) -> None:
        self.asked.emit(self._offers[place])
