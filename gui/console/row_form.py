"""The form of one row's cells."""

from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import FormDialog
from gui.common.entries import Entry
from gui.common.open_run import OpenRun
from gui.common.widgets import button, column, form, label
from gui.console.cell_editor import CellField
from gui.console.job_model import one_line
from gui.console.row_edits import why_not_editable
from scheduler.api.answers import MOST_IN_A_WHOLE_CELL, JobLine, State
from scheduler.api.queries import JobPage
from scheduler.model.errors import InputError
from scheduler.model.masking import MASK

_MOST_FIELDS = 20
_LETTERS, _MOST_LINES = 70, 6


async def row_to_edit(run: OpenRun, job: int) -> tuple[JobLine, bool]:
    """With as many whole cells as a form can hold, and whether the row has more."""
    [short] = await run.query(JobPage([job]))
    if short.cells and (problem := why_not_editable(short)):
        raise InputError(problem)
    own = [c for c in run.snapshot.columns if c.kind == "input" and c.name in short.cells]
    [line] = await run.query(JobPage([job], whole=True, columns=own[:_MOST_FIELDS]))
    return line, len(own) > _MOST_FIELDS


class EditRow(FormDialog):
    """Changes the cells of a row. It ends with `AS_JSON` if the user asks for the request."""

    AS_JSON = 2

    def __init__(
        self,
        parent: QWidget,
        line: JobLine,
        has_more: bool,
        save: Callable[[dict[str, str]], Awaitable[None]],
    ) -> None:
        verb = "Save" if line.state is State.QUEUED else "Save and retry"
        super().__init__(parent, f"Edit row {line.id[:40]}", verb)
        self._save = save
        self.fields = {name: CellField(name, cell) for name, cell in line.cells.items()}
        rows = form()
        for name, field in self.fields.items():
            cell, help = line.cells[name], ""
            if len(cell) > MOST_IN_A_WHOLE_CELL:
                field.setReadOnly(True)
                help = "It is too long to edit here. Load a corrected file."
            elif MASK in cell:
                help = f"A key that is shown as {MASK} keeps its value if you leave the cell."
            field.setFixedHeight(field.height_for(_LETTERS, _MOST_LINES))
            rows.addRow(label(one_line(name)[:30]), Entry(field, help))
        lead = [label(one_line(line.error)[:400], "error", wrap=True)] if line.error else []
        more = "Double-click a cell in the table to edit one of the other columns."
        last = [label(more, "faint", wrap=True)] if has_more else []
        as_json = button("Edit the request…", lambda: self.done(self.AS_JSON))
        self.lay_out(column(*lead, rows, *last, None, spacing=10), as_json)
        as_json.setVisible(not line.flag)
        self.setMinimumWidth(640)
        next(iter(self.fields.values()), self).setFocus()

    async def apply(self) -> None:
        typed = {name: field.changed_text() for name, field in self.fields.items()}
        if changed := {name: text for name, text in typed.items() if text is not None}:
            await self._save(changed)
