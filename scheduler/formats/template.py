"""Filling `{{column}}` from a row, escaped for where it lands.

Each part of a recipe is split once into text and blanks, and each blank gets the escape that its
place needs. In a URL or a form it is percent-encoded, unless it begins the URL. In JSON, the quotes
before it tell whether it is inside a string. If it is not, a cell that reads as a number, a boolean
or null goes in bare, and other text becomes a string. A command is split into words before it is
filled. Filling a row is then only a join.
"""

import itertools
import re
import shlex
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from scheduler.core.jobs import MAX_PRIORITY
from scheduler.model.errors import InputError
from scheduler.model.inputs import Recipe
from scheduler.model.spec import JobSpec, check_nesting, explain_decode_error, raw_json

PLACEHOLDER = re.compile(r'\{\{\s*+([^{}"\n]{0,199}?[^{}"\s])\s*+\}\}')
_BUILT_IN = ("$uuid", "$seq")
_JSON_SCALAR = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|true|false|null")
_FORM = re.compile(r"[\w.%\[\]-]++=[^\s&]*+(&\S++)?")
_LONGEST_COMMAND = 2**17  # as for one argument on Linux; splitting more takes quadratic time
_DOT_SEGMENT = re.compile(r"/\.\.?(?=/|$)")

Escape = Callable[[Any], str]


class _Blank(NamedTuple):
    column: str
    escape: Escape


Pattern = list[str | _Blank]  # Text and blanks take turns, with text at both ends.


def column_key(name: str) -> str:
    return " ".join(name.split()).casefold()


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else msgspec.json.encode(value).decode()


def _in_url(value: Any) -> str:
    return quote(as_text(value), safe="")


def _in_json_string(value: Any) -> str:
    return msgspec.json.encode(as_text(value)).decode()[1:-1]


def _as_json_value(value: Any) -> str:
    if isinstance(value, str) and _JSON_SCALAR.fullmatch(value):
        return value
    return msgspec.json.encode(value).decode()


def _pattern(text: str, escape: Escape) -> Pattern:
    parts = PLACEHOLDER.split(text)
    return [_Blank(part, escape) if n % 2 else part for n, part in enumerate(parts)]


def _url_pattern(text: str) -> Pattern:
    pattern = _pattern(text, _in_url)
    if first := PLACEHOLDER.match(text):  # It begins with a cell, which is itself a URL.
        pattern[1] = _Blank(first[1], as_text)
    return pattern


def _json_pattern(text: str) -> Pattern:
    pattern: Pattern = []
    quotes = 0
    for n, part in enumerate(PLACEHOLDER.split(text)):
        if n % 2:
            pattern.append(_Blank(part, _in_json_string if quotes % 2 else _as_json_value))
        else:
            pattern.append(part)
            quotes += re.sub(r"\\.", "", part).count('"')
    return pattern


