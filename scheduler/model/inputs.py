"""Where jobs come from, and how that is to be read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from scheduler.model.columns import AnswerColumn
from scheduler.model.errors import InputError
from scheduler.model.settings import EVERY_LANE


class ModelCall(msgspec.Struct, omit_defaults=True, kw_only=True):
    """What a language model is asked for each row. `providers.prompts` makes a recipe of it."""

    provider: str
    name: str
    prompt: str
    system: str = ""
    max_tokens: int = 512
    temperature: float | None = None
    stream: bool = False
    picture: str | None = None  # the column that names a file to show with the prompt
    structured: bool = True  # otherwise the columns are asked for only in the prompt


class Recipe(msgspec.Struct, omit_defaults=True, kw_only=True):
    """How rows of plain data become jobs. It is kept in the run file, so that it can be mended."""

    url: str | None = None
    method: str | None = None
    body: str | None = None
    headers: dict[str, str] = {}
    command: str | None = None
    handler: bool = False
    lane: str | None = None  # it may have {{column}} blanks
    id_column: str | None = None
    priority_column: str | None = None
    allow_empty_cells: bool = False  # in a URL's path
    upload: str | None = None  # the name of a file that is the whole body
    form: list[str] = []  # multipart fields, as name=value or name=@file
    content_type: str | None = None  # as the headers state it
    model: ModelCall | None = None  # from which `url` and `body` were made
    columns: list[AnswerColumn] = []  # to get back

    @property
    def settings_lane(self) -> str | None:
        """Whose settings go with it: a lane's, every lane's, or with None the run's."""
        return EVERY_LANE if self.lane and "{{" in self.lane else self.lane

    @property
    def is_set(self) -> bool:
        return bool(self.url or self.has_body or self.command or self.handler)

    @property
    def has_body(self) -> bool:
        return bool(self.body is not None or self.upload or self.form)


class SavedRecipe(msgspec.Struct, kw_only=True):
    """A recipe with all that goes with it, as a form or a file has it. A file holds no key."""

    recipe: Recipe
    settings: dict[str, Any] = {}  # for `recipe.settings_lane`: address, headers, prices, handler
    limits: dict[str, Any] = {}  # for the run: slots, rates, tokens, budget
    name: str = ""
    sheet: str | None = None  # read if the workbook has it


@dataclass(slots=True)
class ReadOptions:
    """How to read an input, and what it is allowed to do. What is None is worked out."""

    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    recipe: Recipe = field(default_factory=Recipe)
    variables: dict[str, str] = field(default_factory=dict)  # for .http files and collections
    base_url: str | None = None
    allow_commands: bool = False
    allow_outside_files: bool = False
    skip_bad_rows: bool = False
    environment: Path | None = None  # Postman's file of variables
    data: Path | None = None  # a table, for each row of which a collection is sent


@dataclass(frozen=True, slots=True)
class Input:
    """A file, standard input, or pasted text."""

    name: str
    path: Path | None = None
    data: bytes | None = None

    @classmethod
    def of(cls, name: str) -> "Input":
        return cls("standard input") if name == "-" else cls(name, Path(name))


def split_handler(name: str) -> tuple[Path, str]:
    """The file of a handler, and its name there."""
    path, _, attribute = name.rpartition(":")
    if not path or not attribute.isidentifier():
        raise InputError(f"the handler {name!r} must be written as path/to/file.py:name")
    if not Path(path).is_file():
        raise InputError(f"{path}: no such handler file")
    return Path(path).absolute(), attribute
