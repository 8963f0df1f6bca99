"""Text with `{{column}}` blanks, split once so that filling a row is only a join.

Each blank gets the escape that its place needs. A word before the column asks for something other
than the cell's text, as in `{{$base64 photo}}`.
"""

import base64
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from scheduler.formats import escapes
from scheduler.formats.cells import link_of, shown, value_of
from scheduler.formats.escapes import as_text
from scheduler.formats.text import decode_exactly
from scheduler.model.errors import NeedsConsent
from scheduler.model.media_types import media_type_of

PLACEHOLDER = re.compile(r'\{\{\s*+([^{}"\n]{0,199}?[^{}"\s])\s*+\}\}')
_MODIFIED = re.compile(r"\$(raw|link|value|file|base64|type)\s+(.+)")
_XML_MARKS = re.compile(r"<!\[CDATA\[|]]>|<!--|-->|[<>\"']")
_XML_CLOSERS = {"<![CDATA[": "]]>", "<!--": "-->", "<": ">", '"': '"', "'": "'"}
_AUTHORITY = re.compile(r"https?://[^/?#]*", re.IGNORECASE)
_HOST = re.compile(r"[\w.:\[\]-]+")
_DOT_SEGMENT = re.compile(r"/\.\.?(?=/|$)")

Escape = Callable[[Any], str]


class Blank(NamedTuple):
    """A place for a cell."""

    column: str
    modifier: str  # the word before the column, without its $
    escape: Escape


Pattern = list[str | Blank]  # Text and blanks take turns, with text at both ends.


def pattern_of(text: str, escape: Escape = as_text) -> Pattern:
    parts = PLACEHOLDER.split(text)
    return [_blank(part, escape) if n % 2 else part for n, part in enumerate(parts)]


def url_pattern(text: str) -> Pattern:
    pattern = pattern_of(text, escapes.in_url)
    skeleton = PLACEHOLDER.sub("\0", text)
    if authority := _AUTHORITY.match(skeleton):
        login, _, host = authority[0].rpartition("@")
        first = login.count("\0")
        for blank in range(first, first + host.count("\0")):
            _set_escape(pattern, 2 * blank + 1, _in_host)
    elif leader := _leader(pattern):
        pattern[1] = Blank(leader.column, leader.modifier or "link", as_text)
    return pattern


def json_pattern(text: str) -> Pattern:
    """The quotes before a blank tell whether it is inside a string."""
    pattern, quotes = pattern_of(text, escapes.in_json_string), 0
    for n, part in enumerate(pattern):
        if isinstance(part, str):
            quotes += re.sub(r"\\.", "", part).count('"')
        elif not quotes % 2:
            is_text = part.modifier in ("file", "base64")
            _set_escape(pattern, n, _as_json_string if is_text else escapes.as_json_value)
    return pattern


def xml_pattern(text: str) -> Pattern:
    pattern = pattern_of(text, escapes.in_xml_element)
    inside: list[str] = []  # a section or a comment, or a tag and then perhaps a quote
    for n, part in enumerate(pattern):
        if not isinstance(part, str):
            if inside:
                _set_escape(pattern, n, escapes.in_cdata if "[" in inside[0] else escapes.in_xml)
            continue
        for mark in _XML_MARKS.findall(part):
            if inside and mark.endswith(_XML_CLOSERS[inside[-1]]):
                inside.pop()
            elif (mark in "\"'" and inside == ["<"]) or (mark[0] == "<" and not inside):
                inside.append(mark)
    return pattern


def _blank(inner: str, escape: Escape) -> Blank:
    if modified := _MODIFIED.fullmatch(inner):
        return Blank(modified[2], modified[1], as_text if modified[1] == "raw" else escape)
    return Blank(inner, "", escape)


def _leader(url: Pattern) -> Blank | None:
    """The blank with which a URL begins. Its cell is itself a URL."""
    return url[1] if len(url) > 1 and not url[0] and isinstance(url[1], Blank) else None


def _set_escape(pattern: Pattern, index: int, escape: Escape) -> None:
    if isinstance(blank := pattern[index], Blank) and blank.modifier != "raw":
        pattern[index] = blank._replace(escape=escape)


def _in_host(value: Any) -> str:
    return text if _HOST.fullmatch(text := as_text(value)) else escapes.in_url(text)


def _as_json_string(value: Any) -> str:
    return f'"{escapes.in_json_string(value)}"'


class Filler(NamedTuple):
    """Fills patterns from one row. Its methods raise ValueError, or NeedsConsent for a file."""

    cells: Mapping[str, Any]  # by the names that the blanks use
    read_file: Callable[[str], bytes]

    def fill(self, pattern: Pattern) -> str:
        return "".join([part if isinstance(part, str) else self._value(part) for part in pattern])

    def fill_url(self, pattern: Pattern, *, allow_empty: bool, deletes: bool) -> str:
        """A cell cannot add, drop or climb a step of the path, nor widen what it `deletes`."""
        start = rest = unfilled = ""
        if leader := _leader(pattern):
            if not (start := self._value(leader)):
                raise ValueError(f"its {leader.column!r} cell is empty")
            if pattern[2:] == [""]:
                return start
            start, pattern = start.partition("#")[0], pattern[2:]
        for part in pattern:
            value = part if isinstance(part, str) else self._value(part)
            if isinstance(part, Blank) and not (value or allow_empty):
                in_path = _ends_in_a_path(start + rest)
                if in_path or deletes:
                    risk = "would send it to another path" if in_path else "could delete much more"
                    raise ValueError(
                        f"its {part.column!r} cell is empty, which {risk}. "
                        "If that is meant, allow empty cells"
                    )
            rest, unfilled = rest + value, unfilled + (value if isinstance(part, str) else "x")
        if "?" in start:
            return start + ("&" + rest[1:] if rest.startswith("?") else rest)
        if _dot_segments(start + rest) > _dot_segments(start + unfilled):
            raise ValueError("a cell of '.' or '..' would change the URL's path")
        return start + rest

    def _value(self, blank: Blank) -> str:
        column, modifier, escape = blank
        cell = shown(self.cells[column], column)
        if modifier == "link":
            cell = link_of(cell, column)
        elif modifier == "value":
            cell = value_of(cell)
        elif modifier == "type":
            cell = media_type_of(as_text(cell))
        try:
            if modifier == "file":
                cell = decode_exactly(self.read_file(as_text(cell)))
            elif modifier == "base64":
                cell = base64.b64encode(self.read_file(as_text(cell))).decode()
            return escape(cell)
        except NeedsConsent:
            raise
        except ValueError as error:
            raise ValueError(f"its {column!r} cell: {error}") from None


def _dot_segments(url: str) -> int:
    return len(_DOT_SEGMENT.findall(url.partition("?")[0])) if "/." in url else 0


def _ends_in_a_path(url: str) -> bool:
    return not ("?" in url or "#" in url or _AUTHORITY.fullmatch(url))
