"""Editing the cells of rows in the table, and remembering which have yet to be sent again."""

import asyncio

import numpy as np
from PySide6.QtCore import QObject, Signal

from gui.common.async_dialogs import sentence, spawn
from gui.common.open_run import OpenRun
from gui.console.cell_editor import CellEditor
from gui.console.job_view import JobView
from scheduler.api.answers import MOST_IN_A_WHOLE_CELL, JobLine, State
from scheduler.api.commands import EditCells
from scheduler.api.queries import PAGE_SIZE, JobPage
from scheduler.api.selections import DataColumn, Jobs
from scheduler.model.errors import InputError

_ENDED_BADLY = (State.FAILED, State.CANCELLED, State.UNKNOWN)


def why_not_editable(line: JobLine) -> str:
    if line.can_be_edited:
        return ""
    why = "is being sent" if line.state is State.RUNNING else "has its answer"
    return f"This row {why}. Only a failed, flagged or waiting row can be edited."


class RowEdits(QObject):
    """Opens the editor on a cell, and saves what is typed in it."""

    changed = Signal()
    said = Signal(str)

    def __init__(self, run: OpenRun, view: JobView) -> None:
        super().__init__(view)
        self.editor: CellEditor | None = None
        self.unsent: set[int] = set()  # edited jobs that have ended, and so need a retry
        self._run, self._view = run, view
        self._attempts: dict[int, int] = {}  # the latest of each job when it was edited
        self._saving: asyncio.Task[None] | None = None
        self._opening = 0

    @property
    def is_open(self) -> bool:
        return self.editor is not None or bool(self._opening)

    async def open(self, job: int, column: DataColumn) -> None:
        self._opening += 1
        try:
            if not await self.finish():
                return
            [line] = await self._run.query(JobPage([job], whole=True, columns=[column]))
        finally:
            self._opening -= 1
        text, problem = line.cells.get(column.name), why_not_editable(line)
        if text is None:
            problem = problem or f"This row has no column {column.name}."
        elif len(text) > MOST_IN_A_WHOLE_CELL:
            problem = problem or (
                f"A cell of over {MOST_IN_A_WHOLE_CELL:,} characters cannot be edited here. "
                "Load a corrected file."
            )
        if problem:
            self.said.emit(problem)
        elif self.editor is None and (box := self._view.reveal(job, column)):
            self.editor = CellEditor(self._view.viewport(), box, job, column.name, text or "")
            self.editor.field.finished.connect(self._start_saving)
            self.editor.field.cancelled.connect(self.close)

    async def finish(self) -> bool:
        """Save what is being typed. False if it is refused, and the editor then says why."""
        self._start_saving()
        if self._saving is not None:
            await asyncio.wait([self._saving])
        if self.editor is not None:
            self.editor.field.setFocus()
        return self.editor is None

    def close(self) -> None:
        editor, self.editor = self.editor, None
        if editor is not None:
            if editor.field.hasFocus():
                self._view.setFocus()
            editor.hide()
            editor.deleteLater()
            self.changed.emit()

    async def save(self, job: int, cells: dict[str, str]) -> None:
        receipt = await self._run.apply(EditCells(job, cells))
        [line] = await self._run.query(JobPage([job]))
        self._attempts[job] = line.attempt
        if line.state in _ENDED_BADLY:
            self.unsent.add(job)
            self.said.emit(f"{receipt.text}. Retry sends it.")
        elif line.flag:
            self.said.emit(f"{receipt.text}. Its request is the same, so its answer stays.")
        else:
            self.said.emit(receipt.text)
        self.changed.emit()

    async def forget_the_sent(self) -> None:
        edited, before = list(self._attempts), len(self.unsent)
        for start in range(0, len(edited), PAGE_SIZE):
            for line in await self._run.query(JobPage(edited[start : start + PAGE_SIZE])):
                is_queued_again = line.job in self.unsent and line.state not in _ENDED_BADLY
                if is_queued_again or line.attempt != self._attempts.get(line.job):
                    self._attempts.pop(line.job, None)
                    self.unsent.discard(line.job)
        if len(self.unsent) != before:
            self.changed.emit()

    def kept_in_place(self, before: Jobs, after: Jobs, *, is_sorted: bool) -> Jobs:
        """An edit can take a row out of the filter, or far away in a sort by its cells."""
        if not self._attempts:
            return after
        edited = np.array(list(self._attempts), np.int32)
        if is_sorted:
            after = after[~np.isin(after, edited, kind="table")]
        else:
            edited = np.setdiff1d(edited, after[np.isin(after, edited, kind="table")])
        rows = np.flatnonzero(np.isin(before, edited, kind="table"))
        return np.insert(after, np.minimum(rows - np.arange(len(rows)), len(after)), before[rows])

    def _start_saving(self) -> None:
        if self.editor is not None and (self._saving is None or self._saving.done()):
            self._saving = spawn(self._save_typed(self.editor))

    async def _save_typed(self, editor: CellEditor) -> None:
        try:
            if editor is self.editor and (text := editor.field.changed_text()) is not None:
                await self.save(editor.job, {editor.name: text})
        except InputError as error:
            if editor is self.editor:
                editor.refuse(sentence(error))
        else:
            self.close()
