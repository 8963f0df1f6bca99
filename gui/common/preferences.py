"""What the window remembers between launches."""

import contextlib
import json
import logging
from pathlib import Path
from typing import Any, Literal

import msgspec

from scheduler.formats.text import Unreadable, decode_all
from scheduler.system.folders import user_folder

PREFERENCES_VERSION = 1
log = logging.getLogger("sluiceway")


class Preferences(msgspec.Struct):
    """The user's choices and the window's layout. A file that cannot be read gives the defaults."""

    version: int = PREFERENCES_VERSION
    theme: Literal["system", "light", "dark"] = "system"
    notify: bool = True
    start_paused: bool = True  # for a run that begins with one request
    slots: int = 10
    span: int = 300
    plots: list[str] = []  # those that are shown on request
    folder: str = ""
    layout: dict[str, str] = {}  # Qt's own saved states, in base64
    recent: list[str] = []  # run files outside the data folder
    remembered: list[str] = []  # recipes that were saved unasked, and so may be replaced unasked
    profiles: dict[str, dict[str, Any]] = {}  # lanes; their secrets are only `${NAME}`

    @classmethod
    def load(cls) -> "Preferences":
        try:
            return msgspec.json.decode(decode_all(_path().read_bytes()), type=cls)
        except FileNotFoundError:
            return cls()
        except (OSError, Unreadable, msgspec.DecodeError) as error:
            log.warning("%s cannot be read (%s); it is kept as .damaged", _path(), error)
            with contextlib.suppress(OSError):
                _path().replace(_path().with_suffix(".damaged"))
            return cls()

    def save(self) -> None:
        if self.version > PREFERENCES_VERSION:
            return  # A newer version's settings would be lost.
        try:
            _path().parent.mkdir(parents=True, exist_ok=True)
            draft = _path().with_suffix(".new")
            draft.write_text(json.dumps(msgspec.to_builtins(self), indent=2), "utf-8")
            draft.replace(_path())
        except OSError as error:
            log.warning("The preferences cannot be saved: %s", error)


def _path() -> Path:
    return user_folder("config") / "preferences.json"
