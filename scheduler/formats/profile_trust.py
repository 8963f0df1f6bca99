"""What a profile from a file would do. It is trusted no more than a recipe: see `recipe_trust`."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from scheduler.formats.recipe_trust import Deed, address_of, deeds_of, named_files, one_line
from scheduler.model.inputs import SavedRecipe
from scheduler.model.load_test import LoadTest


def deeds_of_profile(test: LoadTest, path: Path) -> list[Deed]:
    """`test` is what the file at `path` holds."""
    saved = SavedRecipe(recipe=test.options.recipe, settings=test.settings)
    return [*deeds_of(saved), *token_deeds(saved), *file_deeds(test, path)]


def token_deeds(saved: SavedRecipe) -> Iterator[Deed]:
    if command := saved.settings.get("token_command"):
        place = address_of(saved) or "that address"
        text = f"It runs this command, and gives what it prints to {place}: {shlex.join(command)}"
        yield Deed(one_line(text), "runs")


def file_deeds(test: LoadTest, path: Path) -> Iterator[Deed]:
    """As for a job file, only its own folder is open."""
    folder = os.path.realpath(path.parent)
    names = [test.target, test.options.data, test.options.environment]
    if not test.target:  # Otherwise they are held to the folder of its rows.
        names += (name for name in named_files(test.options.recipe) if "{{" not in name)
    for name in map(str, filter(None, names)):
        if (file := Path(os.path.realpath(name))).is_relative_to(folder):
            yield Deed(one_line(f"It reads {file.relative_to(folder)}, in its own folder."))
        else:
            yield Deed(one_line(f"It reads {file}, which is outside its own folder."), "reads")
