"""A reply's bytes as text. Every face and every export decodes them here."""

import contextlib
import re
from collections.abc import Mapping

_CHARSET = re.compile(r'charset\s*=\s*"?([\w.:-]{1,40})', re.IGNORECASE)


def charset_of(headers: Mapping[str, str] | None) -> str:
    """The charset that a reply declares. UTF-8 if it declares none, or none that exists."""
    if declared := _CHARSET.search((headers or {}).get("content-type", "")):
        with contextlib.suppress(LookupError, ValueError):
            b" ".decode(declared[1], "replace")  # It refuses codecs that make no text, as zlib.
            return declared[1]
    return "utf-8"


def exact_text(body: bytes, headers: Mapping[str, str] | None = None) -> str | None:
    """None for binary data, or if any byte would be lost. Header names are in lower case."""
    # Servers often declare ASCII for what is UTF-8.
    for charset in (charset_of(headers), "utf-8"):
        with contextlib.suppress(UnicodeError):
            text = body.decode(charset)
            return None if "\0" in text else text
    return None


def reply_text(body: bytes, headers: Mapping[str, str] | None = None) -> str:
    """As `exact_text`, but with a mark for each byte that makes no sense, as at a cut."""
    return exact_text(body, headers) or body.decode(charset_of(headers), "replace")
