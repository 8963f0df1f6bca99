"""Putting a chunked body in order before h11 reads it. curl takes bare LFs and any trailers."""

import re

from scheduler.senders.http.options import MOST_HEAD_BYTES, Malformed

_SIZE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*(?:;.*)?")
_MALFORMED = "its chunks are malformed"


class ChunkFilter:
    """Takes one body in any pieces, and gives it back in plain chunks."""

    def __init__(self) -> None:
        self.has_ended = False
        self.has_surplus = False
        self._left = 0  # of the chunk under way
        self._line = b""
        self._follows_content = False
        self._is_in_trailers = False

    def feed(self, data: bytes) -> bytes:
        """Raises `Malformed`."""
        content = self.content_of(data)
        chunk = b"%x\r\n%b\r\n" % (len(content), content) if content else b""
        return chunk + b"0\r\n\r\n" if self.has_ended else chunk

    def content_of(self, data: bytes) -> bytes:
        """As `feed`, but without the sizes."""
        parts, at = [], 0
        while at < len(data) and not self.has_ended:
            if self._left:
                parts.append(part := data[at : at + self._left])
                at, self._left = at + len(part), self._left - len(part)
                continue
            end = data.find(b"\n", at) + 1 or len(data)
            self._line, at = self._line + data[at:end], end
            if self._line.endswith(b"\n"):
                self._take_line(self._line.strip())
                self._line = b""
            elif len(self._line) > MOST_HEAD_BYTES:
                raise Malformed(_MALFORMED)
        self.has_surplus = at < len(data)
        return b"".join(parts)

    def _take_line(self, line: bytes) -> None:
        if self._is_in_trailers:
            self.has_ended = not line
        elif self._follows_content and not line:
            self._follows_content = False
        elif not self._follows_content and (size := _SIZE.fullmatch(line)):
            self._left = int(size[1], 16)
            self._follows_content, self._is_in_trailers = True, not self._left
        else:
            raise Malformed(_MALFORMED)
