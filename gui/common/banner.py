"""The status of a run: one word, one sentence, and the buttons that deal with it."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QMenu, QSizePolicy

from gui.common.widgets import button, label, menu_button, restyle, row, tip

_LONGEST = 260
_PLACES = range(3)
_FROM_THE_RIGHT = (1, 0, 2)


class Notice(NamedTuple):
    """What a banner shows."""

    look: str  # going, strained, stopped, trouble or done
    headline: str  # one word
    text: str
    offers: tuple[tuple[str, str], ...] = ()  # a command and its button's text
    lane: str | None = None  # that the commands are for


class Banner(QFrame):
    """Shows a notice, and tells of the command whose button was pressed.

    Offers before the last three are in a menu.
    """

    asked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.headline, self.text, self._light = label(), label(wrap=True), label("●")
        self.text.setAccessibleName("Status")
        self.buttons = [button("", lambda n=n: self._clicked(n), primary=n == 1) for n in _PLACES]  # type: ignore[misc]
        self.more = menu_button("More ▾", self._fill_menu)
        self.more.hide()
        self._offers: dict[int, str] = {}
        self._shown: Notice | None = None
        word = row(self._light, self.headline, spacing=4)
        buttons = [self.buttons[place] for place in _FROM_THE_RIGHT[::-1]]
        layout = row(word, (self.text, 1), self.more, *buttons, spacing=8)
        layout.setContentsMargins(6, 0, 4, 0)
        self.setLayout(layout)
        self.setMinimumHeight(self.fontMetrics().lineSpacing() * 2 + 4)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def show_notice(self, now: Notice) -> None:
        before, self._shown = self._shown, now
        if now == before:
            return
        self.text.setText(now.text if len(now.text) <= _LONGEST else f"{now.text[:_LONGEST]}…")
        self.text.setToolTip(tip(now.text))
        if before is None or before._replace(text="") != now._replace(text=""):
            restyle(self, "role", now.look)
            self.headline.setText(now.headline)
            for part in (self._light, self.headline):
                restyle(part, "look", now.look)
                part.setVisible(bool(now.headline))
            offers = dict(zip(_FROM_THE_RIGHT, reversed(now.offers), strict=False))
            self._offers = {place: command for place, (command, _) in offers.items()}
            for place, made in enumerate(self.buttons):
                made.setText(offers[place][1] if place in offers else "")
                made.setVisible(place in offers)
            self.more.setVisible(len(now.offers) > len(_PLACES))

    def _fill_menu(self, menu: QMenu) -> None:
        for command, text in self._shown.offers[: -len(_PLACES)] if self._shown else ():
            menu.addAction(text, partial(self.asked.emit, command))

    def _clicked(self, place: int) -> None:
        self.asked.emit(self._offers[place])
