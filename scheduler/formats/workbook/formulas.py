"""Working out the formulas that build links.

A workbook saves a HYPERLINK formula's label but not its target, and a program that writes one often
saves neither. Text, references, `&` and a few functions are worked out; anything else is Unknown.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple, Protocol
from urllib.parse import quote

from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.utils.cell import column_index_from_string

from scheduler.formats.workbook.digits import general, stored_number
from scheduler.formats.workbook.number_formats import NumberFormat
from scheduler.formats.workbook.sheet import Formula

MAX_FORMULA = 8192  # Excel's limits
MAX_TEXT = 32_767
MAX_NESTING = 64
_REFERENCE = re.compile(r"(?:(.+)!)?(\$?)([A-Za-z]{1,3})(\$?)([0-9]{1,7})")
_OPERATORS = (("=", "<>", "<", ">", "<=", ">="), ("&",))  # loosest first


class Unknown(Exception):
    """A formula's value cannot be worked out here."""


class Link(NamedTuple):
    """What HYPERLINK gives."""

    target: str
    label: "Value"


Value = str | Decimal | bool | Link | None  # None is an empty cell.


class Context(Protocol):
    """The workbook around a formula. Each method may raise Unknown."""

    def value_at(self, sheet: str | None, row: int, column: int) -> Value: ...

    def value_of(self, name: str) -> Value: ...

    def count_step(self) -> None: ...


class _Node(NamedTuple):
    kind: str  # a function, an operator, or an operand's subtype
    text: str = ""
    arguments: tuple["_Node", ...] = ()


def as_text(value: Value) -> str:
    if isinstance(value, Link):
        return as_text(value.label)
    if isinstance(value, bool):
        return str(value).upper()
    return general(value) if isinstance(value, Decimal) else value or ""


def makes_link(formula: Formula) -> bool:
    text = formula.text.upper()
    return "HYPERLINK" in text and "HYPERLINK(" in "".join(text.split('"')[::2])


def work_out(formula: Formula, context: Context, saved: str | None = None) -> Value:
    """`saved` is the value that the workbook holds for it, which spares working out a label."""
    tree = _parse(formula.text)
    if saved is not None and tree.kind == "HYPERLINK" and len(tree.arguments) == 1:
        return Link(saved, saved)
    return _Evaluation(formula, context, saved).result(tree)


@lru_cache(256)
def _parse(text: str) -> _Node:
    try:
        if len(text) > MAX_FORMULA:
            raise Unknown
        tokens = [t for t in Tokenizer(f"={text.removeprefix('=')}").items if t.type != t.WSPACE]
        tokens = [Token("", Token.WSPACE), *reversed(tokens)]  # The space marks the end.
        tree = _expression(tokens, 0)
    except (TokenizerError, IndexError, AssertionError):
        raise Unknown from None
    if len(tokens) != 1:
        raise Unknown
    return tree


def _expression(tokens: list[Token], depth: int, level: int = 0) -> _Node:
    if level == len(_OPERATORS):
        node = _operand(tokens, depth)
        while tokens[-1].type == Token.OP_POST or tokens[-1].value in ("+", "-", "*", "/", "^"):
            if tokens.pop().type == Token.OP_IN:
                _operand(tokens, depth)
            node = _Node("arithmetic")  # Unknown, but it may be in a label that is not needed.
        return node
    operands, sign = [_expression(tokens, depth, level + 1)], ""
    while tokens[-1].value in _OPERATORS[level]:
        sign = tokens.pop().value
        operands.append(_expression(tokens, depth, level + 1))
    return _Node(sign, arguments=tuple(operands)) if sign else operands[0]


