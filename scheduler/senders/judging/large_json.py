"""Reading a JSON reply too large to parse in one call.

A parser holds the interpreter's lock until it is done, so a thread alone would not keep the loop
turning. Here a large object or array is cut at its commas into batches that parse quickly.
"""

import codecs
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from scheduler.model.json_fields import json_or_none, json_value, parse_path, pick

PARSED_WHOLE = 2**20
_STEP = 2**17
_KEPT_OF_A_STRING = 2**16
_BATCHES_KEPT_OF_AN_OBJECT = 16
_DEEPEST = 8  # Each level of large values is one more pass over them.
_KEY = re.compile(rb'("(?:[^"\\]++|\\.)*+")\s*+:')
_SPACE = b" \t\r\n"


class _Span(NamedTuple):
    """Where a value lies that has not been parsed."""

    start: int
    end: int


def abridged(body: bytes) -> Any:
    """The document, or None if it is not a JSON object or array.

    A large one lacks the middle of its large objects and arrays, and the end of its large strings.
    """
    if len(body) <= PARSED_WHOLE:
        return json_or_none(body)
    try:
        document = _abridge(body, _whole(body), 0)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict | list) else None


def field_of(body: bytes, path: str) -> Any:
    """The value at `path`, abridged if it is large, or None."""
    if len(body) <= PARSED_WHOLE:
        return pick(json_or_none(body), path)
    try:
        value: Any = _whole(body)
        for step in parse_path(path):
            value = _member(body, value, step)
        return _abridge(body, value, 0)
    except (ValueError, RecursionError):
        return None


def _member(body: bytes, value: Any, step: str | int) -> Any:
    if not isinstance(value, _Span):
        return pick(value, f"[{step}]" if isinstance(step, int) else f".{step}")
    if body[value.start] == ord("{"):
        found = None
        for batch in _batches(body, value):
            found = batch.get(str(step), found)
        return found
    if body[value.start] != ord("[") or not (isinstance(step, int) or step.isdecimal()):
        return None
    index = int(step)
    if index < 0:
        index += sum(map(len, _batches(body, value)))
    for batch in _batches(body, value):
        if 0 <= index < len(batch):
            return batch[index]
        index -= len(batch)
    return None


def _abridge(body: bytes, value: Any, depth: int) -> Any:
    if not isinstance(value, _Span):
        return value
    if value.end - value.start <= _STEP:
        return json_value(body[value.start : value.end])
    if body[value.start] == ord('"'):
        return _start_of_string(body, value)
    if body[value.start] in b"-0123456789":
        return body[value.start : value.start + _KEPT_OF_A_STRING].decode()
    if depth == _DEEPEST:
        return None
    is_object = body[value.start] == ord("{")
    from_each_end = _BATCHES_KEPT_OF_AN_OBJECT if is_object else 2
    kept: list[Any] = []
    for batch in _batches(body, value):
        kept.append(batch)
        if len(kept) > 2 * from_each_end:
            del kept[from_each_end]
    if is_object:
        return {k: _abridge(body, v, depth + 1) for batch in kept for k, v in batch.items()}
    return [_abridge(body, item, depth + 1) for batch in kept for item in batch]


def _start_of_string(body: bytes, span: _Span) -> Any:
    if body[span.end - 1] != ord('"'):
        raise ValueError("the string is not closed")
    end = min(span.start + _KEPT_OF_A_STRING, span.end - 1)
    for cut in range(end, end - 6, -1):  # It may fall inside an escape.
        if text := json_or_none(b'[%b"]' % body[span.start : cut]):
            # It may also leave half of a pair of escapes, and half of a character after that.
            return text[0].rstrip("\ufffd") if cut < span.end - 1 else text[0]
    raise ValueError("the string is not valid")


def _batches(body: bytes, span: _Span) -> Iterator[Any]:
    """An object's members as dicts, or an array's as lists. A large member is left as a span."""
    brackets = bytes((body[span.start], body[span.end - 1]))
    if brackets not in (b"{}", b"[]"):
        raise ValueError("it is neither an object nor an array")
    start = span.start + 1
    if _after_space(body, start, span.end - 1) == span.end - 1:
        return
    for end in _cuts(body, start, span.end - 1):
        members = _trimmed(body, start, end)
        if end - start <= _STEP:
            yield json_value(brackets[:1] + body[start:end] + brackets[1:])
        elif brackets == b"[]":
            yield [members]
        elif key := _KEY.match(body, *members):
            yield {json_value(key[1]): _trimmed(body, key.end(), end)}
        else:
            raise ValueError("a member has no name")
        start = end + 1


def _cuts(body: bytes, start: int, end: int) -> Iterator[int]:
    """The first and last comma between members in each step, and then `end`."""
    import numpy as np  # It is slow to load, and most programs never get here.

    depth_change = np.zeros(256, np.int8)
    depth_change[list(b"[{")], depth_change[list(b"]}")] = 1, -1
    depth, in_string, escaped = 0, False, False
    for at in range(start, end, _STEP):
        piece = body[at : min(at + _STEP, end)]
        if escaped:
            piece = b"_" + piece[1:]
        piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        escaped = piece.endswith(b"\\")
        if in_string and b'"' not in piece:
            continue
        codes = np.frombuffer(piece, np.uint8)
        quoted = np.logical_xor.accumulate(codes == ord('"')) ^ in_string
        depths = np.cumsum(np.where(quoted, 0, depth_change[codes]), dtype=np.int32) + depth
        commas = np.flatnonzero((codes == ord(",")) & (depths == 0) & ~quoted)
        if depths.min() < 0:
            raise ValueError("it holds more than one value")
        depth, in_string = int(depths[-1]), bool(quoted[-1])
        if len(commas):
            yield from sorted({at + int(commas[0]), at + int(commas[-1])})
    if depth or in_string:
        raise ValueError("it is cut short")
    yield end


def _whole(body: bytes) -> _Span:
    start = len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
    return _trimmed(body, start, len(body))


def _trimmed(body: bytes, start: int, end: int) -> _Span:
    start = _after_space(body, start, end)
    if start == end:
        raise ValueError("a value is missing")
    while body[end - 1] in _SPACE:
        at = max(end - _STEP, start)
        end = at + len(body[at:end].rstrip(_SPACE))
    return _Span(start, end)


def _after_space(body: bytes, start: int, end: int) -> int:
    while start < end and body[start] in _SPACE:
        at = min(start + _STEP, end)
        start = at - len(body[start:at].lstrip(_SPACE))
    return start
