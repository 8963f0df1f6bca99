"""Failed rows and the files that they came from, which the user may have mended since."""

import asyncio

from PySide6.QtWidgets import QWidget

from gui.batch.updating import load_corrected_file
from gui.common.async_dialogs import ask
from gui.common.open_run import OpenRun
from gui.console.batch_members import batches_among
from scheduler.api import answers, queries
from scheduler.api.selections import Jobs
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input
from scheduler.session.offline import digest_of

_LOAD, _AS_THEY_ARE, _CANCEL = "Load the file…", "Retry as they are", "Cancel"


async def agrees_to_old_rows(parent: QWidget, run: OpenRun, failed: Jobs) -> bool:
    """Whether to retry them. Where a file has changed, the user may load that in their place."""
    for batch in await _from_files(run, failed):
        if await _has_changed(batch):
            title = f"{batch.name} has changed since it was read"
            text = (
                "A retry sends the rows as they were then. If you have corrected them, load the "
                "file: you see what differs before anything is sent."
            )
            answer = await ask(parent, title, text, [_LOAD, _AS_THEY_ARE, _CANCEL])
            if answer == _LOAD:
                await load_corrected_file(parent, run, batch, batch.path)
            if answer != _AS_THEY_ARE:
                return False
    return True


async def correct(parent: QWidget, run: OpenRun, failed: Jobs, in_hand: int | None) -> None:
    """Load a corrected file for the batch `in_hand` if it has any of them, or else the last."""
    if not (batches := await _from_files(run, failed)):
        raise InputError("these failures did not come from a file. Use Edit and retry on each")
    batch = next((each for each in batches if each.number == in_hand), batches[-1])
    await load_corrected_file(parent, run, batch)


async def _from_files(run: OpenRun, jobs: Jobs) -> list[answers.Batch]:
    if not len(jobs) or not run.snapshot.has_files:
        return []
    batches = [each for each in await run.query(queries.Batches()) if each.path]
    return await batches_among(batches, jobs)


async def _has_changed(batch: answers.Batch) -> bool:
    """A file that is gone, or cannot be read, has no corrections to offer."""
    now = batch.digest and await asyncio.to_thread(digest_of, Input(batch.name, batch.path))
    return now not in ("", batch.digest)
