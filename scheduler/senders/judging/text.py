"""Searching and quoting the text of a reply, which may be huge and in any charset."""

import re
from collections.abc import Mapping

from scheduler.model.reply_text import encoding_of, reply_text

_SEARCH_STEP = 2**18
_BETWEEN_WORDS = ' \n"<>,&'


def as_utf8(body: bytes, headers: Mapping[str, str] | None) -> bytes:
    """For the searches and parsers that work on bytes. The same object, if it is UTF-8 already."""
    if encoding_of(body, headers) == "utf-8":
        return body
    return reply_text(body, headers).encode(errors="replace")


def is_wide(body: bytes, headers: Mapping[str, str] | None) -> bool:
    """Whether it begins as JSON in UTF-16 or UTF-32 would. No search for ASCII works on that."""
    start = body[:4]
    return b"\0" in start and encoding_of(start, headers).startswith(("utf-16", "utf-32"))


def contains(body: bytes, pattern: re.Pattern[bytes]) -> bool:
    """In steps, between which other threads can run. No match may be longer than the pattern."""
    reach = _SEARCH_STEP + len(pattern.pattern)
    return any(pattern.search(body, at, at + reach) for at in range(0, len(body), _SEARCH_STEP))


def shortened(text: str, most: int) -> str:
    """Cut between words where there are any, since masking would not know half of a secret."""
    if len(text) <= most:
        return text
    return text[: max(text.rfind(mark, 0, most) for mark in _BETWEEN_WORDS) + 1 or most]
