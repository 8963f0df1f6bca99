"""Finding out what an input is, before any recipe says what to do with it."""

import contextlib
from dataclasses import dataclass, field, replace
from itertools import islice

from scheduler.formats.reading import open_source, sheets_of
from scheduler.formats.source import DataRow, Source
from scheduler.formats.text import named_errors
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.spec import JobSpec

FIRST_ROWS = 200
AS_DATA = Recipe(handler=True)  # It takes any row.
_TABLES = ("csv", "tsv", "xlsx")
_RECORDS = ("jsonl", "json")


@dataclass(slots=True)
class FirstLook:
    """With an `error`, it has what was learned before that. Rows of data have `columns`."""

    options: ReadOptions  # with which its rows are read
    format: str = ""
    sheets: list[str] = field(default_factory=list)
    encoding: str | None = None  # if it is text
    example: str = ""  # a word that shows whether the encoding is right
    columns: list[str] = field(default_factory=list)
    rows: list[DataRow] = field(default_factory=list)
    holds_requests: bool = False  # It can run with no recipe.
    error: str = ""


def first_look(origin: Input, options: ReadOptions, preferred: str | None = None) -> FirstLook:
    """May block. A recipe in the `options` serves only to find the header with its columns."""
    look = FirstLook(replace(options, allow_commands=True))
    try:
        look.sheets, look.options.sheet = sheets_of(origin, options.sheet or preferred)
        if _may_be_data(look, origin):
            _read_rows(look, origin)
    except InputError as error:
        look.error = str(error).replace("it holds no jobs", "it holds no rows")
    return look


def columns_of(source: Source, rows: list[DataRow]) -> list[str]:
    """Records need not all have the same fields."""
    if source.format not in _RECORDS:
        return source.columns
    return list({name: None for _, cells in rows if isinstance(cells, dict) for name in cells})


def _may_be_data(look: FirstLook, origin: Input) -> bool:
    try:
        source = open_source(origin, replace(look.options, recipe=Recipe()), glance=True)
    except InputError as error:
        if "no column is named 'url'" in str(error) or "two columns are named" in str(error):
            return True
        raise
    source.close()
    _describe(look, source)
    look.holds_requests = source.format not in _RECORDS
    return source.format in (*_TABLES, *_RECORDS, "urls")


def _read_rows(look: FirstLook, origin: Input) -> None:
    if not look.options.recipe.is_set and not (look.holds_requests and look.format in _TABLES):
        look.options.recipe = AS_DATA
    source = open_source(origin, look.options, glance=True)
    with contextlib.closing(source), named_errors(origin):
        _describe(look, source)
        try:
            look.rows.extend(islice(source.rows or (), FIRST_ROWS))
        finally:
            look.columns = columns_of(source, look.rows)
    fields = set(source.columns)
    if source.format in _RECORDS and fields & {"url", "command"}:
        look.holds_requests = fields <= set(JobSpec.__struct_encode_fields__)
        if look.holds_requests and not set(look.columns) <= {"id", "url", "priority", "lane"}:
            look.columns, look.rows = [], []  # These read better as requests.


def _describe(look: FirstLook, source: Source) -> None:
    look.format, look.encoding, look.example = source.format, source.encoding, source.example
