"""Telling the user where a run differs from one in Postman."""

from collections.abc import Iterable, Iterator

from scheduler.formats.postman.outline import Saved
from scheduler.formats.postman.scripts import Scripts

_NAMES_SHOWN = 5
_READING_METHODS = ("GET", "HEAD", "OPTIONS")
# For each of Postman's settings, the value that asks for something, and what it asks for.
_NOT_APPLIED = {
    "followRedirects": (False, "not following redirects"),
    "followOriginalHttpMethod": (True, "keeping the method in a redirect"),
    "followAuthorizationHeader": (True, "taking a key to another host in a redirect"),
    "strictSSL": (False, "not checking the server's certificate"),
    "insecureHTTPParser": (True, "accepting invalid headers"),
}
_NOT_APPLIED_IF_SET = {
    "maxRedirects": "a limit on redirects",
    "tlsDisabledProtocols": "a choice of TLS versions",
    "tlsCipherSelection": "a choice of ciphers",
}
_NEEDED_HEADERS = ("host", "content-length", "accept-encoding")


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _NAMES_SHOWN
    return ", ".join(distinct[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def notes_on(requests: list[Saved], scripts: Scripts) -> Iterator[str]:
    kinds = (("Pre-request", scripts.before), ("Test", scripts.after))
    if owners := [f"{kind} scripts: {listed(titles)}." for kind, titles in kinds if titles]:
        yield " ".join(["Scripts are not run.", *owners])
    if scripts.steering:
        yield (
            f"A script of {listed(scripts.steering)} chooses which requests Postman sends. Here "
            "every request is sent."
        )
    methods = {(each.request.method or "GET").upper() for each in requests}
    if len(requests) > 1 and (scripts.setters or not methods.issubset(_READING_METHODS)):
        yield (
            "Requests run side by side, not one after another as in Postman, and none gets the "
            "cookies of another."
        )
    asking: dict[str, list[str]] = {}
    for saved in requests:
        for wish in _not_applied(saved):
            asking.setdefault(wish, []).append(saved.title)
    for wish, titles in asking.items():
        yield f"Postman's setting for {wish} is not applied to {listed(titles)}."


def _not_applied(saved: Saved) -> Iterator[str]:
    behavior, request = saved.behavior, saved.request
    yield from (wish for name, (value, wish) in _NOT_APPLIED.items() if behavior.get(name) is value)
    yield from (
        w for name, w in _NOT_APPLIED_IF_SET.items() if behavior.get(name) not in (None, [])
    )
    if isinstance(omitted := behavior.get("disabledSystemHeaders"), dict):
        yield from (f"leaving out the {h} header" for h in _NEEDED_HEADERS if omitted.get(h))
    if isinstance(request.proxy, dict) and request.proxy and not request.proxy.get("disabled"):
        yield "a proxy"
    if request.certificate:
        yield "a client certificate"
