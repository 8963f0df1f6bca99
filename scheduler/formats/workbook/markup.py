"""A part's XML as bytes, so that whatever is not changed is copied exactly.

A parser and a writer would rename prefixes and drop unused declarations, and Excel needs both for
its extensions. Markup that is not understood raises CannotCopy rather than be spoiled.
"""

import re
from collections.abc import Iterator
from functools import cache

from openpyxl.utils.cell import column_index_from_string, get_column_letter

from scheduler.formats.workbook.archive import MAX_ELEMENT

PREFIX = rb"(?:[\w.-]{1,40}:)?"
_ATTRIBUTES = rb"""(?:\s+[^\s=<>/]+\s*=\s*(?:"[^"]*"|'[^']*'))*+\s*"""
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")
UNUSUAL = "its XML is laid out in a way that cannot be edited safely"


class CannotCopy(Exception):
    """Why a workbook cannot come back as a copy, as a clause."""


@cache
def tags(name: str) -> re.Pattern[bytes]:
    """Finds the start tags, and the empty elements, of a name. Its group is their prefix."""
    return re.compile(rb"<(%b)%b%b/?>" % (PREFIX, name.encode(), _ATTRIBUTES))


@cache
def _attribute(name: str) -> re.Pattern[bytes]:
    return re.compile(rb"""\s%b\s*=\s*(?:"([^"]*)"|'([^']*)')""" % name.encode())


def attribute(tag: bytes, name: str) -> str:
    """As it is written, or empty. The name is a pattern."""
    found = _attribute(name).search(tag)
    return (found[1] or found[2] or b"").decode() if found else ""


def with_attribute(tag: bytes, name: str, value: object) -> bytes:
    """A value of None removes it."""
    tag = _attribute(name).sub(b"", tag, 1)
    if value is None:
        return tag
    end = -2 if tag.endswith(b"/>") else -1
    return tag[:end] + f' {name}="{value}"'.encode() + tag[end:]


def before_end(xml: bytes, name: str, added: str) -> bytes:
    """With `added` last in an element. Each `<:` in it takes that element's prefix."""
    if not (end := re.search(rb"</(%b)%b\s*>" % (PREFIX, name.encode()), xml)):
        raise CannotCopy(UNUSUAL)
    return xml[: end.start()] + added.encode().replace(b"<:", b"<" + end[1]) + xml[end.start() :]


def escaped(text: str) -> str:
    """What XML cannot hold is written as Excel writes it, and so is what looks like that."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if text.isprintable() and "_x" not in text:
        return text
    return _UNSAFE.sub(lambda each: "&#13;" if each[0] == "\r" else f"_x{ord(each[0]):04X}_", text)


def quoted(text: str) -> str:
    """As the value of an attribute."""
    text = escaped(text).replace('"', "&quot;").replace("\n", "_x000a_").replace("\t", "_x0009_")
    return f'"{text}"'


letters = cache(get_column_letter)


def column_of(reference: str) -> int:
    return int(column_index_from_string(reference.rstrip("0123456789")))


class Items:
    """A part that is mostly one long list, such as a sheet's rows, without holding all of it.

    `head` ends with the list's start tag. Going through the items gives the start tag and the
    content of each, and then `tail` begins with the list's end tag.
    """

    def __init__(self, chunks: Iterator[bytes], container: str, item: str) -> None:
        self._chunks, self._rest, self.tail = chunks, b"", b""
        while not (found := tags(container).search(self._rest)):
            self._read_on(0)
        self.prefix, self.head = found[1], self._rest[: found.end()]
        self._rest = self._rest[found.end() :]
        self._end = b"</" + self.prefix + container.encode()
        if self.head.endswith(b"/>"):
            self.head, self._rest = self.head[:-2] + b">", self._end + b">" + self._rest
        name = self.prefix + item.encode()
        self.item_end = b"</%b>" % name
        self._start = re.compile(rb"\s*(<%b%b/?>)" % (re.escape(name), _ATTRIBUTES))

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        place, start_of, item_end = 0, self._start.match, self.item_end
        while True:
            rest = self._rest
            if start := start_of(rest, place):
                if start[1].endswith(b"/>"):
                    place = start.end()
                    yield start[1][:-2] + b">", b""
                    continue
                if (end := rest.find(item_end, start.end())) >= 0:
                    place = end + len(item_end)
                    yield start[1], rest[start.end() : end]
                    continue
            elif rest[place:].lstrip().startswith(self._end):
                self.tail = b"".join([rest[place:], *self._chunks])
                return
            self._read_on(place)
            place = 0

    def _read_on(self, used: int) -> None:
        """What is held at least doubles, so that a long item is not searched again and again."""
        parts = [self._rest[used:]]
        wanted = len(parts[0])
        for chunk in self._chunks:
            parts.append(chunk)
            if (wanted := wanted - len(chunk)) <= 0:
                break
        if len(parts) == 1 or len(parts[0]) > 2 * MAX_ELEMENT:
            raise CannotCopy(UNUSUAL)
        self._rest = b"".join(parts)
