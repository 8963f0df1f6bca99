"""The runs that the user has had lately."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from scheduler.model.errors import InputError
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.system.folders import RUN_SUFFIX, user_folder


class RecentRun(NamedTuple):
    """A line in the list of recent runs. The counts are as the run last saved them."""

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
            if parts:
                modified = max(part.st_mtime for part in parts)
                dated.append((modified, sum(part.st_size for part in parts), path))
    found = []
    for modified, size, path in sorted(dated, reverse=True)[:most]:
        with (
            contextlib.suppress(InputError),
            contextlib.closing(RunFile.read(path, check=False, even_in_part=True)) as file,
        ):
            summary = file.meta(meta.SUMMARY)
            title = file.meta(meta.TITLE) or path.stem
            found.append(
                RecentRun(path, title, modified, size, summary.total, summary.left, summary.failed)
            )
    return found
