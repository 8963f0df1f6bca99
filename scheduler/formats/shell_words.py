"""Splitting pasted bash or cmd text into commands and words. Nothing is expanded or run.

A browser quotes a copied request for one shell, and undoing that quoting gives the words that curl
would get. bash takes one pass, in which pieces that touch form a word. cmd takes two: the shell
removes its carets, and the program then splits at spaces and quotes.

In bash, a variable, pipe or redirection is refused, since as plain text it would send something
that the shell would not.
"""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from scheduler.formats.text import Unreadable

_BASH = re.compile(
    r"""(?P<gap>(?:[ \t]|\\[ \t]*\n)++)|(?P<end>[\n;]|&&?)|'(?P<single>[^']*+)'"""
    r"""|\$'(?P<ansi>(?:[^'\\]++|\\.)*+)'|"(?P<double>(?:[^"\\]++|\\.)*+)"|\\(?P<escaped>.)"""
    r"""|(?P<plain>[^ \t\n;&'"\\$`|<>]++|\$(?![\w{(']))""",
    re.DOTALL,
)
_ANSI = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|([0-7]{1,3})|(.))", re.DOTALL)
_ANSI_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))
_IN_DOUBLE = re.compile(r'\\([\\"$`\n])|(\$[A-Za-z_{(]|`)')
_CMD = re.compile(r'\^\n\n|\^\n|\^.|"(?:[^"\n]*+)"|[\n&]|[^\n&^"]++|.', re.DOTALL)
_CMD_WORD = re.compile(r'\\([\\"])|(""|")|(\s+)|([^\\"\s]++|\\)')
_NEVER_EXPANDED = "it uses a shell variable, pipe or redirection, and a job file expands nothing"


class Command(NamedTuple):
    """One command, with its quoting taken off. It has at least one word."""

    line: int  # where it begins
    words: list[str]


def bash_commands(text: str) -> Iterator[Command]:
    position, line, first_line = 0, 1, 1
    words: list[str] = []
    word: io.StringIO | None = None
    text += "\n\n"  # A backslash at the very end would take a single one.
    while position < len(text):
        if word is None and text[position] == "#":
            position = text.index("\n", position)
        match = _BASH.match(text, position)
        if match is None:
            quote = text[position] in "'\"" or text.startswith("$'", position)
            raise Unreadable("a quote is never closed" if quote else _NEVER_EXPANDED, line)
        kind = str(match.lastgroup)
        if kind in ("gap", "end"):
            if word is not None:
                words.append(word.getvalue())
            word = None
            if kind == "end" and words:
                yield Command(first_line, words)
                words = []
        else:
            if word is None and not words:
                first_line = line
            word = word or io.StringIO()
            word.write(_unquote(kind, match[kind], line))
        position, line = match.end(), line + match[0].count("\n")


def _unquote(kind: str, text: str, line: int) -> str:
    def in_double(match: re.Match[str]) -> str:
        if match[2]:
            raise Unreadable(_NEVER_EXPANDED, line)
        return match[1].strip("\n")

    def in_ansi(match: re.Match[str]) -> str:
        if match[4]:
            return _ANSI_LETTERS.get(match[4], match[0])
        return chr(int(match[3], 8) if match[3] else int(match[1] or match[2], 16))

    if kind == "double":
        return _IN_DOUBLE.sub(in_double, text)
    if kind == "ansi":
        halves = _ANSI.sub(in_ansi, text).encode("utf-16", "surrogatepass")
        return halves.decode("utf-16", "replace")
    return text


def cmd_commands(text: str) -> Iterator[Command]:
    """cmd takes off the carets, and then the program splits what is left."""
    line = first_line = 1
    parts: list[str] = []
    tokens = (match[0] for match in _CMD.finditer(text.rstrip("\n") + "\n"))
    for token in chain(tokens, "\n"):  # A caret at the very end has taken the last line break.
        if token in ("\n", "&"):
            if words := _cmd_words("".join(parts), first_line):
                yield Command(first_line, words)
            parts, first_line = [], line + (token == "\n")
        else:
            parts.append({"^\n\n": "\n", "^\n": ""}.get(token, token.removeprefix("^")))
        line += token.count("\n")


def _cmd_words(text: str, line: int) -> list[str]:
    words: list[list[str]] = []
    quoted, between = False, True
    for escaped, quote, space, plain in (match.groups() for match in _CMD_WORD.finditer(text)):
        if space and not quoted:
            between = True
            continue
        if between:
            words.append([])
            between = False
        if quote == '"':
            quoted = not quoted
        else:
            words[-1].append('"' * quoted if quote else escaped or space or plain)
    if quoted:
        raise Unreadable("a quote is never closed", line)
    return ["".join(word) for word in words]
