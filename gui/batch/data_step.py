"""Step 1 of a new batch: the files or the pasted text, and how they are read."""

import asyncio
import contextlib
import stat
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QMenu, QWidget

from gui.batch.reading_form import ReadingForm
from gui.common.async_dialogs import pick_files, sentence, spawn
from gui.common.entries import Entry
from gui.common.open_run import Fetcher
from gui.common.widgets import (
    Elided,
    add_choice,
    chip,
    column,
    label,
    menu_button,
    row,
    say,
    text_area,
    tip,
)
from scheduler.formats.detect import TITLES
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.masking import Masker, printable
from scheduler.model.wording import counted
from scheduler.session.offline import FirstLook, Preview, RowTable, first_look
from scheduler.system.taking_turns import in_turns

_TYPING_PAUSE = 0.25
_MOST_EDITED = 100_000  # bytes. More would stall the text box.
_LONGEST_NAME = 32
_HINT = "Or drop a file on the window, or paste a table, URLs or cURL commands here."


class DataStep(QWidget):
    """`table` has the rows of the first input, unless it holds requests of another kind.

    It signals `changed` once it has looked at another input, or at this one in another way, and
    `counted` as more rows become known.
    """

    changed = Signal()
    counted = Signal()

    def __init__(self, title: str = "1  Your data", *, is_optional: bool = False) -> None:
        """Optional data is a file or nothing: it cannot be pasted."""
        super().__init__()
        self._is_optional, self._is_read = is_optional, asyncio.Event()
        self.table: RowTable | None = None
        self.is_reading = False
        self.folder = ""  # where the file dialog opens
        self.stamps: list[object] = []  # of the files, as they were when they were read
        self._given: list[Input] = []  # unless the text box is the input
        self._look = FirstLook(ReadOptions())
        self._sheet: str | None = None  # that the user chose
        self._preferred: str | None = None
        self._header_of = Recipe()  # whose columns find the header
        self._looking, self._pause = Fetcher(self._read), 0.0
        self._lay_out(title)
        self.pasted.textChanged.connect(lambda: self._read_again(_TYPING_PAUSE))
        self.reading.changed.connect(self._read_again)
        self.reading.filled.connect(self.changed)
        self._show()

    @property
    def problem(self) -> str:
        """Why the input cannot be read, or not to its end."""
        error = self._look.error or (self.table.error if self.table else "")
        return Masker().credentials(sentence(error))

    def set_inputs(self, inputs: list[Input], sheet: str | None = None) -> None:
        typed = inputs[0].data if len(inputs) == 1 else None
        is_editable = typed is not None and len(typed) <= _MOST_EDITED
        self._given, self._sheet = [] if is_editable else list(inputs), sheet
        with QSignalBlocker(self.pasted):
            self.pasted.setPlainText(
                typed.decode(errors="replace") if typed and is_editable else ""
            )
        self.reading.reset()
        self._look = FirstLook(ReadOptions())
        self._read_again()

    def prefer_sheet(self, sheet: str | None) -> None:
        """A recipe's. It is read if the workbook has it, and the user has chosen none."""
        self._preferred = sheet
        sheets, read = [name.casefold() for name in self._look.sheets], self._look.options.sheet
        is_another = (
            sheet and sheet.casefold() in sheets and sheet.casefold() != str(read).casefold()
        )
        if self._sheet is None and (is_another or (sheet and self.is_reading)):
            self._read_again()

    def inputs(self) -> list[Input]:
        text = "" if self._given else self.pasted.toPlainText()
        typed = [Input("pasted text", data=text.encode(errors="replace"))] if text.strip() else []
        return list(self._given) or typed

    def options(self) -> ReadOptions:
        """Raises EntryError."""
        return replace(self.reading.options(), sheet=self._chosen_sheet())

    def show_found(self, found: Preview) -> None:
        """What the recipe makes of the input."""
        is_a_sheet = found.format in ("csv", "tsv", "xlsx") and found.good and not self.is_reading
        is_elsewhere = is_a_sheet and self.table and self.table.columns != found.columns
        if is_elsewhere and found.recipe != self._header_of:  # The run would find another header.
            self._read_again(header_of=found.recipe)

    async def read_again_if_changed(self) -> bool:
        """Whether a file has been saved since it was shown."""
        stamps = await asyncio.to_thread(_stamps_of, self._given)
        if has_changed := stamps != self.stamps:
            self._read_again(header_of=self._header_of)
        return has_changed

    async def settled(self) -> None:
        """Returns once the input has been looked at."""
        while self.is_reading:
            self._is_read.clear()
            await self._is_read.wait()

    def stop(self) -> None:
        self._looking.close()
        if self.table is not None:
            self.table.close()

    def _chosen_sheet(self) -> str | None:
        """None where there is no choice, so that other files need not have its name."""
        sheet = self._look.options.sheet
        return None if self._look.sheets == [sheet] else sheet

    def _lay_out(self, title: str) -> None:
        self.summary, self.trouble = Elided(), label(wrap=True)
        self.summary.setAccessibleName("Your data")
        self.choose = chip("Choose a file…", lambda: spawn(self._browse()), checkable=False)
        self.sheet = menu_button("", self._list_sheets)
        self.sheet.setAccessibleName("Sheet")
        self.more = menu_button("More ▾", self._list_more)
        self.more.setAccessibleName("More about your data")
        self.pasted = text_area("Pasted data", _HINT, lines=3, code=False)
        self.pasted.setLineWrapMode(self.pasted.LineWrapMode.NoWrap)
        self._pasting, self.reading = Entry(self.pasted), ReadingForm()
        self.trouble.setSizePolicy(self._pasting.help.sizePolicy())
        heading = row(label(title, "strong"), None, self.choose, self.more, spacing=6)
        about = row((self.summary, 1), self.sheet)
        self.setLayout(column(heading, self._pasting, about, self.trouble, self.reading, spacing=4))

    async def _browse(self) -> None:
        if paths := await pick_files(self, "Choose your data", self.folder):
            self.folder = str(paths[0].parent)
            self.set_inputs([Input(path.name, path) for path in paths])

    def _list_sheets(self, menu: QMenu) -> None:
        for name in self._look.sheets:
            is_read = name == self._look.options.sheet
            add_choice(menu, _on_a_button(name, 80), is_read, partial(self.read_sheet, name))

    def read_sheet(self, name: str) -> None:
        self._sheet = name
        self._read_again()

    def _list_more(self, menu: QMenu) -> None:
        menu.addAction("Read it again", self._read_again).setEnabled(bool(self._given))
        instead = "Use no data" if self._is_optional else "Paste text instead"
        menu.addAction(instead, self._paste).setEnabled(bool(self._given))
        is_open = self.reading.is_asked_for
        choice = add_choice(
            menu, "Format and encoding", is_open, lambda: self._ask_for(not is_open)
        )
        choice.setEnabled(not self._look.sheets)

    def _paste(self) -> None:
        self.set_inputs([])
        self.pasted.setFocus()

    def _ask_for(self, is_wanted: bool) -> None:
        self.reading.is_asked_for = is_wanted
        self._show()

    def _read_again(self, pause: float = 0.0, header_of: Recipe | None = None) -> None:
        self.is_reading, self._pause, self._header_of = True, pause, header_of or Recipe()
        self._looking.restart()
        self._show()

    async def _read(self) -> None:
        await asyncio.sleep(self._pause)
        inputs, look = self.inputs(), FirstLook(ReadOptions())
        if self.table is not None:
            self.table.stop_reading()
        stamps = await asyncio.to_thread(_stamps_of, inputs)
        if inputs:
            options = replace(self.reading.basics(), sheet=self._sheet, recipe=self._header_of)
            look = await in_turns(first_look, inputs[0], options, self._preferred)
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        before, self._look, self.is_reading = self.table, look, False
        self.stamps = stamps
        self.table = table = RowTable(inputs[0], look) if look.columns else None
        self._show()
        self.changed.emit()
        self._is_read.set()
        if before is not None:
            before.close()
        if table is not None:
            table.on_more += [self._show, self.counted.emit]
            await table.read_on()

    def _show(self) -> None:
        look, is_a_file = self._look, any(origin.path for origin in self._given)
        self._pasting.setVisible(not (self._given or self._is_optional))
        self.choose.setText("Another file…" if is_a_file else "Choose a file…")
        self.summary.setText(printable(text := self._in_words()))
        self.summary.setToolTip(tip("\n".join([text, *(str(o.path or "") for o in self._given)])))
        self.summary.setVisible(bool(text))
        self.sheet.setText(f"Sheet: {_on_a_button(look.options.sheet or '', _LONGEST_NAME)} ▾")
        self.sheet.setVisible(self._chosen_sheet() is not None)
        say(self.trouble, "" if self.is_reading else printable(self.problem[:400]), bad=True)
        self.reading.show_look(look, is_a_file=is_a_file, has_failed=bool(self.problem))

    def _in_words(self) -> str:
        table, names = self.table, [origin.name for origin in self._given]
        parts = [
            name if len(name) <= _LONGEST_NAME else f"{name[:20]}…{name[-11:]}"
            for name in names[:1]
        ]
        if self.is_reading:
            parts += ["reading…"] if names else []
        elif table is not None:
            more = "" if table.is_counted else " so far"
            parts.append(counted(table.count, "row") + more)
            parts += [f"{table.bad:,} unreadable"] if table.bad else []
        elif self._look.format:
            parts.append(TITLES[self._look.format])
        if names[1:]:
            parts.append(f"and {counted(len(names) - 1, 'more file')}")
        return " · ".join(parts)


def _stamps_of(inputs: list[Input]) -> list[object]:
    stamps: list[object] = []
    for path in filter(None, (origin.path for origin in inputs)):
        with contextlib.suppress(OSError):  # Reading it says what is wrong.
            if stat.S_ISREG((found := path.stat()).st_mode):
                stamps.append((found.st_mtime_ns, found.st_size))
    return stamps


def _on_a_button(name: str, most: int) -> str:
    return printable(name[:most]).replace("&", "&&")
