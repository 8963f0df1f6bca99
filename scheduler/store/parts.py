"""The files that make up a run: the database, and its companions beside it.

On POSIX, closing any descriptor of a file drops every lock that the process holds on it. So a
run that this process owns must not be opened outside SQLite, even to peek at it. Code that opens
a file named by the user calls `refuse_if_owned` first. For code that is not ours, such as Qt's
file dialog or a handler, `Claim` doubles SQLite's locks with a kind that no close can drop.
"""

import contextlib
import errno
import os
import struct
import sys
from pathlib import Path

LOG, INDEX, LOCK = "-wal", "-shm", "-lock"
_SHORTEST_LOG = 32 + 24 + 4096  # its header and one page

Identity = tuple[int, int]  # device and inode
_owned: dict[Identity, str] = {}  # each file's suffix
# The bytes on which every SQLite connection holds a read lock, as a start and a length.
_IN_USE_BYTES = {"": (2**30 + 2, 510), INDEX: (128, 1)}


def companion(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}{suffix}")


def stat_of(path: Path) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def identity(stat: os.stat_result | None) -> Identity | None:
    return stat and (stat.st_dev, stat.st_ino)


def modified_at(path: Path) -> float:
    """When the run was last written to, or 0 if it is not there."""
    parts = filter(None, map(stat_of, (path, companion(path, LOG))))
    return max((part.st_mtime for part in parts), default=0.0)


def has_log(path: Path) -> bool:
    """Whether records may be waiting in the write-ahead log."""
    log = stat_of(companion(path, LOG))
    return log is not None and log.st_size >= _SHORTEST_LOG


def owned_suffix(path: Path) -> str | None:
    """Which part of one of this process's runs it is, if any. The database's suffix is empty."""
    found = identity(stat_of(path)) if _owned else None
    return _owned.get(found) if found else None


def refuse_if_owned(path: Path) -> None:
    if owned_suffix(path) is not None:
        raise OSError(errno.EBUSY, "it is part of a run that is open", str(path))


class Claim:
    """Marks the files of an open database as this process's own, whatever they are renamed to."""

    def __init__(self, path: Path) -> None:
        parts = {suffix: companion(path, suffix) for suffix in ("", LOG, INDEX)}
        self.identities = {suffix: identity(stat_of(part)) for suffix, part in parts.items()}
        self._descriptors: dict[str, int] = {}
        _owned.update({found: suffix for suffix, found in self.identities.items() if found})
        if sys.platform == "linux":
            self._descriptors = {s: os.open(parts[s], os.O_RDONLY) for s in _IN_USE_BYTES}
        self._set_locks(locked=True)

    def unlock(self) -> None:
        """Before SQLite closes the database, or it will take these locks for another reader's."""
        self._set_locks(locked=False)

    def close(self) -> None:
        """After SQLite has closed the database."""
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
        for found in filter(None, self.identities.values()):
            _owned.pop(found, None)

    def _set_locks(self, *, locked: bool) -> None:
        if sys.platform == "linux":
            import fcntl

            kind = fcntl.F_RDLCK if locked else fcntl.F_UNLCK
            for suffix, descriptor in self._descriptors.items():
                lock = struct.pack("hhqqi0q", kind, os.SEEK_SET, *_IN_USE_BYTES[suffix], 0)
                with contextlib.suppress(OSError):  # Some file systems have no such locks.
                    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, lock)
