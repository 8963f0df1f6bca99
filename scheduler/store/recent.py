"""The user's folders, and the runs kept in them."""

import contextlib
import os
import re
import sqlite3
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import platformdirs

from scheduler.errors import InputError, describe_os_error
from scheduler.store.file import RunFile
from scheduler.store.schema import SUFFIX


class RecentRun(NamedTuple):
    path: Path
    title: str
    modified: float
    size: int
    total: int
    left: int  # waiting, or unknown
    failed: int


def user_folder(kind: str) -> Path:
    """`runs`, `logs` or `config`. `SLUICEWAY_HOME` puts all three in one place."""
    if home := os.environ.get("SLUICEWAY_HOME"):
        return Path(home) / kind
    folders = platformdirs.PlatformDirs("sluiceway", appauthor=False)
    if kind == "runs":
        return folders.user_data_path / "runs"
    return folders.user_log_path if kind == "logs" else folders.user_config_path


def new_run_path(title: str) -> Path:
    folder = user_folder("runs")
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise InputError(f"{folder}: {describe_os_error(error)}; use --run-file") from None
    stem = re.sub(r"[^\w.-]+", "-", Path(title).stem)[:40].strip("-.") or "run"
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{stem}-{uuid.uuid4().hex[:4]}{SUFFIX}"


def recent_runs(also: list[Path], most: int = 200) -> list[RecentRun]:
    """Newest first. May block."""
    dated = []
    for path in {*user_folder("runs").glob(f"*{SUFFIX}"), *also}:
        with contextlib.suppress(OSError):
            parts = [part.stat() for part in (path, Path(f"{path}-wal")) if part.exists()]
            dated += (
                [(max(p.st_mtime for p in parts), sum(p.st_size for p in parts), path)]
                if parts
                else []
            )
    found = []
    for modified, size, path in sorted(dated, reverse=True)[:most]:
        with (
            contextlib.suppress(InputError, sqlite3.Error, ValueError),
            contextlib.closing(RunFile.open(path, own=False, check=False)) as file,
        ):
            summary = file.meta("summary", {})
            counts = (summary.get(key, 0) for key in ("total", "left", "failed"))
            found.append(RecentRun(path, file.meta("title", path.stem), modified, size, *counts))
    return found
