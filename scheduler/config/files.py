"""Settings files, load profiles and the built-in presets."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from scheduler.formats.toml_files import read_toml
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.load_test import LoadTest
from scheduler.model.settings import SettingError, overlay, settings_from
from scheduler.providers.presets import provider_presets
from scheduler.store.parts import refuse_if_owned
from scheduler.system.replacing import replace_text

_PATH_FIELDS = ("ca_file", "client_cert", "client_key", "handler", "save_to")


@cache
def presets() -> dict[str, dict[str, Any]]:
    general = tomllib.loads(files("resources").joinpath("presets.toml").read_text("utf-8"))
    return general | {name: preset.settings for name, preset in provider_presets().items()}


def preset(name: str) -> dict[str, Any]:
    if name not in presets():
        raise InputError(f"there is no preset {name!r}; choose from {', '.join(presets())}")
    return presets()[name]


def read_settings(path: Path) -> dict[str, Any]:
    """The file's settings, checked, with its preset applied and its paths made absolute."""
    fields, text = read_toml(path, "a settings file")
    try:
        if "preset" in fields:
            fields = overlay(preset(str(fields.pop("preset"))), fields)
        settings_from(fields)
    except SettingError as error:
        raise InputError(f"{path}{_line_of(error.path, text)}: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: the settings are nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    for table in (fields, *fields.get("lanes", {}).values()):
        for field in _PATH_FIELDS:
            if field in table:
                table[field] = str(path.absolute().parent / Path(table[field]).expanduser())
    return overlay({}, fields)


def _line_of(setting: str, text: str) -> str:
    """`:line` of the setting, as well as a search of the text can find it."""
    lines = text.split("\n")
    if entry := re.match(r"schedule\[([0-9]+)\]\.?(\w*)", setting):
        return _line_of_entry(int(entry[1]), entry[2], lines) or _line_of("schedule", text)
    owner, _, key = re.sub(r"\[.*", "", setting).rpartition(".")
    lane = owner.removeprefix("lanes.")
    tables = [n for n, line in enumerate(lines) if line.lstrip().startswith("[") and lane in line]
    for number in range(tables[0] if lane and tables else 0, len(lines)):
        if re.search(rf"(^|[\s{{,.\[]){re.escape(key)}\s*[=\].]", lines[number]):
            return f":{number + 1}"
    return ""


def _line_of_entry(entry: int, key: str, lines: list[str]) -> str:
    """Of a key in one `[[schedule]]`, or else of its heading."""
    headings = [n for n, line in enumerate(lines) if re.match(r"\s*\[\[\s*schedule\s*\]\]", line)]
    if entry >= len(headings):
        return ""
    for number in range(headings[entry] + 1, len(lines)):
        if lines[number].lstrip().startswith("["):
            break
        if re.match(rf"\s*{key}\s*=", lines[number]):
            return f":{number + 1}"
    return f":{headings[entry] + 1}"


def read_load_test(path: Path) -> tuple[dict[str, Any], LoadTest | None]:
    """The fields of a profile's load, and the whole test if it has a name or a target.

    Raises InputError. `formats.profile_trust` says what in it needs the user's consent.
    """
    from scheduler.formats.profile_files import read_profile_file  # A script has no use for it.

    return read_profile_file(path)


def save_load_test(path: Path, test: LoadTest, with_target: bool) -> list[str]:
    """Without its target, only its load is saved. Gives notes, and raises InputError."""
    from scheduler.formats.profile_files import profile_text

    saved = test if with_target else LoadTest("", test.profile)
    text, notes = profile_text(saved, path.absolute().parent)
    try:
        refuse_if_owned(path)
        replace_text(path, text)
    except OSError as error:
        raise InputError(f"{path}: {describe_os_error(error)}") from None
    return notes


def combine(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = overlay(merged, layer)
    return merged
