"""The tabs of the console, with room for tools on their row."""

from collections.abc import Mapping

from PySide6.QtCore import QEvent, Signal
from PySide6.QtWidgets import QGridLayout, QLayout, QSizePolicy, QStackedWidget, QTabBar, QWidget

from gui.common.widgets import column


class Tabs(QWidget):
    """The tools stand beside the tabs, or below them where the window is narrow."""

    changed = Signal()

    def __init__(self, pages: Mapping[str, QWidget], tools: QWidget) -> None:
        super().__init__()
        self.bar, self.pages, self._tools, self._grid = (
            QTabBar(),
            QStackedWidget(),
            tools,
            QGridLayout(),
        )
        self.bar.setDrawBase(False)
        self.bar.setExpanding(False)
        self.bar.setUsesScrollButtons(False)
        for title, page in pages.items():
            self.bar.addTab(title)
            self.pages.addWidget(page)
        self.pages.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.pages.setMinimumSize(self.bar.sizeHint().width(), 5 * self.fontMetrics().height())
        tools.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._grid.setSpacing(3)
        self._grid.addWidget(self.bar, 0, 0)
        self._grid.addWidget(tools, 0, 1)
        self._grid.setColumnStretch(1, 1)
        self._is_narrow = False
        self.bar.currentChanged.connect(self._show)

    @property
    def current(self) -> QWidget:
        page = self.pages.currentWidget()
        assert page is not None
        return page

    def lay_out(self, body: QWidget, foot: QWidget) -> None:
        """`body` holds `pages`. `foot` comes and goes, so above them it would shift the rows."""
        foot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        layout: QLayout = column(self._grid, (body, 1), foot, spacing=3)
        self.setLayout(layout)

    def show_page(self, page: QWidget) -> None:
        self.bar.setCurrentIndex(self.pages.indexOf(page))

    def set_title(self, page: QWidget, title: str) -> None:
        if title != self.bar.tabText(index := self.pages.indexOf(page)):
            self.bar.setTabText(index, title)

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.LayoutRequest):
            needed = self.bar.sizeHint().width() + self._tools.sizeHint().width()
            if (is_narrow := needed > self.width()) != self._is_narrow:
                self._is_narrow = is_narrow
                self._grid.removeWidget(self._tools)
                self._grid.addWidget(self._tools, *((1, 0, 1, 2) if is_narrow else (0, 1, 1, 1)))
        return super().event(event)

    def _show(self, index: int) -> None:
        self.pages.setCurrentIndex(index)
        self.changed.emit()
