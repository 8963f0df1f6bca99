"""The tables and keys of a recipe file, format 1. docs/recipes.md describes each."""

import re
from difflib import get_close_matches
from typing import Annotated, Any

import msgspec

from scheduler.model.columns import AnswerColumn
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.inputs import ModelCall
from scheduler.model.settings import LIMIT_FIELDS, Prices, SettingError, Settings

FORMAT = 1
KINDS = ("model", "request", "command", "handler")
LIMITS = (*LIMIT_FIELDS, "budget")
_COLUMN_TYPES = "write text, number or boolean, or give a list as one_of"
# What people call these keys elsewhere, where the spelling gives no hint.
_ALSO_CALLED = {
    "name": ("model",),
    "base_url": ("url", "address", "host", "api_base", "endpoint"),
    "system": ("instructions", "system_prompt"),
    "one_of": ("enum", "options", "choices", "values"),
    "about": ("description",),
    "body": ("json", "data", "template"),
    "command": ("run", "line", "cmd"),
    "handler": ("function", "file", "path"),
    "slots": ("concurrency",),
}


class _Table(msgspec.Struct, omit_defaults=True, kw_only=True):
    pass


class ModelTable(ModelCall, kw_only=True):
    """`[model]`."""

    max_tokens: Annotated[int, msgspec.Meta(ge=1, le=10**9)] = 512
    base_url: str | None = None
    headers: dict[str, str] = {}


class RequestTable(_Table, kw_only=True):
    """`[request]`. With no URL and no body, it is for files that hold their own requests."""

    method: str | None = None
    base_url: str | None = None
    url: str | None = None
    body: str | None = None
    upload: str | None = None
    form: list[str] = []
    allow_empty_cells: bool = False
    save_to: str | None = None
    headers: dict[str, str] = {}


class CommandTable(_Table):
    """`[command]`."""

    command: str


class HandlerTable(_Table):
    """`[handler]`."""

    handler: str


class Layout(_Table, kw_only=True):
    """A whole file. It has one of the four `KINDS`."""

    format: int
    name: str = ""
    sheet: str | None = None
    id_column: str | None = None
    priority_column: str | None = None
    lane: str | None = None  # None for the usual one of its kind, and empty for none
    model: ModelTable | None = None
    request: RequestTable | None = None
    command: CommandTable | None = None
    handler: HandlerTable | None = None
    columns: list[AnswerColumn] = []
    prices: dict[str, Any] = {}
    limits: dict[str, Any] = {}


_KEYS: dict[str, tuple[str, ...]] = {
    "": Layout.__struct_fields__,
    "model": ModelTable.__struct_fields__,
    "request": RequestTable.__struct_fields__,
    "command": CommandTable.__struct_fields__,
    "handler": HandlerTable.__struct_fields__,
    "columns": AnswerColumn.__struct_fields__,
    "prices": Prices.__struct_fields__,
    "limits": LIMITS,
}


def layout_from(fields: dict[str, Any]) -> Layout:
    """Raises SettingError for a wrong format, key or type."""
    _check_format(fields)
    _check_keys(fields, "", "")
    for table in _KEYS.keys() & fields.keys():
        _check_table(table, fields[table])
    kinds = [kind for kind in fields if kind in KINDS]
    if len(kinds) != 1:
        cause = "a recipe has one of [model], [request], [command] and [handler]"
        raise SettingError(kinds[1] if kinds else "", cause + ", and only one" * bool(kinds))
    try:
        return msgspec.convert(fields, Layout)
    except msgspec.ValidationError as error:
        place, _, cause = explain_decode_error(error).partition(": ")
        if place.endswith(".type"):
            cause = f"{cause}: {_COLUMN_TYPES}"
        raise SettingError(place, cause) from None


def _check_format(fields: dict[str, Any]) -> None:
    number = fields.get("format")
    if number is None:
        is_settings = fields.keys() & {"lanes", "slots", "rates"} and fields.keys().isdisjoint(
            KINDS
        )
        lead = "it holds settings, and is no recipe. A" if is_settings else "a"
        raise SettingError("", f"{lead} recipe begins with the line: format = {FORMAT}")
    if type(number) is int and number > FORMAT:
        raise SettingError("format", f"format {number} needs a newer Sluiceway")
    if type(number) is not int or number != FORMAT:
        raise SettingError("format", f"write it as: format = {FORMAT}")


def _check_table(table: str, value: object) -> None:
    if table != "columns":
        if not isinstance(value, dict):
            raise SettingError(table, f"write it as a table, under the heading [{table}]")
        _check_keys(value, table, f"{table}.")
    elif isinstance(value, list) and all(isinstance(each, dict) for each in value):
        for number, column in enumerate(value):
            _check_keys(column, table, f"columns[{number}].")
    else:
        raise SettingError(table, "write each column under a heading [[columns]] of its own")


def _check_keys(fields: dict[str, Any], table: str, prefix: str) -> None:
    for key in fields:
        if key not in _KEYS[table]:
            raise SettingError(prefix + key[:60], _why_unknown(key, table))


def _why_unknown(key: str, table: str) -> str:
    known, plain = _KEYS[table], key.lower().replace("-", "_")
    if re.search("(^|_|api)(key|token|secret|password)$", plain) and plain != "max_token":
        return "a recipe holds no key: set it in the environment or the system keyring"
    meant = [name for name in known if plain in _ALSO_CALLED.get(name, ())]
    homes = [other for other, keys in _KEYS.items() if plain in keys and other != table]
    if homes and not meant and plain not in known:
        if homes[0]:
            return f"it belongs under {_heading(homes[0])}"
        if plain in _KEYS:
            return f"it needs a heading of its own: {_heading(plain)}"
        return "it belongs at the top, before the first heading"
    if plain in Settings.__struct_fields__ and plain not in known and not meant:
        return "a recipe cannot carry this setting: put it in a settings file"
    if close := meant or get_close_matches(plain, known, 1):
        return f"there is no such key; did you mean {close[0]!r}?"
    return f"there is no such key; choose from {', '.join(known)}"


def _heading(table: str) -> str:
    return "[[columns]]" if table == "columns" else f"[{table}]"
