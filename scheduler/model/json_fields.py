"""Picking a value out of a JSON reply by a path such as `choices[0].message.content`."""

import re
from functools import lru_cache
from typing import Any

import msgspec

_STEP = re.compile(r"\.?([^.\[\]]+)|\[(-?[0-9]{1,9})\]")


@lru_cache(maxsize=256)
def parse_path(path: str) -> tuple[str | int, ...]:
    text = path.strip().removeprefix("$")
    matches = list(_STEP.finditer(text))
    if not matches or "".join(match[0] for match in matches) != text:
        raise ValueError(f"{path!r} is not a field: write it as choices[0].message.content")
    return tuple(match[1] or int(match[2]) for match in matches)


def pick(document: Any, path: str) -> Any:
    """None where the document has no such field."""
    for step in parse_path(path):
        if isinstance(document, dict):
            document = document.get(str(step))
        elif isinstance(document, list) and (isinstance(step, int) or step.isdecimal()):
            index = int(step)
            document = document[index] if -len(document) <= index < len(document) else None
        else:
            return None
    return document


def json_or_none(data: bytes | bytearray) -> Any:
    if data[:64].lstrip()[:1] not in (b"{", b"["):
        return None
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
