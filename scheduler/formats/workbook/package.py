"""A copy of a workbook's zip archive, in which some parts are changed, added or left out."""

import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path

from scheduler.formats.workbook.archive import Archive, relationships_of
from scheduler.formats.workbook.markup import (
    PREFIX,
    Items,
    attribute,
    before_end,
    quoted,
    tags,
    with_attribute,
)
from scheduler.model.masking import MASK

_TYPES = "[content_types].xml"
_OF_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_LINK_ID = r"[\w.-]+:id"
_SIGNATURES = re.compile("_xmlsignatures/")
_MACROS = re.compile(r"(?:.*/)?vbaproject[^/]*$|customui/")
_SHARED_STRING = re.compile(rb"""\st=["']s["'][^>]*>\s*<%bv>([0-9]+)<""" % PREFIX)
_BUFFERED = 2**17


class NeedsZip64(Exception):
    """A part has outgrown the plain zip format. Older programs read no other, so it comes first."""


class Package:
    """Say what is to change, and then `write`. Parts that are streamed are made first, in order.

    `notes` say what an xlsx copy cannot keep.
    """

    def __init__(self, archive: Archive) -> None:
        self.notes: list[str] = []
        self._archive = archive
        self._edits: dict[str, list[Callable[[bytes], bytes]]] = {}
        self._streamed: dict[str, tuple[str, Iterable[bytes]]] = {}
        self._left_out: set[str] = set()
        self.edit(_TYPES, self._as_plain_workbook)
        if self._leave_out(_SIGNATURES):
            self.notes.append("The workbook's digital signature cannot be kept in a changed copy.")
        if any(path.endswith("vbaproject.bin") for path in archive.members):
            self._leave_out(_MACROS)
            self.notes.append("The workbook's macros are left out, as an xlsx file can have none.")

    def whole(self, path: str) -> bytes:
        return b"".join(self._archive.chunks(path))

    def edit(self, path: str, change: Callable[[bytes], bytes]) -> None:
        self._edits.setdefault(path.lower(), []).append(change)

    def stream(self, path: str, chunks: Iterable[bytes]) -> None:
        self._streamed[path.lower()] = path, chunks

    def sheets(self) -> list[tuple[bytes, str]]:
        """The tag and the part of each, charts too, in the order of their tabs."""
        main = self._archive.main
        related = self._archive.related(main)
        found = (each[0] for each in tags("sheet").finditer(self.whole(main)))
        return [(tag, related.get(attribute(tag, _LINK_ID), ("", ""))[1]) for tag in found]

    def open_at(self, index: int) -> None:
        """A program that reads the sheet at which a workbook opens then finds the results."""
        main, sheets = self._archive.main, self.sheets()
        view = tags("workbookView").search(self.whole(main))
        is_hidden = attribute(sheets[index][0], "state") not in ("", "visible")
        if is_hidden or not view or int(attribute(view[0], "activeTab") or 0) == index:
            return
        chosen = with_attribute(with_attribute(view[0], "activeTab", index), "firstSheet", None)
        self.edit(main, lambda xml: xml.replace(view[0], chosen, 1))
        for _, part in sheets[:index] + sheets[index + 1 :]:
            if part.lower() in self._archive.members:
                self.stream(part, _unselected(self._archive.chunks(part)))

    def add_sheet(self, title: str, chunks: Iterable[bytes]) -> str:
        """After the others. Gives its title, which is numbered if it is taken."""
        main, sheets = self._archive.main, [tag for tag, _ in self.sheets()]
        taken = {attribute(tag, "name").casefold() for tag in sheets}
        titles = (f"{title} {n}" if n > 1 else title for n in count(1))
        title = next(each for each in titles if each.casefold() not in taken)
        folder, related = posixpath.dirname(main), self._archive.related(main)
        paths = (f"{folder}/worksheets/sheet{n}.xml" for n in count(1))
        path = next(each for each in paths if each.lower() not in self._archive.members)
        link = next(each for n in count(1) if (each := f"rId{n}") not in related)
        number = max(int(attribute(tag, "sheetId")) for tag in sheets) + 1
        listing = self.whole(relationships_of(main))
        kinds = (attribute(each[0], "Type") for each in tags("Relationship").finditer(listing))
        kind = next(each for each in kinds if each.endswith("/worksheet"))
        space = f'xmlns:r="{kind.removesuffix("/worksheet")}"'
        sheet = f'<:sheet {space} name={quoted(title)} sheetId="{number}" r:id="{link}"/>'
        target = posixpath.relpath(path, folder)
        listed = f'<:Relationship Id="{link}" Type="{kind}" Target="{target}"/>'
        typed = f'<:Override PartName="/{path}" ContentType="{_OF_XLSX}.worksheet+xml"/>'
        self.edit(main, lambda xml: before_end(xml, "sheets", sheet))
        self.edit(relationships_of(main), lambda xml: before_end(xml, "Relationships", listed))
        self.edit(_TYPES, lambda xml: before_end(xml, "Types", typed))
        self.stream(path, chunks)
        return title

    def forget_strings(self, removed: Counter[int]) -> None:
        """A shared string goes with its last cell. `removed` fills as the sheets are made."""
        if path := self._archive.strings_part:
            self.stream(path, self._strings_without(path, removed))

    def write(self, path: Path, *, zip64: bool) -> None:
        members = self._archive.members
        # Programs tell a workbook from other archives by its first parts.
        order = dict.fromkeys([_TYPES, "_rels/.rels", *self._streamed, *members])
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as out:
            for key in order:
                if key in self._left_out or key.endswith("/"):
                    continue
                name = members[key].filename if key in members else self._streamed[key][0]
                with out.open(name.replace("\\", "/"), "w", force_zip64=zip64) as part:
                    size = 0
                    for chunk in _gathered(self._chunks(key)):
                        if (size := size + len(chunk)) > zipfile.ZIP64_LIMIT and not zip64:
                            raise NeedsZip64
                        part.write(chunk)

    def _chunks(self, key: str) -> Iterable[bytes]:
        if key in self._streamed:
            return self._streamed[key][1]
        if key not in self._edits:
            return self._archive.chunks(key)
        xml = self.whole(key)
        for change in self._edits[key]:
            xml = change(xml)
        return [xml]

    def _strings_without(self, path: str, removed: Counter[int]) -> Iterator[bytes]:
        if not removed:
            yield from self._archive.chunks(path)
            return
        for part in self._archive.parts.values():
            for _, row in Items(self._archive.chunks(part), "sheetData", "row"):
                removed.subtract(n for n in map(int, _SHARED_STRING.findall(row)) if n in removed)
        strings = Items(self._archive.chunks(path), "sst", "si")
        masked = b"<%bt>%b</%bt>" % (strings.prefix, MASK.encode(), strings.prefix)
        yield strings.head
        for index, (tag, content) in enumerate(strings):
            yield tag + (masked if removed.get(index, -1) >= 0 else content) + strings.item_end
        yield strings.tail

    def _as_plain_workbook(self, xml: bytes) -> bytes:
        """Excel refuses a template, or a workbook for macros, that is named .xlsx."""
        kinds = rb"application/vnd\.[\w.-]+\.(?:macroEnabled|template)\.main\+xml"
        return re.sub(kinds, f"{_OF_XLSX}.sheet.main+xml".encode(), xml)

    def _leave_out(self, pattern: re.Pattern[str]) -> bool:
        if not (paths := {path for path in self._archive.members if pattern.match(path)}):
            return False
        self._left_out |= paths
        self.edit(_TYPES, lambda xml: _without(xml, "Override", "PartName", pattern))
        for owner in ("", self._archive.main):
            listing = relationships_of(owner)
            self.edit(listing, lambda xml: _without(xml, "Relationship", "Target", pattern))
        return True


def _without(xml: bytes, name: str, field: str, pattern: re.Pattern[str]) -> bytes:
    def keep(found: re.Match[bytes]) -> bytes:
        return b"" if pattern.match(attribute(found[0], field).lower().lstrip("/")) else found[0]

    whole = rb"%b(?:\s*</%b%b\s*>)?" % (tags(name).pattern, PREFIX, name.encode())
    return re.sub(whole, keep, xml)


def _unselected(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """With two tabs selected, whatever is typed would go into both sheets."""
    first = next(chunks, b"")
    yield tags("sheetView").sub(lambda tag: with_attribute(tag[0], "tabSelected", None), first)
    yield from chunks


def _gathered(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for chunk in chunks:
        held += chunk
        if len(held) >= _BUFFERED:
            yield bytes(held)
            held.clear()
    yield bytes(held)
