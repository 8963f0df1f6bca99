"""What a profile says beyond its load: a name, a file of data, a recipe and settings. No key."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from scheduler.formats.recipe_files import (
    beside,
    check_settings,
    fields_of,
    fixed_origin,
    recipe_from,
)
from scheduler.formats.recipe_keys import REFERENCE, has_token, holds_key, is_typed_key
from scheduler.formats.recipe_layout import FORMAT
from scheduler.model.credentials import credential_words
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.inputs import ReadOptions, Recipe, SavedRecipe
from scheduler.model.load_profile import Profile
from scheduler.model.load_test import LONGEST_NAME, LONGEST_NOTES, LoadTest
from scheduler.model.settings import SettingError, overlay

_OF_A_RECIPE = ("sheet", "lane", "request", "model", "columns")
_SETTINGS = (
    *("success", "provider", "token_command", "idempotency_key"),
    *("timeout", "transport", "http2", "max_reply_bytes"),
)
# With these, a file from someone else could read all that is sent, or pass for the user.
_OF_THIS_MACHINE = ("proxy", "ca_file", "client_cert", "client_key")
_FILE_IN_A_FORM = re.compile(r"(?<==@)[^;]+")


class _Reading(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """`[reading]`: how the target's file is read."""

    format: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False
    environment: str | None = None
    data: str | None = None
    variables: dict[str, str] = {}


class _Own(msgspec.Struct, kw_only=True):
    """The keys that a recipe does not have."""

    name: Annotated[str, Meta(max_length=LONGEST_NAME)] = ""
    notes: Annotated[str, Meta(max_length=LONGEST_NOTES)] = ""
    target: str = ""
    settings: dict[str, Any] = {}
    reading: _Reading = msgspec.field(default_factory=_Reading)


TARGET_KEYS = (*_Own.__struct_fields__, *_OF_A_RECIPE)


def load_test_from(fields: dict[str, Any], profile: Profile, folder: Path) -> LoadTest:
    """A URL goes to its recipe, so its `target` is a file or empty. Raises SettingError."""
    try:
        own = msgspec.convert(fields, _Own)
    except msgspec.ValidationError as error:
        place, _, cause = explain_decode_error(error).partition(": ")
        raise SettingError(place, cause) from None
    _check_own(own)
    url = own.target if "://" in own.target else ""
    saved = _recipe_in({key: fields[key] for key in _OF_A_RECIPE if key in fields}, url, folder)
    file = beside(folder, own.target, "target") if own.target and not url else ""
    if not file:
        saved.recipe = _with_uploads(saved.recipe, lambda name: beside(folder, name, "request"))
    reading, settings = own.reading, own.settings | saved.settings
    environment, data = (
        Path(beside(folder, name, "reading")) if name else None
        for name in (reading.environment, reading.data)
    )
    options = ReadOptions(
        format=reading.format,
        encoding=reading.encoding,
        sheet=saved.sheet,
        recipe=saved.recipe,
        variables=reading.variables,
        base_url=settings.get("base_url"),
        skip_bad_rows=reading.skip_bad_rows,
        environment=environment,
        data=data,
    )
    return LoadTest(file, profile, options, settings, own.name, own.notes)


