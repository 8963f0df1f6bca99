"""Bodies that hold files. They are read from disk as they are sent, so their size is no matter.

httpx's own multipart encoder would read them on the loop, and puts every value ahead of every
file, where servers such as S3 go by the order.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import NamedTuple

import httpx

from scheduler.formats.captured import IN_FORM_QUOTES
from scheduler.model.errors import describe_os_error
from scheduler.model.media_types import media_type_of
from scheduler.model.spec import JobSpec, Part

_STEP = 2**18
_BOUNDARY = re.compile(r';\s*boundary=(?:"([^"]+)"|([^\s;]+))', re.IGNORECASE)


class FileFault(httpx.RequestError):
    """A file cannot be read or written. An upload then stops short, so no server takes it."""


class _File(NamedTuple):
    path: Path
    size: int


class Upload(httpx.AsyncByteStream):
    """The body of a job with `body_file` or `multipart`. Making one can raise FileFault.

    `headers` are the request's, with lower-case names. It adds a content type that they lack.
    """

    def __init__(self, spec: JobSpec, headers: dict[str, str]) -> None:
        self.fault: FileFault | None = None  # kept, since a transport may pass on another error
        if spec.body_file is not None:
            self._pieces: list[bytes | _File] = [_found(spec.body_file)]
            if not any(name.lower() == "content-type" for name in spec.omit_headers or ()):
                headers.setdefault("content-type", media_type_of(spec.body_file))
        else:
            self._pieces = list(_form(parts := spec.multipart or [], _boundary_for(parts, headers)))
        self.size = sum(p.size if isinstance(p, _File) else len(p) for p in self._pieces)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._pieces:
            if isinstance(piece, bytes):
                yield piece
                continue
            for start in range(0, piece.size, _STEP):
                try:
                    yield await asyncio.to_thread(_read, piece, start)
                except FileFault as fault:
                    self.fault = fault
                    raise


def fault_of(request: httpx.Request | None, error: Exception) -> FileFault | None:
    """The file that is to blame for a failure to send, if one is."""
    if isinstance(error, FileFault):
        return error
    return request.stream.fault if request and isinstance(request.stream, Upload) else None


def _found(name: str) -> _File:
    try:
        if not (path := Path(name)).is_file():
            raise FileFault(f"{name}: no such file")
        return _File(path, path.stat().st_size)
    except OSError as error:
        raise FileFault(f"{name}: {describe_os_error(error)}") from None


def _read(file: _File, start: int) -> bytes:
    """It opens the file for each step, so that a cancelled upload leaves nothing open."""
    wanted = min(_STEP, file.size - start)
    try:
        with file.path.open("rb") as opened:
            opened.seek(start)
            data = opened.read(wanted)
            has_changed = opened.seek(0, 2) != file.size
    except OSError as error:
        raise FileFault(f"{file.path}: {describe_os_error(error)}") from None
    if has_changed:
        raise FileFault(f"{file.path}: it changed while it was being sent")
    return data


def _boundary_for(parts: list[Part], headers: dict[str, str]) -> bytes:
    """The one that `headers` state, if no part can hold it. Otherwise it states a new one."""
    kind = headers.get("content-type", "multipart/form-data")
    if found := _BOUNDARY.search(kind):
        stated = found[1] or found[2]
        if not any(part.file or f"--{stated}" in (part.value or "") for part in parts):
            return stated.encode()
    boundary = secrets.token_hex(16)
    headers["content-type"] = f"{_BOUNDARY.sub('', kind)}; boundary={boundary}"
    return boundary.encode()


def _form(parts: list[Part], boundary: bytes) -> Iterator[bytes | _File]:
    for part in parts:
        yield b"--%b\r\n%b\r\n" % (boundary, _head_of(part).encode())
        if part.file is not None:
            yield _found(part.file)
        elif part.value:
            yield part.value.encode()
        yield b"\r\n"
    yield b"--%b--\r\n" % boundary


def _head_of(part: Part) -> str:
    filename, kind = part.filename, part.type
    if filename is None and part.file is not None:
        filename = Path(part.file).name
    if kind is None and filename:
        kind = media_type_of(filename)
    disposition = f'form-data; name="{part.name.translate(IN_FORM_QUOTES)}"'
    if filename:
        disposition += f'; filename="{filename.translate(IN_FORM_QUOTES)}"'
    headers = {"Content-Disposition": disposition, "Content-Type": kind, **(part.headers or {})}
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
