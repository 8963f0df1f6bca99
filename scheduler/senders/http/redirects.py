"""Redirects, and the cookies that a job gathers along them.

httpx works out the next request, but does not send it. The attempt ends with a `Hop`, the job goes
back to its queue, and the next attempt is counted against the limits like any other. A hop is
stored, so that a resumed job does not repeat a POST that was already answered. It therefore keeps
only the address and the method of httpx's request. The headers are made anew for each hop, which
also holds back keys such as `x-api-key` that httpx would forward to another origin.
"""

import httpx

from scheduler.core.attempt import Health, Verdict
from scheduler.model.spec import origin_of
from scheduler.model.work import Hop, Outcome, failure
from scheduler.senders.judging.text import shortened
from scheduler.senders.sender import Prepared

MAX_REDIRECTS = 10


class _HopWithCookies(Hop):
    """The jar lasts as long as the hop. It is not a field, so it is not stored with the hop."""

    cookies: httpx.Cookies


def cookies_of(hop: Hop | None) -> httpx.Cookies | None:
    """What the job's earlier hops were given. A hop read from a run file has none."""
    return hop.cookies if isinstance(hop, _HopWithCookies) else None


def redirected(prepared: Prepared, response: httpx.Response, seconds_left: float) -> Outcome:
    """An outcome with the job's next hop, or a failure if the redirect cannot be followed."""
    request, following, before = response.request, response.next_request, prepared.hop
    status = response.status_code
    if following is None or not _is_http(following.url):
        location = shortened(response.headers["location"], 200)
        return failure("redirect", f"{status} to {location!r}, which is not an HTTP URL")
    if before and before.hops >= MAX_REDIRECTS:
        return failure("redirect", f"more than {MAX_REDIRECTS} redirects")
    method, url = following.method, str(following.url)
    if status == httpx.codes.FOUND and request.method != "POST":
        # httpx would make a PUT or DELETE a GET, which succeeds with nothing done.
        method = request.method
    hop = _HopWithCookies(
        url=url,
        method=method,
        keeps_body=method == request.method and (before is None or before.keeps_body),
        hops=before.hops + 1 if before else 1,
        left_origin=origin_of(url) != origin_of(str(request.url))
        or bool(before and before.left_origin),
        home_lane=before.home_lane if before else prepared.lane,
        seconds_left=max(seconds_left, 0.001),
    )
    hop.cookies = httpx.Cookies(cookies_of(before))
    if "set-cookie" in response.headers:
        hop.cookies.extract_cookies(response)
    return Outcome(Verdict.REDIRECTED, Health.ALIVE, f"{status} to {url}", kind="redirect", hop=hop)


def _is_http(url: httpx.URL) -> bool:
    try:
        origin_of(str(url))
    except ValueError:
        return False
    return True
