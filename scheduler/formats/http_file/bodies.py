"""A request's body from its lines, some of which may stand for files."""

import os
import re
from pathlib import Path
from urllib.parse import quote

import msgspec

from scheduler.formats.captured import Reading
from scheduler.formats.http_file.variables import Variables
from scheduler.formats.text import MAX_LINE
from scheduler.model.spec import check_nesting

_FILE = re.compile(r"<(?P<filled>@(?P<encoding>\w+)?)?\s++(?P<name>.+)")
_PATH_LIKE = re.compile(r"\.{0,2}[/\\]|[A-Za-z]:[/\\]|[\w./\\-]+\.\w+$")
_OPERATION = re.compile(r"\s*+query\s++([^@{(\s]+)", re.IGNORECASE)
_UNSAFE = re.compile(r'[ "<>\\^`{|}]|%(?![0-9A-Fa-f]{2})')
_NOT_PRINTABLE = re.compile(r"[^ -~]+")
_ENCODINGS = {"utf16le": "utf-16-le", "ucs2": "utf-16-le", "binary": "latin-1"}  # Node's names


def url_escaped(text: str) -> str:
    """Escape the signs that a URL cannot hold, and leave what is escaped already."""
    return _UNSAFE.sub(lambda sign: quote(sign[0]), text)


class Bodies:
    """Makes the body of a request that has the content type `kind`."""

    def __init__(self, kind: str, variables: Variables, reading: Reading) -> None:
        self._kind = kind.partition(";")[0].strip().lower()
        self._variables, self._reading = variables, reading

    def plain(self, lines: list[str]) -> bytes | Path:
        files = [self._file_in(line, is_alone=len(lines) == 1) for line in lines]
        is_multipart = self._kind == "multipart/form-data"
        if len(files) == 1 and files[0] and not files[0]["filled"] and not is_multipart:
            return self._reading.body(files[0]["name"])
        ending = "\r\n" if is_multipart else "\n"
        if any(files):
            body = bytearray()
            for line, file in zip(lines, files, strict=True):
                body += (self._content(file) if file else line.encode()) + ending.encode()
                if len(body) > MAX_LINE:
                    raise ValueError("a body that has a file as a part can be at most 32 MB")
            return bytes(body if is_multipart else body[:-1])
        text = ending.join(lines)
        if self._kind == "application/x-www-form-urlencoded":
            text = url_escaped(text.replace("\n&", "&"))
            text = _NOT_PRINTABLE.sub(lambda signs: quote(signs[0]), text)
        elif self._kind == "application/x-ndjson" and lines:
            text += ending
        return text.encode()

    def graphql(self, lines: list[str]) -> bytes | Path:
        """The query, and after a blank line its variables."""
        start = next((n for n, line in enumerate(lines) if line.strip()), 0)
        end = next(
            (n for n, line in enumerate(lines) if n > start and not line.strip()), len(lines)
        )
        query, variables = self._text(lines[start:end]), self._text(lines[end + 1 :]) or "{}"
        payload: dict[str, str | msgspec.Raw] = {"query": query}
        if operation := _OPERATION.match(query):
            payload["operationName"] = operation[1]
        check_nesting(variables.encode())
        try:
            payload["variables"] = msgspec.Raw(msgspec.json.format(variables, indent=-1))
        except msgspec.DecodeError:
            raise ValueError(
                "what follows the first blank line of a GraphQL query must be its variables in JSON"
            ) from None
        return msgspec.json.encode(payload)

    def _text(self, lines: list[str]) -> str:
        body = Bodies("", self._variables, self._reading).plain(lines)
        if isinstance(body, Path):
            raise ValueError("a GraphQL request can be at most 32 MB")
        return _decoded(body, "utf-8", "a GraphQL file")

    def _file_in(self, line: str, is_alone: bool) -> re.Match[str] | None:
        """A line of text can begin with `< ` too. One that looks like a path must name a file."""
        if (file := _FILE.fullmatch(line.rstrip())) is None:
            return None
        if is_alone or file["filled"] or _PATH_LIKE.match(file["name"][:1000]):
            return file
        path = self._reading.origin.path
        return file if path and os.path.isfile(path.parent / file["name"]) else None

    def _content(self, file: re.Match[str]) -> bytes:
        data = self._reading.read(file["name"])
        if not file["filled"]:
            return data
        encoding = file["encoding"] or "utf-8"
        text = _decoded(data, _ENCODINGS.get(encoding.lower(), encoding), file["name"])
        return self._variables.fill(text).encode()


def _decoded(data: bytes, encoding: str, what: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise ValueError(f"there is no encoding named {encoding[:40]!r}") from None
    except UnicodeError:
        raise ValueError(f"{what} is not valid {encoding} text") from None
