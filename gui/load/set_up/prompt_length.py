"""The field that has a prompt made up to a chosen length."""

import re

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from gui.batch.forms.blanks import TemplateText
from gui.common.fitting import leave_the_wheel_to_scroll
from gui.common.widgets import row
from scheduler.formats.made_prompts import FEWEST_TOKENS, MOST_TOKENS

_USUAL = 500
USUAL_PROMPT = f"{{{{$prompt {_USUAL}}}}}"
_MADE_UP = re.compile(r"\{\{\s*\$prompt\s+([0-9]{1,9})\s*\}\}")


class PromptLength(QWidget):
    """It writes `{{$prompt 500}}` in the prompt, and shows what is typed there."""

    def __init__(self) -> None:
        super().__init__()
        self.is_on = QCheckBox("Make up a text of")
        self.is_on.setToolTip("Each request gets another, so that no cache can answer it.")
        self.tokens = QSpinBox(minimum=FEWEST_TOKENS, maximum=MOST_TOKENS, suffix=" tokens")
        self.tokens.setAccessibleName("Length of the prompt")
        self.tokens.setSingleStep(100)
        self.tokens.setValue(_USUAL)
        self.setLayout(row(self.is_on, self.tokens, None, spacing=6))
        leave_the_wheel_to_scroll(self)

    def follow(self, prompt: TemplateText) -> None:
        self._prompt = prompt
        prompt.retyped.connect(self._show)
        self.is_on.clicked.connect(self._write)
        self.tokens.valueChanged.connect(lambda: self._write(True))

    def _write(self, is_wanted: bool) -> None:
        blank = f"{{{{$prompt {self.tokens.value()}}}}}" if is_wanted else ""
        text, found = _MADE_UP.subn(blank, self._prompt.text(), count=int(is_wanted))
        self._prompt.setText(text if found else "\n".join(filter(None, (text, blank))))

    def _show(self) -> None:
        found = _MADE_UP.search(self._prompt.text())
        self.is_on.setChecked(bool(found))
        if found and not self.tokens.hasFocus():
            with QSignalBlocker(self.tokens):
                self.tokens.setValue(int(found[1]))
