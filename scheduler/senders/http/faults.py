"""The outcomes of requests that got no reply, or whose reply could not be read."""

import httpx

from scheduler.core.attempt import NOT_SAVED, Health, Verdict
from scheduler.model.spec import Origin
from scheduler.model.work import Outcome, failure
from scheduler.senders.http.bodies import TooLarge
from scheduler.senders.http.options import CutShort, Malformed, Unprocessed
from scheduler.senders.http.proxies import address_of
from scheduler.senders.http.routes import Route
from scheduler.senders.http.uploads import FileFault
from scheduler.senders.sender import Prepared
from scheduler.system.open_files import is_out_of_files

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def proxy_of(route: Route) -> Origin | None:
    proxy = route.connection_options.proxy
    return address_of(proxy) if proxy else None


def refused_by_proxy(route: Route, *, has_worked: bool = False) -> Outcome:
    """No job can pass until a person acts. One that `has_worked` may refuse only this URL."""
    proxy = proxy_of(route)
    name = f"the proxy {proxy.authority}" if proxy else "a proxy on the way"
    message = f"{name} wants a user name and password, or refuses those that it was given"
    return failure("setup", message, Verdict.UNAUTHORIZED if has_worked else Verdict.BLOCKED)


def hides_its_redirect(response: httpx.Response) -> bool:
    hidden = response.extensions.get("hidden_headers", ())
    return "location" in hidden or "set-cookie" in hidden


def may_ask_again(prepared: Prepared, route: Route) -> bool:
    """Whether a request that was answered may go once more, on httpx's own transport."""
    spec, hop = prepared.spec, prepared.hop
    is_safe = (hop.method if hop else spec.http_method) in _SAFE_METHODS
    return is_safe and spec.repeatable is not False and route.may_change_to_httpx


def unreadable(prepared: Prepared, route: Route, reason: str) -> Outcome:
    message = f"the default transport cannot read the reply, since {reason}"
    if may_ask_again(prepared, route):
        # Like a redirect, it is a further attempt that the limits count, and spends no retry.
        message += "; asking again with httpx"
        return Outcome(Verdict.REDIRECTED, Health.ALIVE, message, kind="transport")
    if route.may_change_to_httpx:
        message += "; the httpx transport may, and takes this host's requests from now on"
    return Outcome(Verdict.CUT_OFF, Health.DOWN, message, kind="reset")


def unanswered(
    error: Exception, origin: Origin, proxy: Origin | None, *, was_sent: bool
) -> Outcome:
    """For a request to which no reply began."""
    cause = str(error) or type(error).__name__
    if isinstance(error, Unprocessed):
        message = f"{origin.authority} declined the request without processing it ({cause})"
        return Outcome(Verdict.RETRY, Health.ALIVE, message, kind="unprocessed", spends_retry=False)
    if isinstance(error, httpx.LocalProtocolError | httpx.InvalidURL):
        return failure("request", f"the request cannot be sent: {cause}")
    if not isinstance(error, httpx.ConnectError) and was_sent:
        return broken(error)
    if is_out_of_files(error):
        message = "this program has too many open files to connect: raise ulimit -n"
        return Outcome(Verdict.RETRY, message=message, kind="connect", spends_retry=False)
    if "certificate" in cause.lower():
        return failure("tls", f"TLS with {origin.authority} failed: {cause}")
    way = f" through the proxy {proxy.authority}" if proxy else ""
    message = f"cannot connect to {origin.authority}{way}: {cause}"
    return Outcome(Verdict.RETRY, Health.UNREACHABLE, message, kind="connect")


def bad_body(error: httpx.HTTPError) -> Outcome:
    if isinstance(error, TooLarge):
        return failure("too_large", str(error))
    if isinstance(error, FileFault):
        return failure(NOT_SAVED, str(error), Verdict.CUT_OFF)
    if isinstance(error, CutShort):
        return failure("cut_short", "the compressed reply stops before its end", Verdict.CUT_OFF)
    if isinstance(error, httpx.DecodingError):
        return failure("decode", f"the reply cannot be decompressed: {error}")
    return broken(error)


def broken(error: Exception) -> Outcome:
    message = str(error) or type(error).__name__
    if not isinstance(error, Malformed):
        message = f"the connection broke: {message}"
    return Outcome(Verdict.CUT_OFF, Health.DOWN, message, kind="reset")
