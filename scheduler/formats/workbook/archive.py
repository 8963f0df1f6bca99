"""The parts of an xlsx file, and what its sheets share: strings, styles and names.

An xlsx file is a zip archive, and a small one can inflate to fill the memory, so the sizes that it
states are checked first. Elements are matched without their namespace, as the strict form of xlsx
has others.
"""

import lzma
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from openpyxl.utils.escape import unescape

from scheduler.formats.text import Unreadable
from scheduler.system.taking_turns import give_way

MAX_INFLATED = 1024 * 2**20
MAX_HELD_IN_MEMORY = 200 * 2**20  # every part but the sheets is read whole
MAX_INFLATION = 200
MAX_ELEMENT = 32 * 2**20  # a row's XML
TRUE = ("1", "true")
DAMAGED = "it is not a workbook that can be read; it may be damaged"
# What a damaged archive, or nonsense inside it, provokes.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError),
    *(ParseError, LookupError, ValueError, ArithmeticError),
)
_CHUNK = 2**14
_STREAMED = re.compile("xl/(worksheets/[^/]*$|media/)")


@contextmanager
def damage_reported() -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except DAMAGE:
        raise Unreadable(DAMAGED) from None


class Archive:
    """An opened xlsx file. `parts` has the path of each sheet's XML, by the sheet's title."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = zipfile.ZipFile(file)
        _check_size(self._zip)
        # Some programs write backslashes, or another case than their relationships use.
        self._members = {m.filename.replace("\\", "/").lower(): m for m in self._zip.infolist()}
        main = next((p for kind, p in self.related("").values() if kind == "officeDocument"), "")
        if main.endswith(".bin"):
            raise Unreadable("it is a binary workbook (xlsb): save it as xlsx or CSV")
        self.main, related = main, self.related(main)
        self.parts: dict[str, str] = {}
        self.visible: list[str] = []
        self.names: dict[str, str] = {}  # What each name of the whole workbook stands for.
        self.from_1904 = self.awaits_calculation = False
        self._read_book(main, related)
        paths = {kind: path for kind, path in related.values() if path.lower() in self._members}
        self.strings_part = paths.get("sharedStrings")
        self.formats = self._read_formats(paths["styles"]) if "styles" in paths else []
        self.strings: Sequence[str] = ()  # `Workbook` reads them, or has them already.

    @property
    def members(self) -> dict[str, zipfile.ZipInfo]:
        """By their paths in lower case."""
        return self._members

    def chunks(self, path: str) -> Iterator[bytes]:
        with self._zip.open(self._members[path.lower()]) as part:
            while chunk := part.read(_CHUNK):
                give_way()
                yield chunk

    def related(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and the target of each of a part's relationships, by its id."""
        folder, listing = posixpath.dirname(path), relationships_of(path)
        if listing.lower() not in self._members:
            return {}
        found = {}
        for entry in elements(self.chunks(listing), 1):
            kind, target = entry.attrib["Type"].rpartition("/")[2], entry.get("Target", "")
            if kind != "hyperlink":
                target = posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
            found[entry.attrib["Id"]] = kind, target
        return found

    def _read_book(self, path: str, related: dict[str, tuple[str, str]]) -> None:
        for section in elements(self.chunks(path), 1):
            if local_name(section) == "workbookPr":
                self.from_1904 |= section.get("date1904") in TRUE
            elif local_name(section) == "calcPr":
                self.awaits_calculation = section.get("fullCalcOnLoad") in TRUE
            for name in section.iterfind("{*}definedName"):
                key = name.attrib["name"].casefold()
                # A sheet's own name hides the workbook's, so neither can be trusted.
                is_local = "localSheetId" in name.attrib or key in self.names
                self.names[key] = "" if is_local else name.text or ""
            for sheet in section.iterfind("{*}sheet"):
                kind, part = related.get(relationship_id(sheet), ("", ""))
                if kind == "worksheet":
                    title = unescaped(sheet.attrib["name"])
                    self.parts[title] = part
                    if sheet.get("state", "visible") == "visible":
                        self.visible.append(title)

    def _read_formats(self, path: str) -> list[str | int]:
        """Each style's number format: its code, or the number of a built-in one."""
        codes, used = {}, []
        for section in elements(self.chunks(path), 1):
            if local_name(section) == "numFmts":
                codes = {int(f.attrib["numFmtId"]): f.get("formatCode", "") for f in section}
            elif local_name(section) == "cellXfs":
                used = [int(style.get("numFmtId", 0)) for style in section]
        return [unescaped(codes[number]) if number in codes else number for number in used]


def relationships_of(path: str) -> str:
    """The path of the part that lists them."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def elements(chunks: Iterable[bytes], depth: int) -> Iterator[Element]:
    """Each element `depth` levels below the root, which is dropped once it has been given."""
    parser: Any = XMLPullParser(["start"])
    root, pending = None, 0
    for chunk in chunks:
        parser.feed(chunk)
        started = list(parser.read_events())
        if root is None and started:
            root = started[0][1]
        pending += len(chunk)
        if root is not None:
            for element in _take(root, depth, is_closed=False):
                pending = 0
                yield element
        if pending > MAX_ELEMENT:
            raise Unreadable(f"a row of a workbook can be at most {MAX_ELEMENT // 2**20} MB")
    parser.close()
    if root is not None:
        yield from _take(root, depth, is_closed=True)


def _take(parent: Element, depth: int, is_closed: bool) -> Iterator[Element]:
    closed = parent[:] if is_closed else parent[:-1]
    del parent[: len(closed)]
    if depth == 1:
        yield from closed
        return
    for child in closed:
        yield from _take(child, depth - 1, is_closed=True)
    for child in parent:
        yield from _take(child, depth - 1, is_closed=False)


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def relationship_id(element: Element) -> str:
    return next((value for key, value in element.items() if key.endswith("}id")), "")


def rich_text(string: Element) -> str:
    """A string's runs joined, without the guide to pronunciation that may follow them."""
    text = ""
    for child in string:
        if child.tag.endswith("}t"):
            text += child.text or ""
        elif child.tag.endswith("}r"):
            text += "".join(part.text or "" for part in child if part.tag.endswith("}t"))
    return unescaped(text)


def unescaped(text: str) -> str:
    if "_x" in text:  # An escape is one UTF-16 unit, so it may be half of a character.
        text = unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\r\n", "\n")


def _check_size(archive: zipfile.ZipFile) -> None:
    parts = archive.infolist()
    if not any(part.filename.startswith(("xl/", "xl\\")) for part in parts):
        raise Unreadable("it is a zip archive, but not an xlsx workbook")
    inflated = sum(part.file_size for part in parts)
    packed = sum(part.compress_size for part in parts)
    if inflated > min(MAX_INFLATED, 2**23 + packed * MAX_INFLATION):
        raise Unreadable(
            f"the workbook inflates to {inflated / 2**20:,.0f} MB; the limit is 1,024 MB, and "
            f"{MAX_INFLATION} times its own size"
        )
    held = sum(part.file_size for part in parts if not _STREAMED.match(part.filename))
    if held > MAX_HELD_IN_MEMORY:
        raise Unreadable(
            f"the workbook's text, styles and links inflate to {held / 2**20:,.0f} MB; the limit "
            f"is {MAX_HELD_IN_MEMORY // 2**20} MB: split it, or save it as CSV"
        )
