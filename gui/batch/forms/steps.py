"""The fields of steps 2 to 4 and their layout."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QWidget

from gui.batch.forms import kinds
from gui.batch.forms.answer_columns import AnswerColumns
from gui.batch.forms.base import GAP, RecipeForm, in_reading_order, order_tabs
from gui.batch.forms.blanks import Blanks
from gui.batch.forms.kind_forms import KindForms
from gui.batch.forms.kinds import COMMAND, HANDLER, MODEL, REQUEST, WHOLE
from gui.batch.forms.limits import LimitFields
from gui.batch.forms.model_form import ModelForm
from gui.batch.forms.prices import PriceFields
from gui.batch.forms.program_forms import CommandForm, HandlerForm
from gui.batch.forms.request_form import RequestForm, WholeRequests
from gui.batch.forms.row_options import RowOptions
from gui.common.open_run import OpenRun
from gui.common.widgets import Elided, column, label, row

_ABOUT_COLUMNS = {MODEL: "Optional", WHOLE: "Pick fields when you export"}


class Steps(KindForms):
    """What `RecipeEditor` looks like."""

    def __init__(self, run: OpenRun) -> None:
        super().__init__(run, kinds.TITLES, Blanks())
        self._run = run
        self.options, self.columns = RowOptions(self._blanks), AnswerColumns()
        self.limits, self.prices = LimitFields(), PriceFields()
        self._lay_out()
        self.columns.finished.connect(self._go_to_limits)

    def _lay_out(self) -> None:
        self._under_more.insertWidget(1, self.options)
        self._of_work, self._of_columns, self._of_limits = (Elided("", "faint") for _ in range(3))
        work = _heading("2  What to do with each row", self._of_work, self.more.toggle)
        columns = _heading("3  Columns to get back", self._of_columns)
        limits = _heading("4  Limits", self._of_limits, self.limits.more.toggle)
        self._steps = column(
            column(work, self.kinds, (self._usual, 1), self.inserts, self.more, spacing=GAP),
            column(columns, self.columns, spacing=GAP),
            column(limits, self.limits, self.prices, self.limits.more, spacing=GAP),
            None,
            spacing=10,
        )
        self.setLayout(self._steps)

    def _make(self, kind: str) -> RecipeForm:
        if kind == MODEL:
            return ModelForm(self._run, self._blanks, self._at_hand)
        if kind == REQUEST:
            return RequestForm(self._blanks, lambda: bool(self._run.snapshot.counts.total))
        if kind == COMMAND:
            return CommandForm(self._blanks)
        return HandlerForm() if kind == HANDLER else WholeRequests()

    def _show_form(self, kind: str) -> None:
        super()._show_form(kind)
        self.options.suit(has_template=kind != WHOLE, has_replies=kind not in (COMMAND, HANDLER))
        self.columns.set_asked(kind == MODEL)
        self.columns.setVisible(kind != WHOLE)
        self._of_columns.setText(_ABOUT_COLUMNS.get(kind, "Click a field in a tried reply"))
        has_long_text = kind in (MODEL, REQUEST)
        self._steps.setStretch(0, int(has_long_text))
        self._steps.setStretch(self._steps.count() - 1, int(not has_long_text))
        order_tabs([*self.kinds.chips.values(), *in_reading_order(self.layout())])

    def _summarise(self) -> None:
        """Say what is set out of sight."""
        self._of_work.setText(self.options.summary())
        self._of_limits.setText(self.limits.summary())

    def _go_to_limits(self) -> None:
        self.limits.edits["rates"].setFocus(Qt.FocusReason.TabFocusReason)


def _heading(title: str, summary: Elided, *others: QWidget) -> QBoxLayout:
    summary.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return row(label(title, "strong"), (summary, 1), *others, spacing=GAP)
