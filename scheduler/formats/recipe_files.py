"""Reading and writing recipe files. Whatever is written can be read, and neither holds a key."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from scheduler.formats.patterns import PLACEHOLDER
from scheduler.formats.recipe_keys import refuse_keys, with_references
from scheduler.formats.recipe_layout import FORMAT, Layout, ModelTable, RequestTable, layout_from
from scheduler.formats.template import Template, content_type_in, split_command, split_headers
from scheduler.formats.toml_files import MAX_TOML_BYTES, line_of_key, read_toml, toml_text
from scheduler.model.columns import AnswerColumn
from scheduler.model.errors import InputError
from scheduler.model.inputs import ModelCall, Recipe, SavedRecipe
from scheduler.model.settings import SettingError, overlay, settings_from
from scheduler.model.spec import Origin, check_header, origin_of
from scheduler.providers.column_checks import check_columns
from scheduler.providers.prompts import model_recipe

SUFFIX = ".toml"
_OF_A_REQUEST = ("method", "url", "body", "upload", "form", "allow_empty_cells")
_START = re.compile(r"(?:https?://)?[^/?#]*", re.IGNORECASE)


def is_recipe_file(path: Path) -> bool:
    """By its name alone, since no file of jobs is TOML."""
    return path.suffix.lower() == SUFFIX


def read_recipe(path: Path) -> SavedRecipe:
    """Its paths are made absolute. Nothing is run or sent. Raises InputError, and may block."""
    fields, text = read_toml(path, "a recipe")
    try:
        return recipe_from(fields, path.absolute().parent)
    except SettingError as error:
        line = line_of_key(error.path, text) if error.path else None
        raise InputError(f"{path}{f':{line}' if line else ''}: {error}") from None


def recipe_text(saved: SavedRecipe) -> str:
    """A key in a header becomes a `${NAME}`. Raises InputError for a key anywhere else."""
    try:
        fields = fields_of(saved)
        recipe_from(fields, Path.cwd())
    except SettingError as error:
        raise InputError(f"the recipe cannot be saved: {error}") from None
    text = toml_text(fields)
    if len(text.encode()) > MAX_TOML_BYTES:
        raise InputError("the recipe cannot be saved: it can be at most 5 MB")
    return text


def fixed_origin(url: str) -> Origin | None:
    """None if the URL is only a path, or a cell has a part in its host. Raises ValueError."""
    start = _START.match(skeleton := PLACEHOLDER.sub("\0", url))
    return None if url.startswith("/") or (start and "\0" in start[0]) else origin_of(skeleton)


def recipe_from(fields: dict[str, Any], folder: Path) -> SavedRecipe:
    layout = layout_from(fields)
    with _blamed_on("command.command"):
        if layout.command and not split_command(layout.command.command):
            raise ValueError("it is empty")
    refuse_keys(layout)
    _check_columns(layout.columns)
    recipe, settings = _work_of(layout, folder)
    recipe.id_column, recipe.priority_column = layout.id_column, layout.priority_column
    recipe.columns = layout.columns
    recipe.lane = _usual_lane(recipe, settings) if layout.lane is None else layout.lane or None
    limits = overlay({}, layout.limits)
    check_settings("limits.", limits)
    if layout.prices:
        settings["prices"] = layout.prices
        check_settings("", {"prices": layout.prices})
    return SavedRecipe(
        recipe=recipe, settings=settings, limits=limits, name=layout.name, sheet=layout.sheet
    )


def _check_columns(columns: list[AnswerColumn]) -> None:
    try:
        check_columns(columns)
    except ValueError:  # Which is the first to be wrong?
        for number in range(len(columns)):
            with _blamed_on(f"columns[{number}]"):
                check_columns(columns[: number + 1])


def _work_of(layout: Layout, folder: Path) -> tuple[Recipe, dict[str, Any]]:
    """What each row becomes, and the settings that go with that."""
    if model := layout.model:
        with _blamed_on("model"):
            call = msgspec.convert(msgspec.to_builtins(model), ModelCall)
            recipe = model_recipe(call, layout.columns)
        return recipe, {"provider": model.provider, **_connection(model, "model", recipe)}
    if request := layout.request:
        return _request_of(request, folder)
    if layout.command:
        return Recipe(command=layout.command.command), {}
    assert layout.handler
    file, _, name = layout.handler.handler.rpartition(":")
    if not file or not name.isidentifier():
        raise SettingError("handler.handler", "write it as path/to/file.py:name")
    return Recipe(handler=True), {"handler": f"{beside(folder, file, 'handler.handler')}:{name}"}


def _request_of(request: RequestTable, folder: Path) -> tuple[Recipe, dict[str, Any]]:
    recipe = Recipe(**{key: getattr(request, key) for key in _OF_A_REQUEST})
    settings = _connection(request, "request", recipe)
    if recipe.body is not None:
        recipe.content_type = content_type_in(request.headers)
    if not recipe.is_set and (recipe.method or recipe.headers):
        recipe.url = "{{url}}"
    if recipe.url:
        with _blamed_on("request.url"):
            recipe.url = recipe.url.strip()
            fixed_origin(recipe.url)
    with _blamed_on("request.form" if recipe.form else "request.body"):
        Template(recipe)
    if request.save_to:
        settings["save_to"] = beside(folder, request.save_to, "request.save_to")
    return recipe, settings


def _connection(table: ModelTable | RequestTable, kind: str, recipe: Recipe) -> dict[str, Any]:
    """Its settings. The headers that are filled from a row go to the recipe."""
    for name, value in table.headers.items():
        with _blamed_on(f"{kind}.headers.{name}"):
            check_header(name, value)
    with _blamed_on(f"{kind}.headers"):
        fixed, recipe.headers = split_headers(map(":".join, table.headers.items()))
    settings = _stated({"base_url": table.base_url, "headers": fixed})
    check_settings(f"{kind}.", settings)
    return settings


def _usual_lane(recipe: Recipe, settings: dict[str, Any]) -> str | None:
    """A lane that is named after a host keeps its headers for that host."""
    if recipe.model:
        return recipe.model.provider
    if recipe.handler:
        return str(settings.get("handler", "")).rpartition(":")[2]
    origin = fixed_origin(recipe.url) if recipe.url and settings.get("headers") else None
    return origin.authority if origin else None


def beside(folder: Path, name: str, place: str) -> str:
    if "\0" in name:
        raise SettingError(place, "it is not the name of a file")
    with contextlib.suppress(RuntimeError):  # There is no such user.
        return str(folder / Path(name).expanduser())
    return str(folder / name)


def check_settings(prefix: str, fields: dict[str, Any]) -> None:
    try:
        settings_from(fields)
    except SettingError as error:
        raise SettingError(prefix + error.path, error.cause) from None


@contextlib.contextmanager
def _blamed_on(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SettingError(place, str(error).replace("the template, line", "its line")) from None


def fields_of(saved: SavedRecipe) -> dict[str, Any]:
    recipe, settings = saved.recipe, _stated(saved.settings)
    with _blamed_on("request.url"):
        usual_lane = _usual_lane(recipe, settings)
        origin = fixed_origin(settings.get("base_url") or recipe.url or "/")
    fields: dict[str, Any] = {"format": FORMAT, "name": saved.name, "sheet": saved.sheet}
    fields = _stated(
        fields | {key: getattr(recipe, key) for key in ("id_column", "priority_column")}
    )
    if recipe.lane != usual_lane:
        fields["lane"] = recipe.lane or ""
    prices = settings.pop("prices", None)
    if recipe.command:
        fields["command"] = {"command": recipe.command}
    elif recipe.handler:
        fields["handler"] = {"handler": settings.pop("handler", "")}
    else:
        owner = origin.host if origin else recipe.model.provider if recipe.model else "api"
        headers = with_references(settings.pop("headers", {}), owner) | recipe.headers
        if recipe.content_type and not content_type_in(headers):  # It was the whole run's.
            headers["Content-Type"] = recipe.content_type
        address = {"base_url": settings.pop("base_url", None)}
        if recipe.model:
            call = msgspec.to_builtins(recipe.model)
            table = {"provider": settings.pop("provider", recipe.model.provider), **address}
            fields["model"] = _stated(table | {"headers": headers}) | call
        else:
            own = {key: value for key in _OF_A_REQUEST if (value := getattr(recipe, key))}
            rest = {"save_to": settings.pop("save_to", None), "headers": headers}
            empty_body = {"body": ""} if recipe.body == "" else {}
            fields["request"] = _stated(address | own | rest) | empty_body
    for name in settings:
        raise SettingError(name, "a recipe cannot carry this setting")
    columns = list(map(msgspec.to_builtins, recipe.columns))
    return fields | _stated({"columns": columns, "prices": prices, "limits": _stated(saved.limits)})


def _stated(fields: dict[str, Any]) -> dict[str, Any]:
    """Without what is None or empty."""
    return {key: value for key, value in overlay({}, fields).items() if value not in ("", [], {})}
