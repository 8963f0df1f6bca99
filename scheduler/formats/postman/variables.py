"""Filling `{{name}}`, from the given values, the row, the environment and then the collection.

A variable's value is a part of the request's text: it is pasted as it is, and may use other
variables. A cell is data. It must be escaped for the place where it lands, and that is known only
once the text around it is complete. So `Filler.fill` leaves a *mark* for each cell, and whoever
knows the place puts the cell in with `Filler.finish`. A variable that is empty leaves a mark too,
so that a gap in a URL's path can be seen.
"""

import random
import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from scheduler.formats.cells import shown
from scheduler.formats.escapes import as_text
from scheduler.formats.postman.schema import Entry, active
from scheduler.formats.text import MAX_LINE

USE = re.compile(r'\{\{([^{}"\n]{1,200})\}\}')
# Lone surrogates, which no file's text can hold.
MARK = re.compile("\ud800([0-9]+)\ud801")
MAX_DEPTH = 19  # as in Postman
MAX_USES = 100_000  # in one request
CLOCKS: dict[str, Callable[[], str]] = {
    "$timestamp": lambda: str(round(time.time())),
    "$isoTimestamp": lambda: datetime.now(UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
}
_DYNAMIC: dict[str, Callable[[], str]] = CLOCKS | {
    "$guid": lambda: str(uuid.uuid4()),
    "$randomUUID": lambda: str(uuid.uuid4()),
    "$randomInt": lambda: str(random.randint(0, 1000)),
}

Escape = Callable[[Any], str]


class Cell(NamedTuple):
    """What a mark stands for."""

    name: str
    value: Any


class Variables:
    """The values that are the same for every row.

    `saved` are the collection's and then the environment's, and the last of a name counts.
    `setters` names the owner of the script that would set a variable.
    """

    def __init__(
        self, given: Mapping[str, str], saved: Iterable[Entry], setters: Mapping[str, str]
    ) -> None:
        self.given, self.setters = given, setters
        entries = (entry for entry in active(list(saved)) if entry.enabled is not False)
        self.saved = {entry.name or as_text(entry.id): entry for entry in entries}


class Filler:
    """Fills the texts of one request for one row. Its methods raise ValueError."""

    def __init__(self, variables: Variables, row: Mapping[str, Any]) -> None:
        self.variables, self._row = variables, row
        self.used: set[str] = set()  # every variable that is not a column
        self._cells: list[Cell] = []
        self._uses = self._size = 0

    def fill(self, text: str) -> str:
        """The text with its variables' values, and with marks for cells."""
        for _ in range(MAX_DEPTH):
            text, count = USE.subn(self._replacement, text)
            if not count:
                return text
        if use := USE.search(text):
            raise ValueError(
                f"{{{{{self.finish(use[1])}}}}} refers to itself, or lies more than {MAX_DEPTH} "
                "variables deep"
            )
        return text

    def finish(self, filled: str, escape: Escape = as_text) -> str:
        return MARK.sub(lambda mark: self.put(mark, escape), filled)

    def text(self, text: str, escape: Escape = as_text) -> str:
        """For a text that is one kind of place throughout."""
        return self.finish(self.fill(text), escape)

    def cell(self, mark: re.Match[str]) -> Cell:
        return self._cells[int(mark[1])]

    def is_cell(self, mark: re.Match[str]) -> bool:
        return not isinstance(self.cell(mark).value, _Verbatim)

    def put(self, mark: re.Match[str], escape: Escape) -> str:
        name, value = self.cell(mark)
        if not self.is_cell(mark):
            return str(value)
        try:
            return escape(value)
        except ValueError as error:
            raise ValueError(f"the {name!r} cell: {error}") from None

    def _replacement(self, use: re.Match[str]) -> str:
        name = self.finish(use[1])  # A name can be made of other variables.
        if name in self._row and name not in self.variables.given:
            return self._mark(name, shown(self._row[name], name))
        value = self._value(name)
        if value in ("", use[0]):  # To give a variable itself as its value keeps the braces.
            return self._mark(name, _Verbatim(value))
        self._count(value)
        return value

    def _mark(self, name: str, value: Any) -> str:
        self._count(as_text(value))
        self._cells.append(Cell(name, value))
        return f"\ud800{len(self._cells) - 1}\ud801"

    def _count(self, value: str) -> None:
        self._uses += 1
        self._size += len(value)
        if self._uses > MAX_USES or self._size > MAX_LINE:
            raise ValueError(
                f"a request can use variables at most {MAX_USES:,} times, for 32 MB of text"
            )

    def _value(self, name: str) -> str:
        variables, use = self.variables, f"{{{{{name}}}}}"
        self.used.add(name)
        if name in variables.given:
            return variables.given[name]
        entry = variables.saved.get(name)
        if name in variables.setters and not (entry and entry.text):
            raise ValueError(
                f"{use} is set by a script of {variables.setters[name]}, and scripts are not "
                "run: give the variable a value"
            )
        if entry and entry.text != use:
            return entry.text
        if name in _DYNAMIC:
            return _DYNAMIC[name]()
        if name.startswith("$"):
            raise ValueError(
                f"{use} is not among the dynamic variables that can be made here "
                f"({', '.join(_DYNAMIC)}): give it a value, or a column of that name"
            )
        if name.startswith("vault:"):
            raise ValueError(f"{use} is kept in Postman's vault: give the variable a value")
        columns = f"; the row has {', '.join(map(repr, self._row))[:200]}" if self._row else ""
        raise ValueError(
            f"{use} is not defined: give it as a variable, in an environment or in a data "
            f"table{columns}"
        )


class _Verbatim(str):
    """A marked value that is no cell, and so is not escaped."""
