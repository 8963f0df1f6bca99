"""The fields of steps 2 to 4 and their layout. Each kind's form is made when it is first shown."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QBoxLayout, QWidget

from gui.batch.forms import kinds
from gui.batch.forms.answer_columns import AnswerColumns
from gui.batch.forms.base import GAP, RecipeForm, in_reading_order, order_tabs
from gui.batch.forms.blanks import Blanks, TemplateText
from gui.batch.forms.chips import ColumnChips, KindChips
from gui.batch.forms.kinds import COMMAND, HANDLER, MODEL, REQUEST, WHOLE
from gui.batch.forms.limits import LimitFields
from gui.batch.forms.model_form import ModelForm
from gui.batch.forms.prices import PriceFields
from gui.batch.forms.program_forms import CommandForm, HandlerForm
from gui.batch.forms.request_form import RequestForm, WholeRequests
from gui.batch.forms.row_options import RowOptions
from gui.batch.forms.server_fields import AtHand
from gui.common.entries import Fold
from gui.common.open_run import OpenRun
from gui.common.widgets import Elided, column, label, row, say

_ABOUT_COLUMNS = {MODEL: "Optional", WHOLE: "Pick fields when you export"}


class Steps(QWidget):
    """What `RecipeEditor` looks like. `form` is that of the `kind` in view."""

    form_changed = Signal()
    troubled = Signal()
    form: RecipeForm

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self._run, self._at_hand, self._blanks = run, AtHand(), Blanks()
        self._forms: dict[str, RecipeForm] = {}
        self.kind = ""
        self.kinds, self.inserts = KindChips(kinds.TITLES), ColumnChips(self._blanks)
        self.options, self.columns = RowOptions(self._blanks), AnswerColumns()
        self.limits, self.prices = LimitFields(), PriceFields()
        self.setProperty("role", "close")
        self._lay_out()
        self.inserts.chosen.connect(self.insert_column)
        self.columns.finished.connect(self._go_to_limits)
        self.more.toggle.toggled.connect(self._show_everything)

    def insert_column(self, name: str) -> None:
        """At the cursor of the template that was last edited, or else of the form's first."""
        for field in (self._blanks.last, self.form.main):
            if isinstance(field, TemplateText) and field.isVisibleTo(self):
                field.insert_blank(name)
                return

    def _lay_out(self) -> None:
        self._usual, self._rare, self._unseen = column(), column(), label(wrap=True)
        rare = column(self._rare, self.options, self._unseen, spacing=GAP)
        self.more = Fold("More options", rare)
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
        made: RecipeForm
        if kind == MODEL:
            made = ModelForm(self._run, self._blanks, self._at_hand)
            made.model.troubled.connect(self.troubled)
        elif kind == REQUEST:
            made = RequestForm(self._blanks, lambda: bool(self._run.snapshot.counts.total))
        elif kind == COMMAND:
            made = CommandForm(self._blanks)
        else:
            made = HandlerForm() if kind == HANDLER else WholeRequests()
        self._usual.addWidget(made)
        self._rare.addWidget(made.more)
        made.changed.connect(self.form_changed)
        return made

    def _model_form(self) -> ModelForm | None:
        made = self._forms.get(MODEL)
        return made if isinstance(made, ModelForm) else None

    def _show_form(self, kind: str) -> None:
        if kind not in self._forms:
            self._forms[kind] = self._make(kind)
        self.kind, self.form = kind, self._forms[kind]
        for each in sorted(self._forms.values(), key=lambda each: each is self.form):
            each.setVisible(each is self.form)
            each.more.setVisible(each is self.form and kind in (MODEL, REQUEST))
        columns = self._blanks.columns
        self.kinds.chips[kind].setChecked(True)
        self.kinds.offer(WHOLE, kind == WHOLE or kinds.has_urls(columns))
        self.inserts.setVisible(bool(columns) and isinstance(self.form.main, TemplateText))
        self.options.suit(has_template=kind != WHOLE, has_replies=kind not in (COMMAND, HANDLER))
        self.columns.set_asked(kind == MODEL)
        self.columns.setVisible(kind != WHOLE)
        self._of_columns.setText(_ABOUT_COLUMNS.get(kind, "Click a field in a tried reply"))
        has_long_text = kind in (MODEL, REQUEST)
        self._steps.setStretch(0, int(has_long_text))
        self._steps.setStretch(self._steps.count() - 1, int(not has_long_text))
        self._show_everything()
        order_tabs([*self.kinds.chips.values(), *in_reading_order(self.layout())])

    def _summarise(self, unseen_settings: list[str]) -> None:
        """Say what is set out of sight."""
        self._of_work.setText(self.options.summary())
        self._of_limits.setText(self.limits.summary())
        names = ", ".join(name.replace("_", " ") for name in unseen_settings)
        say(self._unseen, names and f"The recipe also sets: {names}.")

    def _show_everything(self) -> None:
        if form := self._model_form():
            form.show_everything(self.more.toggle.isChecked())

    def _go_to_limits(self) -> None:
        self.limits.edits["rates"].setFocus(Qt.FocusReason.TabFocusReason)


def _heading(title: str, summary: Elided, *others: QWidget) -> QBoxLayout:
    summary.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return row(label(title, "strong"), (summary, 1), *others, spacing=GAP)
