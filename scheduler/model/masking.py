"""Hiding credentials and personal data in whatever is shown, logged or exported.

A secret is found in two ways. One that we were told is looked for in each spelling that a server
may echo: whole or in part, percent-encoded, escaped for HTML or JSON, or in base64. Any other is
found by its shape or by its label, such as a bearer token or a `password` field.

Masking can also damage what the user came for, so how much is masked depends on whose text it is:

- A successful reply is the user's data. `known_in_data` replaces only our own secrets, and only
  those that could not be an ordinary word, number or address.
- A job is the user's own text. `credentials` replaces known secrets and whatever looks like one,
  and leaves personal data readable.
- Errors, logs and reports get passed around. `everything` also replaces anything labelled as a
  secret, e-mail addresses, and telephone, card and social security numbers.

The shapes are guesses. A secret that we were not told, and that has no telling shape or label, is
not found.
"""

import base64
import contextlib
import html
import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, quote_plus, unquote

from scheduler.model.credentials import (
    TOKEN_SHAPES,
    credential_words,
    is_credential,
    replace_credential_fields,
)

MASK = "***"
_SHORTEST_SECRET = 4
# A successful reply is the user's data, and may well hold a word, a number, an address or a name.
_MAY_BE_DATA = re.compile(r".{0,11}|[\d .+-]+|\S+@\S+|[a-z\d-]+(?:\.[a-z\d-]+)*\.[a-z]{2,6}", re.I)

# Every repetition below is bounded, so a hostile reply cannot make masking slow.
_SECRET_WORD = (
    r"(?:api[-_]?key|access[-_]?key|secret|token|password|passwd|pwd|authorization|"
    r"authentication|"
    r"credentials?|signature|cookie|session[-_]?id)"
)
_CREDENTIALS = (
    (re.compile(r"(://)[^/\s?#\"'<>]{1,512}@"), rf"\1{MASK}@"),
    (re.compile(r"\b(Bearer|Basic) (?=[\w.~+/=-]{0,64}[0-9=])[\w.~+/=-]{8,8000}"), rf"\1 {MASK}"),
    (
        re.compile(
            rf"([?&;](?:[\w-]{{0,30}}{_SECRET_WORD}|key|sig|auth)=)"
            r"(?:[^&#\s\"'<>\\]|\\[^\"]){1,4000}",
            re.IGNORECASE,
        ),
        rf"\1{MASK}",
    ),
    (TOKEN_SHAPES, MASK),
)
_LABELLED_SECRET = re.compile(
    rf"({_SECRET_WORD}\\?[\"']? ?[:=] ?\\?[\"']?)(?!Bearer |Basic )"
    rf"(?=[^\s\"'<>,&\\]{{0,64}}[0-9])[^\s\"'<>,&\\]{{6,4000}}",
    re.IGNORECASE,
)
_PERSONAL = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}(?:@|%40|&#64;|\\u0040)(?:[a-zA-Z0-9-]{1,63}\.){1,8}[a-zA-Z]{2,24}"
    r"|(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])"
    r"|(?<![\w+])\+\d(?:[ .()-]{0,2}\d){7,14}(?!\w)"
    r"|(?<![\w.-])(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])"
)
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out control characters, so that a server cannot steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _mask_if_card(match: re.Match[str]) -> str:
    digits = [int(character) for character in match[0] if character.isdigit()]
    doubled = sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
    return MASK if (sum(digits[::-2]) + doubled) % 10 == 0 else match[0]


def _parts(secret: str) -> set[str]:
    """A server may echo the whole, or only what is inside a scheme, a cookie or an address."""
    scheme, _, bare = secret.rpartition(" ")
    parts = {secret, bare}
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            pair = base64.b64decode(bare).decode()
            parts |= {pair, pair.partition(":")[2]}
    if match := re.search(r"://[^:/@]*:([^@]+)@", secret):
        parts |= {match[1], unquote(match[1])}
    return parts | set(re.findall(r'\w="?([^;,"\s]{8,})', secret))


def _spellings(parts: Iterable[str]) -> set[str]:
    """The forms in which a server may echo a secret."""
    forms = set()
    for text in parts:
        if len(text) >= _SHORTEST_SECRET:
            forms |= {text, quote(text, safe=""), quote_plus(text), html.escape(text)}
            forms |= {json.dumps(text)[1:-1], text.replace("/", "\\/")}
            forms.add(base64.b64encode(text.encode()).decode().rstrip("="))
    return forms


class Masker:
    """Replaces the secrets that it has been told, and whatever has the shape of one."""

    def __init__(self) -> None:
        self._known: list[str] = []
        self._in_data: list[bytes] = []

    def learn(self, secret: str, *, may_be_data: bool = False) -> None:
        """With `may_be_data`, it is left alone in successful replies."""
        secret = secret.encode(errors="replace").decode()
        forms = _spellings(_parts(secret))
        self._known = sorted({*self._known, *forms}, key=len, reverse=True)
        if not may_be_data:
            parts = (part for part in _parts(secret) if not _MAY_BE_DATA.fullmatch(part))
            long = {form.encode() for form in _spellings(parts)}
            self._in_data = sorted({*self._in_data, *long}, key=len, reverse=True)

    def knowing(self, pairs: Mapping[str, str]) -> "Masker":
        """A masker that also knows the credentials among one job's headers or variables."""
        typed = [value for name, value in pairs.items() if is_credential(name, value)]
        if not typed:
            return self
        wider = Masker()
        wider._known, wider._in_data = self._known, self._in_data
        for value in typed:
            wider.learn(value)
        return wider

    def known(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, MASK)
        return text

    def known_in(self, data: bytes) -> bytes:
        for secret in self._known:
            data = data.replace(secret.encode(errors="replace"), MASK.encode())
        return data

    def known_in_data(self, data: bytes) -> bytes:
        """For a successful reply, where only what is surely one of our secrets may be touched."""
        for secret in self._in_data:
            data = data.replace(secret, MASK.encode())
        return data

    def credentials(self, text: str) -> str:
        """For the user's own text, such as a job's URL: personal data there stays readable."""
        text = self.known(text)
        for pattern, replacement in _CREDENTIALS:
            text = pattern.sub(replacement, text)
        return replace_credential_fields(text, MASK)

    def everything(self, text: str) -> str:
        """For errors, logs and reports."""
        text = _LABELLED_SECRET.sub(rf"\1{MASK}", self.credentials(text))
        return _CARD.sub(_mask_if_card, _PERSONAL.sub(MASK, text))

    def everything_in(self, data: bytes) -> bytes:
        text = data.decode("utf-8", "surrogateescape")
        return self.everything(text).encode("utf-8", "surrogateescape")

    def words(self, command: list[str]) -> list[str]:
        """A command's words, without the values of options such as `--password`."""
        return [
            word.removesuffix(value) + MASK if value else self.credentials(word)
            for word, value in credential_words(command)
        ]

    def pairs(self, pairs: Mapping[str, str]) -> dict[str, str]:
        """Headers or variables, without the values of those that are credentials."""
        return {
            name: MASK if is_credential(name, value) else self.credentials(value)
            for name, value in pairs.items()
        }
