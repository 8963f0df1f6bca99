"""The cookies that one job gathers along its redirects.

The jar is the standard library's, with its rules brought up to those of curl and browsers. A value
goes back as the very bytes that came.
"""

import contextlib
import re
from email.message import Message
from email.utils import format_datetime, parsedate_to_datetime
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request

import httpx

# It has a character for every byte. In Latin-1 the second byte of "à" would be stripped as a space.
_BYTES = "cp437"
_SECONDS = re.compile(r"-?[0-9]{1,30}")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Cookies:
    """Those of `before`, and those that `response` sets. It does not change afterwards."""

    def __init__(self, before: "Cookies | None", response: httpx.Response) -> None:
        self._jar = CookieJar(_Policy(strict_domain=True))
        for cookie in before._jar if before else ():
            self._jar.set_cookie(cookie)
        lines = Message()
        for name, value in response.headers.raw:
            if name.lower() == b"set-cookie":
                lines.set_raw(
                    "Set-Cookie", _tidied(value.decode(_BYTES), response.request.url.host)
                )
        reply: Any = SimpleNamespace(info=lambda: lines)
        self._jar.extract_cookies(reply, _as_urllibs(response.request))

    def values(self) -> list[bytes]:
        return [cookie.value.encode(_BYTES) for cookie in self._jar if cookie.value]

    def header_for(self, request: httpx.Request, own: bytes) -> bytes:
        """`own` is the job's own `Cookie` header. What a server has set since replaces it."""
        target = _as_urllibs(request)
        self._jar.add_cookie_header(target)
        header = target.get_header("Cookie", "").encode(_BYTES)
        if not header:
            return own
        given = header.split(b"; ")
        renewed = {pair.partition(b"=")[0] for pair in given}
        pairs = (pair.strip() for pair in own.split(b";"))
        kept = [pair for pair in pairs if pair and pair.partition(b"=")[0] not in renewed]
        return b"; ".join(kept + given)


def _tidied(line: str, host: str) -> str:
    """Without the attributes that browsers pass over. For some the jar would refuse the cookie."""
    pair, *attributes = line.replace("\t", " ").split(";")
    kept = [pair]
    for attribute in attributes:
        name, _, value = attribute.partition("=")
        name, value = name.strip().lower(), value.strip(' "')
        if name == "expires":
            with contextlib.suppress(ValueError, OverflowError):  # The jar reads fewer forms.
                kept.append(f"expires={format_datetime(parsedate_to_datetime(value))}")
        elif name == "domain" and value == host and host.replace(".", "").isdigit():
            continue  # Nothing is below an address, so it is the same cookie as one with no domain.
        elif name == "path" and value.startswith("/"):
            kept.append(f"path={value.rstrip('/') or '/'}")
        elif (
            name == "secure"
            or (name == "domain" and value)
            or (name == "max-age" and _SECONDS.fullmatch(value))
        ):
            kept.append(f"{name}={value}" if name != "secure" else name)
    return "; ".join(kept)


def _as_urllibs(request: httpx.Request) -> Request:
    return Request(str(request.url))


def _host_of(request: Request) -> str:
    return urlsplit(request.full_url).hostname or ""


class _Policy(DefaultCookiePolicy):
    def return_ok_domain(self, cookie: Cookie, request: Request) -> bool:
        """One that names no domain is for its own host, and not for those below it."""
        host = _host_of(request)
        if cookie.domain_specified:
            return f".{host}".endswith(cookie.domain)
        return cookie.domain.strip("[]") in (host, f"{host}.local", f"{host}].local")

    def return_ok_secure(self, cookie: Cookie, request: Request) -> bool:
        return not cookie.secure or request.type == "https" or _host_of(request) in _LOOPBACK
