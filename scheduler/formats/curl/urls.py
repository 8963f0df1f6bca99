"""The URL that curl requests, once it has added a query or an uploaded file's name."""

import re
from urllib.parse import quote

from scheduler.formats.curl.options import Options
from scheduler.formats.shell_words import to_bytes

_PARTS = re.compile(r"([^/?#]*//[^/?#]*)([^?#]*)(\?[^#]*)?(.*)", re.DOTALL)
_SCHEME = re.compile(r"[A-Za-z][\w+.-]*://")
_HOST_LIKE = re.compile(r"(?:[^/@]*@)?(?:localhost|\[|[\w-]+[.:][\w-])")
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_DOTS = re.compile(r"/\.\.?(?=/|$)")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_NOT_TEXT = re.compile("[\udc80-\udcff]+")


def check_urls(urls: list[str]) -> None:
    """curl takes any stray word for a host, and would send it the command's credentials."""
    if not urls:
        raise ValueError("this curl command has no URL")
    for url in urls if urls[1:] else ():
        if not (_SCHEME.match(url) or _HOST_LIKE.match(url)):
            raise ValueError(f"{url[:60]!r} is neither an option nor a URL: are quotes missing?")


def with_scheme(url: str, options: Options) -> str:
    return url if _SCHEME.match(url) else f"{options.last.get('proto-default', 'http')}://{url}"


def without_login(url: str) -> str:
    return re.sub(r"^([^/]*//)[^/?#]*@", r"\1", url)


def final_url(url: str, options: Options, added_query: str | None, uploaded: str | None) -> str:
    """`url` has its scheme."""
    if (parts := _PARTS.fullmatch(url)) is None:
        return url
    origin, path, query, fragment = parts.groups("")
    if "disallow-username-in-url" in options.last and "@" in origin:
        raise ValueError("its URL has a user's name, which --disallow-username-in-url forbids")
    if "path-as-is" in options.last:
        _refuse_dots(path, "--path-as-is")
    if path.endswith(("/.", "/..")):
        path += "/"  # It names a folder, also once the dots are resolved.
    if uploaded is not None and path[-1:] in ("", "/"):
        name = re.split(r"[/\\]", uploaded)[-1]
        path = _lower_escapes((path or "/") + quote(to_bytes(name), safe=""))
        query = _joined(query, None)
    if added_query is not None:
        query = _joined(query, _lower_escapes(added_query)).partition("#")[0]
    if (target := options.last.get("request-target")) is not None:
        if not target.startswith("/") or "#" in target:
            raise ValueError("curl's --request-target is supported only for a path and a query")
        path, mark, query = target.partition("?")
        query = mark + query
        _refuse_dots(path, "--request-target")
    path = _NOT_ASCII.sub(_escaped, path)
    return origin + path + _NOT_TEXT.sub(_escaped, query + fragment)


def _joined(query: str, more: str | None) -> str:
    """Where curl rewrites a URL, an empty query loses its question mark."""
    query = query.removeprefix("?")
    if more is not None:
        query += f"&{more}" if query and not query.endswith("&") else more
    return query and f"?{query}"


def _refuse_dots(path: str, option: str) -> None:
    if _DOTS.search(path):
        raise ValueError(f"curl's {option} is not supported for a path with . or .. in it")


def _lower_escapes(text: str) -> str:
    return _ESCAPE.sub(lambda escape: escape[0].lower(), text)


def _escaped(match: re.Match[str]) -> str:
    return quote(to_bytes(match[0])).lower()
