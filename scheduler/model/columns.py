"""The columns that a recipe gets back, and what a reply puts in them."""

from typing import Literal, NamedTuple

import msgspec

Cell = str | int | float | bool | None


class AnswerColumn(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One column to get back. With a `path` it is picked from a JSON reply, and not asked for."""

    name: str
    type: Literal["text", "number", "boolean"] = "text"
    one_of: tuple[str, ...] = ()
    about: str = ""  # what a model is told that it means
    path: str | None = None


class Filled(NamedTuple):
    """A reply's cells by column name. A cell that does not fit is None, and `problem` says why."""

    cells: dict[str, Cell]
    problem: str = ""
