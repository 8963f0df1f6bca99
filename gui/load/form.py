"""The set-up of a load test: what to send on one side, and how much on the other."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QShowEvent
from PySide6.QtWidgets import QMenu, QSplitter, QWidget

from gui.batch.adding import reading_asking
from gui.batch.forms.kinds import MODEL
from gui.batch.forms.request_form import RequestForm
from gui.common.async_dialogs import sentence, spawn
from gui.common.colouring import Kind
from gui.common.entries import Entry, EntryError
from gui.common.open_run import Fetcher, OpenRun
from gui.common.preferences import Preferences
from gui.common.text_view import Passage
from gui.common.widgets import column, label, line, menu_button, row, text_area
from gui.load.set_up.load_side import LoadSide
from gui.load.set_up.options import Options
from gui.load.set_up.profile_files import (
    chosen_profile,
    has_target,
    opened,
    save_profile,
)
from gui.load.set_up.sample import SamplePane, first_request
from gui.load.set_up.target_editor import RunOnDemand
from gui.load.set_up.target_side import Target, TargetSide
from scheduler.api.control import RunGone
from scheduler.api.queries import TryLoadRequest
from scheduler.formats.profile_files import is_profile
from scheduler.formats.recipe_files import is_recipe_file
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, SavedRecipe
from scheduler.model.load_samples import Example
from scheduler.model.load_test import LONGEST_NAME, LONGEST_NOTES, LoadTest
from scheduler.system.taking_turns import in_turns

_TYPING_PAUSE = 0.2


class LoadForm(QWidget):
    """It signals `submitted` for Enter in the URL, and `said` with a line for the status bar."""

    submitted = Signal()
    said = Signal(str)

    def __init__(
        self,
        parent: QWidget,
        need_run: Callable[[str], Awaitable[OpenRun]],
        preferences: Preferences,
    ) -> None:
        super().__init__(parent)
        self.is_edited = False  # since it was filled in or saved
        self._run, self._preferences, options = RunOnDemand(need_run), preferences, Options()
        self.name = line("Name", "Optional, as in After the new index")
        self.name.setMaxLength(LONGEST_NAME)
        self.notes = text_area("Notes", "For whoever reads the report", lines=1, code=False)
        self.profiles = menu_button("Profile ▾", self._list_files, "")
        self.target, self.sample = TargetSide(self._run, options, preferences), SamplePane()
        self.load = LoadSide(options)
        self._looking, self._sending = Fetcher(self._look), Fetcher(self._send_one)
        self._catching_up = Fetcher(self._catch_up)
        self._lay_out()
        self.target.changed.connect(self._take_target)
        self.sample.send_asked.connect(self._sending.restart)
        recipes = self.target.recipes
        recipes.save_asked.connect(lambda: spawn(self._save_recipe(recipes.save_by_name)))
        recipes.file_asked.connect(lambda: spawn(self._save_recipe(recipes.save_to_a_file)))
        typed = (self.name.textEdited, self.notes.textChanged)
        for signal in (self.target.edited, self.load.edited, *typed):
            signal.connect(self._take_edit)

    async def filled(self) -> tuple[LoadTest, dict[str, str]]:
        """With the keys that were typed. Raises InputError, after flagging the field at fault."""
        with self._at_its_field():
            file, options, settings, keys = await self._target()
            profile, notes = self.load.profile(), self._notes()
        return LoadTest(file, profile, options, settings, self.name.text().strip(), notes), keys

    async def show_test(self, test: LoadTest) -> None:
        await self.load.show_profile(test.profile)
        await self.target.show_test(test)
        self.name.setText(test.name)
        self.notes.setPlainText(test.notes)
        self.is_edited = False

    def show_run(self, run: OpenRun | None) -> None:
        """The window's open run, whose settings and keys a test starts from."""
        self._run.exists = run is not None
        if self.isVisible():
            self._catching_up.restart()

    def offer(self, inputs: list[Input]) -> None:
        """Files: data, a recipe or a profile."""
        spawn(self._take_files(inputs))

    def recipe_in_hand(self) -> SavedRecipe | None:
        """So that a missing key is asked for by its header and its server."""
        target = self.target.filled().with_its_url()
        return SavedRecipe(recipe=target.options.recipe, settings=target.settings)

    def focus_first(self) -> None:
        self.target.tabs.setCurrentIndex(0)
        self.target.editor.form.main.setFocus()

    def stop(self) -> None:
        for each in (self._looking, self._sending, self._catching_up):
            each.close()
        self.target.stop()

    def showEvent(self, event: QShowEvent) -> None:
        self._catching_up.restart()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        form, is_enter = self.target.editor.form, event.text() == "\r"
        if is_enter and isinstance(form, RequestForm) and form.url.hasFocus():
            self.submitted.emit()
        else:
            event.ignore()

    def _lay_out(self) -> None:
        self.notes.document().setDocumentMargin(2)
        self.notes.setFixedHeight(self.profiles.sizeHint().height())
        self.notes.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        naming = row(
            *(label("Name"), (self.name, 2), label("Notes"), (Entry(self.notes), 3), self.profiles)
        )
        halves = QSplitter(childrenCollapsible=False, handleWidth=8)
        # From the outside in, because Qt styles a part anew each time that it gets a parent.
        self.setLayout(column(naming, (halves, 1), spacing=6))
        for upper, lower in ((self.target, self.sample), (self.load, self.load.curve)):
            half = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=8)
            halves.addWidget(half)
            for place, (part, share) in enumerate(((upper, 3), (lower, 1))):
                half.addWidget(part)
                half.setStretchFactor(place, share)
            half.setSizes([740, 260])
        halves.setSizes([5000, 5000])

    @contextmanager
    def _at_its_field(self) -> Iterator[None]:
        for entry in self.findChildren(Entry):
            entry.unflag()
        try:
            yield
        except EntryError as error:
            error.entry.flag(sentence(error.cause))
            error.entry.reveal()
            raise

    async def _target(self) -> Target:
        await self.target.settled()
        return self.target.filled()

    def _notes(self) -> str:
        if len(notes := self.notes.toPlainText().strip()) > LONGEST_NOTES:
            raise EntryError(self.notes, f"they can have at most {LONGEST_NOTES:,} characters")
        return notes

    def _take_edit(self) -> None:
        self.is_edited = True

    def _take_target(self) -> None:
        self.load.suit(a_model=self.target.editor.kind == MODEL)
        self._sending.stop()
        self.sample.forget_the_reply()
        self._looking.restart()

    async def _catch_up(self) -> None:
        """With what may have changed while it was out of sight."""
        await self.target.recipes.list_the_shelf()
        await self.target.editor.catch_up()
        self._looking.restart()

    async def _look(self) -> None:
        await asyncio.sleep(_TYPING_PAUSE)
        editor = self.target.editor
        try:
            target = (await self._target()).with_its_url()
            shown = await in_turns(first_request, target, self.target.origin, editor.run_settings)
        except ValueError as error:
            shown = [Passage(sentence(error), Kind.NOTE)]
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        trouble = [Passage(f"{editor.trouble}\n", Kind.PROSE)] if editor.trouble else []
        self.sample.show_request([*trouble, *shown])

    async def _send_one(self) -> None:
        try:
            test, keys = await self.filled()
            run = await self._run.opened()

            def send(options: ReadOptions) -> Awaitable[Example]:
                return run.query(TryLoadRequest(replace(test, options=options), keys))

            self.sample.say("Sending…")
            self.sample.show_reply(await reading_asking(self, run, test.options, send, "Use"))
        except (InputError, RunGone) as error:
            self.sample.say(sentence(error), "trouble")

    async def _save_recipe(self, save: Callable[[SavedRecipe, Input], Awaitable[None]]) -> None:
        try:
            with self._at_its_field():
                saved = self.target.editor.to_keep()
        except EntryError:
            return
        name = self.name.text().strip() or "Load test"
        await save(saved, self.target.origin or Input(name, Path(name)))

    def _list_files(self, menu: QMenu) -> None:
        menu.addAction("Open a profile…", lambda: spawn(self._browse()))
        menu.addSeparator()
        menu.addAction("Save the whole test…", lambda: spawn(self._save(with_target=True)))
        menu.addAction("Save only the load…", lambda: spawn(self._save(with_target=False)))

    async def _take_files(self, inputs: list[Input]) -> None:
        data = []
        for origin in inputs:
            if origin.path is None or not is_recipe_file(origin.path):
                data.append(origin)
            elif await asyncio.to_thread(is_profile, origin.path):
                await self._open(origin.path)
            else:
                self.target.recipes.open(origin.path)
        if data:
            self.target.data.set_inputs(data)

    async def _browse(self) -> None:
        if path := await chosen_profile(self, self._preferences.folder):
            await self._open(path)

    async def _open(self, path: Path) -> None:
        if (test := await opened(self, path, is_edited=self.is_edited)) is None:
            return
        if has_target(test):
            await self.show_test(test)
        else:
            await self.load.show_profile(test.profile)
            self.name.setText(test.name or self.name.text())
            self.notes.setPlainText(test.notes or self.notes.toPlainText())
        self.said.emit(f"Opened {path.name}.")

    async def _save(self, *, with_target: bool) -> None:
        try:
            with self._at_its_field():
                test = (
                    (await self.filled())[0] if with_target else LoadTest("", self.load.profile())
                )
        except EntryError:
            return
        if words := await save_profile(self, test, with_target, self._preferences.folder):
            self.is_edited = self.is_edited and not with_target
            self.said.emit(words)
