"""The runs that the user has had lately."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scheduler.model.errors import InputError
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.load_tests import count_load_tests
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
    load_tests: int = 0


def list_as_open(run: Path) -> None:
    """So that it is among the recent runs wherever its file is, also if its owner then dies."""
    with contextlib.suppress(OSError):
        note = _note_of(run)
        note.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        note.write_bytes(bytes(run.resolve()))


def unlist(run: Path) -> None:
    with contextlib.suppress(OSError):
        _note_of(run).unlink()


def recent_runs(also: list[Path], most: int = 200) -> list[RecentRun]:
    """Newest first. May block."""
    dated = []
    paths = (*user_folder("runs").glob(f"*{RUN_SUFFIX}"), *also, *_open_runs())
    for path in {each.resolve() for each in paths}:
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
            counts = (summary.total, summary.left, summary.failed, count_load_tests(file))
            found.append(RecentRun(path, title, modified, size, *counts))
    return found


def _note_of(run: Path) -> Path:
    return user_folder("config") / "open" / hashlib.sha256(bytes(run.resolve())).hexdigest()[:32]


def _open_runs() -> Iterator[Path]:
    for note in (user_folder("config") / "open").glob("*"):
        with contextlib.suppress(OSError):
            if (run := Path(os.fsdecode(note.read_bytes()))).exists():
                yield run
            else:
                note.unlink()
