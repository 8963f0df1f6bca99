"""Making a window's console for a run, and keeping its layout for the next."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray
from PySide6.QtWidgets import QStackedWidget

from gui.common.open_run import OpenRun
from gui.common.preferences import Preferences

if TYPE_CHECKING:  # It brings in pyqtgraph, which the empty window need not wait for.
    from gui.console.view import RunView


class Consoles:
    """Adds each to the window's pages, and takes it away again."""

    def __init__(self, pages: QStackedWidget, preferences: Preferences) -> None:
        self._pages, self._preferences = pages, preferences
        self._ready: RunView | None = None  # for the run that is about to be shown

    async def get_ready(self, run: OpenRun) -> None:
        """In several turns of the loop, since the run has begun."""
        from gui.console.view import RunView

        self._pages.addWidget(view := RunView(run, self._preferences, in_steps=True))
        steps = view.build()
        try:
            for _ in steps:
                await asyncio.sleep(0)
            await asyncio.sleep(0)
        except asyncio.CancelledError:  # The run is being closed.
            list(steps)  # Only a whole one can be stopped.
            self._delete(view)
            raise
        self._ready = view

    def make(self, run: OpenRun) -> RunView:
        from gui.console.view import RunView

        view, self._ready = self._ready, None
        if view is not None and view.run is not run:  # Its run was closed before it was shown.
            self._delete(view)
        if view is None or view.run is not run:
            self._pages.addWidget(view := RunView(run, self._preferences))
        for splitter in view.splitters:
            restore_layout(self._preferences, splitter.objectName(), splitter.restoreState)
        restore_layout(self._preferences, "columns", view.table.restore_columns)
        return view

    def put_away(self, view: RunView) -> None:
        preferences = self._preferences
        view.folding.fold(False)  # The next run begins with its plots.
        for splitter in view.splitters:
            keep_layout(preferences, splitter.objectName(), splitter.saveState())
        keep_layout(preferences, "columns", view.table.saved_columns())
        preferences.span, preferences.plots = int(view.plots.times.live_span or 0), view.plots.also
        self._delete(view)

    def _delete(self, view: RunView) -> None:
        view.stop()
        self._pages.removeWidget(view)
        view.deleteLater()


def keep_layout(preferences: Preferences, name: str, state: QByteArray) -> None:
    preferences.layout[name] = bytes(state.toBase64().data()).decode()


def restore_layout(
    preferences: Preferences, name: str, restore: Callable[[QByteArray], object]
) -> None:
    if saved := preferences.layout.get(name):
        restore(QByteArray.fromBase64(saved.encode()))
