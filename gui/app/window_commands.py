"""The commands that need no run. Each method is named after one in `menus`."""

import asyncio
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication

from gui.app import dialogs as general
from gui.app.recent import RecentRuns
from gui.common.async_dialogs import FormDialog, pick_files, shown, spawn
from gui.common.theme import theme
from gui.console.editing import OneRequest
from scheduler.config.secrets import keyring_backend
from scheduler.system.folders import user_folder

if TYPE_CHECKING:
    from gui.app.window import MainWindow


class WindowCommands:
    def __init__(self, window: "MainWindow") -> None:
        self._window = window
        self._quitting = asyncio.Lock()

    async def add(self) -> None:
        await self._window.workspace.offer([])

    async def add_one(self) -> None:
        await shown(OneRequest(self._window, self._window.workspace.add))

    def paste(self) -> None:
        self._window.offer(QApplication.clipboard().mimeData())

    async def new(self) -> None:
        await self._window.workspace.close()

    async def open_run(self) -> None:
        folder = str(user_folder("runs"))
        for path in (
            await pick_files(self._window, "Open a run", folder, "Runs (*.sluice);;All (*)")
        )[:1]:
            await self._window.workspace.open(path)

    async def recent(self) -> None:
        window = self._window
        dialog, runs = FormDialog(window, "Recent runs", None), RecentRuns(window.preferences)
        dialog.lay_out(runs)
        dialog.resize(820, 440)
        runs.chosen.connect(dialog.accept)
        runs.chosen.connect(lambda path: spawn(window.workspace.open(path)))
        await runs.reload()
        await shown(dialog)

    async def demo(self) -> None:
        await self._window.workspace.start_demo()

    def load(self) -> None:
        window = self._window
        if window.pages.currentWidget() is window.load_view:
            window.pages.setCurrentWidget(window.view or window.welcome)
        else:
            window.show_load_view().refresh()

    async def preferences(self) -> None:
        if await shown(general.PreferencesDialog(self._window, self._window.preferences)):
            theme.apply(self._window.preferences.theme)

    def switch_theme(self) -> None:
        self._window.preferences.theme = "light" if theme.dark else "dark"
        theme.apply(self._window.preferences.theme)

    async def shortcuts(self) -> None:
        await shown(general.shortcuts(self._window, self._window.commands.values()))

    async def about(self) -> None:
        await shown(general.about(self._window, await asyncio.to_thread(keyring_backend)))

    async def quit(self) -> None:
        if not self._quitting.locked():
            async with self._quitting:
                if await self._window.workspace.close():
                    self._window.finish()
