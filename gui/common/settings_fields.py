"""Settings as the text of a field, and back."""

import json
import re
import shlex
from decimal import Decimal
from typing import Any, NamedTuple

from gui.common.settings_pages import FIELDS
from scheduler.formats.template import split_command
from scheduler.model.json_fields import json_or_none

_NO_PROXY = "none"
_THOUSANDS = r"[1-9][0-9]{0,2}(?:,[0-9]{3})+"
_NUMBER = re.compile(
    rf"((?:{_THOUSANDS}|[0-9]{{1,30}})(?:\.[0-9]*)?(?:e-?[0-9]{{1,2}})?|\.[0-9]+)\s*([a-z%$]*)"
)
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6}
_BYTES = {"GB": 2**30, "MB": 2**20, "kB": 2**10}


class _Quantity(NamedTuple):
    """A kind of number: what each unit that may follow it is worth, and how to ask for it."""

    units: dict[str, int]
    wanted: str


_QUANTITIES = {
    "whole": _Quantity(_MULTIPLES, "a whole number, such as 8, 1,000 or 10k"),
    "percent": _Quantity({"": 1, "%": 1}, "a whole percentage, such as 50%"),
    "dollars": _Quantity(
        {"": 1, "k": 10**3, "$": 1, "usd": 1}, "an amount of dollars, such as $10 or $0.004"
    ),
    "bytes": _Quantity(
        dict.fromkeys(("", "b", "bytes"), 1)
        | {u[0].lower() + end: size for u, size in _BYTES.items() for end in ("", "b", "ib")},
        "a size, such as 500 kB or 64 MB",
    ),
}


def parse_field(name: str, text: str) -> Any:
    """None for an empty field. Raises ValueError, which says why in the user's words."""
    kind, text = FIELDS[name].kind, text.strip()
    if not text:
        return None
    match kind:
        case "whole" | "spread" | "percent" | "bytes" | "dollars":
            return _quantity(text, "whole" if kind == "spread" else kind)
        case "rates":  # A comma between digits is a thousands mark.
            _refuse_decimal_comma(text)
            return [part.strip() for part in re.split(r"(?<!\d),|,(?!\d)", text) if part.strip()]
        case "list":
            return [part.strip() for part in text.split(",") if part.strip()]
        case "wholes":
            parts = text.replace(",", " ").split()
            if not all(re.fullmatch(r"-?[0-9]{1,9}", part) for part in parts):
                raise ValueError(f"{text!r} is not a list of whole numbers, such as 200, 404")
            return list(map(int, parts))
        case "words":
            return split_command(text)
        case "pairs":
            return _pairs(text)
        case "json":
            return (json_or_none(f"[{text}]".encode(errors="replace")) or [text])[0]
        case "proxy" if text.lower() == _NO_PROXY:
            return ""
    return text


def show_field(name: str, value: Any) -> str:
    """The text that `parse_field` reads as this value."""
    if value is None:
        return ""
    match FIELDS[name].kind:
        case "pairs":
            return "\n".join(f"{key}: {text}" for key, text in value.items())
        case "words":
            return shlex.join(value)
        case "dollars":
            return f"${Decimal(str(value)).normalize():,f}"
        case "percent":
            return f"{value}%"
        case "bytes":
            exact = (f"{value // size} {unit}" for unit, size in _BYTES.items() if not value % size)
            return next(exact, f"{value:,} bytes")
        case "json" if not isinstance(value, str) or parse_field(name, value) != value:
            return json.dumps(value, ensure_ascii=False)
        case "proxy":
            return str(value or _NO_PROXY)
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _quantity(text: str, kind: str) -> int | float:
    _refuse_decimal_comma(text)
    units, wanted = _QUANTITIES[kind]
    bare = text.removeprefix("$").lstrip() if kind == "dollars" else text
    if bare.startswith("-"):
        raise ValueError(f"{text!r} is below zero")
    match = _NUMBER.fullmatch(bare.lower())
    if not match or match[2] not in units:
        raise ValueError(f"{text!r} is not {wanted}")
    amount = Decimal(match[1].replace(",", "")) * units[match[2]]
    if kind == "dollars":
        return float(amount)
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", bare):
        whole = bare.replace(".", "")
        raise ValueError(f"{text!r} could mean {amount.normalize():f} or {whole}: omit the point")
    if amount != int(amount) and not (kind == "bytes" and match[2]):
        raise ValueError(f"{text!r} is not {wanted}")
    return int(amount)


def _refuse_decimal_comma(text: str) -> None:
    for number in re.findall(r"[0-9]+(?:,[0-9]+)+", text):
        if not re.fullmatch(_THOUSANDS, number):
            raise ValueError(
                f"the comma in {number!r} is unclear: write a decimal with a point, as in 0.5, "
                "and thousands as in 1,000"
            )


def _pairs(text: str) -> dict[str, str]:
    """An error gives the line's number and not its text, which may be a key."""
    pairs = {}
    for number, line in enumerate(text.splitlines(), 1):
        key, colon, value = line.partition(":")
        if colon and key.strip():
            pairs[key.strip()] = value.strip()
        elif line.strip():
            raise ValueError(f"write line {number} as Name: value")
    return pairs
