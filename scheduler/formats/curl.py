"""A browser's "Copy as cURL", in its bash and cmd forms."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import quote

from scheduler.formats.captured import request_spec, split_header
from scheduler.formats.neighbours import read_neighbour
from scheduler.formats.shell_words import bash_commands, cmd_commands
from scheduler.formats.source import BadRow, Item, ParsedJob
from scheduler.formats.text import Text
from scheduler.model.errors import NeedsConsent
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import JobSpec

_SHORT = {"X": "request", "H": "header", "d": "data", "b": "cookie", "u": "user", "m": "max-time"}
_SHORT |= {"A": "user-agent", "e": "referer", "o": "output", "w": "write-out"}
_SHORT_FLAGS = {"G": "get", "I": "head", **dict.fromkeys("sSLivfgkNO#46", "silent")}
_HEADERS = {"cookie": "Cookie", "user-agent": "User-Agent", "referer": "Referer"}
_DATA = ("data", "data-raw", "data-binary", "data-ascii", "data-urlencode", "json")
_WITH_VALUE = {*_SHORT.values(), *_DATA, "url", "connect-timeout", "retry"}
_FLAGS = {"get", "head", "silent", "compressed", "location", "include", "verbose", "fail"}
_FLAGS |= {"globoff", "insecure", "show-error", "http1.1", "http2", "no-buffer", "path-as-is"}
_CMD_FORM = re.compile(r"""^[^\S\n]*+curl(\.exe | \^"| [^'\n]* \^$)""", re.MULTILINE)


def read_curl(text: Text, origin: Input, options: ReadOptions) -> Iterator[Item]:
    script = text.whole()
    is_cmd = _CMD_FORM.search(script)
    for line, words in (cmd_commands if is_cmd else bash_commands)(script):
        try:
            without_prompt = words[1:] if words[0] == "$" else words
            yield ParsedJob(line, _request(without_prompt, origin, options))
        except NeedsConsent:
            raise
        except ValueError as error:
            yield BadRow(line, str(error))


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    rest = words[::-1]
    while rest:
        word, value = rest.pop(), ""
        if word.startswith("--"):
            name = word[2:]
        elif word.startswith("-") and len(word) > 1:
            name = _SHORT.get(word[1]) or _SHORT_FLAGS.get(word[1], "")
            if name in _WITH_VALUE:
                value = word[2:]
            elif word[2:]:
                rest.append("-" + word[2:200])
        else:
            name, value = "url", word
        if name not in _WITH_VALUE | _FLAGS:
            raise ValueError(f"curl's option {word[:40]} is not supported")
        if name in _WITH_VALUE and not value and word.startswith("-"):
            if not rest:
                raise ValueError(f"{word} lacks its value")
            value = rest.pop()
        yield name, value


def _request(words: list[str], origin: Input, options: ReadOptions) -> JobSpec:
    if not words or words[0] not in ("curl", "curl.exe"):
        raise ValueError("this is not a curl command")
    urls: list[str] = []
    pairs: list[tuple[str, str]] = []
    data: list[bytes] = []
    given = {}
    for name, value in _options(words[1:]):
        given[name] = value
        if name == "url":
            urls.append(re.sub(r"\\([\[\]{}])", r"\1", value))
        elif name == "header":
            empty = value.endswith(";") and ":" not in value
            pairs.append((value[:-1], "") if empty else split_header(value))
        elif name in _HEADERS:
            pairs.append((_HEADERS[name], value))
        elif name == "user":
            pairs.append(("Authorization", f"Basic {base64.b64encode(value.encode()).decode()}"))
        elif name in _DATA:
            data.append(_data(name, value, origin, options))
    if len(urls) != 1:
        raise ValueError(f"a curl command needs one URL, and this one has {len(urls)}")
    url, body = urls[0] if "://" in urls[0] else f"http://{urls[0]}", b"&".join(data)
    if "get" in given and data:
        url, body, data = url + ("&" if "?" in url else "?") + body.decode(), b"", []
    if data and all(name.lower() != "content-type" for name, _ in pairs):
        kind = "json" if "json" in given else "x-www-form-urlencoded"
        pairs.append(("Content-Type", f"application/{kind}"))
    usual = "HEAD" if "head" in given else "POST" if data else "GET"
    spec = request_spec(given.get("request", usual), url, pairs, body)
    spec.timeout = given.get("max-time")
    return spec


def _data(option: str, value: str, origin: Input, options: ReadOptions) -> bytes:
    if option == "data-urlencode":
        name, equals, content = value.partition("=")
        if not equals:
            name, content = "", value
        encoded = quote(content, safe="")
        return (f"{name}={encoded}" if name else encoded).encode()
    if option == "data-raw" or not value.startswith("@"):
        return value.encode()
    data = read_neighbour(origin, value[1:], options)
    return data if option in ("data-binary", "json") else re.sub(rb"[\r\n]", b"", data)
