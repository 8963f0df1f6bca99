"""Grouping the requests of a mix, so that a load test has figures for each endpoint."""

import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import urlsplit

from scheduler.model.masking import Masker
from scheduler.model.spec import JobSpec

MOST_ENDPOINTS = 50
_OTHERS = "All others"
_LONGEST = 200
_AN_ID = re.compile(r"(?<=/)(?:\d+|(?=[^/]*\d)[0-9a-fA-F-]{12,})(?=/|$)")
_PATH_OF_A_PATTERN = re.compile(r"[^/]*//[^/?#]*(/[^?#]*)")


def endpoints_of(
    specs: Sequence[JobSpec], url_pattern: str | None, masker: Masker
) -> tuple[list[str], list[int]]:
    """Their names, as in `GET /items/{id}`, and the index of each request's.

    `url_pattern` is the template's that made them all, if one did.
    """
    urls = [urlsplit(spec.url or "") for spec in specs]
    hosts = [url.netloc.rpartition("@")[2] for url in urls]
    if len(set(hosts)) == 1:
        hosts = [""] * len(hosts)
    paths = [_AN_ID.sub("{id}", url.path or "/") for url in urls]
    stated = _PATH_OF_A_PATTERN.match(url_pattern or "")
    if stated and (len(set(paths)) > MOST_ENDPOINTS // 5 or "{{$" in stated[1]):
        paths = [stated[1]] * len(paths)  # Its blank holds data, and not a few names of routes.
    methods = [spec.http_method for spec in specs]
    names = [f"{m} {host}{path}" for m, host, path in zip(methods, hosts, paths, strict=True)]
    kept = dict.fromkeys(names)
    if len(kept) > MOST_ENDPOINTS:
        kept = dict.fromkeys(name for name, _ in Counter(names).most_common(MOST_ENDPOINTS - 1))
        kept[_OTHERS] = None
    index = {name: number for number, name in enumerate(kept)}
    shown = [masker.credentials(name)[:_LONGEST] for name in kept]
    return shown, [index.get(name, len(kept) - 1) for name in names]
