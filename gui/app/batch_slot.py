"""The place in a window for one batch's page."""

from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QStackedWidget, QWidget

from gui.app.message_bar import MessageBar
from gui.batch.page import BatchPage
from gui.common.open_run import OpenRun


class BatchSlot:
    """The page keeps what was typed while the console or the load test is looked at."""

    def __init__(
        self,
        pages: QStackedWidget,
        messages: MessageBar,
        home: Callable[[], QWidget],
        get_console_ready: Callable[[OpenRun], Awaitable[None]],
    ) -> None:
        """`home` gives the page to go back to."""
        self.page: BatchPage | None = None
        self.is_beside_work = False  # whether its run had any when it was opened
        self.get_console_ready = get_console_ready
        self._pages, self._messages, self._home = pages, messages, home

    @property
    def is_shown(self) -> bool:
        return self.page is not None and self._pages.currentWidget() is self.page

    async def fill(self, page: BatchPage, preparing: Awaitable[None]) -> None:
        """It takes the place of any page that is there."""
        self._pages.addWidget(page)
        try:
            await preparing
        except BaseException:
            page.deleteLater()
            raise
        now = page.run.snapshot
        before, self.page = self.page, page
        has_work = bool(now.counts.unfinished or now.load_test)
        self.is_beside_work = has_work or (before is not None and self.is_beside_work)
        if before is not None:
            self.show()
            self._remove(before)
        self._messages.clearMessage()

    def show(self) -> None:
        if self.page is not None:
            self._pages.setCurrentWidget(self.page)

    def say(self, words: str) -> None:
        if words:
            self._messages.show_answer(words)

    async def vacate(self) -> bool:
        """As by the page's Cancel. False if the operator would rather keep it."""
        if self.page is not None:
            self.show()
            await self.page.leave()
        return self.page is None

    def step_aside(self) -> None:
        if self.is_shown:
            self._pages.setCurrentWidget(self._home())

    def clear(self) -> None:
        was_shown, page, self.page = self.is_shown, self.page, None
        if page is not None:
            if was_shown:  # first, since a field that loses the keyboard may start something
                self._pages.setCurrentWidget(self._home())
            self._remove(page)

    def _remove(self, page: BatchPage) -> None:
        page.stop()
        self._pages.removeWidget(page)
        page.deleteLater()
