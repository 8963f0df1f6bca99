"""The look of one line of text: a heading, prose, JSON, a header, or a terminal's colours."""

import re
from enum import Enum, auto
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from PySide6.QtGui import QFont, QTextCharFormat, QTextLayout
from rich.ansi import AnsiDecoder
from rich.color import Color, ColorSystem
from rich.style import Style

from gui.common.theme import theme
from scheduler.model.terminal_text import COLOUR_CODE

_MOST_SPANS = 200  # in one line. The rest of it is plain, so that no line takes long to draw.
_STRING = r'"(?:[^"\\]|\\.)*+"'
_JSON = re.compile(
    rf"(?P<blue>{_STRING}(?=\s*:))|(?P<green>{_STRING}|\".*)"
    r"|(?<![\w.])(?:(?P<purple>true|false|null)|(?P<amber>-?[0-9][0-9.eE+-]*))(?=\s*(?:[,\]}]|$))"
)
_HEADER_NAME = re.compile(r"(?P<faint>^[\w-]+:(?= ))")
# The terminal's eight, as colours of the theme, so that each can be read in light and in dark.
_INKS = ("faint", "red", "green", "amber", "blue", "purple", "teal", "text")
_PAPERS = ("tint", "red_tint", "green_tint", "amber_tint", "tint", "tint", "tint", "tint")


class Kind(Enum):
    """How a line is written."""

    HEADING = auto()
    NOTE = auto()
    PROSE = auto()
    CODE = auto()
    HEADERS = auto()
    JSON = auto()


class Span(NamedTuple):
    """Part of a line, with its colours by their names in the theme."""

    start: int
    end: int
    ink: str = ""
    paper: str = ""
    is_bold: bool = False


def qt_length(text: str) -> int:
    """Qt counts in UTF-16."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "replace")) // 2


@lru_cache(maxsize=2048)
def spans_of(line: str, kind: Kind, style: Style) -> tuple[tuple[Span, ...], Style]:
    """`style` is what a terminal's codes had left in force, and that is given back for the next."""
    if kind in (Kind.HEADING, Kind.NOTE):
        is_heading = kind is Kind.HEADING
        return (Span(0, len(line), "" if is_heading else "faint", "", is_heading),), Style.null()
    if style or "\x1b" in line:
        return _terminal_spans(line, style)
    pattern = {Kind.JSON: _JSON, Kind.HEADERS: _HEADER_NAME}.get(kind)
    found = islice(pattern.finditer(line), _MOST_SPANS) if pattern else ()
    return tuple(Span(*each.span(), each.lastgroup or "") for each in found), style


def formats_of(text: str, kind: Kind, spans: tuple[Span, ...]) -> list[QTextLayout.FormatRange]:
    """For a line of a document whose own font is for code. `text` has no colour codes."""
    formats = []

    def add(start: int, end: int, look: QTextCharFormat) -> None:
        formats.append(each := QTextLayout.FormatRange())
        each.start, each.length = qt_length(text[:start]), qt_length(text[start:end])
        each.format = look

    if kind in (Kind.HEADING, Kind.NOTE, Kind.PROSE):
        look, font = QTextCharFormat(), QFont()
        look.setFontFamilies([font.family()])
        look.setFontFixedPitch(False)
        look.setFontPointSize(font.pointSizeF())
        add(0, len(text), look)
    for span in spans:
        look = QTextCharFormat()
        if span.ink:
            look.setForeground(theme[span.ink])
        if span.paper:
            look.setBackground(theme[span.paper])
        if span.is_bold:
            look.setFontWeight(QFont.Weight.DemiBold)
        add(span.start, span.end, look)
    return formats


def _terminal_spans(line: str, style: Style) -> tuple[tuple[Span, ...], Style]:
    beyond = next(islice(COLOUR_CODE.finditer(line), _MOST_SPANS, None), None)
    decoder = AnsiDecoder()
    decoder.style = style
    spans = tuple(
        Span(start, end, _named(look.color, _INKS), _named(look.bgcolor, _PAPERS), bool(look.bold))
        for start, end, look in decoder.decode_line(line[: beyond and beyond.start()]).spans
        if isinstance(look, Style)
    )
    return spans, Style.null() if beyond else decoder.style


def _named(colour: Color | None, names: tuple[str, ...]) -> str:
    number = colour.downgrade(ColorSystem.STANDARD).number if colour else None
    return "" if number is None else names[number % len(names)]
