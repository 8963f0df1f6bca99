"""The window's page of load tests, and what its menus and its frame make of a test."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QStackedWidget

from gui.app.menus import OF_LOAD_TESTS, ON_THE_PLOTS
from gui.app.message_bar import MessageBar
from gui.app.workspace import Workspace
from gui.common.preferences import Preferences
from scheduler.formats.profile_files import is_profile
from scheduler.formats.recipe_files import is_recipe_file
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input
from scheduler.model.load_progress import LoadProgress
from scheduler.session.offline import is_run_file

if TYPE_CHECKING:
    from gui.load.view import LoadView

_EXPORTS = ("export", "export_all", "report")
_METHODS = {"pause": "pause_test", "keys": "change_keys"}
_OF_JOBS = ("select_all", "find", "edit_limits")


class LoadSlot(QObject):
    """Makes the page when it is first wanted, since it brings in pyqtgraph."""

    asked = Signal(str)
    changed = Signal()
    ended = Signal(str)

    def __init__(
        self,
        pages: QStackedWidget,
        messages: MessageBar,
        workspace: Workspace,
        preferences: Preferences,
    ) -> None:
        super().__init__(pages)
        self.view: LoadView | None = None
        self._pages, self._messages, self._workspace = pages, messages, workspace
        self._preferences = preferences

    @property
    def is_shown(self) -> bool:
        return self.view is not None and self._pages.currentWidget() is self.view

    @property
    def going_on(self) -> LoadProgress | None:
        run = self._workspace.run
        return run.snapshot.load_test if run and not run.is_gone else None

    @property
    def in_hand(self) -> LoadProgress | None:
        """The test that Pause and the progress bar stand for, unless they stand for jobs."""
        run = self._workspace.run
        has_jobs_left = run is not None and run.snapshot.counts.unfinished
        return self.going_on if self.is_shown or not has_jobs_left else None

    def show(self) -> LoadView:
        if self.view is None:
            from gui.load.view import LoadView

            self.view = LoadView(self._pages, self._workspace.need_run, self._preferences)
            self.view.show_run(self._workspace.run)
            self.view.asked.connect(self.asked)
            self.view.said.connect(self._messages.show_answer)
            self.view.changed.connect(self.changed)
            self.view.ended.connect(self.ended)
            self._pages.addWidget(self.view)
        if not self.is_shown:
            self._pages.setCurrentWidget(self.view)
            self.view.refresh()
            self.view.focus_first()
        return self.view

    def close(self) -> None:
        view, self.view = self.view, None
        if view is not None:
            view.stop()

    def takes(self, command: str) -> bool:
        """Whether the command is for load tests just now, and not for jobs."""
        if command == "pause":
            return self.in_hand is not None
        if command in (*_EXPORTS, "keys"):
            now = self._workspace.run.snapshot if self._workspace.run else None
            has_tests = now is not None and (now.load_results or now.load_test)
            return self.is_shown or bool(now and has_tests and not now.counts.total)
        return command in OF_LOAD_TESTS or (self.is_shown and command in ON_THE_PLOTS)

    async def takes_files(self, inputs: list[Input]) -> bool:
        """Its form takes any but a run while it is seen, and a profile from any page."""
        paths = [each.path for each in inputs if each.path]
        if self.view is None or not self.view.form.isVisible() or any(map(is_run_file, paths[:1])):
            tomls = list(filter(is_recipe_file, paths))
            has_a_profile = bool(tomls) and await asyncio.to_thread(_has_a_profile, tomls)
            if not has_a_profile:
                return False
            self.show().new_test()
        self.show().form.offer(inputs)
        return True

    def do(self, command: str) -> Any:
        """One that it takes. It may give a coroutine."""
        # A batch that is being typed stays in front.
        view = self.view if self.view and command in ("pause", "keys") else self.show()
        if command in _EXPORTS:
            return view.export_tests()
        if command in ON_THE_PLOTS:
            times = view.result.plots.times
            factor = {"zoom_in": 0.5, "zoom_out": 2}.get(command)
            return times.zoom(factor) if factor else times.go_live()
        return getattr(view, _METHODS.get(command, command))()

    def allows(self, command: str) -> bool:
        """Of the commands that apply to the run."""
        run = self._workspace.run
        if command.startswith("pause"):
            if self.in_hand is not None:
                return command == "pause" and not self.in_hand.is_stopping
            return not self.is_shown or bool(run and run.snapshot.counts.unfinished)
        if command == "stop_test":
            return self.going_on is not None
        if self.view is None or not self.is_shown:
            return command == "new_test" or command not in OF_LOAD_TESTS
        if command in _OF_JOBS:
            return False
        if command in ("undo", "redo"):  # In the form, they would be taken for those of typing.
            return not self.view.set_up.isVisible()
        if command in ON_THE_PLOTS:
            return self.view.result.plots.isVisible()
        if command in _EXPORTS:
            return self.view.applies("export")
        return command not in OF_LOAD_TESTS or self.view.applies(command)


def _has_a_profile(paths: list[Path]) -> bool:
    with suppress(InputError):  # A batch's page says what is wrong with the file.
        return any(map(is_profile, paths))
    return False
