"""Putting cells into JSON, XML and GraphQL, each escaped for the spot where its mark stands."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from scheduler.formats.escapes import (
    as_json_value,
    as_text,
    in_cdata,
    in_json_string,
    in_url,
    in_xml,
    in_xml_element,
)
from scheduler.formats.postman.variables import MARK, Escape, Filler
from scheduler.model.spec import check_nesting

# Each of these may be left open, so that a search cannot fail at the end and start over.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_JSON_STRING = re.compile(f"({_STRING})", re.DOTALL)
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_XML_MARKUP = re.compile(
    r"""(<!\[CDATA\[.*?(?:]]>|\Z)|<!--.*?(?:-->|\Z)|<(?:[^>"']++|"[^"]*+"?|'[^']*+'?)*+>?)""",
    re.DOTALL,
)
_GRAPHQL_TEXT = re.compile(rf'("""(?:\\"""|.)*?(?:"""|\Z)|{_STRING}|#[^\n]*+)', re.DOTALL)
_GRAPHQL_NAME = re.compile(r"[_A-Za-z][_0-9A-Za-z]*")
_LOOKS_LIKE_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\[)')


def without_comments(text: str) -> str:
    """Postman allows them in JSON, and does not send them."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or "", text)


def finish_raw(filled: str, content_type: str, filler: Filler) -> str:
    """Many bodies are left as plain text in Postman's editor, so their look counts too."""
    if not MARK.search(filled) or MARK.fullmatch(filled.strip()):
        return filler.finish(filled)  # A cell that is the whole body is that body.
    if "json" in content_type or _LOOKS_LIKE_JSON.match(filled):
        return finish_json(filled, filler)
    if "xml" in content_type or "html" in content_type or filled.lstrip().startswith("<"):
        return _by_spot(filled, filler, _XML_MARKUP, _in_markup, in_xml_element)
    if "graphql" in content_type:
        return finish_graphql(filled, filler)
    return filler.finish(filled, in_url if "x-www-form-urlencoded" in content_type else as_text)


def finish_json(filled: str, filler: Filler) -> str:
    return _by_spot(filled, filler, _JSON_STRING, lambda _: in_json_string, _as_json)


def finish_graphql(filled: str, filler: Filler) -> str:
    if MARK.fullmatch(filled.strip()):
        return filler.finish(filled)
    return _by_spot(filled, filler, _GRAPHQL_TEXT, _in_graphql_text, _as_graphql)


def _by_spot(
    filled: str,
    filler: Filler,
    spans: re.Pattern[str],
    inside: Callable[[str], Escape],
    outside: Escape,
) -> str:
    """`inside` chooses the escape for each of the `spans`, and `outside` is for what is between."""
    parts = enumerate(spans.split(filled))
    return "".join(filler.finish(part, inside(part) if n % 2 else outside) for n, part in parts)


def _as_json(value: Any) -> str:
    """A CSV cell that holds a list or an object is the usual way to give one in Postman."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        check_nesting(value.encode())
        try:
            msgspec.json.decode(value, type=msgspec.Raw)
        except msgspec.DecodeError:
            return as_json_value(value)
        return str(value)
    return as_json_value(value)


def _in_markup(span: str) -> Escape:
    return in_cdata if span.startswith("<![CDATA[") else in_xml


def _in_graphql_text(span: str) -> Escape:
    return _in_block_string if span.startswith('"""') else in_json_string


def _in_block_string(value: Any) -> str:
    if (text := as_text(value)).endswith(('"', "\\")) or text.startswith('"'):
        raise ValueError("a GraphQL block string cannot hold a quote or a backslash at its edge")
    return text.replace('"""', '\\"""')


def _as_graphql(value: Any) -> str:
    is_a_name = isinstance(value, str) and _GRAPHQL_NAME.fullmatch(value)
    return str(value) if is_a_name else _as_json(value)
