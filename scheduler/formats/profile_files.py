"""Reading and writing load profiles, formats 1 and 2. `profile_targets` has what they send."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from scheduler.formats.profile_targets import TARGET_KEYS, load_test_from, target_fields
from scheduler.formats.recipe_keys import REFERENCE, masked_header
from scheduler.formats.toml_files import MAX_TOML_BYTES, line_of_key, read_toml, toml_text
from scheduler.model.credentials import is_credential
from scheduler.model.errors import InputError
from scheduler.model.load_profile import (
    PROFILE_VERSION,
    Profile,
    ProfileError,
    parse_fields,
    profile_from,
)
from scheduler.model.load_stages import counting_from_one, parse_stages
from scheduler.model.load_test import LoadTest
from scheduler.model.settings import SettingError, Settings

_TIMES = ("duration", "warm_up", "timeout", "p95_under", "think_time")
_RATES = ("rate", "peak")
_SHARES = ("max_errors", "errors_under")
_LOAD_KEYS = tuple(name for name in Profile.__struct_fields__ if name != "stages_in")
_SHORTEST_KEY = 8


def is_profile(path: Path) -> bool:
    """As against a recipe or settings, by the keys that only it has. Raises InputError."""
    keys = read_toml(path, "a profile")[0].keys()
    own = {*_LOAD_KEYS, "target"}.difference(Settings.__struct_fields__)
    has_a_request = "format" not in keys and not keys.isdisjoint(("request", "model"))
    return not keys.isdisjoint(own) or ("slots" in keys and has_a_request)


def read_profile_file(path: Path) -> tuple[dict[str, Any], LoadTest | None]:
    """The fields of the load that it states, checked, and the whole test if it states more.

    Its paths are made absolute. Nothing is run or sent. Raises InputError, and may block.
    """
    fields, text = read_toml(path, "a profile")
    try:
        return _read(fields, path.absolute().parent)
    except SettingError as error:
        line = line_of_key(error.path, text) if error.path else None
        raise InputError(f"{path}{f':{line}' if line else ''}: {_in_words(error)}") from None


def profile_text(test: LoadTest, folder: Path) -> tuple[str, list[str]]:
    """For a file in `folder`, with notes on what it leaves out.

    A key in a header becomes a `${NAME}`. Raises InputError for a key anywhere else.
    """
    try:
        target, notes = target_fields(test, folder)
        named = {key: text for key in ("name", "notes") if (text := getattr(test, key))}
        fields = {"version": PROFILE_VERSION} | named | _load_fields(test.profile) | target
        _read(fields, folder)
    except SettingError as error:
        raise InputError(f"the profile cannot be saved: {_in_words(error)}") from None
    text = toml_text(fields)
    for name, value in (test.settings.get("headers") or {}).items():
        key = value.split()[-1] if value and value.strip() and is_credential(name, value) else ""
        if len(key) >= _SHORTEST_KEY and not REFERENCE.search(key) and key in text:
            raise InputError(f"the profile cannot be saved: the key of {name} is elsewhere in it")
    for name, value in test.options.recipe.headers.items():
        if "{{" in value and masked_header(name, value) != value:
            raise InputError(f"the profile cannot be saved: {name} has a key beside its blank")
    if len(text.encode()) > MAX_TOML_BYTES:
        raise InputError("the profile cannot be saved: it can be at most 5 MB")
    return text, notes


def _in_words(error: SettingError) -> str:
    return re.sub(r"\ba recipe\b", "a profile", counting_from_one(error))


def _read(fields: dict[str, Any], folder: Path) -> tuple[dict[str, Any], LoadTest | None]:
    version = fields.get("version", PROFILE_VERSION)
    if type(version) is int and version > PROFILE_VERSION:
        raise SettingError("version", f"format {version} needs a newer Sluiceway")
    _check_keys(fields)
    load = {key: value for key, value in fields.items() if key in _LOAD_KEYS}
    typed = {key: load[key] for key in (*_TIMES, *_RATES, *_SHARES) if type(load.get(key)) is str}
    try:
        load |= parse_fields(typed | {"thresholds": load.get("thresholds", [])})
        if "stages" in load:
            load |= parse_stages(load["stages"])
        if load.get("stages") and "duration" in load:
            raise ProfileError("duration", "each stage has its own")
        # Format 1 could be saved with values that were left over.
        if load.get("sweep_values") and "sweep" not in load and version != 1:
            raise SettingError("sweep_values", 'it needs sweep = "rate" or sweep = "slots"')
        profile = profile_from(load)
    except ProfileError as error:
        raise SettingError(error.place.replace("-", "_"), error.cause) from None
    rest = {key: value for key, value in fields.items() if key not in _LOAD_KEYS}
    return load, load_test_from(rest, profile, folder) if rest else None


def _check_keys(fields: dict[str, Any]) -> None:
    known = (*_LOAD_KEYS, *TARGET_KEYS)
    if "format" in fields and not fields.keys().isdisjoint(("model", "request")):
        raise SettingError("format", "only recipes have this key, and profiles have a version")
    for key in (key for key in fields if key not in known):
        if key in ("url", "method", "body", "headers"):
            cause = "it belongs under [request]"
        elif close := get_close_matches(key.lower().replace("-", "_"), known, 1):
            cause = f"there is no such key; did you mean {close[0]!r}?"
        else:
            cause = "a profile has no such key"
        raise SettingError(key[:60], cause)
    # TOML gives whatever follows a heading to that heading.
    tables = {key: fields.get(key) for key in ("request", "model", "settings")}
    if isinstance(stages := fields.get("stages"), list):
        tables |= {f"stages[{number}]": stage for number, stage in enumerate(stages)}
    at_the_top = {"thresholds", "think_time", "warm_up", "errors_under", "target", "notes"}
    for place, table in tables.items():
        for key in sorted(at_the_top.intersection(table if isinstance(table, dict) else ())):
            raise SettingError(f"{place}.{key}", "it belongs at the top, before the first heading")


def _load_fields(profile: Profile) -> dict[str, Any]:
    """What differs from the defaults, as people write it."""
    usual, fields = Profile(), msgspec.to_builtins(profile)
    fields = {k: fields[k] for k in _LOAD_KEYS[1:] if getattr(profile, k) != getattr(usual, k)}
    if profile.stages:
        fields.pop("duration", None)
        as_load = _rate if profile.is_open else int
        fields["stages"] = [
            {"curve": s.curve, profile.stages_in: as_load(s.load), "duration": _time(s.duration)}
            for s in profile.stages
        ]
    else:
        fields["duration"] = profile.duration
    if profile.sweep:
        fields["sweep_values"] = [v if v % 1 else int(v) for v in profile.sweep_values]
    for keys, write in ((_TIMES, _time), (_RATES, _rate), (_SHARES, _share)):
        fields |= {key: write(fields[key]) for key in keys if key in fields}
    return fields


def _with_a_unit(value: float, units: dict[str, float]) -> str | float:
    """The first unit in which it is a whole number. Otherwise it stays exact, as a number."""
    for unit, size in units.items():
        if (count := round(value / size)) and abs(count * size - value) <= value * 1e-12:
            return f"{count}{unit}"
    return value


def _time(seconds: float) -> str | float:
    return _with_a_unit(seconds, {"h": 3600, "min": 60, "s": 1, "ms": 0.001})


def _rate(per_second: float) -> str | float:
    return _with_a_unit(per_second, {"/s": 1, "/min": 1 / 60}) if per_second else "0/s"


def _share(share: float) -> str:
    return f"{share * 100:.10g}%"
