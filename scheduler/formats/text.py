"""Reading a file as text, in the encoding that the user states or that chardet finds."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.inputs import Input

MAX_LINE = 32 * 2**20
MAX_DOCUMENT = 256 * 2**20
LARGE = 4 * 2**20  # A glance at the first rows does not go through more than this.
# Those that the window offers, by Python's names. Any other of Python's can be stated too.
ENCODINGS = {
    "utf-8": "Unicode (UTF-8)",
    "utf-16": "Unicode (UTF-16)",
    "cp1252": "Western European (Windows-1252)",
    "iso8859-15": "Western European (ISO 8859-15)",
    "mac-roman": "Western European (Mac)",
    "cp850": "Western European (DOS)",
    "cp1250": "Central European (Windows-1250)",
    "iso8859-2": "Central European (ISO 8859-2)",
    "cp1257": "Baltic (Windows-1257)",
    "cp1251": "Cyrillic (Windows-1251)",
    "koi8-r": "Cyrillic (KOI8-R)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp874": "Thai (Windows-874)",
    "cp1258": "Vietnamese (Windows-1258)",
    "cp932": "Japanese (Shift JIS)",
    "euc_jp": "Japanese (EUC-JP)",
    "gb18030": "Chinese, simplified (GB18030)",
    "cp950": "Chinese, traditional (Big5)",
    "cp949": "Korean (Windows-949)",
}
# Given Windows-1251, Shift JIS or GB18030 too, chardet takes many a Western table for one of those.
_RECOGNISED = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK = 2**12


class Unreadable(ValueError):
    """The rest of the file cannot be read. `line` is where that shows."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


@contextmanager
def named_errors(origin: Input) -> Iterator[None]:
    """Turn what goes wrong in reading into an InputError that names the file and the line."""
    try:
        yield
    except Unreadable as error:
        raise InputError(
            f"{origin.name}{f':{error.line}' if error.line else ''}: {error}"
        ) from None
    except OSError as error:
        raise InputError(f"{origin.name}: {describe_os_error(error)}") from None


def decode_all(data: bytes, name: str | None = None) -> str:
    """For a template or settings. With a `name`, it logs any encoding that it has to assume."""
    text = Text(io.BytesIO(data))
    if name and text.notes:
        title = ENCODINGS[text.encoding]
        note = "%s: it is not Unicode, so %s was assumed. If that is wrong, save it as UTF-8."
        logging.getLogger("sluiceway").warning(note, name, title)
    return text.whole()


def decode_exactly(data: bytes) -> str:
    """For a file that is sent as text. It keeps its line endings, and nothing is assumed."""
    text = Text(io.BytesIO(data))
    if text.notes:
        raise Unreadable("the file is not Unicode: save it as UTF-8")
    return "".join(line for _, line in text.lines_as_written()).removeprefix("\ufeff")


class Text:
    """A seekable file as text. Whatever reads it raises Unreadable at a byte that makes no sense.

    If it is not Unicode and no encoding is `stated`, `notes` say which one it is taken for.
    `example` is its first word that is not ASCII, by which a user can judge the `encoding`.
    """

    def __init__(self, file: BinaryIO, stated: str | None = None) -> None:
        self._file, self.size = file, file.seek(0, io.SEEK_END)
        self.encoding, sample = stated or "utf-8", _from_first_doubt(file)
        if sample and not stated:
            import chardet  # It takes a quarter of a second to start.

            found = chardet.detect(
                sample, max_bytes=2 * _BLOCK, include_encodings=_RECOGNISED, compat_names=False
            )
            self.encoding = found["encoding"] or "cp1252"  # It takes control codes for binary.
        try:
            self._text = io.TextIOWrapper(file, self.encoding)
            self.example = _example(sample, self.encoding)
        except (LookupError, ValueError):
            raise Unreadable(f"there is no encoding named {stated!r}") from None
        self.notes: list[str] = []
        if self.example and not stated and not self.encoding.startswith("utf"):
            self.notes.append(
                f"it is not Unicode, so {ENCODINGS[self.encoding]} was assumed, which gives "
                f"{self.example!r}. If that is wrong, choose another encoding."
            )

    def head(self, size: int = 2**18) -> str:
        """Every kind of line ending is a line feed, here, in `whole` and in `lines`."""
        self._rewind(None)
        try:
            text = self._text.read(size)
        except UnicodeError:
            raise self._misread() from None
        if "\0" in text[:_BLOCK].rstrip("\0"):
            raise Unreadable("it holds NUL bytes, so it is not a text file")
        return text.lstrip("\ufeff")

    def whole(self) -> str:
        if self.size > MAX_DOCUMENT:
            raise Unreadable("a file in this format can be at most 256 MB; JSON Lines has no limit")
        return self.head(-1).rstrip("\x1a\0")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each with its number."""
        return ((number, without_marks(line)) for number, line in self._lines(None))

    def lines_as_written(self) -> Iterator[tuple[int, str]]:
        """With their own endings, since those inside a cell are data."""
        return self._lines("")

    def fraction_read(self) -> float:
        return self._file.tell() / max(self.size, 1)

    def _lines(self, newline: str | None) -> Iterator[tuple[int, str]]:
        self._rewind(newline)
        read, number = self._text.readline, 0
        try:
            while line := read(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise Unreadable("a line can be at most 32 MB", number)
                yield number, line
        except UnicodeError:
            raise self._misread() from None

    def _rewind(self, newline: str | None) -> None:
        self._text.seek(0)
        self._text.reconfigure(newline=newline)

    def _misread(self) -> Unreadable:
        """The text is decoded ahead of where it is read, so finding the line takes another pass."""
        self._file.seek(0)
        pieces, line = iter(partial(self._file.readline, MAX_LINE), b""), 1
        try:
            for text in codecs.iterdecode(pieces, self.encoding):
                line += text.count("\n")
        except UnicodeError:
            pass
        title = ENCODINGS.get(self.encoding.removesuffix("-sig"), self.encoding)
        return Unreadable(
            f"the text is not {title}: choose its encoding, or save it as UTF-8", line
        )


def without_marks(line: str) -> str:
    """Joined files have a byte order mark in the middle, and old ones end in Ctrl+Z or NULs."""
    if line[0] not in "\ufeff\x1a\0":
        return line
    return line.lstrip("\ufeff") if line.strip("\ufeff\x1a\0\r\n") else "\n"


def _from_first_doubt(file: BinaryIO) -> bytes:
    """What chardet is shown. Plain ASCII would tell it nothing, and after a long stretch of UTF-8
    one stray byte would make it misread all the rest, where decoding names that byte's line.
    """
    file.seek(0)
    block = file.read(_BLOCK)
    if b"\0" not in block:  # as UTF-16 has from its start
        if block.isascii():
            while (stretch := file.read(256 * _BLOCK)) and stretch.isascii():
                pass
            file.seek(-len(stretch), io.SEEK_CUR)
        while block and block.isascii():
            block = file.read(_BLOCK)
    return block + file.read(2 * _BLOCK)


def _example(sample: bytes, encoding: str) -> str:
    words = re.split(r'[ \t\r\n,;"/]', sample[: 2 * _BLOCK].decode(encoding, "replace"))
    word = next((word for word in words if not word.isascii()), "")
    first = next((n for n, letter in enumerate(word) if not letter.isascii()), 0)
    return word[max(first - 15, 0) : first + 15]
