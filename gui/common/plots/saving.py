"""Copying and saving a plot, as a picture or as a table."""

import csv
import io
from datetime import datetime
from math import isfinite
from pathlib import Path

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QPainter, QPixmap
from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import pick_files
from gui.common.plots.drawings import Drawing
from gui.common.plots.plot import Plot
from gui.common.theme import theme
from scheduler.api.plots import Series
from scheduler.formats.result_tables import never_a_formula
from scheduler.model.arrays import Floats
from scheduler.model.errors import InputError, describe_os_error
from scheduler.system.replacing import replace_text

_MARGIN = 8
_PLOT_HEIGHT = 320


def picture_of(
    title: str, drawing: Drawing, series: Series, above: QWidget, below: list[QWidget]
) -> QPixmap:
    """A plot at a height fit for a document, between its rails and over a legend."""
    plot = Plot(f"{title} {drawing.unit}".strip())
    plot.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    plot.setAttribute(Qt.WidgetAttribute.WA_QuitOnClose, False)
    plot.resize(above.width(), _PLOT_HEIGHT)
    plot.show()
    plot.draw(drawing, series.curves["time"] - series.start, series.end - series.start)
    rows = [above, plot, *below]
    ratio, line = above.devicePixelRatioF(), above.fontMetrics().height()
    width, height = above.width(), sum(each.height() + 2 for each in rows) + line + _MARGIN
    picture = QPixmap(int((width + 2 * _MARGIN) * ratio), int((height + 2 * _MARGIN) * ratio))
    picture.setDevicePixelRatio(ratio)
    picture.fill(theme["window"])
    with QPainter(picture) as painter:
        y = _MARGIN
        for each in rows:
            each.render(painter, QPoint(_MARGIN, y), renderFlags=QWidget.RenderFlag.DrawChildren)
            y += each.height() + 2
        painter.setFont(above.font())
        _paint_legend(painter, drawing, _MARGIN + plot.gutter.width(), y + line)
    plot.hide()
    plot.deleteLater()
    return picture


def _paint_legend(painter: QPainter, drawing: Drawing, x: int, base: int) -> None:
    painter.setPen(theme["text"])
    for curve in (*drawing.areas, *drawing.lines):
        if (curve.values > 0).any():
            name = painter.fontMetrics().elidedText(curve.name, Qt.TextElideMode.ElideRight, 160)
            painter.fillRect(x, base - 9, 9, 9, theme[curve.colour])
            painter.drawText(x + 13, base, name)
            x += painter.fontMetrics().horizontalAdvance(name) + 30


def table_of(title: str, drawing: Drawing, times: Floats, delimiter: str) -> str:
    curves = [*drawing.areas, *drawing.lines, *filter(None, [drawing.limit])]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    total = f"{title} {drawing.unit}".strip()
    writer.writerow(["Time", total, *(never_a_formula(curve.name) for curve in curves)])
    for moment, *values in zip(times, drawing.total, *(c.values for c in curves), strict=True):
        local = datetime.fromtimestamp(moment).astimezone().isoformat(timespec="milliseconds")
        writer.writerow([local, *(f"{v:.10g}" if isfinite(v) else "" for v in values)])
    return text.getvalue()


async def save(parent: QWidget, title: str, content: QPixmap | str) -> None:
    is_table = isinstance(content, str)
    suffix, kinds = (".csv", "CSV (*.csv)") if is_table else (".png", "PNG (*.png)")
    start = str(Path.home() / f"{title.lower().replace(' ', '-')}{suffix}")
    for path in await pick_files(parent, f"Save {title.lower()}", start, kinds, save=True):
        path = (
            path if path.suffix or path.with_suffix(suffix).exists() else path.with_suffix(suffix)
        )
        try:
            if isinstance(content, str):
                replace_text(path, content, "utf-8-sig")
            elif not content.save(str(path), "PNG"):
                raise InputError(f"{path} cannot be written")
        except OSError as error:
            raise InputError(f"{path}: {describe_os_error(error)}") from None
