"""Saving a reply as a file, while it arrives.

It is written under a name that ends in `.part`, and gets its own only once it is whole and judged
a success. That name comes from the job file and the server, and neither is trusted: it is cut down
to one plain name, and it replaces no file that is already there.
"""

import asyncio
import errno
import filecmp
import os
import re
import shutil
from contextlib import suppress
from email.message import Message
from itertools import count
from pathlib import Path, PurePosixPath

import httpx

from scheduler.model.errors import describe_os_error
from scheduler.model.media_types import MEDIA_TYPES
from scheduler.senders.http.bodies import TooLarge
from scheduler.senders.http.uploads import FileFault

MAX_BYTES = 100 * 10**9
_LEAST_FREE = 16 * 2**20
_WRITTEN_AT_ONCE = 2**20
_LONGEST_STEM = 180  # in bytes, of the 255 that a name can have
_NOT_IN_A_NAME = re.compile(r'[/\\:*?"<>|]')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)
_EXTENSION = re.compile(r"(\.tar)?\.[a-z0-9]{1,8}$", re.IGNORECASE)
_GENERATED_ID = re.compile(r"[0-9]+:[0-9]+(-[0-9]+)?")
_VAGUE_TYPES = ("application/octet-stream", "text/plain")


class Download:
    """The file for one attempt's reply. Making one raises OSError if the folder cannot take it.

    Make it before the request is sent, so that no reply is paid for that cannot be kept. Whatever
    happens, `close` it.
    """

    def __init__(self, folder: str, correlation_id: str) -> None:
        self._folder = Path(folder).expanduser().absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self._folder).free < _LEAST_FREE:
            raise OSError(errno.ENOSPC, "the disk is full")
        self._draft = self._folder / f"sluiceway-{correlation_id}.part"
        self._file = self._draft.open("w+b")
        self._unwritten = bytearray()
        self.size = 0

    async def write(self, part: bytes) -> None:
        """Raises TooLarge or FileFault."""
        self.size += len(part)
        if self.size > MAX_BYTES:
            raise TooLarge("a reply that is saved can be at most 100 GB")
        self._unwritten += part
        if len(self._unwritten) >= _WRITTEN_AT_ONCE:
            data, self._unwritten = self._unwritten, bytearray()
            try:
                await asyncio.to_thread(self._file.write, data)
            except OSError as error:
                raise self._fault(error) from None

    async def keep(self, name: str) -> Path:
        """Where it now is. Raises FileFault."""
        try:
            return await asyncio.to_thread(self._keep, name)
        except OSError as error:
            raise self._fault(error) from None

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self._draft.unlink()

    def _keep(self, name: str) -> Path:
        if not self._draft.exists():  # The folder was moved or removed meanwhile.
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._file as lost:
                self._file = self._draft.open("w+b")
                lost.seek(0)
                shutil.copyfileobj(lost, self._file)
        with self._file:
            self._file.write(self._unwritten)
            self._file.flush()
            os.fsync(self._file.fileno())  # The run file is about to say that it is there.
        extension = _extension_of(name)
        stem, path = name.removesuffix(extension), self._folder / name
        for number in count(2):
            try:
                path.touch(exist_ok=False)  # It claims the name, also against other jobs.
                break
            except FileExistsError:
                # The job may have been tried before, or saved just before a crash.
                if path.is_file() and filecmp.cmp(path, self._draft, False):
                    return path
                path = self._folder / f"{stem} ({number}){extension}"
        return self._draft.replace(path)

    def _fault(self, error: OSError) -> FileFault:
        return FileFault(f"the reply cannot be saved in {self._folder}: {describe_os_error(error)}")


def file_name(job_id: str, url: httpx.URL, headers: dict[str, str]) -> str:
    """The job's id with a fitting extension. A generated id is followed by the server's name."""
    message = Message()
    for header in ("content-type", "content-disposition"):
        message[header] = headers.get(header, "")
    offered, kind = None, message.get_content_type()
    with suppress(TypeError, ValueError):  # The parser lets these out for a garbled name.
        offered = message.get_filename()
    theirs = PurePosixPath((offered or url.path).replace("\\", "/")).name
    extension = _extension_of(theirs)
    fits = offered or kind in _VAGUE_TYPES or MEDIA_TYPES.guess_type(f"a{extension}")[0] == kind
    if not (extension and fits) and headers.get("content-type"):
        extension = MEDIA_TYPES.guess_extension(kind) or extension
    stem = job_id
    if _GENERATED_ID.fullmatch(job_id):
        stem = f"{job_id.replace(':', '-')}_{theirs}".removesuffix("_")
    elif MEDIA_TYPES.guess_type(f"a{_extension_of(job_id)}")[0] == kind:
        extension = _extension_of(job_id)
    if extension and stem.lower().endswith(extension.lower()):
        stem, extension = stem[: -len(extension)], stem[-len(extension) :]
    return _plain(stem) + extension


def _extension_of(name: str) -> str:
    found = _EXTENSION.search(name[-16:])
    return found[0] if found else ""


def _plain(stem: str) -> str:
    """Fit for any system, and neither hidden nor like an option."""
    stem = "".join(c if c.isprintable() else "_" for c in _NOT_IN_A_NAME.sub("_", stem[:255]))
    stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore").strip(". ")
    return f"_{stem}" if not stem or stem[0] == "-" or _DEVICE.match(stem) else stem
