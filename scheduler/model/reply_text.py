"""A reply's bytes as text. Every face and every export decodes them here.

A byte order mark decides, as in a browser. Otherwise the declared charset does, and then UTF-8.
There is one exception: many servers declare ASCII or Latin-1 by default, whatever they send, and
real Latin-1 text is hardly ever valid UTF-8. So for those charsets UTF-8 is tried first.

Header names are in lower case.
"""

import codecs
import contextlib
import re
from collections.abc import Mapping
from functools import lru_cache

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE)
# UTF-32's mark begins with UTF-16's, so it comes first. These codecs drop the mark.
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ANY_MARK = tuple(_MARKS)
_OFTEN_REALLY_UTF8 = ("ascii", "iso8859-1", "cp1252")
# What servers mean by a name, where Python's codec of that name has fewer characters.
_WIDER = {"shift_jis": "cp932", "gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949"}
# Python decodes with these, but some take quadratic time, and some give text that is not Unicode.
_NOT_CHARSETS = ("unicode-escape", "raw-unicode-escape", "utf-7", "idna", "punycode", "charmap")


def charset_of(headers: Mapping[str, str] | None) -> str:
    """The charset that a reply declares, by Python's name. UTF-8 if it declares no real one."""
    declared = _CHARSET.search(headers.get("content-type", "")) if headers else None
    return _codec_named(declared[1]) if declared else "utf-8"


def exact_text(body: bytes, headers: Mapping[str, str] | None = None) -> str | None:
    """None for binary data, or if any byte would be lost."""
    for encoding in _encodings(body, headers):
        try:
            text = body.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            return text
    return None


def reply_text(body: bytes, headers: Mapping[str, str] | None = None) -> str:
    """As `exact_text`, but with a mark for each byte that makes no sense, as at a cut."""
    return body.decode(encoding_of(body, headers), "replace")


def encoding_of(body: bytes, headers: Mapping[str, str] | None = None) -> str:
    """The codec with which `reply_text` reads it."""
    encodings = _encodings(body, headers)
    if len(encodings) == 1:
        return encodings[0]
    return next((each for each in encodings if _fits(body, each)), charset_of(headers))


def _fits(body: bytes, encoding: str) -> bool:
    try:
        return "\0" not in body.decode(encoding)
    except UnicodeDecodeError as error:
        # It may have been cut inside its last character. ASCII before that would prove nothing.
        return error.end == len(body) and not body[: error.start].isascii()


def _encodings(body: bytes, headers: Mapping[str, str] | None) -> tuple[str, ...]:
    """Those to try, in order."""
    if marked := _marked(body):
        return (marked,)
    declared = charset_of(headers)
    if declared == "utf-8":
        return (declared,)
    if declared in _OFTEN_REALLY_UTF8:
        return ("utf-8", declared)
    if declared in _WIDER:
        return (declared, _WIDER[declared], "utf-8")
    return (declared, "utf-8")


def _marked(body: bytes) -> str | None:
    if not body.startswith(_ANY_MARK):
        return None
    return next(encoding for mark, encoding in _MARKS.items() if body.startswith(mark))


@lru_cache(maxsize=64)
def _codec_named(name: str) -> str:
    with contextlib.suppress(LookupError, ValueError):
        b" ".decode(name, "replace")  # It refuses codecs that make no text, such as zlib.
        if (codec := codecs.lookup(name).name) not in _NOT_CHARSETS:
            return codec
    return "utf-8"
