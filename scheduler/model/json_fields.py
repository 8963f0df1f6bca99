"""Reading a JSON reply, and picking a value out of it by a path such as `choices[0].text`.

Whatever a browser or Python's `json` accepts is read, and becomes values that any export can hold.
Half of a surrogate pair becomes U+FFFD. A number that has no finite value here, such as `NaN` or
`1e999`, stays the text that it was written as.
"""

import json
import re
from functools import lru_cache
from math import isfinite
from typing import Any

import msgspec

_STEP = re.compile(r"\.?([^.\[\]]+)|\[(-?[0-9]{1,9})\]")
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]*+[{\[]")


@lru_cache(maxsize=256)
def parse_path(path: str) -> tuple[str | int, ...]:
    text = path.strip().removeprefix("$")
    matches = list(_STEP.finditer(text))
    if not matches or "".join(match[0] for match in matches) != text:
        raise ValueError(f"{path!r} is not a field: write it as choices[0].message.content")
    return tuple(match[1] or int(match[2]) for match in matches)


def pick(document: Any, path: str, absent: Any = None) -> Any:
    """`absent` where the document has no such field."""
    for step in parse_path(path):
        if isinstance(document, dict):
            document = document.get(str(step), absent)
        elif isinstance(document, list) and (isinstance(step, int) or step.isdecimal()):
            index = int(step)
            document = document[index] if -len(document) <= index < len(document) else absent
        else:
            return absent
    return document


def json_or_none(data: bytes | bytearray, *, keep_surrogates: bool = False) -> Any:
    """The object or array that `data` holds, or None."""
    if not _OPENING.match(data):
        return None
    try:
        return json_value(data, keep_surrogates=keep_surrogates)
    except (ValueError, RecursionError):
        return None


def json_value(data: bytes | bytearray, *, keep_surrogates: bool = False) -> Any:
    """Raises ValueError or RecursionError. A stream keeps surrogates until it is whole."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError):
        value = _LENIENT.decode(data.decode("utf-8-sig", "replace"))
    if keep_surrogates:
        return value
    return _LENIENT.decode(whole_characters(json.dumps(value, ensure_ascii=False)))


def whole_characters(text: str) -> str:
    """With the halves of each surrogate pair joined, and U+FFFD for a half that is alone."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def float_or_text(text: str) -> float | str:
    return number if isfinite(number := float(text)) else text


def int_or_text(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:  # Python converts no more than 4,300 digits.
        return text


_LENIENT = json.JSONDecoder(parse_float=float_or_text, parse_int=int_or_text, parse_constant=str)
