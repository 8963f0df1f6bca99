"""Opening and saving a profile, with the questions that go with that."""

import asyncio
from pathlib import Path

from PySide6.QtWidgets import QWidget

from gui.batch.recipe_bar import agrees_to_use
from gui.common.async_dialogs import pick_files, sentence
from scheduler.config.files import read_load_test, save_load_test
from scheduler.formats.profile_trust import deeds_of_profile
from scheduler.model.load_profile import profile_from
from scheduler.model.load_test import LoadTest

_KINDS = "Profiles (*.toml);;All files (*)"


async def chosen_profile(parent: QWidget, folder: str) -> Path | None:
    return next(iter(await pick_files(parent, "Open a profile", folder, _KINDS)), None)


async def opened(parent: QWidget, path: Path, *, is_edited: bool) -> LoadTest | None:
    """None if the user declines. A target does not reach the form until it has been allowed."""
    fields, test = await asyncio.to_thread(read_load_test, path)
    test = test or LoadTest("", profile_from(fields))
    if not has_target(test):
        return test
    deeds = [deed.text for deed in await asyncio.to_thread(deeds_of_profile, test, path)]
    is_allowed = await agrees_to_use(parent, f"the profile {path.name}", deeds, replaces=is_edited)
    return test if is_allowed else None


def has_target(test: LoadTest) -> bool:
    return bool(test.target or test.options.recipe.is_set)


async def save_profile(parent: QWidget, test: LoadTest, with_target: bool, folder: str) -> str:
    """Gives a line for the status bar, which is empty if the user cancels."""
    start = str(Path(folder or Path.home()) / "profile.toml")
    for path in await pick_files(parent, "Save the profile", start, _KINDS, save=True):
        notes = await asyncio.to_thread(save_load_test, path, test, with_target)
        sentences = (f"{sentence(note).rstrip('.')}." for note in notes)
        return " ".join([f"Saved as {path.name}.", *sentences])
    return ""
