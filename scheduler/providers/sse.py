"""Server-sent events, split as bytes: text splitters also break at U+2028 inside JSON strings."""

import codecs
import re
from collections.abc import Iterator

from scheduler.model.reply_text import reply_text

_LINE_END = re.compile(rb"\r\n|\n|\r")
_FIELD = re.compile(rb"(data|event)(?:: ?|$)")


class EventParser:
    """Finds the events in a stream, wherever its chunks are cut.

    It edits each line in place, since every copy of a huge one would stall the loop.
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False
        self._first_line = True
        self._name = ""
        self._data: bytearray | None = None

    def feed(self, chunk: bytes) -> Iterator[tuple[str, bytearray]]:
        """The name and data of each event that this chunk completes."""
        if not chunk:
            return
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *ended, rest = _LINE_END.split(chunk)
        for part in ended:
            line, self._partial = self._partial, bytearray()
            line += part
            if self._first_line:
                self._first_line = False
                if line.startswith(codecs.BOM_UTF8):
                    del line[: len(codecs.BOM_UTF8)]
            if line:
                self._take_field(line)
            else:
                if self._data is not None:
                    yield self._name, self._data
                self._name, self._data = "", None
        self._partial += rest

    def _take_field(self, line: bytearray) -> None:
        field = _FIELD.match(line)
        if field is None:
            return
        is_data = field[1] == b"data"
        del line[: field.end()]
        if not is_data:
            self._name = reply_text(bytes(line))
        elif self._data is None:
            self._data = line
        else:
            self._data += b"\n" + line
