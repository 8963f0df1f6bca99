"""Several load tests laid over each other, above the table of their differences."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QSplitter, QWidget

from gui.common.fitting import Scrolling
from gui.common.theme import theme
from gui.common.widgets import Elided, button, choice, choose, column, label, row, set_options
from gui.console.tab_bar import Tabs
from gui.load import drawings
from gui.load.charts import Charts, Drawing
from gui.load.sections import NO_CURVE, NO_SPREAD
from gui.load.tables import TableCard
from scheduler.model.load_comparison import comparison_in_words
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_tables import differences_table
from scheduler.model.load_thresholds import METRICS
from scheduler.model.load_wording import numbered

_LONGEST_CHOICE, _LONGEST_ANSWER = 30, 700


class ComparisonPage(QWidget):
    """The others are measured against the `baseline`: at first, the oldest with a success."""

    def __init__(self, parent: QWidget, do: Callable[[str], None]) -> None:
        super().__init__(parent)
        self._records: list[LoadRecord] = []
        self._picked = 0  # by the user, as the baseline
        self.title, self.baseline = Elided(role="heading"), choice("Baseline", ())
        self.answer = label(role="strong", wrap=True)
        self.answer.setAccessibleName("How they compare")
        self.answer.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.answer.setMinimumWidth(1)  # A long word must not widen the page.
        self.export = button("Export…", lambda: do("export"))
        self.against_load, self.percentiles = Charts(NO_CURVE), Charts(NO_SPREAD)
        self.over_time = Charts("These tests have no figures over time.")
        self.table = TableCard(most_rows=None)
        self._pages = {
            "Against load": Scrolling(self.against_load),
            "Over time": Scrolling(self.over_time),
            "Percentiles": Scrolling(self.percentiles),
        }
        self.tabs = Tabs(self._pages, QWidget())
        self.tabs.lay_out(self.tabs.pages, QWidget())
        halves = QSplitter(Qt.Orientation.Vertical)
        for part in (self.tabs, self.table):
            halves.addWidget(part)
        halves.setChildrenCollapsible(False)
        halves.setSizes([1200, 1000])
        self.baseline.setSizeAdjustPolicy(self.baseline.SizeAdjustPolicy.AdjustToContents)
        top = row(
            (self.title, 1), label("Baseline", "faint"), self.baseline, self.export, spacing=6
        )
        self.setLayout(column(top, self.answer, (halves, 1), spacing=4))
        self.tabs.changed.connect(self._draw)
        self.baseline.currentIndexChanged.connect(self._pick)
        theme.changed.connect(self._draw)

    @property
    def records(self) -> list[LoadRecord]:
        """The baseline first."""
        return sorted(self._records, key=lambda each: each.number != self.baseline.currentData())

    def show_records(self, records: list[LoadRecord]) -> None:
        before, self._records = self._records, records
        if records == before:
            return
        self.title.setText(f"Comparing {len(records)} tests")
        names = (numbered(each.number, each.title) for each in records)
        short = (n if len(n) <= _LONGEST_CHOICE else f"{n[:_LONGEST_CHOICE]}…" for n in names)
        set_options(self.baseline, zip((each.number for each in records), short, strict=True))
        usual = next((each for each in records if each.result.succeeded), records[0]).number
        is_picked = any(each.number == self._picked for each in records)
        with QSignalBlocker(self.baseline):
            choose(self.baseline, self._picked if is_picked else usual)
        if len(before) < 2:
            has_curves = any(len(each.detail.curve) > 1 for each in records)
            self.tabs.show_page(self._pages["Against load" if has_curves else "Over time"])
        self._draw()

    def _pick(self) -> None:
        self._picked = self.baseline.currentData()
        self._draw()

    def _draw(self) -> None:
        if not self._records:
            return
        tests, page = drawings.overlaid(self.records), self.tabs.current
        if page.isAncestorOf(self.against_load):
            self.against_load.show_drawings(drawings.against_load(tests))
        elif page.isAncestorOf(self.over_time):
            self.over_time.show_drawings(drawings.over_time(tests))
        else:
            self.percentiles.show_drawings(_percentile_curves(tests))
        # Words that changed each second would move the charts up and down.
        is_live = any(each.going_on for each in self._records)
        self.answer.setText("" if is_live else comparison_in_words(self.records)[:_LONGEST_ANSWER])
        self.answer.setVisible(bool(self.answer.text()))
        self.table.show_table(differences_table(self.records))
        for number, test in enumerate(tests, 1):
            swatch = QPixmap(10, 10)
            swatch.fill(theme[test.colour])
            if test.dashed:  # Its colour is another's too.
                with QPainter(swatch) as painter:
                    painter.fillRect(4, 0, 2, 10, theme["surface"])
            if heading := self.table.cells.horizontalHeaderItem(number):
                heading.setIcon(QIcon(swatch))


def _percentile_curves(tests: list[drawings.Overlaid]) -> list[Drawing]:
    measured = {metric for test in tests for metric in test.record.detail.distributions}
    return [drawings.percentile_curve(tests, metric) for metric in METRICS if metric in measured]
