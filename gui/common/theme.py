"""Light and dark, and the icons that are drawn in their colours."""

from importlib.resources import files
from pathlib import Path
from string import Template

from PySide6.QtCore import QByteArray, QObject, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

_COLOURS = {  # light, dark
    "window": ("#f3f5f8", "#171b21"),
    "surface": ("#ffffff", "#20262e"),
    "text": ("#1c2530", "#e3e8ee"),
    "faint": ("#5a6877", "#9aa7b5"),
    "disabled": ("#9ba6b2", "#66727f"),
    "line": ("#d5dce4", "#38424e"),
    "accent": ("#1f66c7", "#2a6fd0"),
    "tint": ("#e1ecfb", "#203350"),
    "answer": ("#eef5fd", "#202d41"),  # behind the answer columns
    "chosen": ("#cde1f9", "#2c4564"),  # behind a selection among them
    "blue": ("#1f6fd6", "#62a8f8"),
    "sky": ("#8fbdf2", "#3a6aa6"),
    "green": ("#16824a", "#4cc585"),
    "red": ("#c93030", "#f57b7b"),
    "amber": ("#b06f00", "#f0b246"),
    "purple": ("#8250cf", "#b995f5"),
    "teal": ("#0d8591", "#4fc7d1"),
    "grey": ("#75828f", "#8e9aa7"),
    "grid": ("#e9edf2", "#2c343e"),
    "hint": ("#8793a0", "#74818e"),
    "lane_0": ("#1f6fd6", "#62a8f8"),  # Lanes keep clear of red and amber, which mean trouble.
    "lane_1": ("#0f9482", "#43c9b4"),
    "lane_2": ("#8250cf", "#b995f5"),
    "lane_3": ("#c2458f", "#ee8cc4"),
    "lane_4": ("#6f8a14", "#b3cc52"),
    "lane_5": ("#8a6248", "#c9a288"),
    "amber_tint": ("#fff0cc", "#433413"),
    "red_tint": ("#fde5e5", "#482225"),
    "green_tint": ("#def4e7", "#1a3a2a"),
}
_ROLES = {
    "window": ("Window", "Button", "AlternateBase"),
    "surface": ("Base", "ToolTipBase"),
    "text": ("WindowText", "Text", "ButtonText", "ToolTipText"),
    "hint": ("PlaceholderText",),
    "accent": ("Highlight", "Accent"),
    "blue": ("Link",),
}
_GLYPHS = {
    "play": '<path d="M7 4.500v15l12-7.500z" fill="currentColor"/>',
    "pause": '<path d="M8 5v14M16 5v14" stroke-width="3.500"/>',
    "add": '<path d="M12 5v14M5 12h14"/>',
    "gauge": '<path d="M4.500 18a9 9 0 1 1 15 0M12 14l4-5"/>',
    "save": '<path d="M12 4v11m-5-4.500 5 5 5-5M5 20h14"/>',
    "back": '<path d="M19 12H5m6-6-6 6 6 6"/>',
    "forward": '<path d="M5 12h14m-6-6 6 6-6 6"/>',
    "up": '<path d="M12 19V5m-6 6 6-6 6 6"/>',
    "undo": '<path d="M9 5 4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3"/>',
}


class Theme(QObject):
    """The colours and icons in use. It signals `changed` when they are switched."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.dark = False
        self._colours: dict[str, QColor] = {}

    def __getitem__(self, name: str) -> QColor:
        return self._colours[name]

    def tint(self, name: str) -> QColor:
        """The colour, thinned with that of the surface. It is opaque, so it paints quickly."""
        pairs = zip(self[name].getRgbF(), self["surface"].getRgbF(), strict=True)  # type: ignore[call-overload]
        return QColor.fromRgbF(*(0.3 * own + 0.7 * surface for own, surface in pairs))

    def apply(self, choice: str) -> None:
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        system_is_dark = app.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.dark = system_is_dark if choice == "system" else choice == "dark"
        self._colours = {name: QColor(pair[self.dark]) for name, pair in _COLOURS.items()}
        palette = QPalette(self["window"])
        for colour, roles in _ROLES.items():
            for role in roles:
                palette.setColor(QPalette.ColorRole[role], self[colour])
        palette.setColor(QPalette.ColorRole.HighlightedText, QColor("white"))
        for role in _ROLES["text"]:
            palette.setColor(
                QPalette.ColorGroup.Disabled, QPalette.ColorRole[role], self["disabled"]
            )
        app.setPalette(palette)
        size = app.font().pointSizeF()
        values = {name: colour.name() for name, colour in self._colours.items()}
        sheet = Template(files("resources").joinpath("style.qss").read_text("utf-8"))
        values["images"] = Path(str(files("resources"))).as_posix()
        app.setStyleSheet("")  # Replacing one restyles each widget once for each that holds it.
        app.setStyleSheet(sheet.substitute(values, heading=size * 1.25, title=size * 2.2))
        self.changed.emit()

    def icon(self, name: str, colour: str | None = None) -> QIcon:
        stroke = colour or self["text"].name()
        style = f'fill="none" stroke="{stroke}" stroke-width="2" stroke-linecap="round"'
        glyph = _GLYPHS[name].replace("currentColor", stroke)
        return QIcon(_draw(f'<svg viewBox="0 0 24 24"><g {style}>{glyph}</g></svg>'.encode(), 64))


def _draw(svg: bytes, size: int) -> QPixmap:
    pixmap = QPixmap(size, size)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer(QByteArray(svg)).render(painter)
    return pixmap


def app_picture(size: int) -> QPixmap:
    return _draw(files("resources").joinpath("icon.svg").read_bytes(), size)


theme = Theme()
