"""Joining a base URL and a job's path, without saying the part that they share twice.

Providers publish base URLs that end at different depths, such as `/openai` and `/openai/v1/`, and
batch files start their paths with `/v1` whoever they are for. A path is changed only where the
base URL's host or ending shows that it is a provider's. A proxy's paths are its own.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from scheduler.providers.presets import Provider, common_rules, provider_at, provider_presets

Rewrite = tuple[str, str]  # how a path starts, and the URL that stands for that start


def full_url(base_url: str, path: str, provider: Provider | None) -> str:
    """A query in the base URL, such as Azure's `api-version`, goes to the end."""
    base_url, _, query = base_url.partition("?")
    base_url = base_url.rstrip("/")
    if query:
        path += f"{'&' if '?' in path else '?'}{query}"
    for start, url in _rewrites(base_url, provider):
        if path.startswith(start) and path[len(start) : len(start) + 1] in ("", "/", "?"):
            return url + path[len(start) :]
    return base_url + path


@lru_cache(maxsize=256)
def _rewrites(base_url: str, provider: Provider | None) -> list[Rewrite]:
    ending = PurePosixPath(urlsplit(base_url).path)
    rewrites = [
        (start, base_url)
        for each in provider_presets().values()
        if any(ending.match(root.lstrip("/")) for root in each.roots)
        for start in (each.roots[0], "/v1")
    ]
    host = provider_at(base_url)
    provider = host or provider
    if provider and provider.style:
        rewrites += _within(provider, base_url, is_own_host=host is not None)
    return list(dict.fromkeys(rewrites))


def _within(provider: Provider, base_url: str, *, is_own_host: bool) -> Iterator[Rewrite]:
    """From any of the provider's base URLs to any of its paths."""
    root = provider.roots[0]
    endings = (root, *provider.base_paths)
    ending = next(filter(base_url.endswith, endings), "")
    server = base_url.removesuffix(ending)
    is_own_server = is_own_host and not urlsplit(server).path
    if not (ending or is_own_server):
        return
    for start in endings:
        yield start, server + start
    for endpoint in common_rules().endpoints:
        yield f"/v1{endpoint}", server + root + endpoint
        if is_own_server:
            yield endpoint, server + root + endpoint
