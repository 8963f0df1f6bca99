"""Putting the head of an HTTP/1 reply in order before h11, or a load test's sender, reads it.

h11 holds a server to the letter of the standard, and real servers stray from it in ways that curl
and browsers let pass. Whatever leaves the end of the body in doubt is still refused.
"""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from scheduler.senders.http.chunks import ChunkFilter
from scheduler.senders.http.http2_refusals import Read
from scheduler.senders.http.options import MOST_HEAD_BYTES, Malformed

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"HTTP/(?:(1\.0)|\d(?:\.\d)?)[ \t]+([1-9]\d\d)(?!\d)[ \t]*([\t -~]*)", re.I)
_NAME = re.compile(rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_FOLD = re.compile(rb"\n[ \t]+")
_LENGTH = re.compile(rb"\+?(\d{1,18})(?!\d)")
_AS_SPACES = bytes.maketrans(b"\0\r\v\f", b"    ")
_NO_STATUS = "it does not begin with an HTTP status line"


class Head(NamedTuple):
    """A reply's status line and headers, in order."""

    version: bytes
    code: bytes
    reason: bytes
    fields: list[tuple[bytes, bytes]]
    is_chunked: bool
    length: int | None  # of its body, if that is stated and counts


class HeadReader:
    """Finds the head of one reply, in any pieces."""

    def __init__(self) -> None:
        self._data = b""

    def feed(self, data: bytes) -> tuple[Head, bytes] | None:
        """The head once it is whole, and what came with it. Raises `Malformed`."""
        data, searched = self._data + data, max(len(self._data) - 2, 0)
        while True:
            data = data.lstrip(b"\r\n")
            if not b"HTTP/".startswith(data[:5].upper()):
                raise Malformed(_NO_STATUS)
            if not (end := _END_OF_HEAD.search(data, searched, MOST_HEAD_BYTES)):
                break
            head, data, searched = _tidy(data[: end.start()]), data[end.end() :], 0
            if head:
                return head, data
        if len(data) > MOST_HEAD_BYTES:
            raise Malformed(f"its headers are larger than {MOST_HEAD_BYTES // 1024} KB")
        self._data = data
        return None


class HeadFilter:
    """Stands in for the `read` of a connection that carries one request at a time."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._awaits_head = False
        self._chunks: ChunkFilter | None = None
        self._size = 0  # of what has followed the head

    def expect_reply(self) -> None:
        self._awaits_head, self._chunks, self._size = True, None, 0

    def has_surplus(self, body_size: int) -> bool:
        """Whether bytes may have followed a whole reply. They would be taken for the next one."""
        if self._chunks is not None and body_size:
            return self._chunks.has_surplus
        return self._size > body_size

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        """A head comes whole. Raises `Malformed` for a reply that cannot be put in order."""
        read = partial(self._read, max_bytes, timeout)
        if self._awaits_head:
            head, data = await self._read_head(read)
            return head + self._of_body(data)
        while data := await read():
            if body := self._of_body(data):
                return body
        return b""

    def _of_body(self, data: bytes) -> bytes:
        self._size += len(data)
        return self._chunks.feed(data) if self._chunks else data

    async def _read_head(self, read: Callable[[], Awaitable[bytes]]) -> tuple[bytes, bytes]:
        """The head and what came with it, or nothing if the connection closes first."""
        reader = HeadReader()
        while data := await read():
            if found := reader.feed(data):
                head, rest = found
                self._awaits_head, self._chunks = False, ChunkFilter() if head.is_chunked else None
                lines = [b"HTTP/%b %b %b" % head[:3], *map(b": ".join, head.fields)]
                return b"\r\n".join(lines) + b"\r\n\r\n", rest
        return b"", b""


def _tidy(head: bytes) -> Head | None:
    """None, for a reply such as `100 Continue` that only comes ahead of the real one."""
    first, _, rest = head.partition(b"\n")
    if not (status := _STATUS.match(first)):
        raise Malformed(_NO_STATUS)
    version, code, reason = status.groups(b"1.1")
    if code.startswith(b"1") and code != b"101":
        return None
    fields, lengths, codings = [], [], []
    unfolded = _FOLD.sub(b" ", rest.replace(b"\r\n", b"\n"))
    for line in unfolded.translate(_AS_SPACES).split(b"\n"):
        name, colon, value = line.partition(b":")
        name = name.strip()
        if name.lower() == b"content-length":
            lengths += value.split(b",")
        elif name.lower() == b"transfer-encoding":
            codings += value.lower().replace(b",", b" ").split()
        elif colon and _NAME.fullmatch(name):
            fields.append((name, value.strip()))
    # h11 knows only `chunked`. The others are undone just as a content encoding is.
    fields += [(b"content-encoding", each) for each in codings if each != b"chunked"]
    length = None
    if is_chunked := b"chunked" in codings:
        fields.append((b"transfer-encoding", b"chunked"))
    elif lengths:
        length = _one_length(lengths)
        fields.append((b"content-length", b"%d" % length))
    return Head(version, code, reason, fields, is_chunked, length)


def _one_length(stated: list[bytes]) -> int:
    lengths = set()
    for each in stated:
        if not (number := _LENGTH.match(each.strip())):
            raise Malformed("its Content-Length is not a number of bytes")
        lengths.add(int(number[1]))
    if len(lengths) > 1:
        raise Malformed("it states two different lengths")
    return lengths.pop()
