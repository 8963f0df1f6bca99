"""Hiding credentials and personal data in whatever is shown, logged or exported."""

import base64
import json
import re
from collections.abc import Mapping
from urllib.parse import quote

MASK = "***"
_SHORTEST_SECRET = 4

# Every repetition below is bounded, so a hostile reply cannot make masking slow.
_SECRET_WORD = (
    r"(?:api[-_]?key|access[-_]?key|secret|token|password|passwd|pwd|authorization|"
    r"credentials?|signature|cookie|session[-_]?id)"
)
_CREDENTIAL_NAME = re.compile(
    r"authori[sz]ation|cookie|secret|passw|credential|signature|session|api[-_]?key|"
    r"(?:^|[-_])(?:auth|key|token|pwd|jwt|sig)(?:$|[-_])|token$",
    re.IGNORECASE,
)
_TOKEN_SHAPES = re.compile(
    r"\b(?:(?:sk|pk|rk|gsk|hf|xai|bb|pplx|glpat|github_pat|gh[pousr])[-_][\w-]{16,300}"
    r"|xox[abprs]-[\w-]{10,300}|AIza[\w-]{30,60}|A[KS]IA[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]{0,2000})",
    re.ASCII,
)
_CREDENTIALS = (
    (re.compile(r"(://)[^/\s?#\"'<>]{1,512}@"), rf"\1{MASK}@"),
    (re.compile(r"\b(Bearer|Basic) (?=[\w.~+/=-]{0,64}[0-9=])[\w.~+/=-]{8,8000}"), rf"\1 {MASK}"),
    (
        re.compile(
            rf"([?&;](?:[\w-]{{0,30}}{_SECRET_WORD}|key|sig|auth)=)[^&#\s\"'<>]{{1,4000}}",
            re.IGNORECASE,
        ),
        rf"\1{MASK}",
    ),
    (_TOKEN_SHAPES, MASK),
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


def is_credential(name: str, value: str) -> bool:
    """Whether a header or an environment variable looks as if it grants access."""
    if name.lower() == "idempotency-key":
        return False
    return bool(
        _CREDENTIAL_NAME.search(name)
        or "${" in value
        or value.startswith(("Bearer ", "Basic "))
        or _TOKEN_SHAPES.search(value)
    )


def printable(text: str) -> str:
    """Spell out control characters, so that a server cannot steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _mask_if_card(match: re.Match[str]) -> str:
    digits = [int(character) for character in match[0] if character.isdigit()]
    doubled = sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
    return MASK if (sum(digits[::-2]) + doubled) % 10 == 0 else match[0]


def _spellings(secret: str) -> set[str]:
    """The forms in which a server may echo a secret."""
    bare = {secret, secret.rpartition(" ")[2]}
    forms = set(bare)
    for text in bare:
        forms |= {quote(text, safe=""), json.dumps(text)[1:-1], text.replace("/", "\\/")}
        forms.add(base64.b64encode(text.encode(errors="replace")).decode().rstrip("="))
    return forms if len(secret) >= _SHORTEST_SECRET else set()


class Masker:
    def __init__(self) -> None:
        self._known: list[str] = []

    def learn(self, secret: str) -> None:
        forms = {form for form in _spellings(secret) if len(form) >= _SHORTEST_SECRET}
        self._known = sorted({*self._known, *forms}, key=len, reverse=True)

    def knowing(self, pairs: Mapping[str, str]) -> "Masker":
        """A masker that also knows the credentials among one job's headers or variables."""
        typed = [value for name, value in pairs.items() if is_credential(name, value)]
        if not typed:
            return self
        wider = Masker()
        wider._known = self._known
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

    def credentials(self, text: str) -> str:
        """For the user's own text, such as a job's URL: personal data there stays readable."""
        text = self.known(text)
        for pattern, replacement in _CREDENTIALS:
            text = pattern.sub(replacement, text)
        return text

    def everything(self, text: str) -> str:
        """For errors, logs and reports."""
        text = _LABELLED_SECRET.sub(rf"\1{MASK}", self.credentials(text))
        return _CARD.sub(_mask_if_card, _PERSONAL.sub(MASK, text))

    def everything_in(self, data: bytes) -> bytes:
        text = data.decode("utf-8", "surrogateescape")
        return self.everything(text).encode("utf-8", "surrogateescape")

    def pairs(self, pairs: Mapping[str, str]) -> dict[str, str]:
        return {
            name: MASK if is_credential(name, value) else self.credentials(value)
            for name, value in pairs.items()
        }
