"""Fitting one value to its column. What could be read in two ways does not fit."""

import json
import re
import unicodedata
from functools import lru_cache
from math import isfinite
from typing import Any

from scheduler.model.columns import AnswerColumn, Cell

_NUMBER = re.compile(
    r"[-+]?(?:[0-9]{1,100}(\.[0-9]{1,100})?|(\.[0-9]{1,100}))([eE][-+]?[0-9]{1,3})?"
)
_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}
_EXACT_IN_A_SHEET = 10**15  # Spreadsheets round what has more digits.
_LARGEST_WHOLE = 2**63
LONGEST_NAME = 200  # of a column or an option
_QUOTED = 40  # characters of a value
_LISTED = 80  # characters of options


class Unfit(ValueError):
    """Its message says why, and begins with the column's name."""


def option_key(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """The same for `Due date`, `due_date` and `dueDate`."""
    key = option_key(name)
    return re.sub("[ _-]", "", key) or key


def fitted(column: AnswerColumn, value: Any, *, from_model: bool) -> Cell:
    """Raises Unfit. A model was told the column's type, so it is held to more than an API is."""
    is_text = column.type == "text" and not column.one_of
    if is_text:
        return _text(column, value) if from_model else _as_it_is(value)
    if value is None or (isinstance(value, str) and not value.strip()):
        if from_model:
            raise Unfit(f"{column.name} is empty")
        return None
    cell: Cell
    if column.one_of:
        cell, wanted = _option(column.one_of, value), None
    elif column.type == "number":
        cell, wanted = _number(value), "a number"
    else:
        cell, wanted = _boolean(value), "yes or no"
    if cell is None:
        wanted = wanted or f"one of {_cut(', '.join(column.one_of[:_LISTED]), _LISTED)}"
        raise Unfit(f"{column.name} is {_described(value)}, which is not {wanted}")
    return cell


def _text(column: AnswerColumn, value: Any) -> Cell:
    if isinstance(value, dict):
        raise Unfit(f"{column.name} is an object, which is not text")
    return value if value is None or isinstance(value, str) else _json_text(value)


def _as_it_is(value: Any) -> Cell:
    if isinstance(value, dict | list) or (type(value) is int and abs(value) >= _EXACT_IN_A_SHEET):
        return _json_text(value)
    cell: Cell = value
    return cell


def _json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _option(options: tuple[str, ...], value: Any) -> str | None:
    spellings = _by_key(options)
    if isinstance(value, bool):
        words = [word for word in _BOOLEANS if _BOOLEANS[word] is value and word in spellings]
        return spellings[words[0]] if len(words) == 1 else None
    if isinstance(value, int | float):
        same = [option for option in options if _number(option) == value]
        return same[0] if len(same) == 1 else None
    is_short_text = isinstance(value, str) and len(value) <= 2 * LONGEST_NAME
    return spellings.get(option_key(value)) if is_short_text else None


@lru_cache(maxsize=256)
def _by_key(options: tuple[str, ...]) -> dict[str, str]:
    return {option_key(option): option for option in options}


def _number(value: Any) -> int | float | None:
    if isinstance(value, str) and (written := _NUMBER.fullmatch(value.strip())):
        value = float(written[0]) if any(written.groups()) else int(written[0])
    if type(value) is int:
        return value if abs(value) < _LARGEST_WHOLE else None
    return value if type(value) is float and isfinite(value) else None


def _boolean(value: Any) -> bool | None:
    if isinstance(value, str):
        return _BOOLEANS.get(value.strip().lower())
    return value if isinstance(value, bool) else None


def _described(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "an object"
    return (
        repr(_cut(value, _QUOTED)) if isinstance(value, str) else _cut(_json_text(value), _QUOTED)
    )


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
