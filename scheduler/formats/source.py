"""What every reader is given, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from scheduler.formats.text import MAX_LINE
from scheduler.model.errors import NeedsConsent, describe_os_error
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import JobSpec
from scheduler.store.parts import refuse_if_owned


class ParsedJob(msgspec.Struct, gc=False):
    """A job as its file states it, and the line where it begins. It may yet be unfit to run."""

    line: int
    spec: JobSpec
    cells: str = ""  # its row as a JSON object, if it came from a table with no template


class BadRow(msgspec.Struct, gc=False):
    """A part of a file that makes no job. `cause` says why, and is not yet masked."""

    line: int
    cause: str


Item = ParsedJob | BadRow


@dataclass(slots=True)
class Source:
    """An open input, in any format. Its `items` can be gone through once; then `close` it.

    A bad row is an item too, so that reading goes on and every problem can be reported.
    `templated` says that its rows were plain data, which the recipe made into jobs.
    """

    format: str
    items: Iterator[Item]
    columns: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    templated: bool = False
    fraction_read: Callable[[], float] = lambda: 0.0
    close: Callable[[], None] = lambda: None


def read_neighbour(origin: Input, name: str, options: ReadOptions) -> bytes:
    """Another file that `origin` refers to."""
    folder = (origin.path.parent if origin.path else Path.cwd()).resolve()
    try:
        path = (folder / name).resolve()
        if not (origin.path and path.is_relative_to(folder)) and not options.allow_outside_files:
            message = f"{origin.name} reads {name}, which is outside its own folder"
            raise NeedsConsent(message, "--allow-outside-files", [str(path)])
        if not path.is_file():
            raise ValueError(f"{name}: no such file")
        if path.stat().st_size > MAX_LINE:
            raise ValueError(f"{name}: a body can be at most 32 MB")
        refuse_if_owned(path)
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"{name}: {describe_os_error(error)}") from None
    except RuntimeError:
        raise ValueError(f"{name}: its links form a loop") from None
