"""The cookies that curl takes from the files that `-b` names, and which of them a URL gets.

`http.cookiejar` reads only files with a heading, and orders and matches cookies in its own way.
"""

import ipaddress
import time
from typing import NamedTuple
from urllib.parse import urlsplit

from scheduler.formats.curl.files import Files
from scheduler.formats.curl.options import Options
from scheduler.formats.shell_words import to_word
from scheduler.model.errors import NeedsConsent
from scheduler.providers.delays import timestamp

_MOST_SENT = 150
_SAFE_HOSTS = ("localhost", "127.0.0.1", "::1")  # They get secure cookies without TLS.


class _Cookie(NamedTuple):
    name: str
    value: str
    domain: str  # One without a domain goes only to a host that is given by its address.
    for_subdomains: bool
    path: str
    is_secure: bool
    expires: float  # 0 for a session's cookie


class Jar:
    """The cookies of one command's files."""

    def __init__(self, options: Options, files: Files) -> None:
        found: dict[tuple[str, str, bool, str], _Cookie] = {}
        for name in options.values("cookie"):
            for line in _lines(name, files) if name and "=" not in name else ():
                cookie = _parsed(line)
                if cookie and (cookie.expires or "junk-session-cookies" not in options.last):
                    key = cookie.name, cookie.domain, cookie.for_subdomains, cookie.path.rstrip("/")
                    found[key] = cookie
        now = time.time()
        live = [each for each in reversed(found.values()) if not 0 < each.expires < now]
        self._cookies = sorted(live, key=lambda c: (-len(c.path), -len(c.domain), -len(c.name)))

    def pairs_for(self, url: str, host_header: str | None) -> list[str]:
        if not self._cookies:
            return []
        try:
            parts = urlsplit(url)
            host = (urlsplit(f"//{host_header}") if host_header else parts).hostname or ""
        except ValueError:  # The job's own checks say what is wrong with it.
            return []
        is_safe = parts.scheme == "https" or host in _SAFE_HOSTS
        return [
            f"{cookie.name}={cookie.value}"
            for cookie in self._cookies
            if (is_safe or not cookie.is_secure)
            and _is_for_host(cookie, host)
            and f"{parts.path}/".startswith(cookie.path.removesuffix("/") + "/")
        ][:_MOST_SENT]


def _lines(name: str, files: Files) -> list[str]:
    try:
        if on_disk := files.on_disk(name):
            files.reading.size(on_disk)
    except NeedsConsent:
        raise
    except ValueError:
        files.reading.note("A cookie file that -b names is missing. As in curl, it adds no cookie.")
        return []
    return to_word(files.read(name)).replace("\r", "").split("\n")


def _is_for_host(cookie: _Cookie, host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host == cookie.domain or (
            cookie.for_subdomains and host.endswith(f".{cookie.domain}")
        )
    return cookie.domain in ("", host)


def _parsed(line: str) -> _Cookie | None:
    if line[:11].lower() == "set-cookie:":
        return _from_header(line[11:])
    fields = line.lstrip().removeprefix("#HttpOnly_").split("\t")
    if fields[0].startswith("#") or len(fields) not in (6, 7) or not fields[4].isdecimal():
        return None
    domain, subdomains, path, secure, expires, name, value = [*fields, ""][:7]
    domain, for_subdomains = domain.removeprefix(".").lower(), subdomains.upper() == "TRUE"
    return _Cookie(
        name, value, domain, for_subdomains, path, secure.upper() == "TRUE", float(expires)
    )


def _from_header(header: str) -> _Cookie | None:
    """As `curl -D` saves them."""
    (name, equals, value), *others = (piece.strip().partition("=") for piece in header.split(";"))
    if not (name and equals):
        return None
    fields = {key.strip().lower(): text.strip() for key, _, text in others}
    expires = 0.0
    if (age := fields.get("max-age", "")).removeprefix("-").isdecimal():
        expires = time.time() + float(age) if float(age) > 0 else 1
    elif (moment := timestamp(fields.get("expires", ""))) is not None:
        expires = max(moment, 1)
    domain, path = fields.get("domain", "").removeprefix(".").lower(), fields.get("path", "")
    return _Cookie(
        name.strip(), value.strip(), domain, bool(domain), path, "secure" in fields, expires
    )
