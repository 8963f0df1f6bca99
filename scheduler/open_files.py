"""Making room for a socket, or a command's pipes, in every slot."""

import sys

_FILES_PER_SLOT = 3
_FILES_OF_OUR_OWN = 200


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
