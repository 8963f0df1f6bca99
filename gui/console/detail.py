"""The selected job: why it waits, its request, its attempts and its reply."""

import asyncio

from PySide6.QtCore import QTextBoundaryFinder
from PySide6.QtGui import QFont, QTextBlockFormat, QTextCharFormat, QTextCursor, QTextOption
from PySide6.QtWidgets import QTextEdit

from gui.common.async_dialogs import spawn
from gui.common.widgets import code_font
from scheduler.core.states import WAITING, State
from scheduler.session import forecasts
from scheduler.session.details import job_sections
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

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

    def __init__(self, run: Session) -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setAccessibleName("The selected job")
        self.job: int | None = None
        self._run = run
        self._why = ""
        self._asked_why_at = 0.0
        self._asking: asyncio.Task[None] | None = None
        self._shown: list[tuple[str, str]] = []

    def show_job(self, job: int | None) -> None:
        if job != self.job:
            self.stop()
            self.job, self._why, self._asked_why_at = job, "", 0.0
            self.verticalScrollBar().setValue(0)
            self.refresh()

    def refresh(self) -> None:
        job, run, sections = self.job, self._run, []
        if job is not None and (row := run.file.job(job)):
            state = State(run.engine.core.jobs.state[job])
            sections = [(f"{row.id}: {state.label}", "")]
            if state in WAITING:
                sections.append(("Why it waits", self._why or "…"))
                if monotonic() - self._asked_why_at > _WHY_EVERY:
                    self._asked_why_at = monotonic()
                    self._asking = spawn(self._ask_why(job))
            elif (failure := run.recorder.failure_of(job)) and failure.kind in (
                "interrupted",
                "too_large",
            ):
                sections.append(("Problem", failure.message))
            sections += [each for each in job_sections(run, job) if each[0] not in dict(sections)]
        if sections != self._shown:
            self._shown = sections
            self._write(sections)

    def stop(self) -> None:
        if self._asking is not None:
            self._asking.cancel()

    async def _ask_why(self, job: int) -> None:
        self._why = await forecasts.why_waiting(self._run, job)
        self.refresh()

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
