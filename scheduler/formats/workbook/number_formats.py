"""Showing a value through a number format, as Excel does with US settings in a wide column.

The library for this on PyPI, `ssf`, would add about 50 MB to the program with Babel and the
calendars that it needs, and version 0.2.2 fails to start with Babel 2.19. openpyxl only tells dates
from numbers.
"""

import operator
from collections.abc import Callable
from decimal import Decimal

from scheduler.formats.workbook.dates import DatePattern, iso_date
from scheduler.formats.workbook.digits import general, number_pattern
from scheduler.formats.workbook.format_codes import MAX_CODE, Section, Unsupported, sections_of

_LONGEST_SHOWN = 2**16  # `@@@` repeats a text, which could be huge
_SYSTEM_DATE = "[$-F800]d"
_BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    5: "$#,##0_);($#,##0)",
    6: "$#,##0_);($#,##0)",
    7: "$#,##0.00_);($#,##0.00)",
    8: "$#,##0.00_);($#,##0.00)",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    37: "#,##0_);(#,##0)",
    38: "#,##0_);(#,##0)",
    39: "#,##0.00_);(#,##0.00)",
    40: "#,##0.00_);(#,##0.00)",
    41: '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)',
    42: '_($* #,##0_);_($* (#,##0);_($* "-"_);_(@_)',
    43: '_(* #,##0.00_);_(* (#,##0.00);_(* "-"??_);_(@_)',
    44: '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)',
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    49: "@",
    # The viewer's short dates, and those of East Asian and Thai editions.
    **dict.fromkeys([14, 22, *range(27, 37), *range(50, 59), *range(71, 82)], _SYSTEM_DATE),
}
_SYSTEM_LOCALES = ("f800", "f400", "x-sysdate", "x-systime")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}


class _Choice:
    """A section for numbers: which it is for, and how it shows them."""

    def __init__(self, section: Section, from_1904: bool) -> None:
        self.condition = section.condition
        self.is_date = section.is_date()
        self.is_signed = True
        self.is_supported = True
        self.show: Callable[[Decimal], str]
        try:
            if section.has_other_numerals:
                raise Unsupported
            if not self.is_date:
                self.show = number_pattern(section.tokens)
            elif section.locale in _SYSTEM_LOCALES:
                self.show = lambda value: iso_date(value, from_1904)
            else:
                self.show = DatePattern(section, from_1904).show
        except Unsupported:
            self.is_supported = False
            self.show = (lambda value: iso_date(value, from_1904)) if self.is_date else general

    def takes(self, value: Decimal) -> bool:
        if self.condition is None:
            return True
        return bool(_COMPARISONS[self.condition[0]](float(value), self.condition[1]))


class NumberFormat:
    """A format, from its code or its built-in number.

    One that is not `supported` shows numbers plainly, and dates in ISO form.
    """

    def __init__(self, code: str | int, from_1904: bool = False) -> None:
        self.code = _BUILT_IN.get(code, "General") if isinstance(code, int) else code or "General"
        sections = sections_of(self.code if len(self.code) <= MAX_CODE else "General")[:4]
        self._for_text = sections.pop() if len(sections) == 4 or sections[-1].has("@") else None
        self._choices = [_Choice(s, from_1904) for s in sections or sections_of("General")]
        _share_out(self._choices)
        self.is_date = any(choice.is_date for choice in self._choices)
        self.supported = len(self.code) <= MAX_CODE and all(c.is_supported for c in self._choices)

    def show(self, value: Decimal) -> str:
        """Raises OverflowError where Excel shows only ####, as for a date past the year 9999."""
        for choice in self._choices:
            if choice.takes(value):
                return choice.show(value if choice.is_signed else value.copy_abs())
        if len(self._choices) == 1:
            return general(value)
        raise OverflowError

    def show_text(self, text: str) -> str:
        if self._for_text is None or self.code == "@":
            return text
        tokens = self._for_text.tokens
        parts = [text if token.kind in ("@", "general") else token.text for token in tokens]
        return "".join(parts) if sum(map(len, parts)) <= _LONGEST_SHOWN else text


def _share_out(choices: list[_Choice]) -> None:
    """Give the sections their implied conditions. One for negative numbers alone has no minus."""
    first, *others = choices
    if others and first.condition is None:
        first.condition = (">", 0) if len(others) == 2 or others[0].condition else (">=", 0)
    if len(others) == 2 and others[0].condition is None:
        others[0].condition = "<", 0
    for choice in choices:
        if choice.condition:
            sign, limit = choice.condition
            is_negative = (sign == "<" and limit <= 0) or (sign in ("<=", "=") and limit < 0)
            choice.is_signed = not is_negative
    if len(others) == 1 and others[0].condition is None and first.condition:
        sign, limit = first.condition
        others[0].is_signed = not (sign in (">", ">=") and limit <= 0 and first.takes(Decimal(0)))
