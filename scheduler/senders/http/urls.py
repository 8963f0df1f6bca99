"""The address of a job, or of a redirect, as an `httpx.URL`.

httpx's parser is about a tenth of the cost of a whole job, and no public call changes a URL's path
without running all of it. Most addresses have a path and query that it would leave as they are.
Those are put into a copy of the parsed origin. Any other address goes through the parser.
"""

import re
from functools import lru_cache
from urllib.parse import quote_from_bytes

import httpx

# No user info or fragment, nothing to escape, and no `.` or `..` segment to resolve.
_PLAIN = re.compile(
    r"(https?://[\w.:-]+)((?:/(?!\.)[\w.~%:@&=,+-]*)+)(?:\?([\w.~%:@&=,+/?-]*))?", re.ASCII
)
_LONGEST_PLAIN = 8000  # Well under the length that httpx refuses.
# httpx would drop the slash that a last `.` or `..` segment stands for.
_LAST_DOTS = re.compile(r"\A[^?#]*/\.\.?(?=[?#]|\Z)")
_REFERENCE = re.compile(
    rb"(?:(https?):/{1,3}([^/?#]*)|//([^/?#]*))?([^?#]*)(\?[^#]*)?(#.*)?", re.IGNORECASE | re.DOTALL
)
_SCHEME = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*:")
_PRINTABLE = bytes(range(0x21, 0x7F))
_parsed_origin = lru_cache(maxsize=1024)(httpx.URL)


def parse_url(text: str) -> httpx.URL:
    """Raises `httpx.InvalidURL`."""
    plain = _PLAIN.fullmatch(text) if len(text) <= _LONGEST_PLAIN else None
    if plain is None:
        return httpx.URL(_LAST_DOTS.sub(r"\g<0>/", text))
    origin, path, query = plain.groups()
    url = httpx.URL(_parsed_origin(origin))
    url._uri_reference = url._uri_reference._replace(path=path, query=query)
    return url


def resolve(base: httpx.URL, location: bytes) -> httpx.URL:
    """Where a `Location` leads. Raises `httpx.InvalidURL` if that is not an HTTP address.

    Its bytes are escaped as they are, whatever their charset. httpx's `join` takes only text, and
    drops empty segments and an empty query.
    """
    reference = _REFERENCE.fullmatch(location)
    assert reference is not None
    scheme, authority = reference[1], reference[2] if reference[1] else reference[3]
    path, query, fragment = (quote_from_bytes(p, _PRINTABLE) for p in reference.groups(b"")[3:])
    if authority is None:
        if _SCHEME.match(location):
            raise httpx.InvalidURL("it is not an HTTP address")
        base_path, mark, base_query = base.raw_path.decode().partition("?")
        if not path:
            path, query = base_path, query or mark + base_query
        elif not path.startswith("/"):
            path = base_path[: base_path.rfind("/") + 1] + path
    host = (authority or base.netloc).decode(errors="replace")
    start = f"{scheme.decode().lower() if scheme else base.scheme}://{host}"
    url = parse_url(start + path + query + fragment)
    if not url.host:  # Some servers that do not know their own name give only a port.
        url = url.copy_with(host=base.host)
    return url.copy_with(fragment=base.fragment) if base.fragment and not fragment else url
