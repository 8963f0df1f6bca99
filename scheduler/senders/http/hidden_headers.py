"""A reply's headers from pyreqwest, which refuses to give out a value that is not ASCII.

It does compare such a value, byte by byte, with any text that it is shown. So a value in UTF-8 is
found by bisection, one character at a time. Any other cannot be written as text, and stays hidden.
"""

import contextlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

Pairs = list[tuple[str, str]]

_ASCII = "\t" + "".join(map(chr, range(0x20, 0x7F)))
_BELOW_SURROGATES, _ABOVE_SURROGATES = range(0x80, 0xD800), range(0xE000, 0x110000)
_ALPHABETS: Sequence[Sequence[int]] = (_ABOVE_SURROGATES, _BELOW_SURROGATES, _ASCII.encode())
_MOST_CHARACTERS = 1024  # of one reply, since the search runs on the loop


def read_headers(headers: Any) -> tuple[Pairs, set[str]]:
    """The pairs of a `HeaderMap`, and the names of those that had to be left out."""
    with contextlib.suppress(ValueError):
        return list(headers.items()), set()
    pairs: Pairs = []
    hidden, allowance = set(), iter(range(_MOST_CHARACTERS))
    for name in sorted(dict.fromkeys(headers), key=lambda name: name != "location"):
        try:
            pairs += [(name, value) for value in headers.getall(name)]
        except ValueError:
            if found := _search_all(headers, name, allowance):
                pairs += found
            else:
                hidden.add(name)
    return pairs, hidden


def _search_all(headers: Any, name: str, allowance: Iterator[int]) -> Pairs | None:
    """From the last value back, so that each comparison has only one that is not known."""
    rest = headers.copy()
    for other in set(rest) - {name}:
        del rest[other]
    tails: list[tuple[Any, str | None]] = []
    while rest:
        tail, value = rest.copy().items(), None
        with contextlib.suppress(ValueError):  # It takes the value out even so.
            value = rest.pop(name)
        tails.append((tail, value))
    found: Pairs = []
    for tail, value in reversed(tails):
        if value is None:
            value = _search(tail, name, found, allowance)
            if value is None:
                return None
        found.insert(0, (name, value))
    return found


def _search(items: Any, name: str, known: Pairs, allowance: Iterator[int]) -> str | None:
    value = ""

    def is_past(code: int) -> bool:
        return bool(items < [*known, (name, value + chr(code))])

    while items != [*known, (name, value)]:
        alphabet = next((codes for codes in _ALPHABETS if not is_past(codes[0])), None)
        # Bytes that are not UTF-8 come later in the order than any text that begins as they do.
        if alphabet is None or value.endswith("\U0010ffff") or next(allowance, None) is None:
            return None
        value += chr(alphabet[bisect_left(alphabet, True, key=is_past) - 1])
    return value
