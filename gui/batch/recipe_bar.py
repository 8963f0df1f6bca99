"""The recipe in use, and the ways to open, save and delete one."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from gui.batch.forms.kind_forms import KindForms
from gui.batch.recipe_memory import name_for, remember, with_schemes
from gui.batch.repeats import method_of
from gui.common.async_dialogs import FormDialog, ask, pick_files, sentence, shown, spawn
from gui.common.entries import Entry, EntryError, entries
from gui.common.preferences import Preferences
from gui.common.widgets import Elided, add_choice, button, chip, line, menu_button, row, tip
from scheduler.formats import recipe_shelf as shelf
from scheduler.formats.recipe_files import read_recipe, recipe_text
from scheduler.formats.recipe_trust import what_it_does
from scheduler.formats.template import column_key
from scheduler.model.credentials import is_credential
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.inputs import Input, Recipe, SavedRecipe
from scheduler.system.replacing import replace_text

_KINDS = "Recipes (*.toml);;All files (*)"
_MOST_LISTED = 20
_LONGEST_SHOWN = 32


class RecipeBar(QWidget):
    """It puts recipes into the editor, and signals `loaded` with each."""

    loaded = Signal(object)
    save_asked = Signal()
    file_asked = Signal()

    def __init__(self, editor: KindForms, preferences: Preferences) -> None:
        super().__init__()
        self.name = ""
        self.is_edited = False  # since it was loaded or saved
        self.filled_in: SavedRecipe | None = None  # that nobody has chosen or touched
        self._editor, self._preferences = editor, preferences
        self._shelf: list[tuple[str, Path]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._offering: asyncio.Task[None] | None = None
        self._is_chosen = False  # by the user, as opposed to offered
        self._on_offer: Callable[[], object] = self.clear
        self.note = Elided("", "faint")
        self.note.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.offer = chip("", lambda: self._on_offer(), checkable=False)
        self.menu = menu_button("", self._fill_menu, "")
        self.save = button("Save recipe", self.save_asked.emit)
        self.setLayout(row((self.note, 1), self.offer, self.menu, self.save))
        editor.edited.connect(self._note_edit)
        self._show()

    async def list_the_shelf(self) -> None:
        self._shelf = await asyncio.to_thread(shelf.saved_recipes)

    def show_own(self, saved: SavedRecipe) -> None:
        """A run's own recipe, which is on no shelf."""
        self._use(saved, "")
        self._is_chosen = True

    def carry_on_from(self, other: "RecipeBar", saved: SavedRecipe) -> None:
        """What the same batch's page for another run had in its form."""
        self._use(saved, other.name)
        self.is_edited, self._is_chosen = other.is_edited, True
        self._show()

    def open(self, path: Path) -> None:
        self._begin(self._open(path))

    def offer_one_for(self, columns: list[str]) -> None:
        if self._offering is not None:
            self._offering.cancel()
        self._offering = self._begin(self._offer_one_for(columns))

    async def settled(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _open(self, path: Path) -> None:
        """One from elsewhere does not reach the form, which calls servers, until it is allowed."""
        saved = await asyncio.to_thread(read_recipe, path)
        is_own = await asyncio.to_thread(shelf.is_saved, path)
        deeds = [] if is_own else what_it_does(saved)
        if await agrees_to_use(self, f"the recipe {path.name}", deeds, replaces=self.is_edited):
            self._use(saved, saved.name or path.stem)
            self._is_chosen = True

    async def _offer_one_for(self, columns: list[str]) -> None:
        """The user's latest recipe that fits fills an untouched form, or else is offered.

        A column's name is too little to go on for one that runs or changes something.
        """
        if self._is_chosen:
            return
        saved = await asyncio.to_thread(shelf.best_recipe_for, columns) if columns else None
        if self._is_chosen:
            return
        if saved is not None and not self.is_edited and _only_asks(saved.recipe):
            limits = self._editor.within_the_runs(saved.limits)
            self._use(replace(saved, limits=limits), saved.name)
            self.filled_in = saved
            self._show("Filled in from your saved recipe.", "Start blank", self._decline)
            return
        if self.filled_in is not None:
            self.clear()
        if saved is None or saved.name == self.name:
            self._show()
        else:
            offer = "Use it instead" if self.is_edited else "Use it"
            note = f"Your recipe “{saved.name}” fits these columns."
            self._show(note, offer, partial(self._choose, saved))

    def clear(self) -> None:
        self._use(SavedRecipe(recipe=Recipe()), "")

    async def save_by_name(self, saved: SavedRecipe, origin: Input) -> None:
        dialog = _Naming(self, self.name or name_for(origin))
        if not await shown(dialog):
            return
        name = dialog.name.text().strip()
        await self.list_the_shelf()
        others = {column_key(each) for each, _ in self._shelf if each != self.name}
        title, answers = f"Replace the recipe “{name}”?", ["Cancel", "Replace"]
        if column_key(name) in others and await ask(self, title, "", answers, escape=0) == "Cancel":
            return
        saved = await asyncio.to_thread(with_schemes, saved)
        await asyncio.to_thread(shelf.save_recipe, replace(saved, name=name))
        self._mark(name, is_replaceable=False)
        await self.list_the_shelf()
        self.name, self.is_edited, self._is_chosen = name, False, True
        self._show(_saved_words("Saved.", saved))

    async def save_to_a_file(self, saved: SavedRecipe, origin: Input) -> None:
        start = Path(self._preferences.folder) / f"{self.name or name_for(origin)}.toml"
        for path in await pick_files(self, "Save the recipe", str(start), _KINDS, save=True):
            saved = await asyncio.to_thread(with_schemes, saved)
            text = recipe_text(replace(saved, name=self.name or path.stem))
            try:
                await asyncio.to_thread(replace_text, path, text)
            except OSError as error:
                raise InputError(f"{path}: {describe_os_error(error)}") from None
            self.is_edited = False
            self._show(_saved_words(f"Saved as {path.name}.", saved))

    async def remember(
        self, saved: SavedRecipe, origin: Input, instead_of: Recipe | None = None
    ) -> str:
        """Gives a sentence on where it went, if it is new. A batch starts whether or not it can."""
        replaceable = self._preferences.remembered
        name = self.name if self.name and self.name not in replaceable else name_for(origin)
        try:
            given = await asyncio.to_thread(
                remember, replace(saved, name=name), replaceable, instead_of
            )
        except ValueError as error:
            return f"{sentence(error)}."
        if given is not None:
            self._mark(given, is_replaceable=True)
        return f"The recipe is remembered as “{given}”." if given else ""

    def _mark(self, name: str, *, is_replaceable: bool) -> None:
        others = [each for each in self._preferences.remembered if each != name]
        self._preferences.remembered = [*others, name] if is_replaceable else others
        self._preferences.save()

    def _use(self, saved: SavedRecipe, name: str) -> None:
        self._editor.show_recipe(saved)
        self.name, self.is_edited, self.filled_in = name, False, None
        self._show()
        self.loaded.emit(saved)

    def _choose(self, saved: SavedRecipe) -> None:
        self._use(saved, saved.name)
        self._is_chosen = True

    def _decline(self) -> None:
        self.clear()
        self._is_chosen = True

    def _note_edit(self) -> None:
        if not self.is_edited:
            self.is_edited, self.filled_in = True, None
            self._show()

    def _show(
        self, note: str = "", offer: str = "", act: Callable[[], object] | None = None
    ) -> None:
        name = _in_a_menu(self.name) + " (changed)" * self.is_edited
        self.menu.setText(f"Recipe: {name} ▾" if self.name else "Recipe ▾")
        self.note.setText(note)
        self.note.setToolTip(tip(note))
        self.offer.setText(offer)
        self.offer.setVisible(bool(offer))
        self._on_offer = act or self.clear

    def _fill_menu(self, menu: QMenu) -> None:
        listed = self._shelf[:_MOST_LISTED]
        for name, path in listed:
            add_choice(menu, _in_a_menu(name), name == self.name, partial(self.open, path))
        if not listed:
            menu.addAction("No saved recipes yet").setEnabled(False)
        menu.addSeparator()
        menu.addAction("Open a recipe file…", lambda: self._begin(self._browse()))
        menu.addAction("Save to a file…", self.file_asked.emit)
        deleting = menu.addMenu("Delete")
        deleting.setEnabled(bool(listed))
        for name, path in listed:
            deleting.addAction(_in_a_menu(name), partial(self._start_deleting, name, path))

    def _begin(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := spawn(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _start_deleting(self, name: str, path: Path) -> None:
        self._begin(self._delete(name, path))

    async def _browse(self) -> None:
        for path in (await pick_files(self, "Open a recipe", self._preferences.folder, _KINDS))[:1]:
            await self._open(path)

    async def _delete(self, name: str, path: Path) -> None:
        title, answers = f"Delete the recipe “{name}”?", ["Cancel", "Delete"]
        if (
            await ask(self, title, "Runs that used it keep their own copy.", answers, escape=0)
            == "Delete"
        ):
            await asyncio.to_thread(shelf.remove_recipe, path)
            self._mark(name, is_replaceable=False)
            await self.list_the_shelf()
            if name == self.name:
                self.name, self.is_edited, self.filled_in = "", True, None
            self._show(f"Deleted “{name}”.")


async def agrees_to_use(parent: QWidget, file: str, deeds: list[str], *, replaces: bool) -> bool:
    """It asks only if the file does something, or `replaces` what was typed."""
    lines = [*deeds, "\nUse it only if you trust the file."] if deeds else []
    lines += ["It replaces what you have typed."] if replaces else []
    title, answers = f"Use {file}?", ["Cancel", "Use it"]
    return not lines or await ask(parent, title, "\n".join(lines), answers, escape=0) == "Use it"


class _Naming(FormDialog):
    def __init__(self, parent: QWidget, name: str) -> None:
        super().__init__(parent, "Save the recipe", "Save")
        self.name = line("Name", text=name)
        self.name.selectAll()
        help = "It is offered for any file that has the columns it needs. It holds no key."
        self.lay_out(entries(("&Name", Entry(self.name, help))))
        self.setMinimumWidth(440)
        self.name.setFocus()

    async def apply(self) -> None:
        if not self.name.text().strip():
            raise EntryError(self.name, "enter a name")


def _only_asks(recipe: Recipe) -> bool:
    is_a_request = not (recipe.command or recipe.handler)
    return recipe.model is not None or (is_a_request and method_of(recipe) in ("GET", "HEAD"))


def _in_a_menu(name: str) -> str:
    short = name if len(name) <= _LONGEST_SHOWN else f"{name[:_LONGEST_SHOWN]}…"
    return " ".join(short.split()).replace("&", "&&")


def _saved_words(lead: str, saved: SavedRecipe) -> str:
    headers = saved.settings.get("headers") or {}
    has_key = any(is_credential(*pair) and "${" not in pair[1] for pair in headers.items())
    return f"{lead} Its key is left out, and will be asked for." if has_key else lead
