"""Writing a value so that it arrives as that value, in each kind of place."""

import re
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import escape

import msgspec

from scheduler.formats.cells import SheetCell

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A parser turns a raw CR into a line feed, and in an attribute any of these three into a space.
_IN_ELEMENT = {'"': "&quot;", "'": "&apos;", "\r": "&#13;"}
_IN_ATTRIBUTE = _IN_ELEMENT | {"\n": "&#10;", "\t": "&#9;"}


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    return "" if value is None else msgspec.json.encode(value).decode()


def in_url(value: Any) -> str:
    """Also for a form."""
    return quote(as_text(value), safe="")


def in_json_string(value: Any) -> str:
    return msgspec.json.encode(as_text(value)).decode()[1:-1]


def as_json_value(value: Any) -> str:
    """Text that reads as a number, a boolean or null goes in bare, and other text as a string."""
    if not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    if isinstance(value, SheetCell) and value.number is not None:
        return value.number
    if value.lower() in ("true", "false") or value == "null":
        return value.lower()
    return str(value) if _JSON_NUMBER.fullmatch(value) else f'"{in_json_string(value)}"'


def in_xml(value: Any) -> str:
    """Sound in an attribute, and so anywhere outside CDATA. Raises ValueError."""
    return escape(_fit_for_xml(value), _IN_ATTRIBUTE)


def in_xml_element(value: Any) -> str:
    return escape(_fit_for_xml(value), _IN_ELEMENT)


def in_cdata(value: Any) -> str:
    text = _fit_for_xml(value).replace("]", "]]]><![CDATA[")  # Two could end the section.
    return text.replace("\r", "]]>&#13;<![CDATA[")


def _fit_for_xml(value: Any) -> str:
    text = as_text(value)
    if found := _NOT_IN_XML.search(text):
        raise ValueError(f"XML cannot hold its character U+{ord(found[0]):04X}")
    return text
