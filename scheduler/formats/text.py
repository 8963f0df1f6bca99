"""Text as people save it: with or without a BOM, in UTF-8, UTF-16 or Windows-1252.

The encoding is settled, and the whole file checked against it, before any line is read. A stated
encoding or a BOM decides. Without one, NULs in every other byte mean UTF-16, and then UTF-8 is
tried.

Nearly any bytes are valid Windows-1252, so that proves nothing, and a wrong guess would send
garbled text. It is accepted only if the bytes above ASCII look like Western accents: in short runs,
and not like UTF-8 or Mac Roman. Otherwise the user is asked to name the encoding.
"""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

MAX_LINE = 32 * 2**20
MAX_DOCUMENT = 256 * 2**20
_CHUNK = 2**20
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UTF8_LETTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
_HIGH_BYTES = re.compile(rb"[\x80-\xff]+")
# Mac Roman's lower-case accents are Windows-1252's rare signs, here in the middle of a word.
_MAC_ACCENT = re.compile(rb"[a-z][\x83\x86-\x8f\x90\x98\x9b\x9d\x9f]|[a-z][\xd2-\xd5][a-z]")


class Unreadable(ValueError):
    """The rest of the file cannot be read. `line` is where that shows."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def _first_fault(file: BinaryIO, encoding: str) -> int | None:
    """The line on which the file stops being valid in `encoding`."""
    file.seek(0)
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        while chunk := file.read(_CHUNK):
            decoder.decode(chunk)
            line += chunk.count(b"\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].count(b"\n")
    except UnicodeError:
        return line
    return None


def find_encoding(file: BinaryIO, stated: str | None = None) -> str:
    head = file.read(4096)
    encoding = stated or next((name for bom, name in _BOMS if head.startswith(bom)), None)
    if encoding is None and b"\0" in head:
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) // 5 and min(even, odd) <= max(even, odd) // 10:
            encoding = "utf-16-be" if even > odd else "utf-16-le"
        elif head.rstrip(b"\0").count(0):
            raise Unreadable("it holds NUL bytes, so it is not a text file")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise Unreadable(f"there is no encoding named {stated!r}") from None
    fault = _first_fault(file, encoding or "utf-8")
    if fault is None:
        return encoding or "utf-8"
    if encoding is not None:
        raise Unreadable(f"the text is not valid {encoding}", fault)
    _check_western(file, fault)
    return "cp1252"


def _check_western(file: BinaryIO, fault: int) -> None:
    file.seek(0)
    runs = long_runs = letters = mac_accents = 0
    while chunk := file.read(_CHUNK):
        if not chunk.isascii():
            found = _HIGH_BYTES.findall(chunk)
            runs += len(found)
            long_runs += sum(len(run) > 3 for run in found)
            letters += sum(not _UTF8_LETTER.sub(b"", run) for run in found)
            mac_accents += len(_MAC_ACCENT.findall(chunk))
    if letters * 20 > runs:
        raise Unreadable("the file mixes UTF-8 with another encoding, or is cut short", fault)
    if long_runs * 5 > runs or mac_accents * 5 > runs or _first_fault(file, "cp1252"):
        raise Unreadable(
            "the text is neither UTF-8 nor Windows-1252: save it as UTF-8, or name its "
            "encoding with --encoding",
            fault,
        )


def decode_all(data: bytes) -> str:
    return Text(io.BytesIO(data)).whole()


class Text:
    """A seekable file as text, with every kind of line ending read as a line feed.

    Making one raises Unreadable unless all of the file is valid in one encoding.
    """

    def __init__(self, file: BinaryIO, encoding: str | None = None) -> None:
        self._size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self._file = file
        self._text = io.TextIOWrapper(file, find_encoding(file, encoding))

    def head(self, size: int = 2**18) -> str:
        self._text.seek(0)
        return self._text.read(size).lstrip("\ufeff")

    def whole(self) -> str:
        if self._size > MAX_DOCUMENT:
            raise Unreadable("a file in this format can be at most 256 MB; JSON Lines has no limit")
        return self.head(-1).rstrip("\x1a\0")

    def lines(self) -> Iterator[tuple[int, str]]:
        self._text.seek(0)
        read, number = self._text.readline, 0
        while line := read(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE:
                raise Unreadable("a line can be at most 32 MB", number)
            if line[0] in "\ufeff\x1a\0":  # Joined files have a BOM in the middle.
                line = line.lstrip("\ufeff") if line.strip("\x1a\0\n") else "\n"
            yield number, line

    def fraction_read(self) -> float:
        return self._file.tell() / max(self._size, 1)