def target_fields(test: LoadTest, folder: Path) -> tuple[dict[str, Any], list[str]]:
    """And notes on what is left out. Raises SettingError."""

    def relative(path: str | Path) -> str:
        try:
            return Path(os.path.relpath(path, folder)).as_posix()
        except ValueError:  # It is on another drive.
            return os.path.abspath(path)

    options, settings = test.options, overlay({}, test.settings)
    recipe = replace(options.recipe, id_column=None, priority_column=None)
    if test.target == "-":
        raise SettingError("target", "it is standard input")
    if "://" in test.target:
        recipe.url = test.target
    file = "" if "://" in test.target else test.target
    recipe = recipe if file else _with_uploads(recipe, relative)
    address: dict[str, Any] = {
        key: settings[key] for key in ("base_url", "headers") if key in settings
    }
    if recipe.model:
        settings.pop("provider", None)
    written = fields_of(SavedRecipe(recipe=recipe, settings=address, sheet=options.sheet))
    variables = {k: v for k, v in options.variables.items() if not is_typed_key(k, v)}
    reading = _Reading(
        format=options.format,
        encoding=options.encoding,
        skip_bad_rows=options.skip_bad_rows,
        environment=relative(options.environment) if options.environment else None,
        data=relative(options.data) if options.data else None,
        variables=variables,
    )
    fields = {"target": file and relative(file)} | {key: written.get(key) for key in _OF_A_RECIPE}
    if fields["lane"] == "" and recipe.url and fixed_origin(recipe.url):
        del fields["lane"]  # Its host's is the usual one.
    fields["settings"] = {key: settings[key] for key in _SETTINGS if key in settings}
    fields["reading"] = file and msgspec.to_builtins(reading)
    left_out = [f"the setting {key}" for key in _OF_THIS_MACHINE if key in settings]
    left_out += [f"the variable {name}" for name in options.variables if name not in variables]
    notes = [f"The profile does not hold {', '.join(left_out)}."] if left_out else []
    headers = (written.get("request") or written.get("model") or {}).get("headers", {})
    for header in (name for name, v in settings.get("headers", {}).items() if v != headers[name]):
        variable = REFERENCE.findall(headers[header])[0]
        notes.append(f"The profile holds no key. To use it, set {variable} to that of {header}.")
    return {key: value for key, value in fields.items() if value}, notes


def _recipe_in(fields: dict[str, Any], url: str, folder: Path) -> SavedRecipe:
    if "model" not in fields:
        fields.setdefault("request", {})
    request = fields.get("request")
    if "model" in fields and request is not None:
        raise SettingError("request", "a profile has [model] or [request], and not both")
    if url and (not isinstance(request, dict) or "url" in request):
        raise SettingError("target", "the request has its own address, so name a file here")
    if isinstance(request, dict):
        if "save_to" in request:
            raise SettingError("request.save_to", "a load test keeps no replies")
        fields["request"] = request | ({"url": url} if url else {})
    try:
        return recipe_from({"format": FORMAT} | fields, folder)
    except SettingError as error:
        is_the_target = url and error.path == "request.url"
        raise SettingError("target" if is_the_target else error.path, error.cause) from None


def _check_own(own: _Own) -> None:
    for key in own.settings:
        if key in ("headers", "base_url"):
            raise SettingError(f"settings.{key}", "it belongs under [request] or [model]")
        if key not in _SETTINGS:
            cause = f"a profile carries only {', '.join(_SETTINGS)}. Use a settings file"
            raise SettingError(f"settings.{key[:60]}", cause)
    check_settings("settings.", own.settings)
    command, variables = own.settings.get("token_command", []), own.reading.variables
    has_a_key = {
        "name": has_token(own.name),
        "notes": has_token(own.notes),
        "settings.success": has_token(str(own.settings.get("success"))),
        "settings.token_command": holds_key(" ".join(command))
        or any(value for _, value in credential_words(command)),
        "reading.variables": any(is_typed_key(*v) or holds_key(v[1]) for v in variables.items()),
    }
    for place in filter(has_a_key.get, has_a_key):
        raise SettingError(place, "it seems to hold a key, which a profile cannot. Take it out")


def _with_uploads(recipe: Recipe, moved: Callable[[str], str]) -> Recipe:
    """With no file of rows to be beside, the files that it uploads are beside the profile."""

    def move(name: str) -> str:
        return name if "{{" in name else moved(name)

    form = [_FILE_IN_A_FORM.sub(lambda name: move(name[0]), field, 1) for field in recipe.form]
    return replace(recipe, upload=recipe.upload and move(recipe.upload), form=form)
