"""Laying a number out over a format's digits: plain, scientific or as a fraction.

The work is in decimal. Excel keeps 15 digits and rounds halves away from zero, so it shows 1.005
as 1.01, where rounding the float gives 1.00.
"""

from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from scheduler.formats.workbook.format_codes import Token, Unsupported

_EXCEL = Context(prec=15, rounding=ROUND_HALF_UP)
_WIDE = Context(prec=4000, rounding=ROUND_HALF_UP)  # room for any float in any format
_PADDING = {"0": "0", "?": " ", "#": ""}


def stored_number(text: str) -> Decimal:
    """A long id that is stored digit by digit stays whole, though Excel would drop its end."""
    if text.removeprefix("-").isdecimal() and len(text) <= 21:
        return Decimal(int(text))
    value = _EXCEL.create_decimal_from_float(float(text))
    if not value.is_finite():
        raise OverflowError
    return _EXCEL.normalize(value) if value else Decimal(0)


def general(value: Decimal) -> str:
    """Also valid as JSON."""
    if -10 < value.adjusted() < 21:
        return f"{value:f}"
    mantissa, _, exponent = f"{value:E}".partition("E")
    return f"{mantissa}E{int(exponent):+03}"


def number_pattern(tokens: list[Token]) -> Callable[[Decimal], str]:
    kinds = [token.kind for token in tokens]
    if kinds == ["general"]:
        return general
    pattern: _Plain | _Scientific | _Fraction
    if "exponent" in kinds:
        pattern = _Scientific(tokens, kinds.index("exponent"))
    elif slash := _fraction_slash(kinds):
        pattern = _Fraction(tokens, slash)
    else:
        pattern = _Plain(tokens)
    scale = 2 * kinds.count("%")

    def show(value: Decimal) -> str:
        text, is_zero = pattern.show(value.copy_abs().scaleb(scale, _WIDE))
        return f"-{text}" if value < 0 and text and not is_zero else text

    return show


def _rounded(value: Decimal, places: int) -> Decimal:
    return _WIDE.quantize(value, Decimal((0, (1,), -places)))


def _places(tokens: list[Token]) -> int:
    return sum(token.kind == "digit" for token in tokens)


def _fill_leftwards(tokens: list[Token], digits: str, grouped: bool = False) -> str:
    """The first place takes the digits that are left over."""
    parts, places, written = [], _places(tokens), 0
    for kind, text in reversed(tokens):
        if kind != "digit":
            parts.append(text)
            continue
        places -= 1
        taken, digits = (digits[-1:], digits[:-1]) if places else (digits, "")
        for digit in reversed(taken or _PADDING[text]):
            if grouped and written and written % 3 == 0:
                parts.append(" " if digit == " " else ",")
            parts.append(digit)
            written += 1
    return "".join(reversed(parts))


def _fill_rightwards(tokens: list[Token], digits: str) -> str:
    rest = iter(digits)
    return "".join(next(rest, _PADDING[text]) if kind == "digit" else text for kind, text in tokens)


class _Plain:
    """Digits around a point. A comma between digits groups them; one after divides by 1,000."""

    def __init__(self, tokens: list[Token]) -> None:
        self.whole: list[Token] = []
        self._decimals: list[Token] = []
        self._grouped, self._scale = False, 0
        side, previous = self.whole, ""
        for index, token in enumerate(tokens):
            if token.kind == "," and previous in ("digit", "."):
                following = next((t.kind for t in tokens[index:] if t.kind != ","), "")
                if following != "digit":
                    self._scale -= 3
                elif side is self.whole:
                    self._grouped = True
                continue
            if token.kind == "." and not any(t.kind == "general" for t in tokens):
                side = self._decimals
            side.append(token)
            previous = token.kind
        if self._decimals and not _places(self.whole) and _places(self._decimals):
            self.whole.append(Token("digit", "#"))
        self.places = _places(self._decimals)
        self._has_digits = bool(_places(tokens))

    def show(self, value: Decimal) -> tuple[str, bool]:
        """The text, and whether its digits come to nothing."""
        if not self._has_digits:
            tokens = self.whole + self._decimals
            return "".join(general(value) if k == "general" else t for k, t in tokens), False
        value = _rounded(value.scaleb(self._scale, _WIDE), self.places)
        whole, _, decimals = f"{value:f}".partition(".")
        text = _fill_leftwards(self.whole, whole.lstrip("0"), self._grouped)
        return text + _fill_rightwards(self._decimals, decimals.rstrip("0")), not value


