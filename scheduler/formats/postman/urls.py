"""A request's URL, put together and percent-encoded as Postman does."""

import re
import string
from typing import Any
from urllib.parse import quote

from scheduler.formats.cells import link_of
from scheduler.formats.escapes import as_text, in_url
from scheduler.formats.postman.schema import Url, active
from scheduler.formats.postman.variables import MARK, USE, Filler

_PARTS = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*+://)?([^/]*+)(.*)", re.DOTALL)
_PATH_VARIABLE = re.compile(r"(?<=/):([^/.]+)")
_IN_HOST = re.compile(r"[\w.:-]+")
_SAFE_IN_PATH = "".join(set(string.punctuation) - set('"<>`#?{}'))
_SAFE_IN_QUERY = "".join(set(string.punctuation) - set("\"#'<>"))


class Address:
    """A URL with its variables filled in. Its query can still change, for the sake of auth.

    Making one raises ValueError. One that has no host stays a path, for the base URL to complete.
    """

    def __init__(self, url: Url | str | None, filler: Filler, allow_empty: bool) -> None:
        self._filler = filler
        text = filler.fill(_written(url)).lstrip()
        if first := MARK.match(text):  # It begins with a cell, which is itself a URL.
            name, value = filler.cell(first)
            if not (start := as_text(link_of(value, name)).strip()):
                raise ValueError(f"its URL begins with {self._named(first)}, which is empty")
            text = start + text[first.end() :]
        if not text:
            raise ValueError("it has no URL")
        text, has_query, query = text.partition("#")[0].partition("?")
        self._query = query.split("&") if has_query else []
        parts = _PARTS.match(text.replace("\\", "/"))
        assert parts
        scheme, authority, self._path = parts.groups()
        login, at, host = authority.rpartition("@")
        self._origin = filler.finish(login, in_url) + at + filler.finish(host, _in_host)
        if authority or scheme:
            self._origin = (scheme or "http://") + self._origin
        for segment in self._path.split("/"):
            self._check(segment, allow_empty)

    def set_parameter(self, name: str, value: str) -> None:
        """Both are filled, and may hold marks."""
        self.remove_parameter(name)
        self._query.append(f"{_parameter(name, '&#=')}={_parameter(value, '&#')}")

    def remove_parameter(self, name: str) -> None:
        key = _parameter(name, "&#=")
        self._query = [pair for pair in self._query if pair.partition("=")[0] != key]

    def text(self, *, encode: bool) -> str:
        path = self._filler.finish(self._path, in_url) or "/"
        query = self._filler.finish("&".join(self._query), in_url)
        encoded = quote(path, _SAFE_IN_PATH), quote(query, _SAFE_IN_QUERY)
        if not encode and encoded != (path, query):
            raise ValueError(
                "its settings say not to encode the URL, which holds a space, a quote or another "
                "sign that cannot be sent unencoded"
            )
        return self._origin + encoded[0] + (f"?{encoded[1]}" if self._query else "")

    def _check(self, segment: str, allow_empty: bool) -> None:
        """A path with a step missing names something else, such as all users in place of one."""
        if segment.startswith(":") and segment[1:2].isalpha():
            raise ValueError(
                f"the path variable {self._filler.finish(segment)[:60]} has no value: give it one "
                "in the request's parameters, such as a {{variable}}"
            )
        finished = self._filler.finish(segment)
        for mark in MARK.finditer(segment):
            is_a_gap = self._filler.is_cell(mark) or not finished
            if is_a_gap and not allow_empty and not self._filler.put(mark, as_text).strip():
                raise ValueError(f"{self._named(mark)} is empty, which would change the URL's path")
        if MARK.search(segment) and finished in (".", ".."):
            raise ValueError("a cell of '.' or '..' would change the URL's path")

    def _named(self, mark: re.Match[str]) -> str:
        name = self._filler.cell(mark).name
        return f"the {name!r} cell" if self._filler.is_cell(mark) else f"{{{{{name}}}}}"


def spellings(value: str) -> list[str]:
    """A variable's value, and what it becomes in a path and in a query."""
    in_query = (quote(text, _SAFE_IN_QUERY) for text in (value, _parameter(value, "&#")))
    return list(dict.fromkeys([value, quote(value, _SAFE_IN_PATH), *in_query]))


def _in_host(value: Any) -> str:
    if not _IN_HOST.fullmatch(text := as_text(value)):
        raise ValueError(f"{text[:60]!r} cannot be a part of the URL's host")
    return text


def _written(url: Url | str | None) -> str:
    if not isinstance(url, Url):
        return url or ""
    values = {each.name or as_text(each.id): each.text for each in active(url.variable)}

    def with_values(path: str) -> str:
        return _PATH_VARIABLE.sub(lambda use: values.get(use[1]) or use[0], path)

    if not url.host and url.raw:
        start, mark, query = url.raw.partition("?")
        return with_values(start) + mark + query
    text = f"{url.protocol.removesuffix('://')}://" if url.protocol else ""
    if url.auth and (url.auth.user or url.auth.password):
        text += f"{url.auth.user or ''}:{url.auth.password or ''}@"
    text += ".".join(url.host) if isinstance(url.host, list) else url.host or ""
    text += f":{url.port}" if url.port else ""
    if isinstance(url.path, list):
        text += with_values("/" + "/".join(map(as_text, url.path)))
    elif url.path:
        text += with_values("/" + url.path.removeprefix("/"))
    pairs = [
        _parameter(each.name, "&#=")
        + ("" if each.value is None else f"={_parameter(each.text, '&#')}")
        for each in active(url.query)
    ]
    return f"{text}?{'&'.join(pairs)}" if pairs else text


def _parameter(text: str, reserved: str) -> str:
    """With the signs that would end it encoded, except in a variable's name."""
    table = str.maketrans({sign: quote(sign) for sign in reserved})
    parts = USE.split(text)
    return "".join(f"{{{{{p}}}}}" if n % 2 else p.translate(table) for n, p in enumerate(parts))
