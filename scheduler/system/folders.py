"""The user's folders, and the name of a new run in them."""

import os
import re
import time
import uuid
from pathlib import Path

import platformdirs

from scheduler.model.errors import InputError, describe_os_error

RUN_SUFFIX = ".sluice"
_LATEST = 25


def user_folder(kind: str) -> Path:
    """`runs`, `recipes`, `logs` or `config`. `SLUICEWAY_HOME` puts them all in one place."""
    if home := os.environ.get("SLUICEWAY_HOME"):
        return Path(home) / kind
    folders = platformdirs.PlatformDirs("sluiceway", appauthor=False)
    if kind in ("runs", "recipes"):
        return folders.user_data_path / kind
    return folders.user_log_path if kind == "logs" else folders.user_config_path


def runs_folder() -> Path:
    """It is made if need be."""
    folder = user_folder("runs")
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise InputError(f"{folder}: {describe_os_error(error)}; use --run-file") from None
    return folder


def new_run_path(title: str) -> Path:
    started = time.strftime("%Y%m%d-%H%M%S")
    return runs_folder() / f"{started}-{_stem(title)}-{uuid.uuid4().hex[:4]}{RUN_SUFFIX}"


def runs_like(title: str) -> set[Path]:
    """The latest of the user's runs, and the latest that were named after `title`."""
    newest = sorted(user_folder("runs").glob(f"*{RUN_SUFFIX}"), key=str, reverse=True)
    named = f"-{_stem(title)}-"
    return {*newest[:_LATEST], *[path for path in newest if named in path.name][:_LATEST]}


def _stem(title: str) -> str:
    return re.sub(r"[^\w.-]+", "-", Path(title).stem)[:40].strip("-.") or "run"
