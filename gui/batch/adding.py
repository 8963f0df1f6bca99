"""Seeing a command that adds jobs through: its progress, and the questions that it raises."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Protocol, TypeVar, runtime_checkable

from PySide6.QtWidgets import QProgressBar, QWidget
from shiboken6 import isValid

from gui.common.async_dialogs import FormDialog, ask, sentence
from gui.common.open_run import OpenRun
from gui.common.widgets import column, label
from gui.settings.keys import ask_for_keys
from scheduler.api.control import Command, Receipt
from scheduler.model.errors import BadRows, InputError, MissingSecrets, NeedsConsent
from scheduler.model.inputs import ReadOptions, SavedRecipe
from scheduler.model.wording import counted

T = TypeVar("T")
_PROGRESS_AFTER = 0.3


@runtime_checkable
class HasRecipe(Protocol):
    """A parent that can say what a missing key is for."""

    def recipe_in_hand(self) -> SavedRecipe | None: ...


async def add_asking(
    parent: QWidget, run: OpenRun, options: ReadOptions, command: Callable[[ReadOptions], Command]
) -> Receipt:
    return await reading_asking(parent, run, options, lambda now: run.apply(command(now)))


async def reading_asking(
    parent: QWidget,
    run: OpenRun,
    options: ReadOptions,
    read: Callable[[ReadOptions], Awaitable[T]],
    verb: str = "Add",
) -> T:
    """It tries again whenever the operator gives what was lacking, and otherwise raises."""
    while True:
        try:
            return await with_progress(parent, run, read(options))
        except NeedsConsent as error:
            examples = [example[:160] for example in error.examples[:12]]
            text = "\n".join([*examples, "\nAllow it only if you trust the file."])
            if await ask(parent, sentence(error), text, ["Allow", "Cancel"]) != "Allow":
                raise
            options = replace(options)
            setattr(options, error.option.removeprefix("--").replace("-", "_"), True)
        except MissingSecrets as error:
            recipe = parent.recipe_in_hand() if isinstance(parent, HasRecipe) else None
            if not await ask_for_keys(parent, run, error.names, recipe):
                raise
        except BadRows as error:
            title, skip = counted(error.count, "bad row"), f"{verb} the other {error.good:,}"
            if not error.good or await ask(parent, title, str(error), [skip, "Cancel"]) != skip:
                raise
            options = replace(options, skip_bad_rows=True)


class _Progress(FormDialog):
    def __init__(self, parent: QWidget, run: OpenRun) -> None:
        super().__init__(parent, "Reading jobs", "Add")
        self._run, self._text, self._bar = run, label("Reading…"), QProgressBar()
        self._bar.setTextVisible(False)
        self.lay_out(column(self._text, self._bar))
        self.ok.hide()
        self.setMinimumWidth(360)
        run.changed.connect(self._show)

    def _show(self) -> None:
        if reading := self._run.snapshot.reading:
            self._text.setText(f"Read {reading.jobs:,} jobs")
            self._bar.setValue(int(reading.fraction * 100))


async def with_progress(parent: QWidget, run: OpenRun, work: Awaitable[T]) -> T:
    dialog, adding = _Progress(parent, run), asyncio.ensure_future(work)
    dialog.rejected.connect(adding.cancel)
    try:
        if not (await asyncio.wait([adding], timeout=_PROGRESS_AFTER))[0]:
            dialog.open()
            await asyncio.wait([adding])
    except asyncio.CancelledError:
        adding.cancel()
        await asyncio.wait([adding])
        if adding.cancelled() or adding.exception():
            raise
    finally:
        if isValid(dialog):  # It goes with its page.
            dialog.hide()
            dialog.deleteLater()
    if adding.cancelled():
        raise InputError("reading was cancelled, and nothing was added")
    return adding.result()
