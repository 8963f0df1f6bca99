"""A page of a job's details in a window of its own, which follows it while the job runs."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut, QTextCursor, QTextDocument
from PySide6.QtWidgets import QApplication, QDialog, QWidget

from gui.common.open_run import Fetcher, OpenRun
from gui.common.text_view import TextView
from gui.common.widgets import Elided, button, column, label, line, restyle, row
from gui.console import detail_pages
from scheduler.api.answers import Detail, State
from scheduler.api.queries import JobDetail

_RUNNING_MS, _RESTING_MS = 200, 1000  # Even a job that has ended can be retried.


class FullView(QDialog):
    """One page of one job, with find and copy. It does not block the window."""

    def __init__(self, parent: QWidget, run: OpenRun, job: int, detail: Detail, page: str) -> None:
        super().__init__(parent)
        self.job, self.page, self._run, self._was_live = job, page, run, False
        name = " ".join(detail.id[:200].split())
        title = "Output" if detail.is_command and page == "reply" else page.capitalize()
        self.setWindowTitle(f"{title} of {name}")
        self.setWindowFlag(Qt.WindowType.WindowMaximizeButtonHint)
        self.text, self.facts = TextView(title), Elided("", "faint")
        self.sought, self.found = line("Find"), label("", "faint")
        self.previous = button("Previous", lambda: self._find(backward=True))
        self.next, self.copy = button("Next", self._find), button("Copy all", self._copy)
        caption = label("&Find")
        caption.setBuddy(self.sought)
        self.sought.setMaximumWidth(280)
        finding = row(caption, (self.sought, 3), self.previous, self.next, self.found, None)
        below = row((self.facts, 1), self.copy, button("Close", self.reject, primary=True))
        self.setLayout(column(finding, (self.text, 1), below, margin=14, spacing=10))
        self.resize(900, 620)
        self.sought.textChanged.connect(self._find_anew)
        self.sought.returnPressed.connect(self._find)
        self.text.copyAvailable.connect(self._name_what_is_copied)
        keys = QKeySequence.StandardKey
        QShortcut(keys.Find, self, self._start_finding)
        QShortcut(keys.FindNext, self, self.next.click)
        QShortcut(keys.FindPrevious, self, self.previous.click)
        self._fetcher, self._timer = Fetcher(self._fetch), QTimer(self)
        self._timer.timeout.connect(self._fetcher.start)
        self._show(detail)

    def done(self, result: int) -> None:
        self._timer.stop()
        self._fetcher.close()
        super().done(result)

    async def _fetch(self) -> None:
        self._show(await self._run.query(JobDetail(self.job)))

    def _show(self, detail: Detail) -> None:
        is_live = self.page == "reply" and detail_pages.is_live(detail)
        follow, self._was_live = is_live or self._was_live, is_live
        self.text.show_passages(detail_pages.page(detail, self.page), self.job, follow=follow)
        state, _ = detail_pages.STATES[detail.state]
        self.facts.setText(f"{state}. {detail_pages.facts(detail)}")
        self._timer.start(_RUNNING_MS if detail.state is State.RUNNING else _RESTING_MS)

    def _start_finding(self) -> None:
        self.sought.setFocus()
        self.sought.selectAll()

    def _find_anew(self) -> None:
        """From the start of the last match, which a longer text may still match."""
        cursor = self.text.textCursor()
        cursor.setPosition(cursor.selectionStart())
        self.text.setTextCursor(cursor)
        self._find()

    def _find(self, *, backward: bool = False) -> None:
        sought, document = self.sought.text(), self.text.document()
        flags = QTextDocument.FindFlag.FindBackward if backward else QTextDocument.FindFlag(0)
        match = document.find(sought, self.text.textCursor(), flags)
        if match.isNull():
            again = QTextCursor(document)
            again.movePosition(again.MoveOperation.End if backward else again.MoveOperation.Start)
            match = document.find(sought, again, flags)
        restyle(self.sought, "bad", bool(sought) and match.isNull())
        if match.isNull():
            self.found.setText("Not found" if sought else "")
            return
        self.text.setTextCursor(match)
        match.setPosition(match.selectionStart())
        match.setPosition(0, QTextCursor.MoveMode.KeepAnchor)
        before = match.selectedText().lower().count(sought.lower())
        total = self.text.toPlainText().lower().count(sought.lower())
        self.found.setText(f"{before + 1:,} of {total:,}")

    def _name_what_is_copied(self, has_selection: bool) -> None:
        self.copy.setText("Copy selection" if has_selection else "Copy all")

    def _copy(self) -> None:
        if self.text.textCursor().hasSelection():
            self.text.copy()
        else:
            QApplication.clipboard().setText(self.text.toPlainText())
