"""The fields that say how a file is read. Each is shown only for the formats that use it."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from gui.common.async_dialogs import pick_files, spawn
from gui.common.entries import Entry, EntryError, entries
from gui.common.widgets import button, choice, choose, line, row, text_area
from scheduler.formats.detect import TITLES
from scheduler.formats.text import ENCODINGS
from scheduler.model.inputs import ReadOptions
from scheduler.model.masking import printable
from scheduler.session.offline import FirstLook

_TABLES = "Tables (*.csv *.tsv *.xlsx *.json *.jsonl);;All files (*)"


class ReadingForm(QWidget):
    """A file's format and encoding, and what a collection of requests is filled from."""

    changed = Signal()  # how the file is read
    filled = Signal()  # what its requests are filled from

    def __init__(self) -> None:
        super().__init__()
        self.format = choice("Format", [(None, "Recognised by content"), *TITLES.items()])
        self.encoding = choice("Encoding", [(None, "Recognised by content"), *ENCODINGS.items()])
        self.is_asked_for = False
        self.environment, self.data = line("Environment"), line("Data table")
        self.variables = text_area("Variables", lines=2)
        self._formats, self._encoding = Entry(self.format), Entry(self.encoding)
        self._environment = _file_entry(
            self.environment, "Optional. An environment exported from Postman.", "JSON (*.json)"
        )
        self._data = _file_entry(
            self.data, "Optional. The collection is sent once for each of its rows.", _TABLES
        )
        self._variables = Entry(self.variables, "Optional. One to a line, as in host=example.com")
        self._rows = entries(
            ("Format", self._formats),
            ("Encoding", self._encoding),
            ("Environment", self._environment),
            ("Data table", self._data),
            ("Variables", self._variables),
        )
        self.setLayout(self._rows)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._format = ""
        for box in (self.format, self.encoding):
            box.currentIndexChanged.connect(lambda: self.changed.emit())
        for edit in (self.environment, self.data, self.variables):
            edit.textChanged.connect(self.filled)

    def reset(self) -> None:
        """What was stated of one file does not hold for the next."""
        for box in (self.format, self.encoding):
            with QSignalBlocker(box):
                box.setCurrentIndex(0)

    def show_options(self, options: ReadOptions) -> None:
        choose(self.format, options.format)
        if options.encoding and self.encoding.findData(options.encoding) < 0:
            self.encoding.addItem(options.encoding, options.encoding)
        choose(self.encoding, options.encoding)
        self.environment.setText(str(options.environment or ""))
        self.data.setText(str(options.data or ""))
        self.variables.setPlainText("\n".join(map("=".join, options.variables.items())))

    def basics(self) -> ReadOptions:
        """Those that cannot be wrong."""
        return ReadOptions(self.format.currentData(), self.encoding.currentData())

    def options(self) -> ReadOptions:
        """Raises EntryError."""
        options = self.basics()
        if self._format == "postman":
            options.environment, options.data = _path_in(self.environment), _path_in(self.data)
        for number, text in enumerate(self.variables.toPlainText().splitlines(), 1):
            name, equals, value = text.partition("=")
            if equals:
                options.variables[name.strip()] = value.strip()
            elif text.strip():
                raise EntryError(self.variables, f"write line {number} as name=value")
        return options

    def show_look(self, found: FirstLook, *, is_a_file: bool, has_failed: bool) -> None:
        self._format = found.format
        recognised = f"Recognised: {TITLES[found.format]}" if found.format else None
        self.format.setItemText(0, recognised or "Recognised by content")
        self._show_encoding(found)
        is_open = (self.is_asked_for or has_failed) and not found.sheets
        is_doubtful = not (found.encoding or "utf").startswith("utf") or self.encoding.currentData()
        is_postman = self._format == "postman"
        has_variables = is_postman or self._format == "http" or self.variables.toPlainText()
        shown = {
            self._formats: is_open or self.format.currentData(),
            self._encoding: is_a_file and (is_open or is_doubtful or is_postman),
            self._environment: is_postman,
            self._data: is_postman,
            self._variables: has_variables,
        }
        for entry, is_shown in shown.items():
            self._rows.setRowVisible(entry, bool(is_shown))
        self.setVisible(any(shown.values()))

    def _show_encoding(self, found: FirstLook) -> None:
        name = found.encoding or ""
        is_doubtful = bool(name) and not name.startswith("utf")
        if self._format == "postman":
            self.encoding.setItemText(0, "Recognised by content")
            self._encoding.explain("That of the data table.")
            return
        if self.encoding.currentData() is None:
            title = f"Assumed: {ENCODINGS[name]}" if is_doubtful else "Recognised: Unicode"
            self.encoding.setItemText(0, title if name else "Recognised by content")
        word = printable(found.example) if is_doubtful else ""
        self._encoding.explain(
            word and f"With it, a word reads {word}. If that is wrong, change it."
        )


def _file_entry(edit: QLineEdit, help: str, kinds: str) -> Entry:
    async def browse() -> None:
        for path in (await pick_files(edit, edit.accessibleName(), edit.text(), kinds))[:1]:
            edit.setText(str(path))

    return Entry(edit, help, row((edit, 1), button("Browse…", lambda: spawn(browse()))))


def _path_in(edit: QLineEdit) -> Path | None:
    """In full, since the run may be another process's."""
    text = edit.text().strip()
    return Path(text).expanduser().absolute() if text else None
