"""Showing a count of days as a date, a time or a duration."""

import datetime
from decimal import ROUND_HALF_UP, Decimal

from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from scheduler.formats.workbook.date_names import names_in
from scheduler.formats.workbook.format_codes import Section, Token, Unsupported

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DAY = 86_400
_MOST_DAYS = 2_958_466


def iso_date(value: Decimal, from_1904: bool) -> str:
    moment = from_excel(float(value), MAC_EPOCH if from_1904 else WINDOWS_EPOCH)
    return str(moment).replace(" ", "T").removesuffix("T00:00:00")


class DatePattern:
    """A section that shows parts of a date or a time. Making one may raise Unsupported."""

    def __init__(self, section: Section, from_1904: bool) -> None:
        self._from_1904 = from_1904
        self._tokens = _resolved(section.tokens)
        self._places = max((len(t.text) for t in self._tokens if t.kind == "decimals"), default=0)
        self._twelve_hours = section.has("noon")
        self._has_day = any(token.kind in ("y", "month", "d") for token in self._tokens)
        # Only a duration, or a time of the 1904 system, can be negative.
        self._is_signed = not self._has_day and (from_1904 or section.has("elapsed"))
        named = any(kind in ("month", "d") and len(text) > 2 for kind, text in self._tokens)
        self._names = names_in(section.locale, needed=named)

    def show(self, value: Decimal) -> str:
        if abs(value) >= _MOST_DAYS:
            raise OverflowError
        sign = "-" if value < 0 and self._is_signed else ""
        ticks = (abs(value) if sign else value) * _DAY * 10**self._places
        seconds, decimals = divmod(int(ticks.to_integral_value(ROUND_HALF_UP)), 10**self._places)
        days, time = divmod(seconds, _DAY)
        year, month, day, weekday = self._date(days) if self._has_day else (0, 0, 0, 0)
        hour = time // 3600
        clock = {
            "h": (hour % 12 or 12) if self._twelve_hours else hour,
            "minute": time // 60 % 60,
            "s": time % 60,
            "month": month,
            "d": day,
        }
        parts = [sign]
        for kind, text in self._tokens:
            size = len(text)
            if kind == "y":
                text = f"{year:04}" if size > 2 else f"{year % 100:02}"
            elif kind == "month" and size > 2:
                name = (self._names.short_months if size == 3 else self._names.months)[month - 1]
                text = name[0] if size == 5 else name
            elif kind == "d" and size > 2:
                text = (self._names.short_days if size == 3 else self._names.days)[weekday]
            elif kind in clock:
                text = str(clock[kind]).zfill(min(size, 2))
            elif kind == "elapsed":
                text = str(seconds // _SECONDS[text[0].lower()]).zfill(size)
            elif kind == "decimals":
                text = "." + str(decimals).zfill(self._places)[:size]
            elif kind == "noon":
                text = (text.upper() if size == 5 else text).split("/")[hour >= 12]
            parts.append(text)
        return "".join(parts)

    def _date(self, days: int) -> tuple[int, int, int, int]:
        """The year, month, day and day of the week, from Monday."""
        date = (MAC_EPOCH if self._from_1904 else WINDOWS_EPOCH) + datetime.timedelta(days)
        if self._from_1904 or not 0 <= days <= 60:
            return date.year, date.month, date.day, date.weekday()
        # Excel's 1900 begins on 0 January, and has a 29 February.
        month, day = (1, days) if days <= 31 else (2, days - 31)
        return 1900, month, day, date.weekday()


def _resolved(tokens: list[Token]) -> list[Token]:
    """Tell the parts apart: `m` is minutes after hours or beside seconds, and otherwise a month."""
    units = [(n, t.text[0].lower()) for n, t in enumerate(tokens) if t.kind in ("date", "elapsed")]
    letters = ["", *(letter for _, letter in units), ""]
    kinds: dict[int, str] = {}
    for position, (index, letter) in enumerate(units, 1):
        if letter in "egba":  # an era, a Buddhist year or an Asian weekday
            raise Unsupported
        if letter == "m":
            by_time = letters[position - 1] == "h" or letters[position + 1] == "s"
            by_time |= letters[position - 1] == "s" and "minute" not in kinds.values()
            letter = "minute" if by_time and len(tokens[index].text) <= 2 else "month"
        kinds[index] = letter
    resolved: list[Token] = []
    for index, token in enumerate(tokens):
        last = resolved[-1] if resolved else token
        if token == ("digit", "0") and last.kind in (".", "decimals"):
            resolved[-1] = Token("decimals", (last.text.strip(".") + "0")[:3])
        else:
            resolved.append(Token(kinds[index], token.text) if token.kind == "date" else token)
    return resolved
