"""What `-d` and its kin put in a body, and `--url-query` in a query."""

from pathlib import Path
from urllib.parse import quote_plus

from scheduler.formats.curl.files import Files
from scheduler.formats.curl.options import Options
from scheduler.formats.shell_words import to_bytes, to_word
from scheduler.formats.text import MAX_LINE
from scheduler.model.spec import MAX_URL_LENGTH

DATA = ("data", "data-ascii", "data-binary", "data-raw", "data-urlencode", "json")
_UNCHANGED = ("data-binary", "json")


def large_file(options: Options, files: Files) -> Path | None:
    """The file that is the whole body, if it is too large to become a part of the job."""
    given = options.each(*DATA)
    if len(given) != 1 or given[0][0] not in _UNCHANGED or not given[0][1].startswith("@"):
        return None
    name = files.on_disk(given[0][1][1:])
    return files.reading.find(name) if name and files.reading.size(name) > MAX_LINE else None


def posted(options: Options, files: Files) -> bytes:
    body = bytearray()
    for place, (name, value) in enumerate(options.each(*DATA)):
        if place and name != "json":
            body += b"&"
        body += _piece(name, value, files)
        if place and len(body) > MAX_LINE:
            raise ValueError("a body in several pieces can be at most 32 MB")
    return bytes(body)


def url_query(options: Options, files: Files) -> str:
    pieces: list[str] = []
    size = 0
    for value in options.values("url-query"):
        pieces.append(value[1:] if value.startswith("+") else to_word(_urlencoded(value, files)))
        if (size := size + len(pieces[-1])) > MAX_URL_LENGTH:
            raise ValueError(f"the URL is longer than {MAX_URL_LENGTH:,} characters")
    return "&".join(pieces)


def _piece(option: str, value: str, files: Files) -> bytes:
    if option == "data-urlencode":
        return _urlencoded(value, files)
    if option == "data-raw" or not value.startswith("@"):
        return to_bytes(value)
    data = files.read(value[1:])
    if option in _UNCHANGED:
        return data
    # curl reads such a file as lines of text, each of which ends at a CR or a NUL too.
    return b"".join(line.split(b"\r")[0].split(b"\0")[0] for line in data.split(b"\n"))


def _urlencoded(value: str, files: Files) -> bytes:
    """`content`, `=content`, `name=content`, `@file` or `name@file`."""
    if "=" in value:
        name, _, text = value.partition("=")
        content = to_bytes(text)
    elif "@" in value:
        name, _, file = value.partition("@")
        if not (content := files.read(file)):
            return b""
    else:
        name, content = "", to_bytes(value)
    return to_bytes(f"{name}={quote_plus(content)}" if name else quote_plus(content))
