"""What the store raises in place of SQLite's errors."""

from pathlib import Path

from scheduler.model.errors import InputError


class DamagedRunFile(InputError):
    """A run file that opened could not be read further. The message names it and the cause."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path}: the run file is damaged ({cause})")
