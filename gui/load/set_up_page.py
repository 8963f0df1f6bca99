"""The form of a load test, over the button that starts it."""

from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import sentence
from gui.common.open_run import OpenRun
from gui.common.preferences import Preferences
from gui.common.widgets import button, column, holding, label, row, say
from gui.load.form import LoadForm
from scheduler.model.errors import InputError

_LONGEST_PROBLEM = 400
_BUSY = "One test runs at a time. This one can start when the other has ended."


class SetUpPage(QWidget):
    """The form keeps what was typed, so each new test starts from the last."""

    def __init__(
        self,
        parent: QWidget,
        need_run: Callable[[str], Awaitable[OpenRun]],
        preferences: Preferences,
        start: Callable[[], object],
        go_back: Callable[[], object],
    ) -> None:
        super().__init__(parent)
        form = self.form = LoadForm(self, need_run, preferences)
        self.problem = label(wrap=True)
        self.start = button("Start the test", start, primary=True)
        self.back = button("Back to the results", go_back)
        self._busy = label(_BUSY, "faint", wrap=True)
        words = holding(column(self.problem, self._busy, spacing=0))
        self.setLayout(column((form, 1), row((words, 1), self.back, self.start)))
        form.submitted.connect(self.start.click)
        self.problem.hide()

    def show_state(self, *, can_start: bool, is_busy: bool, has_tests: bool) -> None:
        self.start.setEnabled(can_start)
        self._busy.setVisible(is_busy)
        self.back.setVisible(has_tests)

    def show_problem(self, error: InputError | None) -> None:
        say(self.problem, sentence(error or "")[:_LONGEST_PROBLEM], bad=True)
