"""The commands that open a page, or need no run. Each method is named after one in `menus`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from gui.app import dialogs as general
from gui.app.recent import RecentRuns
from gui.app.workspace import Workspace
from gui.batch.updating import load_corrected_file
from gui.common.async_dialogs import FormDialog, pick_files, shown, spawn
from gui.common.preferences import Preferences
from gui.common.theme import theme
from gui.console.editing import OneRequest
from scheduler.api import answers, queries
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input
from scheduler.session.offline import keyring_backend
from scheduler.system.folders import user_folder

if TYPE_CHECKING:
    from gui.console.view import RunView


class WindowCommands:
    """Opens the dialogs and pages that the menus name."""

    def __init__(
        self,
        window: QWidget,
        preferences: Preferences,
        workspace: Workspace,
        actions: Collection[QAction],
        view: Callable[[], RunView | None],
    ) -> None:
        self._window, self._preferences = window, preferences
        self._workspace, self._actions, self._view = workspace, actions, view

    async def add(self) -> None:
        await self._workspace.offer([])

    async def add_file(self) -> None:
        if paths := await pick_files(self._window, "Choose a file", self._preferences.folder):
            await self._workspace.offer([Input(path.name, path) for path in paths])

    async def mend(self) -> None:
        if (view := self._view()) is None:
            return
        batches = [each for each in await view.run.query(queries.Batches()) if each.recipe]
        if not batches:
            raise InputError(
                "this run has no recipe to change. Its jobs came as whole requests, and each can "
                "be edited from the Job menu"
            )
        chosen = view.table.selected()[: queries.PAGE_SIZE].tolist()
        await self._workspace.pages.change_recipe(view.run, _batch_in_hand(view, batches), chosen)

    async def update(self) -> None:
        if (view := self._view()) is None:
            return
        if not (batches := await view.run.query(queries.Batches())):
            raise InputError("this run has no rows to correct yet")
        await load_corrected_file(self._window, view.run, _batch_in_hand(view, batches))

    async def add_one(self) -> None:
        await shown(OneRequest(self._window, self._workspace.add))

    async def open_run(self) -> None:
        folder = str(user_folder("runs"))
        for path in (
            await pick_files(self._window, "Open a run", folder, "Runs (*.sluice);;All (*)")
        )[:1]:
            await self._workspace.open(path)

    async def recent(self) -> None:
        dialog, runs = FormDialog(self._window, "Recent runs", None), RecentRuns(self._preferences)
        dialog.lay_out(runs)
        dialog.resize(820, 440)
        runs.chosen.connect(dialog.accept)
        runs.chosen.connect(lambda path: spawn(self._workspace.open(path)))
        await runs.reload()
        await shown(dialog)

    async def take_over(self) -> None:
        if (run := self._workspace.run) is not None:
            await self._workspace.open(run.snapshot.path)

    async def demo(self) -> None:
        await self._workspace.start_demo()

    async def preferences(self) -> None:
        if await shown(general.PreferencesDialog(self._window, self._preferences)):
            theme.apply(self._preferences.theme)

    def switch_theme(self) -> None:
        self._preferences.theme = "light" if theme.dark else "dark"
        theme.apply(self._preferences.theme)

    async def manual(self) -> None:
        from gui.app.manual import show_manual  # Its Markdown parser would slow the start.

        show_manual(self._window)

    async def shortcuts(self) -> None:
        await shown(general.shortcuts(self._window, self._actions))

    async def about(self) -> None:
        await shown(general.about(self._window, await asyncio.to_thread(keyring_backend)))


def _batch_in_hand(view: RunView, batches: list[answers.Batch]) -> answers.Batch:
    """That of the selected row, or else the last that has rows to mend, or else the last."""
    number = view.table.current_batch()
    chosen = [each for each in batches if each.number == number]
    return (chosen or [each for each in batches if each.bad or each.waiting] or batches)[-1]
