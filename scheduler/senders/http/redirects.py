"""Redirects: where one leads, and with which method.

The attempt ends with a `Hop`, the job goes back to its queue, and the next attempt is counted
against the limits like any other. A hop is stored, so that a resumed job does not repeat a POST
that was already answered. It therefore keeps only the address and the method. The headers are made
anew for each hop, which also holds back keys such as `x-api-key` from another origin.
"""

import httpx

from scheduler.core.attempt import Health, Verdict
from scheduler.model.spec import origin_of
from scheduler.model.work import Hop, Outcome, failure
from scheduler.senders.http.cookies import Cookies
from scheduler.senders.http.urls import resolve
from scheduler.senders.judging.text import shortened
from scheduler.senders.sender import Prepared

MAX_REDIRECTS = 50


class _HopWithCookies(Hop):
    """The jar lasts as long as the hop. It is not a field, so it is not stored with the hop."""

    cookies: Cookies


def cookies_of(hop: Hop | None) -> Cookies | None:
    """What the job's earlier hops were given. A hop read from a run file has none."""
    return hop.cookies if isinstance(hop, _HopWithCookies) else None


def redirected(prepared: Prepared, response: httpx.Response, seconds_left: float) -> Outcome:
    """An outcome with the job's next hop, or a failure if the redirect cannot be followed."""
    request, before, status = response.request, prepared.hop, response.status_code
    hidden = response.extensions.get("hidden_headers", ())
    if "location" in hidden:
        return failure(
            "redirect",
            f"{status} to an address that is not ASCII, and that only the httpx transport can read",
        )
    location = _location_of(response)
    try:
        url = str(resolve(request.url, location)) if location else ""
        origin = origin_of(url)
    except (httpx.InvalidURL, ValueError):
        shown = shortened(location.decode(errors="replace"), 200)
        return failure("redirect", f"{status} to {shown!r}, which is not an HTTP URL")
    if before and before.hops >= MAX_REDIRECTS:
        return failure("redirect", f"more than {MAX_REDIRECTS} redirects")
    method = _method_after(status, request.method)
    hop = _HopWithCookies(
        url=url,
        method=method,
        keeps_body=method == request.method and (before is None or before.keeps_body),
        hops=before.hops + 1 if before else 1,
        left_origin=origin != origin_of(str(request.url)) or bool(before and before.left_origin),
        home_lane=before.home_lane if before else prepared.lane,
        seconds_left=max(seconds_left, 0.001),
    )
    hop.cookies = Cookies(cookies_of(before), response)
    message = f"{status} to {url}"
    if "set-cookie" in hidden:
        message += ", without its cookies: only the httpx transport can read them"
    return Outcome(Verdict.REDIRECTED, Health.ALIVE, message, kind="redirect", hop=hop)


def _location_of(response: httpx.Response) -> bytes:
    """Of several, the first that is not empty."""
    values = (value.strip() for name, value in response.headers.raw if name.lower() == b"location")
    return next(filter(None, values), b"")


def _method_after(status: int, method: str) -> str:
    """A PUT or DELETE keeps its method on a 302. As a GET it would succeed with nothing done."""
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        return "GET"
    return method
