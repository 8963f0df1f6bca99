"""What the formats that capture whole requests have in common."""

import base64
from collections.abc import Iterable

from scheduler.model.spec import JobSpec

# These describe the original connection, and would be wrong on ours.
_NOT_REPLAYED = frozenset(
    {"content-length", "accept-encoding", "connection", "transfer-encoding", "te", "keep-alive"}
)
_LONGEST_ORIGIN = 300


def request_spec(
    method: str | None, url: str, pairs: Iterable[tuple[str, str]], body: str | bytes | None
) -> JobSpec:
    given: dict[str, tuple[str, list[str]]] = {}  # the first spelling, and every value
    url_start = f"{url[:_LONGEST_ORIGIN]}/"
    for name, value in pairs:
        lower = name.lower()
        if lower in _NOT_REPLAYED or name.startswith(":"):
            continue
        if lower == "host" and f"://{value}/" in url_start:
            continue
        given.setdefault(lower, (name, []))[1].append(value)
    headers = {
        name: ("; " if lower == "cookie" else ", ").join(values)
        for lower, (name, values) in given.items()
    }
    spec = JobSpec(url=url, method=method, headers=headers or None)
    if isinstance(body, bytes):
        try:
            spec.body = body.decode() or None
        except UnicodeDecodeError:
            spec.body_base64 = base64.b64encode(body).decode()
    else:
        spec.body = body or None
    return spec


def split_header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon or not name.strip() or " " in name.strip():
        raise ValueError(f"{line[:60]!r} is not a header: write it as Name: value")
    return name.strip(), value.strip()
