"""Rows that the run already has: a corrected file, and the warning before any is sent twice."""

from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from gui.batch.adding import add_asking, reading_asking
from gui.common.async_dialogs import ask, pick_files
from gui.common.open_run import OpenRun
from scheduler.api import answers, queries
from scheduler.api.commands import AddJobs
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.wording import counted

_CANCEL = "Cancel"
_ALL_OF_IT = "Send all of it"
_ADD_IT_ALONE = "To send only its new and changed rows, add it by itself."


async def load_corrected_file(
    parent: QWidget, run: OpenRun, batch: answers.Batch, path: Path | None = None
) -> None:
    """It is read by the batch's recipe, and nothing is sent before the summary is agreed to."""
    if path is None:
        folder = str(batch.path.parent) if batch.path else ""
        if not (chosen := await pick_files(parent, "Choose the corrected file", folder)):
            return
        path = chosen[0]
    options = ReadOptions(recipe=batch.recipe.recipe if batch.recipe else Recipe())
    command = AddJobs([Input(path.name, path)], options, updates=batch.number)
    command, found = await _compared(parent, run, command)
    text = _summary(found)
    if not found.batch:
        text = f"None of its rows is one of {batch.name}. Is it the right file?\n\n{text}"
    if await ask(parent, f"{path.name}: {found}", text, [_only_news(found), _CANCEL]) != _CANCEL:
        await _add(parent, run, command)


async def without_repeats(parent: QWidget, run: OpenRun, batch: AddJobs) -> AddJobs:
    """The command that adds what the operator wants of it. Raises InputError if that is nothing."""
    batch = await _without_known_files(parent, run, batch)
    batch, found = await _compared(parent, run, batch)
    if not found.batch:
        return batch
    known = found.changed + found.unchanged
    title = f"The run has already sent {found.sent:,} of these rows"
    if not found.sent:
        title = f"The run already has {known:,} of these rows"
    text = f"Compared with {found.name}: {found}.\n\n{_summary(found)}"
    # When every row differs, it is most likely another task for the same rows.
    is_another_task = batch.options.recipe.is_set and not found.unchanged
    every = "Add them as another batch" if is_another_task else f"Send all {known + found.new:,}"
    answer = await ask(parent, title, text, [_only_news(found), every, _CANCEL])
    if answer == _CANCEL:
        raise InputError("nothing was added")
    if answer == every and is_another_task:
        batch.options.recipe = replace(batch.options.recipe, id_column=None)  # They are in use.
        return batch
    return replace(batch, updates=found.batch, resend_unchanged=answer == every)


async def _without_known_files(parent: QWidget, run: OpenRun, batch: AddJobs) -> AddJobs:
    """Only the first file can update a batch, so each of the others comes whole or not at all."""
    kept = batch.inputs[:1]
    for origin in batch.inputs[1:]:
        alone, found = await _compared(parent, run, replace(batch, inputs=[origin]))
        batch, answer = replace(batch, options=alone.options), _ALL_OF_IT
        if found.batch:
            title = f"The run already has {found.changed + found.unchanged:,} rows of {origin.name}"
            text = f"Compared with {found.name}: {found}.\n\n{_ADD_IT_ALONE}"
            answer = await ask(parent, title, text, ["Leave it out", _ALL_OF_IT, _CANCEL])
        if answer == _CANCEL:
            raise InputError("nothing was added")
        if answer == _ALL_OF_IT:
            kept.append(origin)
    return replace(batch, inputs=kept)


async def _add(parent: QWidget, run: OpenRun, command: AddJobs) -> None:
    await add_asking(parent, run, command.options, lambda now: replace(command, options=now))


async def _compared(
    parent: QWidget, run: OpenRun, batch: AddJobs
) -> tuple[AddJobs, answers.Comparison]:
    """With the batch as it is once the operator has allowed what its file needs."""

    async def compare(options: ReadOptions) -> tuple[AddJobs, answers.Comparison]:
        asked = replace(batch, options=options)
        return asked, await run.query(queries.CompareRows(asked))

    return await reading_asking(parent, run, batch.options, compare)


def _only_news(found: answers.Comparison) -> str:
    count = found.new + found.changed
    return f"Send the {count:,} new and changed" if count else "Send nothing"


def _summary(found: answers.Comparison) -> str:
    lines = ["Unchanged rows are not sent again. A change counts only in a cell that is sent."]
    if found.changed:
        lines.append("A changed row's new answer takes the place of its old one.")
    if found.edited:
        lines.append(f"Cells that you corrected here are kept, in {counted(found.edited, 'row')}.")
    if found.absent:
        lines.append("Rows that are not in the file stay as they are.")
    if found.bad:
        lines.append(f"It also has {counted(found.bad, 'bad row')}, which you will be asked about.")
    return " ".join(lines)
