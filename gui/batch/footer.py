"""The foot of a batch's page: what it will cost, what is wrong, and the buttons that end it."""

from PySide6.QtWidgets import QPushButton, QWidget

from gui.common.widgets import Elided, column, label, restyle, row, tip
from scheduler.model.wording import dollars, duration
from scheduler.session.offline import Estimate

_LONGEST = 420


class Footer(QWidget):
    """A refusal takes the place of a warning until the form is changed."""

    def __init__(self, *buttons: QPushButton) -> None:
        super().__init__()
        self.outlook, self.limits = label("", "strong"), Elided("", "faint")
        self.problem = label(wrap=True)
        self.problem.setAccessibleName("Problem")
        self._warning = self._refusal = ""
        words = row(self.outlook, (self.limits, 1), spacing=12)
        self.setLayout(column(self.problem, row((words, 1), *buttons), spacing=4))
        self._show_problem()

    def show_outlook(self, rows: str, found: Estimate | None, budget_left: float | None) -> None:
        parts, self._warning = [rows], ""
        if found and found.dollars is not None:
            parts.append(f"about {roughly(found.dollars)}")
            if budget_left is not None and budget_left < found.dollars:
                self._warning = (
                    f"The budget leaves {dollars(max(budget_left, 0))}, which is less than the "
                    "expected cost. The run will stop there, and you can raise it then."
                )
        elif found and found.most_dollars is not None:
            parts.append(f"at most {dollars(found.most_dollars)}")
        if found and found.seconds is not None:
            parts.append(
                "under a minute"
                if found.seconds < 60
                else f"about {duration(round(found.seconds / 60) * 60)}"
            )
        self.outlook.setText(" · ".join(parts))
        self.limits.setText(found.limits if found else "")
        self.limits.setToolTip(tip(self.limits.text()))
        most = found and found.most_dollars
        self.outlook.setToolTip(tip(f"At most {dollars(most)}" if most else ""))
        self._show_problem()

    def refuse(self, text: str) -> None:
        """With no text, it takes the refusal back."""
        lines = text.splitlines()
        self._refusal = "\n".join([*lines[:2], *lines[2:][-1:]])
        self._show_problem()

    def _show_problem(self) -> None:
        text = self._refusal or self._warning
        restyle(self.problem, "role", "error" if self._refusal else "warning")
        self.problem.setText(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…")
        self.problem.setToolTip(tip(text))
        self.problem.setVisible(bool(text))


def roughly(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.01 else dollars(amount)
