"""Keeping the recipe that a batch began with, so that tomorrow's file needs nothing typed."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from scheduler.formats.recipe_files import read_recipe, recipe_text
from scheduler.formats.recipe_keys import reference_for
from scheduler.formats.recipe_shelf import mark_used, save_recipe, saved_recipes
from scheduler.formats.recipe_trust import address_of
from scheduler.formats.template import column_key
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, Recipe, SavedRecipe
from scheduler.model.key_names import TYPED_KEY
from scheduler.providers.presets import provider_presets

_LONGEST_NAME = 60


def name_for(origin: Input) -> str:
    return (origin.path.stem[:_LONGEST_NAME].strip() if origin.path else "") or "Pasted rows"


def remember(
    saved: SavedRecipe, replaceable: Collection[str], instead_of: Recipe | None = None
) -> str | None:
    """Gives the name under which it was saved, or None if the shelf had it already. Blocks."""
    shelf, saved = saved_recipes(), with_schemes(saved)
    saved = msgspec.convert(msgspec.to_builtins(saved), SavedRecipe)  # as if read from a file
    for _, path in shelf:
        if _holds(path, saved):
            mark_used(path)
            return None
    for name, there in _shelved() if instead_of else ():
        if instead_of and name in replaceable and _gist(there.recipe) == _gist(instead_of):
            saved.name = name
            break
    taken = {column_key(name) for name, _ in shelf if name not in replaceable}
    name = next(name for name in _names_like(saved.name) if column_key(name) not in taken)
    save_recipe(replace(saved, name=name))
    return name


def with_schemes(saved: SavedRecipe) -> SavedRecipe:
    """With `Bearer ${NAME}` for a key that a run holds whole, so that only the token is asked for.

    A run does not tell the scheme, but the recipe that was remembered at its start does. Blocks.
    """
    headers = dict(saved.settings.get("headers") or {})
    typed = [name for name, value in headers.items() if TYPED_KEY.fullmatch(value or "")]
    if not typed:
        return saved
    address, provider = (
        address_of(saved),
        provider_presets().get(saved.settings.get("provider", "")),
    )
    alike = [
        each.settings.get("headers") or {} for _, each in _shelved() if address_of(each) == address
    ]
    for name in typed:
        known = [each[name] for each in alike if name in each and not TYPED_KEY.search(each[name])]
        if address and known:
            headers[name] = known[0]
        elif provider and name.lower() == provider.auth_header.lower():
            owner = address.host if address else provider.name
            headers[name] = provider.auth_prefix + reference_for(owner, name)
    return replace(saved, settings=saved.settings | {"headers": headers})


def _shelved() -> Iterator[tuple[str, SavedRecipe]]:
    for name, path in saved_recipes():
        with suppress(InputError):
            yield name, read_recipe(path)


def _gist(recipe: Recipe) -> Recipe:
    """Without what a run and a file may spell differently."""
    return replace(recipe, lane=None, content_type=None)


def _holds(path: Path, saved: SavedRecipe) -> bool:
    try:
        there = read_recipe(path)
        return recipe_text(there) == recipe_text(replace(saved, name=there.name))
    except InputError:
        return False


def _names_like(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name} {number}" for number in count(2))
