"""The extra fields that an export picks from each reply."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from scheduler.core.states import SUCCEEDED, State
from scheduler.model.credentials import is_credential
from scheduler.model.json_fields import pick
from scheduler.model.masking import MASK, printable
from scheduler.providers.answer_columns import json_in
from scheduler.providers.column_checks import header_named

_ABSENT = object()
_REPLIES_LISTED, _FIELDS_LISTED, _DEEPEST, _LONGEST_NAME = 20, 15, 4, 60


class Picks:
    """Paths of fields, or `header:Name`s. It remembers which of them no reply has had.

    A field that a reply lacks is looked for in the JSON within its text, such as a model's answer.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = list(dict.fromkeys(paths))
        self._unmatched = set(self.paths)
        self._replies = 0
        self._fields: dict[str, None] = {}
        self._headers: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self.paths)

    def of(
        self, document: Any, text: str | None, headers: dict[str, str], state: State
    ) -> dict[str, Any]:
        """`document` is the reply as JSON. `text` is a model's answer, or a reply of plain text."""
        picked, within, has_looked = {}, None, False
        for path in self.paths:
            if (name := header_named(path)) is not None:
                value: Any = headers.get(name.lower(), _ABSENT)
                if isinstance(value, str) and value and is_credential(name, value):
                    value = MASK
            elif (
                (value := pick(document, path, _ABSENT)) is _ABSENT and state == SUCCEEDED and text
            ):
                within, has_looked = within if has_looked else json_in(text), True
                value = pick(within, path, _ABSENT)
            picked[path] = None if value is _ABSENT else value
            if value is not _ABSENT:
                self._unmatched.discard(path)
        if state == SUCCEEDED and self._unmatched and self._replies < _REPLIES_LISTED:
            self._replies += 1
            for each in (within, document):
                self._fields |= dict.fromkeys(islice(_paths_in(each), _FIELDS_LISTED + 1))
            self._headers |= dict.fromkeys(name for name in headers if not name.startswith(":"))
        return picked

    def notes(self) -> list[str]:
        """Of the picks that have matched nothing, once some job has succeeded."""
        missing = [path for path in self.paths if path in self._unmatched and self._replies]
        notes = []
        for kind, found in (("field", self._fields), ("header", self._headers)):
            if paths := [p for p in missing if (header_named(p) is None) == (kind == "field")]:
                names = [printable(name[:_LONGEST_NAME]) for name in found]
                listed = ", ".join(names[:_FIELDS_LISTED]) + ", …" * (len(names) > _FIELDS_LISTED)
                instead = f"They have {listed}." if names else f"They have no {kind}s."
                notes.append(f"No reply has the {kind} {' or '.join(map(repr, paths))}. {instead}")
        return notes


def _paths_in(value: Any, path: str = "", depth: int = 0) -> Iterator[str]:
    if isinstance(value, dict) and value and depth < _DEEPEST:
        for name, each in value.items():
            yield from _paths_in(each, f"{path}.{name}" if path else name, depth + 1)
    elif isinstance(value, list) and value and isinstance(value[0], dict) and depth < _DEEPEST:
        yield from _paths_in(value[0], f"{path}[0]", depth + 1)
    elif path:
        yield path
