"""curl's lists and ranges in a URL or a file's name: `{a,b}`, `[1-100:5]` and `[a-z]`."""

import re
from collections.abc import Callable, Iterator
from itertools import product

MOST_URLS = 1_000_000

_PIECE = re.compile(
    r"(?P<plain>[^\\\[\]{}]++|\[\]|\[[0-9a-fA-F.]*+:[0-9a-fA-F.]*+:[\w.:%]*+\])"
    r"|\\(?P<escaped>[\[\]{}])|\\|\{(?P<list>(?:[^\\\[\]{}]++|\\.)++)\}"
    r"|\[(?P<range>\d{1,18}-\d{1,18}|[a-z]-[a-z]|[A-Z]-[A-Z])(?::(?P<step>\d{1,18}))?\]",
    re.ASCII,
)
_ITEM = re.compile(r"((?:[^\\,]++|\\.)*+),")


class _NoPattern(Exception):
    """Brackets that curl would refuse."""


def expanded(pattern: str, note: Callable[[str], None]) -> Iterator[str]:
    """Raises ValueError at once if there would be too many."""
    choices: list[list[str]] = []
    position, count = 0, 1
    try:
        while position < len(pattern):
            if (piece := _PIECE.match(pattern, position)) is None:
                raise _NoPattern
            choices.append(_choices(piece, MOST_URLS // count))
            position, count = piece.end(), count * len(choices[-1])
            if piece["list"] and len(choices[-1]) == 1:
                note("As in curl, the braces of a {list} in a URL are not sent. -g keeps them.")
            elif piece["list"]:
                note("As in curl, {a,b} in a URL makes a request for each. -g sends it as it is.")
    except _NoPattern:
        note("Brackets in a URL that form no list or range are sent as they are, as with -g.")
        return iter([re.sub(r"\\([\[\]{}])", r"\1", pattern)])
    return map("".join, product(*choices))


def _choices(piece: re.Match[str], most: int) -> list[str]:
    if not (piece["list"] or piece["range"]):
        return [piece["escaped"] or piece[0]]
    if piece["list"]:
        items = _ITEM.findall(piece["list"] + ",")
        _check_count(len(items), most)
        return [re.sub(r"\\(.)", r"\1", item) for item in items]
    first, last = piece["range"].split("-")
    start, end = (int(first), int(last)) if first.isdigit() else (ord(first), ord(last))
    step = int(piece["step"] or 1)
    if end < start or not 1 <= step <= max(end - start, 1):
        raise _NoPattern
    numbers = range(start, end + 1, step)
    _check_count(len(numbers), most)
    width = len(first) if first.startswith("0") else 0
    return [str(n).zfill(width) if first.isdigit() else chr(n) for n in numbers]


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise ValueError(f"its lists and ranges stand for more than {MOST_URLS:,} URLs")
