"""What to send: the request, its data, its success rule and its connection."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QLayout, QTabWidget

from gui.batch.data_step import DataStep
from gui.batch.forms.kinds import WHOLE
from gui.batch.grid import RowGrid
from gui.batch.recipe_bar import RecipeBar
from gui.common.fitting import Scrolling
from gui.common.preferences import Preferences
from gui.common.widgets import column, label, row
from gui.load.set_up.options import Options
from gui.load.set_up.rules import SHOWN, Rules
from gui.load.set_up.target_editor import RunOnDemand, TargetEditor
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, SavedRecipe
from scheduler.model.load_test import LoadTest
from scheduler.model.settings import rules_of

_ABOUT_DATA = (
    "Choose or drop a table, and each request fills its {{blanks}} from a row. Or take a file that "
    "holds requests already, to send them as a mix. A column named weight makes a row more common."
)
_ABOUT_SUCCESS = "A stream that is cut short, or an error in a model's reply, fails in any case."
_DATA_TAB = 1


class Target(NamedTuple):
    """The parts of a `LoadTest` that say what to send, and the keys that were typed for it."""

    file: str
    options: ReadOptions
    settings: dict[str, Any]
    keys: dict[str, str]

    def with_its_url(self) -> "Target":
        """A command line gives a URL in place of the file, and a form has it in the recipe."""
        if "://" not in self.file:
            return self
        recipe = msgspec.structs.replace(self.options.recipe, url=self.file)
        return self._replace(file="", options=replace(self.options, recipe=recipe))


class TargetSide(QFrame):
    """It signals `changed` when it may send something else, and `edited` if the user did that."""

    changed = Signal()
    edited = Signal()

    def __init__(self, run: RunOnDemand, options: Options, preferences: Preferences) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.editor, self.rules = TargetEditor(run), Rules(options)
        self.data, self.grid = (
            DataStep("Your data (optional)", is_optional=True),
            RowGrid(has_answers=False),
        )
        self.data.folder = preferences.folder
        self.recipes = RecipeBar(self.editor, preferences)
        self._given = Target("", ReadOptions(), {}, {})  # by `show_test`
        self._is_as_given = False
        self._lay_out()
        self.editor.changed.connect(self.changed)
        self.data.changed.connect(self._take_data)
        self.grid.column_clicked.connect(self._insert)
        self.recipes.loaded.connect(self._take_recipe)
        for signal in (self.editor.edited, self.rules.changed):
            signal.connect(self._take_edit)

    @property
    def origin(self) -> Input | None:
        return next(iter(self.data.inputs()), None)

    async def settled(self) -> None:
        """A click can outrun what fills the form in."""
        await self.recipes.settled()
        await self.data.settled()

    def filled(self) -> Target:
        """Left alone, a test comes back as it was given. Raises InputError."""
        if self._is_as_given:
            with suppress(InputError):
                return self._given._replace(keys=self.editor.filled().keys)
            return self._given
        if len(self.data.inputs()) > 1:
            raise InputError("a load test takes one file of data, and several are chosen")
        file = str(self.origin.path) if self.origin else ""
        if self.data.problem or (self.editor.kind == WHOLE and not file):
            raise InputError(self.data.problem or "choose a file of requests, under Data")
        recipe, settings, keys = self.editor.filled()
        options = replace(self.data.options(), recipe=recipe, base_url=settings.get("base_url"))
        if file == self._given.file:  # What was allowed holds for that file alone.
            options.allow_outside_files = self._given.options.allow_outside_files
            options.skip_bad_rows = self._given.options.skip_bad_rows
        return Target(file, options, settings | self.rules.filled(), keys)

    async def show_test(self, test: LoadTest) -> None:
        given = Target(test.target, test.options, test.settings, {})
        file, options = given.with_its_url()[:2]
        recipe = options.recipe
        await self.editor.catch_up()
        can_be_read = await asyncio.to_thread(_can_be_read_twice, file)
        self.data.set_inputs([Input.of(file)] if can_be_read else [], options.sheet)
        self.data.reading.show_options(options)
        await self.data.settled()
        settings = {name: value for name, value in test.settings.items() if name not in SHOWN}
        lane = rules_of(self.editor.run_settings, recipe.settings_lane)
        if address := options.base_url or (recipe.model and lane.base_url):
            settings.setdefault("base_url", address)
        self.recipes.show_own(SavedRecipe(recipe=recipe, settings=settings, sheet=options.sheet))
        self.rules.show_settings(test.settings)
        self._given, self._is_as_given = given, True
        self.tabs.setCurrentIndex(0)
        self.changed.emit()

    def stop(self) -> None:
        for part in (self.editor, self.recipes, self.data):
            part.stop()

    def _lay_out(self) -> None:
        self.tabs, self._about_data = QTabWidget(), label(_ABOUT_DATA, "faint", wrap=True)
        heading = row(label("What to send", "strong"), (self.recipes, 1))
        heading.setContentsMargins(10, 4, 6, 0)
        self.setLayout(column(heading, (self.tabs, 1), margin=2, spacing=0))
        data = column(self.data, self._about_data, (self.grid, 100), None, spacing=6)
        pages: dict[str, QLayout] = {
            "Request": column(self.editor),
            "Data": data,
            "Success": column(self.rules.success, label(_ABOUT_SUCCESS, "faint", wrap=True), None),
            "Connection": column(self.rules.connection, None),
        }
        for title, page in pages.items():
            page.setContentsMargins(10, 8, 10, 6)
            self.tabs.addTab(Scrolling(page), title)
        self.grid.hide()
        self.grid.setMinimumHeight(110)

    def _take_data(self) -> None:
        table, origin = self.data.table, self.origin
        self.grid.show_table(table)
        self.grid.setVisible(table is not None)
        self._about_data.setVisible(origin is None)
        self.tabs.setTabText(_DATA_TAB, "Data ✓" if origin and not self.data.problem else "Data")
        holds_requests = table.holds_requests if table else bool(origin and not self.data.problem)
        self.editor.set_data(table.columns if table else [], holds_requests)
        self._take_edit()

    def _insert(self, column: str) -> None:
        self.tabs.setCurrentIndex(0)
        self.editor.insert_column(column)

    def _take_recipe(self, saved: SavedRecipe) -> None:
        self.data.prefer_sheet(saved.sheet)
        self._take_edit()

    def _take_edit(self) -> None:
        self._is_as_given = False
        self.edited.emit()
        self.changed.emit()


def _can_be_read_twice(name: str) -> bool:
    """A look at a pipe would take its rows from the test."""
    return name not in ("", "-") and (Path(name).is_file() or not Path(name).exists())
