"""What the formats that capture whole requests have in common."""

import base64
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from scheduler.formats.neighbours import find_neighbour, read_neighbour
from scheduler.formats.text import MAX_LINE
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import JobSpec

IN_FORM_QUOTES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})

# These describe the original connection, and would be wrong on ours.
_NOT_REPLAYED = frozenset({"content-length", "connection", "transfer-encoding", "te", "keep-alive"})
_LONGEST_ORIGIN = 300
_BOUNDARY = re.compile(r'; *boundary="?([^";]+)', re.IGNORECASE)


@dataclass(slots=True)
class Reading:
    """One input while it is read: the files that it may name, and its notes for the user."""

    origin: Input
    options: ReadOptions
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def find(self, name: str) -> Path:
        return find_neighbour(self.origin, name, self.options)

    def size(self, name: str) -> int:
        return self.find(name).stat().st_size

    def read(self, name: str) -> bytes:
        return read_neighbour(self.origin, name, self.options)

    def body(self, name: str) -> bytes | Path:
        """A whole body: the file's content, or its path if it is too large to be in the job."""
        return self.find(name) if self.size(name) > MAX_LINE else self.read(name)


def request_spec(
    method: str | None, url: str, pairs: Iterable[tuple[str, str]], body: str | bytes | Path | None
) -> JobSpec:
    given: dict[str, tuple[str, list[str]]] = {}  # the first spelling, and every value
    url_start = f"{url[:_LONGEST_ORIGIN]}/"
    for name, value in pairs:
        lower = name.lower()
        if lower in _NOT_REPLAYED or name.startswith(":"):
            continue
        if lower == "accept-encoding" and "," in value:
            continue  # A browser's list can name codings that only it can undo.
        if lower == "host" and f"://{value}/" in url_start:
            continue
        given.setdefault(lower, (name, []))[1].append(value)
    headers = {
        name: ("; " if lower == "cookie" else ", ").join(values)
        for lower, (name, values) in given.items()
    }
    spec = JobSpec(url=url, method=method, headers=headers or None)
    if isinstance(body, Path):
        spec.body_file = str(body)
        if "content-type" not in given:
            spec.omit_headers = ["Content-Type"]  # These tools guess none from a file's name.
    elif isinstance(body, bytes):
        try:
            spec.body = body.decode() or None
        except UnicodeDecodeError:
            spec.body_base64 = base64.b64encode(body).decode()
    else:
        spec.body = body or None
    return spec


def split_header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon or not name.strip() or " " in name.strip():
        raise ValueError(f"{line[:60]!r} is not a header: write it as Name: value")
    return name.strip(), value.strip()


def basic_login(user_and_password: bytes) -> str:
    return f"Basic {base64.b64encode(user_and_password).decode()}"


def with_boundary(kind: str) -> tuple[str, bytes]:
    """A multipart content type that states a boundary, and that boundary."""
    if stated := _BOUNDARY.search(kind):
        return kind, stated[1].strip().encode()
    boundary = secrets.token_hex(16)
    return f"{kind}; boundary={boundary}", boundary.encode()


def form_body(parts: Iterable[tuple[bytes, bytes]], boundary: bytes) -> bytes:
    """Each part is its header lines, with their line ends, and its content."""
    body = b"".join(b"--%b\r\n%b\r\n%b\r\n" % (boundary, *part) for part in parts)
    return body + b"--%b--\r\n" % boundary
