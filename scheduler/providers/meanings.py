"""What an error reply means: wait, retry, give up on the job, or stop the lane.

The status alone does not say. A 429 can be a throttle, an empty account, a spent daily quota or a
request that can never fit; a 403 can be a throttle; and a 200 can hold an error. So rules read the
codes and words in the body too. They are data, and the first that fits decides:

1. The provider's own rules.
2. The rules common to all.
3. The provider's `retry_statuses`.
4. HTTP's own: a server's error may pass, and a client's will not.

The server's `x-should-retry` then overrules any meaning but one that a person must mend.

This only reads the reply. `core.outcome_policy` decides what then happens to the job and the lane.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.core.attempt import NO_MODEL, Health, Verdict
from scheduler.core.limits import MAX_SECONDS
from scheduler.model.json_fields import pick
from scheduler.providers import graphql
from scheduler.providers.advertised import advertised
from scheduler.providers.delays import decimal, go_duration, retry_after
from scheduler.providers.error_documents import (
    codes_of,
    details_of,
    error_of,
    error_of_a_choice,
    message_of,
)
from scheduler.providers.error_rules import ErrorReply, ErrorRule, Means, is_among
from scheduler.providers.presets import Provider, common_rules

_TRY_AGAIN_IN = re.compile(
    r"(?:[Tt]ry again|[Rr]etry) (?:in|after) ((?:[0-9.]{1,16} ?(?:ms|h|min|m(?![a-z])|s)){1,3})"
)
_SEARCHED = 4000  # characters of a message
_GATEWAY_STATUSES = (502, 503, 504, 529)


class Meaning(NamedTuple):
    """How to take an error reply. `kind` is stored with it, and `prefix` opens its message."""

    verdict: Verdict
    kind: str
    health: Health = Health.ALIVE
    retry_after: float | None = None
    prefix: str = ""


NO_SCHEMA = Meaning(
    Verdict.FAILED,
    "status",
    prefix="structured output is refused, so ask for the JSON in the prompt only: ",
)
_FOR_A_PERSON: dict[Means, Meaning] = {
    "billing": Meaning(Verdict.BLOCKED, "billing", prefix="billing problem: "),
    "quota": Meaning(Verdict.BLOCKED, "quota", prefix="the daily quota is used up: "),
    "bad_key": Meaning(Verdict.BLOCKED, "auth", prefix="the key is refused: "),
    "unauthorized": Meaning(Verdict.UNAUTHORIZED, "auth"),
    "no_model": Meaning(Verdict.FAILED, NO_MODEL, prefix="the model is not available: "),
    "no_schema": NO_SCHEMA,
}


def meaning_of(
    status: int,
    headers: Mapping[str, str],
    document: Any,
    provider: Provider | None,
    wall: float,
    *,
    after_output: bool = False,
) -> Meaning:
    """For a reply that is not a success. A 2xx here is one with an error inside it.

    `after_output` marks an error that came in a stream after a part of its answer.
    """
    was_answering = status < 300 and bool(error_of_a_choice(document))
    code = error_of(document).get("code")
    if status < 300 and type(code) is int and 400 <= code < 600:
        status = code
    asked, message = retry_after(headers, wall), (message_of(document) or "")[:_SEARCHED]
    is_graphql = bool(graphql.errors_of(document))
    reply = ErrorReply(status, headers, codes_of(document), message, asked is not None, is_graphql)
    rule = _rule_for(reply, provider)
    means, should_retry = rule.means, headers.get("x-should-retry")

    if means in _FOR_A_PERSON:
        return _FOR_A_PERSON[means]
    if means == "too_large" and should_retry != "true":
        return Meaning(Verdict.FAILED, "too_large")
    if should_retry == "false":
        return Meaning(Verdict.FAILED, "status")
    if means == "throttled":
        wait = asked or _stated_wait(document, message) or _until_reset(headers, document, wall)
        return Meaning(Verdict.THROTTLED, "throttled", retry_after=wait or rule.wait)

    health = Health.ALIVE
    if means == "overloaded" or status in _GATEWAY_STATUSES:
        health = Health.DOWN
    elif status >= 500:
        health = Health.ERRORING
    verdict = Verdict.RETRY_IF_SAFE if means == "retry_if_safe" else Verdict.FAILED
    if means in ("overloaded", "retry") or should_retry == "true":
        # An answer that broke off is billed, so sending it again would pay twice.
        was_answering = was_answering or (after_output and means != "overloaded")
        verdict = Verdict.RETRY_IF_SAFE if was_answering else Verdict.RETRY
    kind = "status" if status >= 300 else "error_reply"
    return Meaning(verdict, kind, health, asked or rule.wait)


def _rule_for(reply: ErrorReply, provider: Provider | None) -> ErrorRule:
    for rule in (*(provider.errors if provider else ()), *common_rules().errors):
        if rule.fits(reply):
            return rule
    if provider and is_among(reply.status, provider.retry_statuses):
        return ErrorRule("retry")
    return ErrorRule("failed" if 300 <= reply.status < 500 else "retry_if_safe")


def _stated_wait(document: Any, message: str) -> float | None:
    delays = [detail["retryDelay"] for detail in details_of(document) if "retryDelay" in detail]
    if delays:
        seconds = go_duration(str(delays[0]))
    elif match := _TRY_AGAIN_IN.search(message):
        seconds = go_duration(match[1].replace(" ", "").replace("min", "m"))
    else:
        seconds = decimal(str(pick(document, "retry_after")))
    return min(seconds, MAX_SECONDS) if seconds else None


def _until_reset(headers: Mapping[str, str], document: Any, wall: float) -> float | None:
    """Only where the reset is when the next request is allowed, not the time to a full refill."""
    inner = pick(error_of(document), "metadata.headers")
    if isinstance(inner, dict):
        headers = {**headers, **{name.lower(): str(value) for name, value in inner.items()}}
    waits = [
        limit.reset
        for limit in advertised(headers, wall)
        if limit.reset and not limit.remaining and not limit.name.endswith(("requests", "tokens"))
    ]
    return max(waits, default=None)
