"""Filling a recipe's columns from a reply.

This runs on the loop as each attempt ends, so the work is linear and the sizes are bounded.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from scheduler.model.columns import AnswerColumn, Cell, Filled
from scheduler.model.credentials import is_credential
from scheduler.model.json_fields import pick
from scheduler.model.masking import MASK
from scheduler.model.reply_text import exact_text
from scheduler.providers.answer_json import (
    MOST_OBJECTS,
    Repeating,
    document_in,
    json_in,
    json_values_in,
    models_answer,
    tool_arguments,
    without_thinking,
)
from scheduler.providers.cell_values import LONGEST_NAME, Unfit, fitted, name_key
from scheduler.providers.column_checks import check_columns, header_named
from scheduler.providers.usage import FILTERED, REFUSED, TRUNCATED, flag_of

__all__ = ["UNFIT", "check_columns", "fill_columns", "json_in"]

UNFIT = "unfit"
LARGEST_REPLY = 2 * 2**20
_MOST_PROBLEMS = 3
_MOST_WRAPPERS = 3
_MOST_NAMES = 1000  # In an object with more, a name must be spelt exactly.
_ABSENT: Any = object()
_STOPPED = {
    REFUSED: "The model declined to answer",
    FILTERED: "A filter stopped the answer",
    TRUNCATED: "The answer was cut off: allow it more tokens",
}
_DECLINING = re.compile(
    r"(?:(?:(?:I.?m |I am )?(?:sorry|afraid)|I apologi[sz]e|unfortunately|as an AI)\b.{0,200}?)?"
    r"\bI(?: can.?t| cannot| can not| won.?t|(?:.?m| am) (?:unable|not able))\b"
    r"(?: to)? (?:help|assist|answer|classify|comply|do|provide|fulfil+|determine"
    r"|process|complete)\b",
    re.IGNORECASE,
)
_FENCED = re.compile(r"```(?:\w*+\n)?(.*)```", re.DOTALL)
_ECHOES = ("text", "string", "...")


def fill_columns(
    columns: Sequence[AnswerColumn], body: bytes, headers: Mapping[str, str] | None = None
) -> Filled:
    """`body` is a good reply, a command's output or a handler's result. It never raises."""
    cells: dict[str, Cell] = dict.fromkeys(column.name for column in columns)
    problems: list[str] = []
    try:
        reply = _Reply(body, headers or {}, [column for column in columns if not column.path])
        for column in columns:
            try:
                cells[column.name] = reply.cell(column)
            except ValueError as unfit:
                problems.append(str(unfit))
    except RecursionError:
        problems.append("The reply is nested too deeply")
    problems = list(dict.fromkeys(problems))
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"and {len(problems) - _MOST_PROBLEMS} more"]
    return Filled(cells, "; ".join(problems))


class _Reply:
    """One reply, read once for all the columns. Those that have no path are `named`."""

    def __init__(self, body: bytes, headers: Mapping[str, str], named: list[AnswerColumn]) -> None:
        self._headers, self._named = headers, named
        self._objects: list[dict[str, list[Any]]] = []  # what each gives for the columns
        self._bare: list[Any] = []  # readings of a lone column's value, the most literal first
        text = exact_text(body, headers) if len(body) <= LARGEST_REPLY else None
        self._document = document_in(text) if text else None
        answer = models_answer(self._document)
        self._from_model = answer is not None
        self._it = "The answer" if self._from_model else "The reply" if headers else "The output"
        self._flaw = self._no_document = f"{self._it} was not JSON"
        if text is None:
            is_large = len(body) > LARGEST_REPLY
            cause = f"is over {LARGEST_REPLY // 2**20} MB" if is_large else "is not text"
            self._flaw = self._no_document = f"{self._it} {cause}"
        elif answer is not None:
            self._read_answer(answer)
        elif self._document is not None:
            self._flaw = ""
            self._take([self._document], most_items=1)
        elif "html" not in headers.get("content-type", "").lower():
            self._document = json_in(text)
            self._read_text(without_thinking(text), [])

    def _read_answer(self, answer: str) -> None:
        if not self._named:
            return
        calls = list(tool_arguments(self._document))
        texts = [each for each in calls if isinstance(each, str)]
        others = [each for each in calls if not isinstance(each, str)]
        self._read_text("\n".join([without_thinking(answer), *texts]), others)
        if not self._objects and (flag := flag_of(self._document)) in _STOPPED:
            self._flaw, self._bare = _STOPPED[flag], []

    def _read_text(self, text: str, beside: list[Any]) -> None:
        text = text.strip()
        values, flaw = json_values_in(text)
        if flaw:
            self._flaw = f"{self._it} {flaw}"
        elif values or beside:
            self._flaw = ""
            self._take([*values, *beside], most_items=MOST_OBJECTS)
        elif not text:
            self._flaw = f"{self._it} was empty"
        elif self._from_model and _DECLINING.match(text):
            self._flaw = _STOPPED[REFUSED]
        elif len(self._named) == 1:
            self._bare = list(_bare_readings(self._named[0], text))

    def _take(self, values: list[Any], most_items: int) -> None:
        for value in values:
            is_few = isinstance(value, list) and len(value) <= most_items
            for item in value if is_few else [value]:
                if self._from_model and _is_a_schema(item):
                    self._flaw = "The answer repeats the schema"
                elif found := self._unwrapped(item):
                    self._objects.append(found)

    def _unwrapped(self, value: Any) -> dict[str, list[Any]] | None:
        """From inside one-item arrays and objects that have a single other key."""
        for _ in range(_MOST_WRAPPERS + 1):
            if isinstance(value, dict) and (
                found := _values_by_column(value, self._named, from_model=self._from_model)
            ):
                return found
            if not isinstance(value, dict | list) or len(value) != 1:
                break
            [value] = value.values() if isinstance(value, dict) else value
        return None

    def cell(self, column: AnswerColumn) -> Cell:
        """Raises ValueError."""
        if column.path:
            return fitted(column, self._picked(column.path), from_model=False)
        if self._bare:
            return self._first_that_fits(column)
        values = [value for each in self._objects for value in each.get(column.name, ())]
        if not values:
            raise Unfit((not self._objects and self._flaw) or f"{self._it} has no {column.name}")
        first, *others = (fitted(column, each, from_model=self._from_model) for each in values)
        if any(other != first for other in others):
            raise Unfit(f"{column.name} is given more than once, with different values")
        if self._from_model and self._is_echo(column, first):
            raise Unfit("The answer repeats the schema")
        return first

    def _first_that_fits(self, column: AnswerColumn) -> Cell:
        problems = []
        for reading in self._bare:
            try:
                return fitted(column, reading, from_model=self._from_model)
            except Unfit as unfit:
                problems.append(unfit)
        raise problems[0]

    def _is_echo(self, column: AnswerColumn, cell: Cell) -> bool:
        """A word such as `string` may be a true answer, unless every column has one like it."""
        if column.one_of or not isinstance(cell, str) or not cell:
            return False
        if cell in (column.about, f"<{column.name}>"):
            return True
        return cell in _ECHOES and len(self._named) > 1 and all(map(self._is_blank, self._named))

    def _is_blank(self, column: AnswerColumn) -> bool:
        try:
            values = self._objects[0].get(column.name)
            return not values or fitted(column, values[0], from_model=True) in _ECHOES
        except Unfit:
            return True

    def _picked(self, path: str) -> Any:
        if (name := header_named(path)) is not None:
            if (text := self._headers.get(name)) is None:
                raise Unfit(f"The reply has no {name} header")
            return MASK if text and is_credential(name, text) else text
        if self._document is None:
            raise Unfit(self._no_document)
        if (value := pick(self._document, path, _ABSENT)) is _ABSENT:
            raise Unfit(f"{'The reply' if self._from_model else self._it} has no {path}")
        return value


def _values_by_column(
    found: dict[str, Any], named: list[AnswerColumn], *, from_model: bool
) -> dict[str, list[Any]]:
    """An API may mean two things by `id` and `ID`, so there the very name comes first."""
    spelt: dict[str, list[Any]] = {}
    for name, value in islice(
        found.pairs if isinstance(found, Repeating) else found.items(), _MOST_NAMES
    ):
        if len(name) <= LONGEST_NAME:
            spelt.setdefault(name_key(name), []).append(value)
    values = {}
    for column in named:
        exact = [found[column.name]] if column.name in found else []
        alike = spelt.get(name_key(column.name), [])
        if given := (alike or exact) if from_model else (exact or alike):
            values[column.name] = given
    return values


def _is_a_schema(value: Any) -> bool:
    return pick(value, "type") == "object" and isinstance(pick(value, "properties"), dict)


def _bare_readings(column: AnswerColumn, text: str) -> Iterator[str]:
    """Text as it is. For other types, also without a label, marks around it or a full stop."""
    yield text
    if column.type == "text" and not column.one_of:
        return
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    label, colon, rest = text.partition(":")
    if (
        colon
        and len(label) <= LONGEST_NAME
        and name_key(label.strip("*`\"' ")) == name_key(column.name)
    ):
        text = rest
    marks = "*`\"'“”[] \n"
    yield (text := text.strip(marks))
    yield text.removesuffix(".").removesuffix("!").strip(marks)
