"""The selected job: why it waits, its request, its attempts and its reply."""

from PySide6.QtCore import QTextBoundaryFinder
from PySide6.QtGui import QFont, QTextBlockFormat, QTextCharFormat, QTextCursor, QTextOption
from PySide6.QtWidgets import QTextEdit

from gui.common.open_run import Fetcher, OpenRun
from gui.common.widgets import code_font
from scheduler.api import answers
from scheduler.api.queries import JobDetail, WhyWaiting

_PROSE = ("Why it waits", "Problem", "Answer", "Arriving now")
_WHY_EVERY = 1.5
_LONGEST_WORD = 500


def _has_long_word(text: str) -> bool:
    """Whether Qt would find no place to break a line for a long way."""
    if len(text) <= _LONGEST_WORD:
        return False
    breaks = QTextBoundaryFinder(QTextBoundaryFinder.BoundaryType.Line, text)
    # A step of half the length cannot pass over such a word.
    for start in range(0, len(text), _LONGEST_WORD // 2):
        breaks.setPosition(start)
        if breaks.toNextBoundary() - start > _LONGEST_WORD // 2:
            return True
    return False


class Detail(QTextEdit):
    """The pane beside the table that describes the selected job."""

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setAccessibleName("The selected job")
        self.job: int | None = None
        self._run = run
        self._detail: answers.Detail | None = None
        self._why = ""
        self._fetch_detail = Fetcher(self._ask_detail)
        self._fetch_why = Fetcher(self._ask_why, _WHY_EVERY)
        self._shown: list[tuple[str, str]] = []

    def show_job(self, job: int | None) -> None:
        if job != self.job:
            self.stop()
            self.job, self._detail, self._why = job, None, ""
            self.verticalScrollBar().setValue(0)
            self.refresh()

    def refresh(self) -> None:
        if self.job is None or self._run.is_gone:
            self._show()
        else:
            self._fetch_detail.start()

    def stop(self) -> None:
        self._fetch_detail.stop()
        self._fetch_why.stop()

    async def _ask_detail(self) -> None:
        assert self.job is not None
        self._detail = await self._run.query(JobDetail(self.job))
        if self._detail.is_waiting:
            self._fetch_why.start()
        self._show()

    async def _ask_why(self) -> None:
        assert self.job is not None
        self._why = await self._run.query(WhyWaiting(self.job))
        self._show()

    def _show(self) -> None:
        sections = []
        if detail := self._detail:
            sections.append((f"{detail.id}: {detail.state.label}", ""))
            if detail.is_waiting:
                sections.append(("Why it waits", self._why or "…"))
            sections += [(each.heading, each.text) for each in detail.sections]
        if sections != self._shown:
            self._shown = sections
            self._write(sections)

    def _write(self, sections: list[tuple[str, str]]) -> None:
        scrolled = self.verticalScrollBar().value()
        strong, prose, code, spaced = (
            QTextCharFormat(),
            QTextCharFormat(),
            QTextCharFormat(),
            QTextBlockFormat(),
        )
        strong.setFontWeight(QFont.Weight.DemiBold)
        code.setFont(code_font())
        spaced.setTopMargin(8)
        self.clear()
        # For each line of a long word, Qt seeks the word's end anew: time in the square of it.
        if any(_has_long_word(text) for section in sections for text in section):
            self.setWordWrapMode(QTextOption.WrapMode.WrapAnywhere)
        else:
            self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        for heading, text in sections:
            if not cursor.atStart():
                cursor.insertBlock(spaced)
            cursor.insertText(heading, strong)
            if text:
                cursor.insertBlock(QTextBlockFormat())
                cursor.insertText(text, prose if heading in _PROSE else code)
        cursor.endEditBlock()
        self.moveCursor(QTextCursor.MoveOperation.Start)
        self.verticalScrollBar().setValue(scrolled)
