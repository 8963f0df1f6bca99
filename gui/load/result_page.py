"""One load test, while it goes on and afterwards."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import spawn
from gui.common.open_run import OpenRun
from gui.common.plots.load_plots import LoadPlots
from gui.common.widgets import Elided, SingleClickButton, button, column, holding, row, tip
from gui.console.tab_bar import Tabs
from gui.load import sections
from gui.load.summary import Figures, VerdictPanel
from scheduler.api.commands import ChangeSettings
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_tables import headline_figures
from scheduler.model.load_wording import numbered

_POINTS_OF_A_CURVE = 3


class ResultPage(QWidget):
    """Its verdict and figures, over tabs. `do` is given the command of each button."""

    said = Signal(str)

    def __init__(self, parent: QWidget, do: Callable[[str], None]) -> None:
        super().__init__(parent)
        self._run: OpenRun | None = None
        self._applied: tuple[int, str] | None = None  # a test, and what undoes its limit
        self.record: LoadRecord | None = None
        self.title, self.notes = Elided(role="heading"), Elided(role="faint")
        self.verdict = VerdictPanel(lambda: spawn(self._apply_limit()), lambda: do("keys"))
        self.figures = Figures()
        self.buttons = {
            "rename_test": button("Rename…", lambda: do("rename_test")),
            "edit_test": button("Edit a copy", lambda: do("edit_test")),
            "repeat_test": SingleClickButton("Run again", lambda: do("repeat_test")),
            "export": button("Export…", lambda: do("export")),
        }
        self.plots = LoadPlots()
        self.against_load, self.spread = sections.AgainstLoad(), sections.Spread()
        self.replies, self.breakdown = sections.Replies(), sections.Breakdown()
        self.set_up = sections.SetUp()
        self._over_time = holding(column(self.plots, margin=6), "card")
        self._plot_tools = holding(self.plots.tools)
        pages = {
            "Over time": self._over_time,
            "Against load": self.against_load,
            "Distribution": self.spread,
            "Replies": self.replies,
            "Breakdown": self.breakdown,
            "Set-up": self.set_up,
        }
        self.tabs = Tabs(pages, holding(row(None, self._plot_tools, self.spread.metrics)))
        self.tabs.lay_out(self.tabs.pages, QWidget())
        self._is_tab_chosen = False
        self._drawn: tuple[QWidget, LoadRecord] | None = None
        names = column(self.title, self.notes, spacing=0)
        top = row((names, 1), *self.buttons.values(), spacing=6)
        self.setLayout(column(top, self.verdict, self.figures, (self.tabs, 1), spacing=6))
        self.tabs.changed.connect(self._tab_changed)
        self._show_tab()

    def show_run(self, run: OpenRun | None) -> None:
        self._run, self.record, self._applied = run, None, None
        self.plots.show_run(None)

    def show_record(self, record: LoadRecord) -> None:
        before, self.record = self.record, record
        self.title.setText(numbered(record.number, record.title))
        self.title.setToolTip(tip(record.title))
        self.notes.setText(" ".join(record.notes[:400].split()))
        self.notes.setVisible(bool(record.notes))
        self.verdict.show_record(record)
        self.refresh_limit()
        self.figures.show_figures(headline_figures(record))
        if before is None or (before.number, before.going_on) != (record.number, record.going_on):
            self._turn_to_what_matters(record)
        self._show_tab()

    def refresh_limit(self) -> None:
        if (run := self._run) and self.record:
            is_applied = self._applied == (self.record.number, run.snapshot.next_undo)
            self.verdict.show_limit(can_apply=not run.is_gone, is_applied=is_applied)

    def refresh_plots(self) -> None:
        if self.record is not None and self.plots.isVisible():
            self.plots.show_run(self._run, load_test=self.record.number - 1)

    async def _apply_limit(self) -> None:
        run, record = self._run, self.record
        if run is None or record is None or not (limit := record.result.suggested_limit()):
            return
        if limit.get("slots", 0) > (run.snapshot.limits.limits.slots or 0):
            await run.apply(ChangeSettings(limit))  # Or the run's own slots would bind first.
        receipt = await run.apply(ChangeSettings(limit, record.result.lane, may_add_lane=True))
        self._applied = record.number, run.snapshot.next_undo
        self.said.emit(f"{receipt.text.rstrip('.')}. It holds this run's batches, not its tests.")
        self.refresh_limit()

    def _turn_to_what_matters(self, record: LoadRecord) -> None:
        """Unless the operator has chosen a tab since the last test began."""
        result, detail = record.result, record.detail
        if self._is_tab_chosen and not record.going_on:
            return
        page: QWidget = self._over_time
        if not record.going_on and result.failed > result.succeeded:
            page = self.replies
        elif not record.going_on and len(detail.curve) >= _POINTS_OF_A_CURVE:
            page = self.against_load
        self.tabs.show_page(page)
        self._is_tab_chosen = False

    def _tab_changed(self) -> None:
        self._is_tab_chosen = True
        self._show_tab()

    def _show_tab(self) -> None:
        page, record = self.tabs.current, self.record
        self._plot_tools.setVisible(page is self._over_time)
        self.spread.metrics.setVisible(page is self.spread)
        self.refresh_plots()
        if record and isinstance(page, sections.Section) and (page, record) != self._drawn:
            self._drawn = (page, record)
            page.show_record(record)
