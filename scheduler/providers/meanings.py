"""What an error reply means: wait, retry, give up on the job, or stop the lane.

The status alone does not say. A 429 can be a throttle, an empty account, a spent daily quota or a
request that can never fit; a 403 can be a throttle; and a 200 can hold an error. So the codes and
words in the body are read too, and the first rule that fits decides:

1. What waiting will not soon mend: money, the key, a request too large, a daily quota.
2. The server's own `x-should-retry: false`.
3. A throttle, with the wait that its headers or its body ask for.
4. Any other error, by whether the request surely had no effect, may have had one, or is wrong.

This only reads the reply. `core.outcome_policy` decides what then happens to the job and the lane.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.core.attempt import Health, Verdict
from scheduler.model.json_fields import pick
from scheduler.providers.advertised import advertised
from scheduler.providers.delays import decimal, go_duration, retry_after

_BILLING_CODES = re.compile(
    r"insufficient_quota|billing_not_active|billing_error|credit_balance_exhausted|"
    r"\w*spend_limit\w*|organization_usage_limit_exceeded"
)
_BILLING_WORDS = re.compile(r"^You have reached your specified|credit balance is too low")
_BAD_KEY_CODES = frozenset({"invalid_api_key", "authentication_error", "API_KEY_INVALID"})
_THROTTLE_CODES = frozenset(
    {"rate_limit_exceeded", "rate_limit_error", "slow_down", "RESOURCE_EXHAUSTED"}
)
_OVERLOAD_CODES = frozenset({"overloaded_error", "server_is_overloaded"})
_TRY_AGAIN_IN = re.compile(r"(?:try again|retry) in ((?:[0-9.]{1,12}(?:ms|h|m|s)){1,3})")
_SECONDARY_LIMIT_WAIT = 60.0
_GATEWAY_STATUSES = (502, 503, 504, 529)


class Meaning(NamedTuple):
    """How to take an error reply. `kind` is stored with it, and `prefix` opens its message."""

    verdict: Verdict
    kind: str
    health: Health = Health.ALIVE
    retry_after: float | None = None
    prefix: str = ""


def error_of(document: Any) -> dict[str, Any]:
    """The error object inside a reply, or an empty one."""
    if isinstance(document, list) and len(document) == 1:
        document = document[0]
    error = document.get("error") if isinstance(document, dict) else None
    if isinstance(error, str) and error:
        return {"message": error}
    return error if isinstance(error, dict) else {}


def message_of(document: Any) -> str | None:
    places = (
        error_of(document).get("message"),
        pick(document, "message"),
        pick(document, "detail"),
    )
    return next((text for text in places if isinstance(text, str) and text), None)


def meaning_of(
    status: int, headers: Mapping[str, str], document: Any, safe_statuses: list[int], wall: float
) -> Meaning:
    """For a reply that is not a success. A 2xx here is one with an error inside it."""
    error, message = error_of(document), message_of(document) or ""
    places = ("type", "code", "status", "details.error_code", "details[0].reason")
    codes = {code for place in places if isinstance(code := pick(error, place), str)}
    if status < 300 and type(error.get("code")) is int and 400 <= error["code"] < 600:
        status = error["code"]
    asked = retry_after(headers, wall)

    out_of_money = any(map(_BILLING_CODES.fullmatch, codes)) or _BILLING_WORDS.search(message)
    if out_of_money or (status == 402 and asked is None):
        return Meaning(Verdict.BLOCKED, "billing", prefix="billing problem: ")
    if codes & _BAD_KEY_CODES:
        return Meaning(Verdict.BLOCKED, "auth", prefix="the key is refused: ")
    if status == 401:
        return Meaning(Verdict.UNAUTHORIZED, "auth")
    if status == 413 or (status == 429 and message.startswith("Request too large")):
        return Meaning(Verdict.FAILED, "too_large")
    if any("PerDay" in str(violation) for violation in _details(error, "violations")):
        return Meaning(Verdict.BLOCKED, "quota", prefix="the daily quota is used up: ")

    should_retry = headers.get("x-should-retry")
    if should_retry == "false":
        return Meaning(Verdict.FAILED, "status")
    secondary = "secondary rate limit" in message
    exhausted = headers.get("x-ratelimit-remaining") == "0"
    if (
        status == 429
        or (status < 300 and codes & _THROTTLE_CODES)
        or (status in (402, 403, 503) and asked is not None)
        or (status == 403 and (secondary or exhausted))
    ):
        wait = asked or _stated_wait(document, message) or _until_reset(headers, error, wall)
        if wait is None and secondary:
            wait = _SECONDARY_LIMIT_WAIT
        return Meaning(Verdict.THROTTLED, "throttled", retry_after=wait)

    overloaded = status in _GATEWAY_STATUSES or codes & _OVERLOAD_CODES
    health = Health.ALIVE
    if overloaded:
        health = Health.DOWN
    elif status >= 500:
        health = Health.ERRORING
    kind = "status" if status >= 300 else "error_reply"
    surely_safe = status in (408, 503, 529, *safe_statuses) or codes & _OVERLOAD_CODES
    if surely_safe or should_retry == "true":
        return Meaning(Verdict.RETRY, kind, health, asked)
    may_pass = status >= 500 or (status < 300 and "invalid_request_error" not in codes)
    return Meaning(Verdict.RETRY_IF_SAFE if may_pass else Verdict.FAILED, kind, health, asked)


def _details(error: dict[str, Any], key: str) -> list[Any]:
    details = error.get("details")
    if not isinstance(details, list):
        return []
    return [detail[key] for detail in details if isinstance(detail, dict) and key in detail]


def _stated_wait(document: Any, message: str) -> float | None:
    for delay in _details(error_of(document), "retryDelay"):
        return go_duration(str(delay)) or None
    if match := _TRY_AGAIN_IN.search(message):
        return go_duration(match[1]) or None
    return decimal(str(pick(document, "retry_after"))) or None


def _until_reset(headers: Mapping[str, str], error: dict[str, Any], wall: float) -> float | None:
    """Only where the reset is when the next request is allowed, not the time to a full refill."""
    inner = pick(error, "metadata.headers")
    if isinstance(inner, dict):
        headers = {**headers, **{name.lower(): str(value) for name, value in inner.items()}}
    waits = [
        limit.reset
        for limit in advertised(headers, wall)
        if limit.reset and not limit.remaining and not limit.name.endswith(("requests", "tokens"))
    ]
    return max(waits, default=None)
