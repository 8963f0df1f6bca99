"""The values that go into a workbook's cells, and when a text may go in as a number."""

import contextlib
import re
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

from scheduler.formats.workbook.dates import iso_date
from scheduler.formats.workbook.digits import general, stored_number
from scheduler.formats.workbook.number_formats import NumberFormat

LONGEST_TEXT = 32_767  # in UTF-16 units
_CUT = " [cut: too long for Excel; export as JSON Lines or CSV for the whole text]"
_DIGITS_KEPT = 15
_LONGEST_WHOLE = 11  # Excel shows a longer number with an exponent, and it is likely an id.
_PLAIN = re.compile(r"(?!-0(?:\.0*)?$)-?(0|[1-9][0-9]*)(?:\.([0-9]+))?")
_CODE = re.compile(rf"0[0-9]+|[0-9]{{{_LONGEST_WHOLE + 1},}}")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.]{5,15})?")


class Formatted(NamedTuple):
    """A number or a date, with the code of its format or the number of a built-in one."""

    number: float
    format: str | int


Value = str | int | float | bool | Formatted | None
number_format = lru_cache(maxsize=1024)(NumberFormat)


class Cutter:
    """Cuts texts to what a cell can hold, and counts them."""

    def __init__(self) -> None:
        self._count = 0

    def __call__(self, text: str) -> str:
        if len(text) <= LONGEST_TEXT // 2 or len(units := text.encode("utf-16-le")) <= 65_534:
            return text
        self._count += 1
        return units[: 2 * (LONGEST_TEXT - len(_CUT))].decode("utf-16-le", "ignore") + _CUT

    def notes(self) -> list[str]:
        note = f"{self._count:,} cells were too long for Excel; each is cut and says so."
        return [note] if self._count else []


def is_code(text: str) -> bool:
    """Whether it is digits that a number would spoil, such as a ZIP code or a long id."""
    return _CODE.fullmatch(text) is not None


def lossless(text: str) -> Value:
    """A number if a cell would show that as this very text, and otherwise the text."""
    if not (match := _PLAIN.fullmatch(text)):
        return text
    whole, decimals = match[1], match[2] or ""
    if len(whole) > _LONGEST_WHOLE or len(whole + decimals) > _DIGITS_KEPT:
        return text
    return Formatted(float(text), f"0.{'0' * len(decimals)}") if decimals else int(text)


def number_for(text: str, code: str | int, from_1904: bool) -> float | None:
    """The number that a text means in a cell of this format: plain, or as the format shows it."""
    shape = number_format(code, from_1904)
    with contextlib.suppress(ValueError, ArithmeticError):
        if shape.is_date:
            if not _ISO_DATE.fullmatch(text):
                return None
            epoch = MAC_EPOCH if from_1904 else WINDOWS_EPOCH
            days = float(to_excel(datetime.fromisoformat(text), epoch))  # type: ignore[no-untyped-call]
            return days if days >= 1 else None
        digits = re.sub(r"[^0-9.]", "", text)
        if shape.code == "@" or len(digits.replace(".", "")) > _DIGITS_KEPT:
            return None
        if _PLAIN.fullmatch(text):
            return float(text)
        for each in (Decimal(digits), Decimal(digits) / 100):
            for number in (each, -each):
                if shape.show(number).strip() == text:
                    return float(number)
    return None


def reads_as(stored: str, code: str | int, from_1904: bool, text: str) -> bool:
    """Whether a job could have `text` from a cell that stores this number in this format."""
    shape = number_format(code, from_1904)
    with contextlib.suppress(ValueError, ArithmeticError):
        number = stored_number(stored)
        plain = iso_date(number, from_1904) if shape.is_date else general(number)
        return text == plain or text == shape.show(number).strip()
    return False