class _Scientific:
    """With several digits before the point, the exponent is a multiple of their count."""

    def __init__(self, tokens: list[Token], index: int) -> None:
        self._mantissa = _Plain(tokens[:index])
        self._letter, self._sign = tokens[index].text[0], tokens[index].text[1]
        self._exponent = tokens[index + 1 :]
        point = next((n for n, token in enumerate(tokens) if token.kind == "."), index)
        self._step = _places(tokens[: min(point, index)])

    def show(self, value: Decimal) -> tuple[str, bool]:
        exponent = self._exponent_for(value)
        rounded = _rounded(value.scaleb(-exponent, _WIDE), self._mantissa.places)
        exponent = self._exponent_for(rounded.scaleb(exponent, _WIDE))  # 9.99 may become 10.0.
        text, is_zero = self._mantissa.show(value.scaleb(-exponent, _WIDE))
        if not value:  # Zero fills every place before the point.
            whole = self._mantissa.whole
            text = (
                _fill_leftwards(whole, "0" * self._step) + text[len(_fill_leftwards(whole, "")) :]
            )
        sign = "-" if exponent < 0 else self._sign.strip("-")
        digits = _fill_leftwards(self._exponent, str(abs(exponent)))
        return text + self._letter + sign + digits, is_zero

    def _exponent_for(self, value: Decimal) -> int:
        if not value:
            return 0
        return value.adjusted() // self._step * self._step if self._step else value.adjusted() + 1


def _fraction_slash(kinds: list[str]) -> int | None:
    for index in range(1, len(kinds) - 1):
        if kinds[index - 1 : index + 1] == ["digit", "/"] and kinds[index + 1] in (
            "digit",
            "figure",
        ):
            return index
    return None


class _Fraction:
    """A numerator over a fixed denominator or one of so many digits, maybe after a whole part."""

    def __init__(self, tokens: list[Token], slash: int) -> None:
        start, end = slash, slash + 1
        while start and tokens[start - 1].kind == "digit":
            start -= 1
        while end < len(tokens) and tokens[end].kind in ("digit", "figure"):
            end += 1
        self._whole = [token for token in tokens[:start] if token.kind != ","]
        self._grouped = len(self._whole) < start
        self._numerator, self._denominator = tokens[start:slash], tokens[slash + 1 : end]
        self._suffix = "".join(token.text for token in tokens[end:])
        written = "".join(token.text for token in self._denominator)
        self._fixed = int(written) if written.isdecimal() else 0
        if not self._fixed and _places(self._denominator) < len(written):
            raise Unsupported

    def show(self, value: Decimal) -> tuple[str, bool]:
        if self._fixed:
            above, below = int(_rounded(_WIDE.multiply(value, self._fixed), 0)), self._fixed
        else:
            # From the binary value, whose error decides a case such as 63.7.
            above, below = _convergent(Fraction(float(value)), 10 ** len(self._denominator) - 1)
        is_mixed = bool(_places(self._whole))
        whole, rest = divmod(above, below) if is_mixed else (0, above)
        text = _fill_leftwards(self._whole, str(whole) if whole or not rest else "", self._grouped)
        fraction = f"{_fill_leftwards(self._numerator, str(rest))}/{self._below(str(below))}"
        if is_mixed and not rest and all(token.text != "0" for token in self._numerator):
            fraction = " " * len(fraction)
        return text + fraction + self._suffix, False  # Here Excel does show -0.

    def _below(self, digits: str) -> str:
        spare = "".join(_PADDING.get(t.text, "") for t in self._denominator[len(digits) :])
        return spare.replace(" ", "") + digits + spare.replace("0", "")


def _convergent(value: Fraction, largest: int) -> tuple[int, int]:
    """Excel takes the last step of the continued fraction that fits, though a nearer one may."""
    above, below, above_before, below_before = 1, 0, 0, 1
    dividend, divisor = value.numerator, value.denominator
    while divisor:
        term, remainder = divmod(dividend, divisor)
        if term * below + below_before > largest:
            break
        above, above_before = term * above + above_before, above
        below, below_before = term * below + below_before, below
        dividend, divisor = divisor, remainder
    return above, below
