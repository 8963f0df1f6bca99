"""Errors whose message is meant for the user."""

from collections.abc import Mapping, Sequence
from pathlib import Path

PROBLEMS_SHOWN = 20


class InputError(ValueError):
    """Bad usage or input. The message names the place and the cause."""


class BadRows(InputError):
    """Some rows of otherwise readable files are wrong. The user may choose to skip them."""

    def __init__(self, problems: Sequence[str], count: int, good: int) -> None:
        lines = list(problems[:PROBLEMS_SHOWN])
        if count > len(lines):
            lines.append(f"... and {count - len(lines):,} more ({count:,} bad rows in all)")
        super().__init__("\n".join(lines))
        self.count = count
        self.good = good


class MissingSecrets(InputError):
    """References in the settings have no value. A face can ask for `names`, by their `labels`."""

    def __init__(self, names: Sequence[str], purposes: Mapping[str, str] | None = None) -> None:
        known = purposes or {}
        self.labels = {name: f"{name} ({known[name]})" if name in known else name for name in names}
        listed = ", ".join(self.labels.values())
        super().__init__(f"no value for {listed}: set it in the environment or the system keyring")
        self.names = list(names)


class MissingLog(InputError):
    """A run that was never closed has been parted from the log that holds its latest records."""

    def __init__(self, path: Path, *, has_jobs: bool = False) -> None:
        self.has_jobs = has_jobs  # without the log, so that it can go on in part
        super().__init__(
            f"{path}: it is not whole. Its latest records are in a "
            f"file whose name ends in -wal. Put that beside it, as {path.name}-wal"
        )


class RunInUse(InputError):
    """Another window, terminal or script owns the run."""

    def __init__(self, run: Path) -> None:
        super().__init__(f"{run}: the run is in use in another process")
        self.run = run


class NeedsConsent(InputError):
    """A file asks for something that the user has to allow. `option` is what allows it."""

    def __init__(self, message: str, option: str, examples: Sequence[str]) -> None:
        super().__init__(message)
        self.option = option
        self.examples = list(examples)


class WhichSheet(InputError):
    """A workbook needs the user to choose one of its `sheets`."""

    def __init__(self, message: str, sheets: Sequence[str]) -> None:
        super().__init__(message)
        self.sheets = list(sheets)


class NoDisplay(InputError):
    """The window cannot be opened on this machine."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. `sluiceway run FILE` needs no window")
        self.cause = cause


def describe_os_error(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]