def split_headers(lines: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Those that are the same for every job, and those that are filled from its row."""
    fixed: dict[str, str] = {}
    templated: dict[str, str] = {}
    for line in filter(str.strip, lines):
        name, colon, value = line.partition(":")
        if not colon:
            raise InputError("write a header as 'Name: value'")
        if PLACEHOLDER.search(value) and "${" in value:
            raise InputError("one header cannot hold both a ${SECRET} and a {{column}}")
        (templated if PLACEHOLDER.search(value) else fixed)[name.strip()] = value.strip()
    return fixed, templated


def split_command(text: str) -> list[str]:
    """Into words first, so that a cell is always one argument or part of one."""
    if len(text) > _LONGEST_COMMAND:
        raise InputError(f"the command is longer than {_LONGEST_COMMAND:,} characters")
    names = iter(PLACEHOLDER.findall(text))
    if sys.platform == "win32":
        text = text.replace("\\", "\\\\")
    try:
        words = shlex.split(PLACEHOLDER.sub("\0", text))
    except ValueError as error:
        raise InputError(f"the command cannot be split into words: {str(error).lower()}") from None
    return [re.sub("\0", lambda _: f"{{{{{next(names, '')}}}}}", word) for word in words]


class Template:
    """A recipe, ready to make a job of each row. Making one raises InputError if it is unsound.

    A cell stays data: it cannot end a JSON string, add a step to a URL's path, or become a second
    argument. It needs `columns`, and if it `varies`, one row makes a different job each time.
    """

    def __init__(self, recipe: Recipe, first_sequence_number: int = 1) -> None:
        if bool(recipe.url or recipe.body is not None) + bool(recipe.command) + recipe.handler > 1:
            raise InputError("give only one of a URL, a command and a handler")
        self._recipe = recipe
        self._sequence = itertools.count(first_sequence_number)
        self._url: Pattern | None = None
        if recipe.url or recipe.body is not None:
            self._url = _url_pattern(recipe.url or "{{url}}")
        self._headers = {k: _pattern(v, as_text) for k, v in recipe.headers.items()}
        words = split_command(recipe.command or "")
        self._command = [_pattern(word, as_text) for word in words]
        body = recipe.body or ""
        self._is_json = PLACEHOLDER.sub("x", body).lstrip().startswith(("{", "["))
        is_form = _FORM.fullmatch(PLACEHOLDER.sub("x", body).strip())
        self._is_form = bool(is_form)
        if self._is_json:
            self._body = _json_pattern(body.strip())
            self._check_json()
        else:
            text = body.strip() if is_form else body
            self._body = _pattern(text, _in_url if is_form else as_text)
        patterns = [self._url or [], self._body, *self._headers.values(), *self._command]
        used = [p.column for pattern in patterns for p in pattern if isinstance(p, _Blank)]
        self.varies = any(name in _BUILT_IN for name in used)
        self._needs_uuid = "$uuid" in used
        mapped = filter(None, (recipe.id_column, recipe.priority_column))
        self.columns = [name for name in dict.fromkeys([*used, *mapped]) if name not in _BUILT_IN]

    def apply(self, row: Mapping[str, Any]) -> JobSpec:
        recipe, number = self._recipe, next(self._sequence)
        values = {name: _cell(row, name) for name in self.columns}
        values |= {"$seq": number, "$uuid": str(uuid.uuid4()) if self._needs_uuid else None}

        def fill(pattern: Pattern) -> str:
            return "".join(p if isinstance(p, str) else p.escape(values[p.column]) for p in pattern)

        spec = JobSpec(lane=recipe.lane, meta=raw_json(row))
        if recipe.handler:
            spec.input = spec.meta
        elif self._command:
            spec.command = [fill(word) for word in self._command]
        elif self._url:
            spec.url, spec.method = fill(self._url), recipe.method
            if self._url[0] and _DOT_SEGMENT.search(spec.url.partition("?")[0]):
                raise ValueError("a cell of '.' or '..' would change the URL's path")
            spec.headers = {name: fill(value) for name, value in self._headers.items()} or None
            if self._is_json:
                spec.json = msgspec.Raw(msgspec.json.format(fill(self._body), indent=-1))
            elif recipe.body is not None:
                spec.body = fill(self._body)
                if self._is_form:
                    form = {"content-type": "application/x-www-form-urlencoded"}
                    spec.headers = form | (spec.headers or {})
        if recipe.id_column:
            spec.id = as_text(values[recipe.id_column])
        if recipe.priority_column and (text := as_text(values[recipe.priority_column])):
            spec.priority = whole_priority(text)
        return spec

    def _check_json(self) -> None:
        sample = "".join(p if isinstance(p, str) else p.escape("x") for p in self._body).encode()
        try:
            check_nesting(sample)
            msgspec.json.decode(sample)
        except msgspec.DecodeError as error:
            byte = re.search(r"\(byte (\d+)\)", str(error))
            line = sample.count(b"\n", 0, int(byte[1]) if byte else len(sample)) + 1
            cause = explain_decode_error(error).partition(" (byte")[0]
            raise InputError(f"the template, line {line}: {cause}") from None
        except ValueError as error:
            raise InputError(f"the template: {error}") from None


def whole_priority(text: str) -> int:
    """Spreadsheets also write 5 as `5.0`, `5,0` and `5E+00`."""
    written = re.fullmatch(r"[-+]?[0-9]{1,7}([.,][0-9]{1,2}0*)?([eE]\+?0?[0-6])?", text)
    value = float(text.replace(",", ".")) if written and not re.search(",[0-9]{3}$", text) else 0.5
    if not value.is_integer() or abs(value) > MAX_PRIORITY:
        raise ValueError(f"priority: {text[:30]!r} is not a whole number up to a million")
    return int(value)


def _cell(row: Mapping[str, Any], name: str) -> Any:
    if name in row:
        return row[name]
    for key, value in row.items():
        if column_key(key) == column_key(name):
            return value
    raise ValueError(f"the row has no {name!r}; it has {', '.join(map(repr, row))[:200]}")
