"""Making a job of each row, by a recipe whose `{{column}}` blanks are filled from its cells."""

import itertools
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from scheduler.core.jobs import MAX_PRIORITY
from scheduler.formats.body_templates import BodyTemplate
from scheduler.formats.cells import SheetCell, shown, value_of
from scheduler.formats.escapes import as_json_value, as_text
from scheduler.formats.generated import is_generated, maker_of
from scheduler.formats.neighbours import find_uploads, read_neighbour
from scheduler.formats.patterns import PLACEHOLDER, Blank, Filler, pattern_of, url_pattern
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.spec import JobSpec, raw_json

_LONGEST_COMMAND = 2**17  # as for one argument on Linux; splitting more takes quadratic time
_NO_FILE = Input("the template")


def column_key(name: str) -> str:
    return " ".join(name.split()).casefold()


def content_type_in(*tables: Mapping[str, str]) -> str | None:
    """From the first of these sets of headers that has one."""
    pairs = (pair for headers in tables for pair in headers.items())
    return next((value for name, value in pairs if name.lower() == "content-type"), None)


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
    _check_length(text)
    names = iter(PLACEHOLDER.findall(text))
    words = _words(PLACEHOLDER.sub("\0", text))
    return [re.sub("\0", lambda _: f"{{{{{next(names, '')}}}}}", word) for word in words]


def _check_length(command: str) -> None:
    if len(command) > _LONGEST_COMMAND:
        raise InputError(f"the command is longer than {_LONGEST_COMMAND:,} characters")


def _words(text: str) -> list[str]:
    _check_length(text)
    if sys.platform == "win32":
        text = text.replace("\\", "\\\\")
    try:
        return shlex.split(text)
    except ValueError as error:
        cause = "a quote is not closed" if "quotation" in str(error) else "it ends in a backslash"
        raise InputError(f"the command cannot be split into words: {cause}") from None


class Template:
    """A recipe, ready to make a job of each row. Making one raises InputError if it is unsound.

    A cell stays data: it cannot end a JSON string, add a step to a URL's path, or become a second
    argument, unless the whole command is that cell. It needs `columns`, of which `sent_columns`
    go into the request. If it `varies`, one row makes a different job each time.
    Files that the cells name are found beside `origin`, as far as `options` allow. `as_shown`
    and `bare` have the keys of the columns that go in as text, and outside quotes in JSON.
    """

    def __init__(
        self, recipe: Recipe, origin: Input = _NO_FILE, options: ReadOptions | None = None
    ) -> None:
        if bool(recipe.url or recipe.has_body) + bool(recipe.command) + recipe.handler > 1:
            raise InputError("give only one of a URL, a command and a handler")
        self._recipe, self._origin, self._options = recipe, origin, options or ReadOptions()
        self._read_file = partial(read_neighbour, origin, options=self._options)
        self._sequence = itertools.count(1)
        self._url = url_pattern(recipe.url or "{{url}}") if recipe.url or recipe.has_body else []
        self._deletes = (recipe.method or "").strip().upper() == "DELETE"
        self._headers = {name: pattern_of(value) for name, value in recipe.headers.items()}
        self._command = list(map(pattern_of, split_command(recipe.command or "")))
        self._is_a_command_line = bool(PLACEHOLDER.fullmatch((recipe.command or "").strip()))
        self._body = BodyTemplate(recipe)
        self._lane = pattern_of(recipe.lane or "")
        patterns = [self._url, *self._body.patterns, *self._headers.values(), *self._command]
        blanks = [part for pattern in patterns for part in pattern if isinstance(part, Blank)]
        used = [blank.column for blank in blanks]
        self.varies = any(map(is_generated, used))
        self.sent_columns = [name for name in dict.fromkeys(used) if not is_generated(name)]
        of_lane = [part.column for part in self._lane if isinstance(part, Blank)]
        mapped = filter(None, (recipe.id_column, recipe.priority_column, *of_lane))
        named = dict.fromkeys([*used, *mapped])
        self.columns = [name for name in named if not is_generated(name)]
        self._makers = {name: maker_of(name) for name in named if is_generated(name)}
        self._links = _columns(each for each in blanks if each.modifier == "link")
        self._values = _columns(each for each in blanks if each.modifier == "value")
        self.bare = _columns(each for each in blanks if each.escape is as_json_value)
        self.as_shown = _columns(
            each for each in blanks if not each.modifier and each.escape is not as_json_value
        )

    def __reduce__(self) -> tuple[type["Template"], tuple[Recipe, Input, ReadOptions]]:
        """A load sender's process gets a copy."""
        return Template, (self._recipe, self._origin, self._options)

    def apply(self, row: Mapping[str, Any], number: int = 0) -> JobSpec:
        """Raises ValueError for a bad row, and NeedsConsent. By default rows count from 1."""
        recipe, number = self._recipe, number or next(self._sequence)
        cells = {name: _cell(row, name) for name in self.columns}
        cells |= {name: make(number) for name, make in self._makers.items()}
        filler = Filler(cells, self._read_file)
        lane = recipe.lane if len(self._lane) == 1 else filler.fill(self._lane).strip() or None
        spec = JobSpec(lane=lane, meta=raw_json(self._as_used(row)))
        if recipe.handler:
            spec.input = spec.meta
        elif self._command:
            spec.command = [filler.fill(word) for word in self._command]
            if self._is_a_command_line and not shutil.which(spec.command[0]):
                spec.command = _words(spec.command[0])
        elif self._url:
            spec.url = filler.fill_url(
                self._url, allow_empty=recipe.allow_empty_cells, deletes=self._deletes
            )
            spec.method = recipe.method
            spec.headers = {k: filler.fill(value) for k, value in self._headers.items()} or None
            self._body.fill(spec, filler)
            if spec.is_upload:
                find_uploads(self._origin, spec, self._options)
        if column := recipe.id_column:
            spec.id = as_text(shown(cells[column], column))
        if (column := recipe.priority_column) and (text := as_text(value_of(cells[column]))):
            spec.priority = whole_priority(text)
        return spec

    def in_single_braces(self, columns: Iterable[str]) -> str | None:
        """A column that the URL seems to mean, but that is not filled in."""
        written = re.findall(r"(?<!\{)\{([^{}]+)\}(?!\})", self._recipe.url or "")
        keys = set(map(column_key, written))
        return next((name for name in columns if column_key(name) in keys), None)

    def _as_used(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        """The row as it is kept with the job. A mended template must find the same values there."""
        if SheetCell not in map(type, row.values()):
            return row
        kept = dict(row)
        for name, cell in row.items():
            if isinstance(cell, SheetCell):
                key = column_key(name)
                link = cell.link if key in self._links else None
                number = cell.number if key in self.bare else None
                kept[name] = link or number or (value_of if key in self._values else str)(cell)
        return kept


def _columns(blanks: Iterable[Blank]) -> set[str]:
    return {column_key(blank.column) for blank in blanks}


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
