"""A job's address as an `httpx.URL`, without parsing its origin again for each request.

httpx's parser is about a tenth of the cost of a whole job, and no public call changes a URL's path
without running all of it. Most addresses have a path and query that it would leave as they are.
Those are put into a copy of the parsed origin. Any other address goes through the parser.
"""

import re
from functools import lru_cache

import httpx

# No user info or fragment, nothing to escape, and no `.` or `..` segment to resolve.
_PLAIN = re.compile(
    r"(https?://[\w.:-]+)((?:/(?!\.)[\w.~%:@&=,+-]*)+)(?:\?([\w.~%:@&=,+/?-]*))?", re.ASCII
)
_LONGEST_PLAIN = 8000  # Well under the length that httpx refuses.
_parsed_origin = lru_cache(maxsize=1024)(httpx.URL)


def parse_url(text: str) -> httpx.URL:
    """The same as `httpx.URL(text)`. Raises `httpx.InvalidURL`."""
    plain = _PLAIN.fullmatch(text) if len(text) <= _LONGEST_PLAIN else None
    if plain is None:
        return httpx.URL(text)
    origin, path, query = plain.groups()
    url = httpx.URL(_parsed_origin(origin))
    url._uri_reference = url._uri_reference._replace(path=path, query=query)
    return url
