"""The selected job: a summary, and on request its request, reply, headers and attempts."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QButtonGroup, QFrame, QSizePolicy, QToolButton

from gui.common.fitting import fit_to_screen
from gui.common.open_run import Fetcher, OpenRun
from gui.common.text_view import Passage, TextView
from gui.common.theme import theme
from gui.common.widgets import Elided, column, label, row, tip
from gui.console import detail_pages
from gui.console.detail_pages import PAGES
from gui.console.full_view import FullView
from scheduler.api import answers
from scheduler.api.queries import JobDetail, WhyWaiting

_WHY_EVERY = 1.5


def _small_button(text: str, name: str = "") -> QToolButton:
    made = QToolButton()
    made.setText(text)
    made.setProperty("role", "small")
    made.setAccessibleName(name or text)
    made.setToolTip(name)
    return made


class Detail(QFrame):
    """The pane beside the table that describes the selected job.

    Its close button only signals `closed`: hiding the pane is for its owner to do.
    """

    closed = Signal()

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.setAccessibleName("The selected job")
        self.job: int | None = None
        self._run = run
        self._detail: answers.Detail | None = None
        self._why, self._page, self._was_live = "", PAGES[0], False
        self._fetch_detail = Fetcher(self._ask_detail)
        self._fetch_why = Fetcher(self._ask_why, _WHY_EVERY)
        self.title, self.state, self.text = Elided("", "strong"), label(), TextView("Details")
        self.enlarge = _small_button("Full size", "Show this page, or the reply, in a window")
        self.close_button = _small_button("\N{MULTIPLICATION SIGN}", "Close the details")
        self.pages = {page: _small_button(page.capitalize()) for page in PAGES}
        self._lay_out()
        self.enlarge.clicked.connect(self._enlarge)
        self.close_button.clicked.connect(self.closed)
        theme.changed.connect(self._show)
        self._show()

    def show_job(self, job: int | None) -> None:
        if job != self.job:
            self._stop_fetching()
            self.job, self._detail, self._why, self._was_live = job, None, "", False
            self.refresh()

    def refresh(self) -> None:
        if self.job is None or self._run.is_gone:
            self._show()
        else:
            self._fetch_detail.start()

    def stop(self) -> None:
        """It closes the full-size views too."""
        self._stop_fetching()
        for view in self.findChildren(FullView):
            view.reject()

    def toPlainText(self) -> str:
        """All that the pane shows at present."""
        if not self.title.text():
            return ""
        return f"{self.title.text()}: {self.state.text()}\n{self.text.toPlainText()}"

    def _lay_out(self) -> None:
        group = QButtonGroup(self)
        for number, each in enumerate(self.pages.values()):
            each.setCheckable(True)
            each.setChecked(not number)
            each.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
            group.addButton(each, number)
        group.idToggled.connect(self._turn_to)
        self.text.setMinimumHeight(3 * self.fontMetrics().height())
        top = row((self.title, 1), self.state, self.enlarge, self.close_button, spacing=6)
        top.setContentsMargins(3, 0, 0, 0)
        pages = row(*self.pages.values(), None, spacing=0)
        self.setLayout(column(top, pages, (self.text, 1), margin=5, spacing=3))

    def _stop_fetching(self) -> None:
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

    def _turn_to(self, number: int, is_chosen: bool) -> None:
        if is_chosen:
            self._page = PAGES[number]
            self._show()

    def _show(self) -> None:
        detail, page = self._detail, self._page
        self.enlarge.setEnabled(detail is not None and not self._run.is_gone)
        self.title.setText(" ".join(detail.id[:200].split()) if detail else "")
        self.title.setToolTip(tip(self.title.text()))
        self._show_state(*(detail_pages.state_of(detail) if detail else ("", "text")))
        passages: list[Passage] = []
        is_live = detail is not None and detail_pages.is_live(detail)
        if detail is not None:
            self.pages["reply"].setText("Output" if detail.is_command else "Reply")
            if page == "summary":
                passages = detail_pages.summary(detail, self._why)
            else:
                passages = detail_pages.page(detail, page)
        follow = (is_live or self._was_live) and page in ("summary", "reply")
        self._was_live = is_live
        self.text.show_passages(passages, (self.job, page), follow=follow)

    def _show_state(self, words: str, colour: str) -> None:
        palette = self.state.palette()
        if palette.color(QPalette.ColorRole.WindowText) != theme[colour]:
            palette.setColor(QPalette.ColorRole.WindowText, theme[colour])
            self.state.setPalette(palette)
        self.state.setText(words)

    def _enlarge(self) -> None:
        assert self.job is not None and self._detail is not None
        page = "reply" if self._page == "summary" else self._page
        views = (v for v in self.findChildren(FullView) if (v.job, v.page) == (self.job, page))
        view = next((each for each in views if each.isVisible()), None)
        view = view or FullView(self, self._run, self.job, self._detail, page)
        view.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        view.show()
        fit_to_screen(view)
        view.raise_()
        view.activateWindow()
