"""Whether a recipe's columns can be asked for and told apart."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from scheduler.model.columns import AnswerColumn
from scheduler.model.json_fields import parse_path
from scheduler.providers.cell_values import LONGEST_NAME, name_key, option_key

MOST_COLUMNS = 100
MOST_OPTIONS = 1000  # of a column
_HEADER = "header:"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def header_named(path: str) -> str | None:
    """In lower case, if the path is `header:NAME`."""
    return path[len(_HEADER) :].strip().lower() if path.lower().startswith(_HEADER) else None


def check_columns(columns: Sequence[AnswerColumn]) -> None:
    """Raises ValueError, in words for the user."""
    if len(columns) > MOST_COLUMNS:
        raise ValueError(f"there are {len(columns):,} columns, and the most is {MOST_COLUMNS}")
    for number, column in enumerate(columns, 1):
        _check_word(column.name, f"column {number} has no name", f"the name of column {number}")
        _check_options(column)
        if column.path:
            _check_path(column.name, column.path)
    by_name = [column.name for column in columns if not column.path]
    same = _twins((column.name for column in columns), option_key) or _twins(by_name, name_key)
    if same and same[0] == same[1]:
        raise ValueError(f"two columns are named {same[0]!r}")
    if same:
        raise ValueError(f"the columns {same[0]!r} and {same[1]!r} need names that differ more")


def _check_word(text: str, if_empty: str, what: str) -> None:
    if not text.strip():
        raise ValueError(if_empty)
    if len(text) > LONGEST_NAME:
        raise ValueError(f"{what} is longer than {LONGEST_NAME} characters")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        raise ValueError(f"{what} has a line break or another control character")


def _check_options(column: AnswerColumn) -> None:
    name, options = f"the column {column.name!r}", column.one_of
    if options and column.type != "text":
        raise ValueError(f"{name} is one of a list, so it cannot also be a {column.type}")
    if len(options) > MOST_OPTIONS:
        raise ValueError(f"{name} has {len(options):,} options, and the most is {MOST_OPTIONS:,}")
    for option in options:
        _check_word(option, f"{name} has an empty option", f"an option of {name}")
    if same := _twins(options, option_key):
        raise ValueError(f"{name} has the option {same[1]!r} twice")


def _check_path(name: str, path: str) -> None:
    if (header := header_named(path)) is None:
        try:
            parse_path(path)
        except ValueError:
            raise ValueError(
                f"the column {name!r}: {path[:60]!r} is not a field: write it as items[0].name"
            ) from None
    elif not _HEADER_NAME.fullmatch(header):
        raise ValueError(f"the column {name!r}: write a header's name, as in header:ETag")


def _twins(texts: Iterable[str], key_of: Callable[[str], str]) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for text in texts:
        if (key := key_of(text)) in seen:
            return seen[key], text
        seen[key] = text
    return None
