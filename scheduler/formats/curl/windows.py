"""Splitting text that was written for cmd or PowerShell into commands and words."""

import re
from collections.abc import Iterator
from itertools import chain

from scheduler.formats.shell_words import NEVER_CLOSED, NOT_EXPANDED, Command
from scheduler.formats.text import Unreadable

_CMD = re.compile(
    r'\^\n\n|\^\n|\^.|"[^"\n]*+"|\|\|?'
    r'|(?P<output>(?:(?<= )[12])?>>?(?:&\d| *+(?:"[^"\n]*+"|[^\s&|]++)))|[^\n&^"|> ]++|.',
    re.DOTALL,
)
_CMD_WORD = re.compile(r'(\\++)("?)|(""|")|(\s+)|([^\\"\s]++)')
_POWERSHELL = re.compile(
    r"""(?P<gap>(?:[ \t]|`[ \t]*\n)++)|(?P<end>[\n;]|&&|\|\|?)|(?P<comment>(?<!\S)\#.*+)"""
    r"""|(?P<output>(?<!\S)[12*]?>>?(?:&\d|[ ]*+[^\s;|]++))|'(?P<single>(?:[^']++|'')*+)'"""
    r"""|"(?P<double>(?:[^"`]++|""|`[\s\S])*+)"|(?P<plain>[^\s;|'"`$]++|`.|\$(?![\w{(]))"""
)
_IN_POWERSHELL = re.compile(r'`(.)|""|(\$[\w{(])', re.DOTALL)
_POWERSHELL_LETTERS = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True))


def cmd_commands(text: str) -> Iterator[Command]:
    """cmd takes off the carets, and then the program splits what is left."""
    line, command = 1, Command(1)
    parts: list[str] = []
    is_copied = '^"' in text
    tokens = ((match[0], match["output"]) for match in _CMD.finditer(text.rstrip("\n") + "\n"))
    # A caret at the very end has taken the last line break.
    for token, output in chain(tokens, [("\n", None)]):
        line += token.count("\n")
        if token in ("\n", "&", "|", "||"):
            command.words = _cmd_words("".join(parts), command.line, is_copied)
            if command.words:
                yield command
            parts, command = [], Command(line, follows=token if "|" in token else "")
        elif output:
            command.saves_output = True
        else:
            parts.append({"^\n\n": "\n", "^\n": ""}.get(token, token.removeprefix("^")))


def _cmd_words(text: str, line: int, is_copied: bool) -> list[str]:
    """A backslash is special only before a quote, but a browser's copy doubles every one."""
    words: list[list[str]] = []
    quoted, between = False, True
    for match in _CMD_WORD.finditer(text):
        slashes, after_slashes, quote, space, plain = match.groups()
        if space and not quoted:
            between = True
            continue
        if between:
            words.append([])
            between = False
        if after_slashes:
            pairs, odd = divmod(len(slashes), 2)
            words[-1].append("\\" * pairs + '"' * odd)
            quoted ^= not odd
        elif slashes:
            words[-1].append(slashes.replace("\\\\", "\\") if is_copied else slashes)
        elif quote == '"':
            quoted = not quoted
        else:
            words[-1].append('"' * quoted if quote else space or plain)
    if quoted:
        raise Unreadable(NEVER_CLOSED, line)
    return ["".join(word) for word in words]


def powershell_commands(text: str) -> Iterator[Command]:
    position, line, command = 0, 1, Command(1)
    pieces: list[str] = []
    text += "\n\n"
    while position < len(text):
        if (match := _POWERSHELL.match(text, position)) is None:
            raise Unreadable(NEVER_CLOSED if text[position] in "'\"" else NOT_EXPANDED, line)
        kind = str(match.lastgroup)
        if kind == "single":
            pieces.append(match[kind].replace("''", "'"))
        elif kind in ("double", "plain"):
            pieces.append(_unescaped(match[kind], line))
        elif pieces:
            command.words.append(_as_curl_gets("".join(pieces)))
            pieces = []
        command.saves_output |= kind == "output"
        position, line = match.end(), line + match[0].count("\n")
        if kind == "end":
            if command.words:
                yield command
            command = Command(line, follows=match[0] if "|" in match[0] else "")


def _unescaped(text: str, line: int) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[2]:
            raise Unreadable(NOT_EXPANDED, line)
        return _POWERSHELL_LETTERS.get(match[1], match[1]) if match[1] else '"'

    return _IN_POWERSHELL.sub(replace, text)


def _as_curl_gets(word: str) -> str:
    """Before 7.3, PowerShell passes on a quote only after a backslash, so people add one."""
    if word.count('"') != word.count('\\"'):
        return word
    return re.sub(r'(\\++)("?)', lambda m: m[1][: len(m[1]) // 2] + '"' if m[2] else m[0], word)
