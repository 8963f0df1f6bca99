"""The code of a number format, split into sections and their tokens."""

import re
from typing import NamedTuple

MAX_CODE = 255  # as in Excel
_TOKEN = re.compile(
    r"""
    "(?P<quoted>[^"]*)"? | \\(?P<escaped>.) | _(?P<space>.) | \*(?P<fill>.)
    | \[(?P<elapsed>h+|m+|s+)\] | \[(?P<bracket>[^\]]*)\]
    | (?P<general>general) | (?P<noon>am/pm|a/p) | (?P<exponent>e[-+])
    | (?P<date>y+|m+|d+|h+|s+|e+|g+|b+|a{3,}) | (?P<digit>[0\#?]) | (?P<sign>[;@%.,/])
    | (?P<other>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"(<=|>=|<>|<|>|=) *([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) *")


class Unsupported(Exception):
    """A format asks for a language, calendar or numerals that cannot be shown here."""


class Token(NamedTuple):
    """`kind` is "literal", a group's name in `_TOKEN`, or one of the signs @ % . , / itself."""

    kind: str
    text: str


class Section:
    """One of a format's parts between semicolons. Colours are dropped, as text has none."""

    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self.condition: tuple[str, float] | None = None
        self.locale = ""
        self.has_other_numerals = False

    def has(self, *kinds: str) -> bool:
        return any(token.kind in kinds for token in self.tokens)

    def is_date(self) -> bool:
        """Beside digits, as in `0.0 kg`, letters are only text. Digits of a second are no such."""
        shape = "".join(
            "0" if t.kind == "general" else t.text for t in self.tokens if t.kind != "literal"
        )
        has_digits = re.search("[0#?]", re.sub(r"(?<=[sS])\.0+|[1-9][0-9]*", "", shape))
        return self.has("date", "elapsed", "noon") and not has_digits

    def add(self, kind: str, text: str) -> None:
        if kind == "bracket":
            self._add_bracket(text)
        elif kind in ("quoted", "escaped", "space"):
            self.tokens.append(Token("literal", " " if kind == "space" else text))
        elif kind == "other":
            self.tokens.append(Token("figure" if text in "123456789" else "literal", text))
        elif kind != "fill":  # A fill is as wide as the column has room for.
            self.tokens.append(Token(text if kind == "sign" else kind, text))

    def _add_bracket(self, text: str) -> None:
        if text.startswith("$"):
            currency, _, locale = text[1:].partition("-")
            self.tokens.append(Token("literal", currency))
            self.locale = locale.lower() or self.locale
        elif condition := _CONDITION.fullmatch(text):
            self.condition = condition[1], float(condition[2])
        elif text.lower().startswith(("dbnum", "natnum")):
            self.has_other_numerals = True


def sections_of(code: str) -> list[Section]:
    sections = [Section()]
    for found in _TOKEN.finditer(code):
        kind = found.lastgroup or ""
        if found[0] == ";":
            sections.append(Section())
        else:
            sections[-1].add(kind, found[kind])
    return sections