def _operand(tokens: list[Token], depth: int) -> _Node:
    if depth > MAX_NESTING:
        raise Unknown
    if tokens[-1].type == Token.SEP or tokens[-1].subtype == Token.CLOSE:
        return _Node("omitted")
    token = tokens.pop()
    if token.type == Token.OPERAND:
        return _Node(token.subtype.lower(), token.value)
    if token.type == Token.OP_PRE:
        operand = _operand(tokens, depth + 1)
        return operand if token.value == "+" else _Node("arithmetic")
    if token.subtype != Token.OPEN:
        raise Unknown
    arguments = [_expression(tokens, depth + 1)]
    while (after := tokens.pop()).type == Token.SEP:
        arguments.append(_expression(tokens, depth + 1))
    if after.subtype != Token.CLOSE:
        raise Unknown
    if token.type == Token.PAREN and len(arguments) == 1:
        return arguments[0]
    return _Node(token.value[:-1].upper().removeprefix("_XLFN."), arguments=tuple(arguments))


def _substitute(text: str, old: str, new: str) -> str:
    if old and text.count(old) * len(new) > MAX_TEXT:
        raise Unknown
    return text.replace(old, new) if old else text


# Each with its count of arguments, which are text.
_TEXT_FUNCTIONS: dict[tuple[str, int], Callable[..., str]] = {
    ("ENCODEURL", 1): lambda text: quote(text, safe="").replace("~", "%7E"),
    ("LOWER", 1): str.lower,
    ("UPPER", 1): str.upper,
    ("TRIM", 1): lambda text: " ".join(filter(None, text.split(" "))),
    ("SUBSTITUTE", 3): _substitute,
}


class _Evaluation:
    """One formula in one cell."""

    def __init__(self, formula: Formula, context: Context, saved: str | None) -> None:
        self._formula, self._context, self._saved = formula, context, saved

    def result(self, node: _Node) -> Value:
        """As `_value`, but a link stays one."""
        self._context.count_step()
        match node.kind, node.arguments:
            case "HYPERLINK", [target, *label] if len(label) <= 1:
                url = as_text(self._value(target))
                return Link(url, self._saved or (self._value(label[0]) if label else url))
            case "IF", [test, then, *otherwise] if len(otherwise) <= 1:
                passed = self._value(test)
                if isinstance(passed, str):
                    raise Unknown
                if passed:
                    return self.result(then)
                return self.result(otherwise[0]) if otherwise else False
            case "IFERROR" | "IFNA", [attempt, _]:  # An error in the attempt is Unknown.
                return self.result(attempt)
            case "range", _:
                return self._referenced(node.text)
        value = self._computed(node)
        if isinstance(value, str) and len(value) > MAX_TEXT:
            raise Unknown
        return value

    def _value(self, node: _Node) -> Value:
        value = self.result(node)
        while isinstance(value, Link):
            value = value.label
        return value

    def _computed(self, node: _Node) -> Value:
        match node.kind, [self._value(argument) for argument in node.arguments]:
            case "text", _:
                return node.text[1:-1].replace('""', '"')
            case "number", _:
                return stored_number(node.text)
            case "logical", _:
                return node.text == "TRUE"
            case "omitted", _:
                return None
            case "&" | "CONCATENATE" | "CONCAT", values:
                return "".join(map(as_text, values))
            case "=" | "<>", [left, right]:
                return _equal(left, right) == (node.kind == "=")
            case "ISBLANK", [value]:
                return value is None
            case "NOT", [bool(value)]:
                return not value
            case "TEXT", [Decimal() as value, str(code)] if (shape := NumberFormat(code)).supported:
                return shape.show(value)
            case name, values if function := _TEXT_FUNCTIONS.get((name, len(values))):
                return function(*map(as_text, values))
        raise Unknown

    def _referenced(self, text: str) -> Value:
        found = _REFERENCE.fullmatch(text)
        if found is None:
            return self._context.value_of(text)
        sheet, fixed_column, letters, fixed_row, digits = found.groups()
        if sheet and sheet.startswith("'"):
            sheet = sheet[1:-1].replace("''", "'")
        row = int(digits) + (0 if fixed_row else self._formula.down)
        column = column_index_from_string(letters) + (0 if fixed_column else self._formula.right)
        return self._context.value_at(sheet, row, column)


def _equal(left: Value, right: Value) -> bool:
    if left is None or right is None:
        return not left and not right
    return type(left) is type(right) and as_text(left).lower() == as_text(right).lower()
