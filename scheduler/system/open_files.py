"""The limit on open files: making room for a socket, or a command's pipes, in every slot."""

import contextlib
import errno
import os
import sys

_FILES_PER_SLOT = 3
_FILES_OF_OUR_OWN = 200
_SPARE_FILES = 8
_NO_LIMIT = 2**20
_EXHAUSTED = (errno.EMFILE, errno.ENFILE)


def room_for_connections() -> int:
    """How many may be open while the run file and the output can still be opened."""
    if sys.platform == "win32":
        return _NO_LIMIT
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return _NO_LIMIT
    return max(soft - _FILES_OF_OUR_OWN, soft // 4, 1)


def require_spare_files() -> None:
    """Raises OSError unless a few more can be opened now."""
    with contextlib.ExitStack() as opened:
        for _ in range(_SPARE_FILES):
            opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))


def is_out_of_files(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, came of having no descriptor left."""
    if error is None:
        return False
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_out_of_files, error.exceptions))
    if isinstance(error, OSError) and error.errno in _EXHAUSTED:
        return True
    # An error from outside Python has only the text.
    if any(os.strerror(code) in str(error) for code in _EXHAUSTED):
        return True
    return is_out_of_files(error.__cause__ or error.__context__)


def fit_open_files(slots: int) -> str | None:
    """Raise the limit on open files, or say why the slots will not fit."""
    if sys.platform == "win32":
        return None
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = slots + _FILES_OF_OUR_OWN
    for wanted in (slots * _FILES_PER_SLOT + _FILES_OF_OUR_OWN, needed):
        if hard != resource.RLIM_INFINITY:
            wanted = min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= wanted:
            break
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):
            continue
        soft = wanted
        break
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return None
    return (
        f"{slots:,} slots need about {needed:,} open files, but the system allows {soft:,}: "
        "raise the hard limit (ulimit -Hn), or use fewer slots"
    )
