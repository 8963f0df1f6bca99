"""A list of any number of lanes. It fetches and paints only the rows in view."""

from msgspec.structs import replace
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea

from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots.drawings import lane_colour
from gui.common.theme import theme
from gui.common.widgets import MIDDLE, line, paint_meter
from gui.console.lane_words import counts_text, severity
from scheduler.api.queries import PAGE_SIZE, Lanes
from scheduler.api.snapshots import LanePage, LaneSnapshot

_COLOURS = {"error": "red", "warning": "amber", "": "faint"}


class LaneList(QAbstractScrollArea):
    """Those that need attention come first. Its owner finds a place for `search`."""

    clicked = Signal(object)
    fetched = Signal()

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.setAccessibleName("Lanes")
        self.search = line("Find a lane", "Find a lane")
        self.search.setClearButtonEnabled(True)
        self.page = LanePage(0, [], None)
        self.chosen: str | None = None
        self._rows: dict[int, str | None] = {}  # the lanes that an arrow key can reach
        self.row_height = 3 * self.fontMetrics().height() + 14
        self.setMinimumHeight(2 * self.row_height)
        self._run, self._fetcher = run, Fetcher(self._fetch)
        self.search.textChanged.connect(self._search_changed)
        self.verticalScrollBar().valueChanged.connect(self.refresh)

    def refresh(self) -> None:
        self._fetcher.start()

    def stop(self) -> None:
        self._fetcher.close()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for lane in self.page.lanes[int(event.position().y()) // self.row_height :][:1]:
            self.clicked.emit(lane.name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Down: 1, Qt.Key.Key_Up: -1}.get(Qt.Key(event.key()))
        rows, bar = self._rows, self.verticalScrollBar()
        if step is None or not rows:
            super().keyPressEvent(event)
            return
        row = next((row + step for row, name in rows.items() if name == self.chosen), bar.value())
        if row in rows:
            bar.setValue(min(row, max(bar.value(), row - bar.pageStep() + 1)))
            self.clicked.emit(rows[row])

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.fillRect(self.viewport().rect(), theme["surface"])
            for place, lane in enumerate(self.page.lanes):
                box = QRectF(0, place * self.row_height, self.viewport().width(), self.row_height)
                self._paint_lane(painter, box, lane)
            if not self.page.lanes and self.search.text():
                painter.setPen(theme["faint"])
                centred = Qt.AlignmentFlag.AlignCenter
                painter.drawText(self.viewport().rect(), centred, "No lane has such a name.")

    def _paint_lane(self, painter: QPainter, box: QRectF, lane: LaneSnapshot) -> None:
        metrics = self.fontMetrics()
        if lane.name == self.chosen:
            painter.fillRect(box, theme["tint"])
        painter.fillRect(QRectF(7, box.top() + 8, 8, 8), theme[lane_colour(lane.colour)])
        for place, (text, colour, left) in enumerate(
            [
                (lane.name or "", "text", 19),
                (lane.text, _COLOURS[severity(lane)], 7),
                (counts_text(lane.counts), "faint", 7),
            ]
        ):
            width, top = int(box.width()) - left - 4, box.top() + 4 + place * metrics.height()
            fitted = metrics.elidedText(" ".join(text.split()), Qt.TextElideMode.ElideRight, width)
            painter.setPen(theme[colour])
            painter.drawText(QRectF(left, top, width, metrics.height()), MIDDLE, fitted)
        fullest = max(gauge.share for gauge in lane.gauges.values())
        paint_meter(painter, QRectF(7, box.bottom() - 8, box.width() - 14, 3), fullest)

    def _search_changed(self) -> None:
        self.verticalScrollBar().setValue(0)
        self.refresh()

    async def _fetch(self) -> None:
        bar, in_view = self.verticalScrollBar(), self.viewport().height() // self.row_height
        count, search = min(in_view + 3, PAGE_SIZE), self.search.text().strip()
        top, first = bar.value(), max(bar.value() - 1, 0)
        page = await self._run.query(Lanes(first, count, search, self.chosen))
        self._rows = {row: lane.name for row, lane in enumerate(page.lanes, first)}
        page = replace(page, lanes=page.lanes[top - first :])
        bar.setPageStep(max(in_view, 1))
        bar.setRange(0, max(page.total - max(in_view, 1), 0))
        if page != self.page:
            self.page = page
            self.viewport().update()
        self.fetched.emit()
