"""What a terminal would show of a program's output, once its cursor has stopped moving.

Only text, tabs, line feeds and colour codes are left. A line that is written again is replaced
whole, which is what progress bars mean by it.
"""

import re

_COLOUR = r"\x1b\[[0-9;]{0,60}m"
COLOUR_CODE = re.compile(_COLOUR)
_ERASED = "\r\0"  # stands for an empty line until the lines are settled
_TO_LINE_START = re.compile(r"\x1b\[[01]?G")
_ERASE_LINE = re.compile(r"\x1b\[[12]K|\r\x1b\[0?K")
_UP_OR_DOWN = re.compile(r"\x1b\[([0-9]{0,4})([ABEF])")
_OTHER_ESCAPE = re.compile(
    rf"(?!{_COLOUR})\x1b(?:"
    r"[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # a title, a link or another string
    r"|\[[0-?]*[ -/]*[@-~]?"  # It may have been cut short.
    r"|[ -/]*[0-~]?)"
)
_WRITTEN_OVER = re.compile(rf"^.*\r(?=(?:{_COLOUR})*+[^\r\n])", re.MULTILINE)
_HAS_BACKSPACE = re.compile(r"^.*\x08.*", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1a\x1c-\x1f\x7f-\x9f]")


def settled(output: str) -> str:
    text = _ERASE_LINE.sub(_ERASED, _TO_LINE_START.sub("\r", output))
    text = _OTHER_ESCAPE.sub("", _with_moves_made(text))
    text = _HAS_BACKSPACE.sub(_rubbed_out, _WRITTEN_OVER.sub("", text))
    return _CONTROL.sub("", text)


def plain(output: str) -> str:
    """Settled, and without its colours."""
    return COLOUR_CODE.sub("", settled(output))


def _with_moves_made(text: str) -> str:
    """What is written after a move up or down goes on that line, after a carriage return."""
    first, *rest = _UP_OR_DOWN.split(text)
    if not rest:
        return text
    lines = first.split("\n")
    row = len(lines) - 1
    for count, way, written in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        step = int(count or 1) * (-1 if way in "AF" else 1)
        row = min(max(row + step, 0), len(lines) - 1)
        for below, part in enumerate(written.split("\n")):
            if below and (row := row + 1) == len(lines):
                lines.append("")
            if part:
                lines[row] += f"\r{part}"
    return "\n".join(lines)


def _rubbed_out(line: re.Match[str]) -> str:
    kept: list[str] = []
    for character in line[0]:
        if character == "\b":
            del kept[-1:]
        else:
            kept.append(character)
    # Part of a colour code may have gone with them.
    return _OTHER_ESCAPE.sub("", "".join(kept))
