"""The files that a job file names. It may come from anyone, so only its own folder is open."""

from pathlib import Path

from scheduler.formats.text import MAX_LINE
from scheduler.model.errors import NeedsConsent, describe_os_error
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import JobSpec
from scheduler.store.parts import refuse_if_owned


def find_neighbour(origin: Input, name: str, options: ReadOptions) -> Path:
    """The full path of a file that `origin` refers to. Raises NeedsConsent or ValueError."""
    if not name or "\0" in name:
        raise ValueError(f"{name[:60]!r} is not the name of a file")
    folder = (origin.path.parent if origin.path else Path.cwd()).resolve()
    try:
        path = (folder / name).resolve()
        if not (origin.path and path.is_relative_to(folder)) and not options.allow_outside_files:
            message = f"{origin.name} reads {name}, which is outside its own folder"
            raise NeedsConsent(message, "--allow-outside-files", [str(path)])
        if not path.is_file():
            raise ValueError(f"{name}: no such file")
        refuse_if_owned(path)
        return path
    except OSError as error:
        raise ValueError(f"{name}: {describe_os_error(error)}") from None
    except RuntimeError:
        raise ValueError(f"{name}: its links form a loop") from None


def find_uploads(origin: Input, spec: JobSpec, options: ReadOptions) -> None:
    """Give the files that a job uploads their full paths, in place. It raises as above."""
    if spec.body_file is not None:
        spec.body_file = str(find_neighbour(origin, spec.body_file, options))
    for part in spec.multipart or ():
        if part.file is not None:
            path = find_neighbour(origin, part.file, options)
            if part.filename is None and path.name != Path(part.file).name:  # It is a link.
                part.filename = Path(part.file).name
            part.file = str(path)


def read_neighbour(origin: Input, name: str, options: ReadOptions) -> bytes:
    """For a file whose content becomes a part of the job itself."""
    path = find_neighbour(origin, name, options)
    try:
        if path.stat().st_size > MAX_LINE:
            raise ValueError(f"{name}: a body can be at most 32 MB")
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"{name}: {describe_os_error(error)}") from None
