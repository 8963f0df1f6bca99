"""The tabs of one load test's results. Each lays out a part of its record."""

from bisect import bisect_left

from PySide6.QtWidgets import QWidget

from gui.common.colouring import Kind
from gui.common.fitting import Scrolling
from gui.common.text_view import Passage, TextView
from gui.common.widgets import Part, choice, column, label, row, set_options
from gui.load import drawings
from gui.load.charts import Charts
from gui.load.tables import TableCard
from scheduler.model import load_tables
from scheduler.model.load_record import LoadRecord, Outcome
from scheduler.model.load_thresholds import METRICS

NO_CURVE = "There is no curve: nothing has been measured at any load."
NO_SPREAD = "There are no times to show: they are those of requests that succeeded."


class Section(QWidget):
    """A tab that scrolls if it must. It is given a record only while it is seen."""

    def lay_out(self, *parts: Part) -> None:
        self.setLayout(column(Scrolling(column(*parts, spacing=6))))

    def show_record(self, record: LoadRecord) -> None:
        raise NotImplementedError


class AgainstLoad(Section):
    """Throughput and latency at each load, with the knee."""

    def __init__(self) -> None:
        super().__init__()
        self.charts, self.table = Charts(NO_CURVE), TableCard(most_rows=5)
        self.lay_out((self.charts, 1), self.table)

    def show_record(self, record: LoadRecord) -> None:
        self.charts.show_drawings(drawings.against_load([drawings.Overlaid(record)]))
        self.table.show_table(load_tables.curve_table(record))
        loads, cells = [point.load for point in record.detail.curve], self.table.cells
        if not record.going_on and (knee := record.result.knee):
            at_the_knee = cells.model().index(bisect_left(loads, knee), 0)
            cells.scrollTo(at_the_knee, cells.ScrollHint.PositionAtCenter)


class Spread(Section):
    """The histogram and the percentile curve of one metric, which is chosen in `metrics`."""

    def __init__(self) -> None:
        super().__init__()
        self.charts, self.table, self.metrics = Charts(NO_SPREAD), TableCard(), choice("Metric", ())
        self._record: LoadRecord | None = None
        self.metrics.setProperty("role", "chip")
        self.metrics.setSizeAdjustPolicy(self.metrics.SizeAdjustPolicy.AdjustToContents)
        self.metrics.currentIndexChanged.connect(self._draw)
        self.lay_out((self.charts, 1), self.table)

    def show_record(self, record: LoadRecord) -> None:
        self._record = record
        measured = [each for each in METRICS if each in record.detail.distributions]
        set_options(self.metrics, [(each, METRICS[each].capitalize()) for each in measured])
        self.metrics.setEnabled(len(measured) > 1)
        self.table.show_table(load_tables.times_table(record))
        self._draw()

    def _draw(self) -> None:
        record, metric = self._record, self.metrics.currentData()
        if record is None or metric is None:
            self.charts.show_drawings([])
            return
        curve = drawings.percentile_curve([drawings.Overlaid(record)], metric)
        self.charts.show_drawings([drawings.histogram(record, metric), curve])


class Replies(Section):
    """Counts by status and cause, and the sample reply of the row that is chosen."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.reply = TableCard(most_rows=6), TextView("Sample reply")
        self._outcomes: list[Outcome] = []
        self._number = 0
        self._chosen = ""  # by its title, since the rows change places as they are counted
        self.table.cells.currentCellChanged.connect(self._choose)
        self.lay_out(self.table, (self.reply, 1))

    def show_record(self, record: LoadRecord) -> None:
        if record.number != self._number:
            self._number, self._chosen = record.number, ""
        outcomes = self._outcomes = record.detail.outcomes
        self.table.show_table(load_tables.outcomes_table(record))
        if not outcomes:
            self.reply.show_passages([Passage("No reply has been counted.", Kind.PROSE)])
            return
        ranks = [(each.title != self._chosen, each.is_success) for each in outcomes]
        place, cells = ranks.index(min(ranks)), self.table.cells
        cells.blockSignals(True)
        cells.setCurrentCell(place, 0)
        cells.blockSignals(False)
        self._show(outcomes[place])

    def _choose(self, place: int) -> None:
        if 0 <= place < len(self._outcomes):
            self._chosen = self._outcomes[place].title
            self._show(self._outcomes[place])

    def _show(self, outcome: Outcome) -> None:
        passages = [Passage(f"{outcome.title}: the first of them", Kind.HEADING)]
        if (example := outcome.example) is None:
            passages = [Passage(outcome.title, Kind.HEADING), Passage("No sample.", Kind.PROSE)]
        else:
            passages += [Passage(example.message, Kind.PROSE)] if example.message else []
            passages += [Passage(example.reply)] if example.reply else []
        self.reply.show_passages(passages, (self._number, outcome.title))


class Breakdown(Section):
    """The thresholds, and the figures by stage and by endpoint."""

    _TABLES = (load_tables.checks_table, load_tables.stages_table, load_tables.endpoints_table)

    def __init__(self) -> None:
        super().__init__()
        self.cards = [TableCard() for _ in self._TABLES]
        self._none = label("This test has one stage, one endpoint and no thresholds.", "faint")
        self.lay_out(*self.cards, row(None, self._none, None, margin=20), None)

    def show_record(self, record: LoadRecord) -> None:
        tables = [table_of(record) for table_of in self._TABLES]
        for card, table in zip(self.cards, tables, strict=True):
            card.show_table(table)
        self._none.setVisible(not any(tables))


class SetUp(Section):
    """How the test was set up, and its notes."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.notes = TableCard(), TextView("Notes")
        self.table.cells.horizontalHeader().hide()
        self.lay_out(self.table, (self.notes, 1))

    def show_record(self, record: LoadRecord) -> None:
        rows = [list(pair) for pair in record.set_up]
        self.table.show_table(load_tables.Table("Set-up", ["Part", "Set to"], rows))
        notes = record.notes or "None. Rename… lets you write some."
        passages = [Passage("Notes", Kind.HEADING), Passage(notes, Kind.PROSE)]
        self.notes.show_passages(passages, record.number)
