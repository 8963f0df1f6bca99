"""A field that shows replies and output in colour, and can change while it is being read."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from PySide6.QtCore import QTextBoundaryFinder, QTimer
from PySide6.QtGui import QTextCursor, QTextOption
from PySide6.QtWidgets import QPlainTextEdit
from rich.style import Style

from gui.common.colouring import Kind, formats_of, qt_length, spans_of
from gui.common.theme import theme
from gui.common.widgets import code_font
from scheduler.model.terminal_text import COLOUR_CODE, settled
from scheduler.system.clock import monotonic

_LONGEST_WORD = 500
_SLICE = 0.004
_LINE_BREAK = re.compile("\r\n|[\r\u2028\u2029\ufdd0\ufdd1]")  # each starts a block in Qt
_START_OF_JSON = re.compile(r'[{\[]$|\[?\{\s*"')


class Passage(NamedTuple):
    """Some lines of one kind. Code is taken for JSON from a line that looks like its start."""

    text: str
    kind: Kind = Kind.CODE


class TextView(QPlainTextEdit):
    """Only what differs is rewritten, so the selection and the scroll position stay.

    The colours are put on in slices, after the text.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setReadOnly(True)
        self.setUndoRedoEnabled(False)
        self.setTabChangesFocus(True)
        self.setFont(code_font())
        self.setTabStopDistance(self.fontMetrics().horizontalAdvance(" ") * 8)
        self._subject: object = None
        self._passages: Sequence[Passage] = ()
        self._lines: list[Passage] = []
        self._colouring: Iterator[None] = iter(())
        self._next_slice = QTimer(self, singleShot=True, interval=0)
        self._next_slice.timeout.connect(self._colour_a_slice)
        theme.changed.connect(self._colour)

    def show_passages(
        self, passages: Sequence[Passage], subject: object = None, *, follow: bool = False
    ) -> None:
        """Another `subject` starts afresh. `follow` keeps the end in view, if it is in view."""
        is_new, self._subject = subject is None or subject != self._subject, subject
        if passages == self._passages and not is_new:
            return
        self._passages, self._lines = passages, list(_lines_of(passages))
        text = COLOUR_CODE.sub("", "\n".join(line.text for line in self._lines))
        # For each line of a long word, Qt seeks the word's end anew: time in the square of it.
        modes, bar = QTextOption.WrapMode, self.verticalScrollBar()
        wrap = modes.WrapAnywhere if _has_long_word(text) else modes.WrapAtWordBoundaryOrAnywhere
        at_end = is_new or (bar.value() == bar.maximum() and not self.textCursor().hasSelection())
        if is_new:
            self.clear()
        self.setWordWrapMode(wrap)
        if is_new:
            self.setPlainText(text)
        else:
            self._rewrite(text)
        self._colour()
        if follow and at_end:
            self.moveCursor(QTextCursor.MoveOperation.End)
            bar.setValue(bar.maximum())

    def _rewrite(self, text: str) -> None:
        bar, first = self.verticalScrollBar(), self.firstVisibleBlock()
        top, into_it = QTextCursor(first), bar.value() - first.firstLineNumber()
        top.setKeepPositionOnInsert(True)
        selected, cursor = self.textCursor(), QTextCursor(self.document())
        was_selected, selected_end = selected.hasSelection(), QTextCursor(self.document())
        selected_end.setPosition(selected.selectionEnd())
        selected_end.setKeepPositionOnInsert(True)  # or what is appended would join the selection
        for start, end, new in reversed(list(_edits(self.document().toRawText(), text))):
            cursor.setPosition(start)
            cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
            cursor.insertText(new)
        if was_selected and selected.selectionEnd() > selected_end.position():
            selected.setPosition(min(selected.selectionStart(), selected_end.position()))
            selected.setPosition(selected_end.position(), QTextCursor.MoveMode.KeepAnchor)
            self.setTextCursor(selected)
        bar.setValue(top.block().firstLineNumber() + into_it)

    def _colour(self) -> None:
        self._colouring = self._colour_lines()
        self._colour_a_slice()

    def _colour_a_slice(self) -> None:
        until = monotonic() + _SLICE
        for _ in self._colouring:
            if monotonic() > until:
                self._next_slice.start()
                return

    def _colour_lines(self) -> Iterator[None]:
        block, style = self.document().firstBlock(), Style.null()
        for text, kind in self._lines:
            spans, style = spans_of(text, kind, style)
            look = hash((text, kind, spans, theme.dark)) % 2**31
            if block.userState() != look:
                block.setUserState(look)
                block.layout().setFormats(formats_of(block.text(), kind, spans))
                self.document().markContentsDirty(block.position(), block.length())
            block = block.next()
            yield


def _lines_of(passages: Sequence[Passage]) -> Iterator[Passage]:
    for text, kind in passages:
        for line in settled(_LINE_BREAK.sub("\n", text)).split("\n"):
            if kind in (Kind.CODE, Kind.HEADERS) and _START_OF_JSON.match(line):
                kind = Kind.JSON
            yield Passage(line, kind)


def _edits(document: str, text: str) -> Iterator[tuple[int, int, str]]:
    """The ranges of a document to replace, and with what, to make it the text."""
    old, new = (re.findall("[^\n]*\n|[^\n]+", t) for t in (document.replace("\u2029", "\n"), text))
    position = 0
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        was, now = "".join(old[start:end]), "".join(new[new_start:new_end])
        begin, position = position, position + qt_length(was)
        if change != "equal":
            head = _common_start(was, now)
            was, now = was[len(head) :], now[len(head) :]
            tail = _common_start(was[::-1], now[::-1])
            yield begin + qt_length(head), position - qt_length(tail), now[: len(now) - len(tail)]


def _common_start(one: str, other: str) -> str:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return one[: next(differing, len(other))]


def _has_long_word(text: str) -> bool:
    """Whether Qt would find no place to break a line for a long way."""
    for line in (each for each in text.split("\n") if len(each) > _LONGEST_WORD):
        breaks = QTextBoundaryFinder(QTextBoundaryFinder.BoundaryType.Line, line)
        # A step of half the length cannot pass over such a word.
        for start in range(0, len(line), _LONGEST_WORD // 2):
            breaks.setPosition(start)
            if breaks.toNextBoundary() - start > _LONGEST_WORD // 2:
                return True
    return False
