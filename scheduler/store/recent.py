"""The runs that the user has had lately."""

import contextlib
import sqlite3
from pathlib import Path
from typing import NamedTuple

from scheduler.model.errors import InputError
from scheduler.store.file import RunFile
from scheduler.system.folders import RUN_SUFFIX, user_folder


class RecentRun(NamedTuple):
    path: Path
    title: str
    modified: float
    size: int
    total: int
    left: int  # waiting, or unknown
    failed: int


def recent_runs(also: list[Path], most: int = 200) -> list[RecentRun]:
    """Newest first. May block."""
    dated = []
    for path in {*user_folder("runs").glob(f"*{RUN_SUFFIX}"), *also}:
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
            contextlib.closing(RunFile.read(path, check=False, even_in_part=True)) as file,
        ):
            summary = file.meta("summary", {})
            counts = (summary.get(key, 0) for key in ("total", "left", "failed"))
            found.append(RecentRun(path, file.meta("title", path.stem), modified, size, *counts))
    return found
