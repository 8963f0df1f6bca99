"""Splitting pasted bash text into commands and words. Nothing is run.

A browser quotes a copied request for one shell, and undoing that quoting gives the words that curl
would get. Pieces that touch form a word. A word is bytes to the shell, so one that is not UTF-8 is
held with surrogate escapes, which `to_bytes` undoes.

A variable or a command's output is refused, since as plain text it would send something that the
shell would not.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

from scheduler.formats.text import Unreadable

NOT_EXPANDED = (
    "it uses a shell variable or a command's output, and a job file expands nothing: "
    "write the value in its place"
)
NEVER_CLOSED = "a quote is never closed"
_MOST_WORDS = 100_000  # that one word's braces can stand for

# Spaces after the backslash that continues a line are forgiven, since pasting adds them.
_BASH = re.compile(
    r"""(?P<joined>\\\n)|(?P<gap>(?:[ \t]|(?<=[ \t])\\[ \t]++\n|\\[ \t]++\n(?=[ \t-]))++)"""
    r"""|(?P<redirect><<<|<<-?|<(?!\()|&>>?|>[>&|]?(?!\())|(?P<end>[\n;]|&&?|\|[|&]?)"""
    r"""|'(?P<single>[^']*+)'|\$'(?P<ansi>(?:[^'\\]++|\\.)*+)'"""
    r"""|\$?"(?P<double>(?:[^"\\]++|\\.)*+)"|\\(?P<escaped>.)"""
    r"""|(?P<variable>\$[A-Za-z_]\w*+|\$\{\w++\})"""
    r"""|(?P<plain>[^ \t\n;&'"\\$`|<>]++|\$(?![\w{(\['"@*#?$!-]))""",
    re.DOTALL | re.ASCII,
)
_ANSI = re.compile(
    r"\\(?:x(?P<hex>[0-9a-fA-F]{1,2})|(?P<octal>[0-7]{1,3})|c(?P<control>[?-~])"
    r"|(?P<point>u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})|(?P<letter>.))",
    re.DOTALL,
)
_ANSI_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
# Docs write these for the reader to replace, and the shell would drop the rest of the word.
_PLACEHOLDER = re.compile(r"(?P<plain><[\w.:-][\w .:-]{0,60}+(?<! )>)")
_CUTS_A_WORD = re.compile(r"[&;<>](?![\s&<>]|curl\s)")
_VARIABLE = re.compile(r"\$\{?\w+\}?")
_HALVES = re.compile(r"\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
_EXPANSION = r"(\$[A-Za-z0-9_{(\[@*#?$!-]|`)"
_IN_DOUBLE = re.compile(r'\\([\\"$`\n])|' + _EXPANSION)
_IN_DOCUMENT = re.compile(r"\\([\\$`\n])|" + _EXPANSION)
_BRACES = re.compile(r"\{(?:(\d{1,9})\.\.(\d{1,9})|[^{},]*+,[^{}]*+)\}")
_OTHER_BRACES = re.compile(r"\{(?>[^{}]*?(?:,|\.\.))[^{}]*+\}")  # nested, or a rarer sequence

_Pieces = list[tuple[str, bool]]  # of a word: each one's text, and whether it was quoted


@dataclass(slots=True)
class Command:
    """One command, with its quoting and redirections taken off. It has at least one word."""

    line: int  # where it begins
    words: list[str] = field(default_factory=list)
    follows: str = ""  # the `|` or `||` that joins it to the command before
    input_text: str | None = None  # a here-document
    input_file: str | None = None
    saves_output: bool = False
    is_cut_at_nul: bool = False
    fault: str = ""  # why it must not be sent


def to_bytes(word: str) -> bytes:
    return word.encode(errors="surrogateescape")


def to_word(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def bash_commands(text: str) -> Iterator[Command]:
    return _Bash(text).commands()


class _Bash:
    """One pass over a script. A line's commands wait for its here-documents, which follow it."""

    def __init__(self, text: str) -> None:
        self._text = text + "\n\n"  # A backslash at the very end would take a single one.
        self._position, self._line = 0, 1
        self._command = Command(1)
        self._pieces: _Pieces = []
        self._redirect = ""  # the operator that the next word belongs to
        self._documents: list[tuple[Command, str, _Pieces]] = []

    def commands(self) -> Iterator[Command]:
        ended: list[Command] = []
        while self._position < len(self._text):
            match = self._next_token()
            kind, command = str(match.lastgroup), self._command
            if kind in ("redirect", "end"):
                command.fault = command.fault or self._slip_at(match.start())
            if kind == "redirect":
                self._begin_redirect(match[0])
            elif kind in ("gap", "end"):
                self._end_word()
            elif kind != "joined":
                if not (self._pieces or command.words):
                    command.line = self._line
                self._pieces.append((self._unquoted(kind, match[kind]), kind != "plain"))
            if kind == "end" and self._redirect:
                raise Unreadable(f"nothing follows its {self._redirect}", self._line)
            self._position, self._line = match.end(), self._line + match[0].count("\n")
            if kind == "end" and command.words:
                ended.append(command)
                follows = {"|": "|", "|&": "|", "||": "||"}.get(match[0], "")
                self._command = Command(self._line, follows=follows)
            if match[0] == "\n":
                self._read_documents()
                yield from ended
                ended = []

    def _next_token(self) -> re.Match[str]:
        text = self._text
        if not self._pieces and text[self._position] == "#":
            self._position = text.index("\n", self._position)
        if placeholder := _PLACEHOLDER.match(text, self._position):
            self._command.fault = f"write a value in place of {placeholder[0]}"
            return placeholder
        if match := _BASH.match(text, self._position):
            return match
        is_quote = text.startswith(("'", '"', "$'", '$"'), self._position)
        raise Unreadable(NEVER_CLOSED if is_quote else NOT_EXPANDED, self._line)

    def _slip_at(self, position: int) -> str:
        """For a sign in the middle of an address, where the shell would cut it short."""
        sign = self._text[position]
        cuts = _CUTS_A_WORD.match(self._text, position)
        text, is_quoted = self._pieces[-1] if self._pieces else ("", True)
        if cuts and not is_quoted and ("?" in text or "/" in text):
            return f"the shell would cut it short at its {sign}: put that word in quotes"
        return ""

    def _begin_redirect(self, operator: str) -> None:
        if self._pieces in ([("0", False)], [("1", False)], [("2", False)]) and not self._redirect:
            self._pieces = []  # It numbers the stream.
        self._end_word()
        self._redirect = operator

    def _end_word(self) -> None:
        if not self._pieces:
            return
        pieces, redirect, command = self._pieces, self._redirect, self._command
        self._pieces, self._redirect = [], ""
        word = "".join(text for text, _ in pieces)
        if not redirect:
            words = _with_braces_expanded(word, pieces, self._line) if "{" in word else [word]
            # Bytes that were escaped one by one may together be a letter.
            command.words += (each if each.isascii() else to_word(to_bytes(each)) for each in words)
        elif redirect == "<<<":
            command.input_text = word + "\n"
        elif redirect.startswith("<<"):
            self._documents.append((command, redirect, pieces))
        elif redirect == "<":
            command.input_file = word
        else:
            command.saves_output = True

    def _read_documents(self) -> None:
        for command, operator, pieces in self._documents:
            last, lines = "".join(text for text, _ in pieces), []
            while True:
                if (end := self._text.find("\n", self._position)) < 0:
                    raise Unreadable(f"no line of {last[:40]!r} ends its text", command.line)
                line = self._text[self._position : end]
                line = line.lstrip("\t") if operator == "<<-" else line
                self._position, self._line = end + 1, self._line + 1
                if line == last:
                    break
                lines.append(line + "\n")
            command.input_text = "".join(lines)
            if not any(is_quoted for _, is_quoted in pieces):
                command.input_text = _unescaped(_IN_DOCUMENT, command.input_text, command)
        self._documents = []

    def _unquoted(self, kind: str, text: str) -> str:
        if kind == "variable":
            self._command.fault = _not_expanded(text)
        if kind == "double":
            return _unescaped(_IN_DOUBLE, text, self._command)
        if kind == "ansi":
            text, nul, _ = _ANSI.sub(_ansi_escape, _HALVES.sub(_joined, text)).partition("\0")
            self._command.is_cut_at_nul |= bool(nul)
        return text


def _not_expanded(variable: str) -> str:
    return (
        f"it uses the shell variable {variable[:60]}, and a job file expands nothing: write its "
        "value, or for a key, leave that header out and give it to the run"
    )


def _unescaped(escapes: re.Pattern[str], text: str, command: Command) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[2]:
            variable = _VARIABLE.match(text, match.start())
            if variable is None:  # A command inside it can have quotes of its own.
                raise Unreadable(NOT_EXPANDED, command.line)
            command.fault = _not_expanded(variable[0])
            return match[0]
        return match[1].strip("\n")

    return escapes.sub(replace, text)


def _joined(halves: re.Match[str]) -> str:
    """Browsers write an emoji as its two halves in UTF-16, which bash would garble."""
    return bytes.fromhex(halves[1] + halves[2]).decode("utf-16-be") if halves[1] else halves[0]


def _ansi_escape(match: re.Match[str]) -> str:
    if letter := match["letter"]:
        return _ANSI_LETTERS.get(letter, match[0])
    if control := match["control"]:
        return chr(ord(control.upper()) ^ 0x40)
    if point := match["point"]:
        number = int(point[1:], 16)
        return to_word(chr(number if number < 0x110000 else 0xFFFD).encode(errors="surrogatepass"))
    return to_word(bytes([int(match["hex"], 16) if match["hex"] else int(match["octal"], 8) % 256]))


def _with_braces_expanded(word: str, pieces: _Pieces, line: int) -> list[str]:
    """`{a,b}` and `{1..9}` outside quotes."""
    bare = "".join("_" * len(text) if is_quoted else text for text, is_quoted in pieces)
    choices: list[Sequence[str]] = []
    position = 0
    for match in _BRACES.finditer(bare):
        choices += [[word[position : match.start()]], _choices(word, match)]
        position = match.end()
        if prod(map(len, choices)) > _MOST_WORDS:
            raise Unreadable(f"its braces stand for more than {_MOST_WORDS:,} words", line)
    if _OTHER_BRACES.search(_BRACES.sub("", bare)):
        raise Unreadable("the shell would take its braces apart: put them in quotes", line)
    return ["".join(parts) + word[position:] for parts in product(*choices)]


def _choices(word: str, braces: re.Match[str]) -> list[str]:
    if not braces[1]:
        found, start = [], braces.start() + 1
        for bare in braces[0][1:-1].split(","):
            found.append(word[start : start + len(bare)])
            start += len(bare) + 1
        return found
    ends = braces[1], braces[2]
    first, last = map(int, ends)
    width = max(map(len, ends)) if any(re.match(r"0\d", end) for end in ends) else 0
    step = 1 if first <= last else -1
    return [str(n).zfill(width) for n in range(first, last + step, step)[: _MOST_WORDS + 1]]
