"""Keeping the recipe that a batch began with, so that tomorrow's file needs nothing typed."""

from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from scheduler.formats.recipe_files import read_recipe, recipe_text
from scheduler.formats.recipe_shelf import mark_used, save_recipe, saved_recipes
from scheduler.formats.template import column_key
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, SavedRecipe

_LONGEST_NAME = 60


def name_for(origin: Input) -> str:
    return (origin.path.stem[:_LONGEST_NAME].strip() if origin.path else "") or "Pasted rows"


def remember(saved: SavedRecipe, replaceable: Collection[str]) -> str | None:
    """Gives the name under which it was saved, or None if the shelf had it already. Blocks."""
    shelf = saved_recipes()
    saved = msgspec.convert(msgspec.to_builtins(saved), SavedRecipe)  # as if read from a file
    for _, path in shelf:
        if _holds(path, saved):
            mark_used(path)
            return None
    taken = {column_key(name) for name, _ in shelf if name not in replaceable}
    name = next(name for name in _names_like(saved.name) if column_key(name) not in taken)
    save_recipe(replace(saved, name=name))
    return name


def _holds(path: Path, saved: SavedRecipe) -> bool:
    try:
        there = read_recipe(path)
        return recipe_text(there) == recipe_text(replace(saved, name=there.name))
    except InputError:
        return False


def _names_like(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name} {number}" for number in count(2))
