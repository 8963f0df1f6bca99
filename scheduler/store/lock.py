"""The lock that makes one process the owner of a run."""

import contextlib
import sys
from pathlib import Path

from filelock import FileLock, Timeout

from scheduler.model.errors import RunInUse
from scheduler.store.parts import LOCK, companion, identity, stat_of


class RunLock:
    """Ownership of a run, as a locked file beside it. Making one raises RunInUse if it is taken.

    The system releases it when the process dies, so a lock file that is left behind means nothing.
    Readers need no lock.
    """

    def __init__(self, run: Path) -> None:
        self.run, self._path = run, companion(run, LOCK)
        self._acquire()

    def renew(self) -> None:
        """Take the lock again if its file has been removed. Raises RunInUse if it is too late."""
        if not self._is_in_place():
            self._lock.release()
            self._acquire()

    def release(self) -> None:
        # Removed after the release, it could be locked twice: under its old inode and a new one.
        # Windows has no such race, and cannot remove a file that is open.
        with contextlib.suppress(OSError):
            if self._is_in_place():
                if sys.platform == "win32":
                    self._lock.release()
                self._path.unlink()
        self._lock.release()

    def _is_in_place(self) -> bool:
        return self._lock.is_locked and identity(stat_of(self._path)) == self._identity

    def _acquire(self) -> None:
        self._lock = FileLock(self._path, timeout=0, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise RunInUse(self.run) from None
        self._identity = identity(stat_of(self._path))


def is_owned(run: Path) -> bool:
    """Whether some process holds the run's lock. If a crash left the lock's file, it is removed."""
    try:
        if companion(run, LOCK).exists():
            RunLock(run).release()
    except RunInUse:
        return True
    except OSError:  # Whoever cannot take the lock cannot reach its owner either.
        pass
    return False
