"""The user's saved recipes: one file each, in the data folder. All of it may block.

A file's time of change says when its recipe was last used.
"""

import contextlib
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from scheduler.formats.recipe_files import SUFFIX, read_recipe, recipe_text
from scheduler.formats.template import Template, column_key
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.inputs import SavedRecipe
from scheduler.system.folders import user_folder
from scheduler.system.logs import log


def saved_recipes() -> list[tuple[str, Path]]:
    """The name and file of each that can be read, the latest used first."""
    return [(saved.name, path) for saved, path in _shelved()]


def saved_as(name: str) -> Path | None:
    wanted = column_key(name)
    return next((path for saved, path in _shelved() if column_key(saved.name) == wanted), None)


def best_recipe_for(columns: Iterable[str]) -> SavedRecipe | None:
    """The latest used that needs some of these columns, and no others."""
    present = set(map(column_key, columns))
    for saved, _ in _shelved():
        needed = set(map(column_key, Template(saved.recipe).columns))
        if needed and needed <= present:
            return saved
    return None


def save_recipe(saved: SavedRecipe) -> Path:
    """It replaces one of the same name, wholly or not at all. Raises InputError."""
    if not saved.name.strip():
        raise InputError("a saved recipe needs a name")
    text, folder = recipe_text(saved), user_folder("recipes")
    draft = folder / f"{uuid.uuid4().hex}.new"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        path = draft.replace(saved_as(saved.name) or _unused_path(folder, saved.name))
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise InputError(f"{folder}: {describe_os_error(error)}") from None
    mark_used(path)
    return path


def remove_recipe(path: Path) -> None:
    """Raises InputError."""
    if not is_saved(path):
        raise InputError(f"{path}: it is not one of your saved recipes")
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: {describe_os_error(error)}") from None


def is_saved(path: Path) -> bool:
    return os.path.realpath(path.parent) == os.path.realpath(user_folder("recipes"))


def mark_used(path: Path) -> None:
    now = time.time_ns()  # The system's own stamp is too coarse to order two in a row.
    with contextlib.suppress(OSError):
        os.utime(path, ns=(now, now))


def _shelved() -> Iterator[tuple[SavedRecipe, Path]]:
    used: dict[Path, int] = {}
    with contextlib.suppress(OSError):
        for path in sorted(user_folder("recipes").glob(f"*{SUFFIX}")):
            with contextlib.suppress(OSError):
                if path.is_file():
                    used[path] = path.stat().st_mtime_ns
    for path in sorted(used, key=used.__getitem__, reverse=True):
        try:
            saved = read_recipe(path)
        except InputError as error:
            log.info("A saved recipe is passed over: %s", error)
            continue
        saved.name = saved.name.strip() or path.stem
        yield saved, path


def _unused_path(folder: Path, name: str) -> Path:
    """The number also keeps it from being a name that Windows reserves, such as `con`."""
    stem = re.sub(r"\W+", "-", name.lower())[:40].strip("-") or "recipe"
    paths = (folder / f"{stem}-{number}{SUFFIX}" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))
