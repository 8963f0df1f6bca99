"""Judging a whole HTTP reply."""

import re
import time
from http import HTTPStatus
from typing import Any

import httpx
import msgspec

from scheduler.core.attempt import Health, Verdict
from scheduler.model.masking import Masker
from scheduler.model.spec import origin_of
from scheduler.model.work import Hop, Outcome, failure
from scheduler.providers.meanings import error_of, meaning_of, message_of
from scheduler.providers.streams import Assembler
from scheduler.providers.usage import flag_of, usage_of
from scheduler.senders.http.large_json import abridged
from scheduler.senders.http.success import contains, unmet_condition
from scheduler.senders.sender import Prepared, Progress

MAX_REDIRECTS = 10
_KEPT_OF_AN_ERROR = 256 * 1024
_LONGEST_SECRET = 64 * 1024
_REDIRECTS = (301, 302, 303, 307, 308)
_WORTH_PARSING = re.compile(rb'"(?:error|usage|usageMetadata|choices|candidates)"')
_MARKUP = re.compile(r"<[^<>]{0,500}>")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def judge_reply(
    prepared: Prepared,
    progress: Progress,
    request: httpx.Request,
    status: int,
    headers: dict[str, str],
    body: bytes,
    stream: Assembler | None,
) -> Outcome:
    """Any thread may call it. The message and body of a failure are not yet masked."""
    config, document = prepared.config, None
    success = config.options.success
    stated = success.statuses if success else None
    good = status in stated if stated else 200 <= status < 300
    if not good and status in _REDIRECTS and "location" in headers:
        if config.options.follow_redirects is not False:
            return _redirect(prepared, progress, request, status, headers["location"])
        good = not stated
    if stream is not None and stream.recognised:
        document = stream.document()
        body = msgspec.json.encode(stream.error or document)
    elif not good or contains(body, _WORTH_PARSING):
        document = abridged(body)

    trouble = (stream and stream.error) or document
    is_model_call = bool(config.provider or prepared.counts_tokens or stream)
    if not good or (status < 300 and _holds_error(trouble, is_model_call, success is not None)):
        outcome = _error(prepared, status, headers, trouble, body)
    elif stream is not None and stream.recognised and not stream.complete:
        outcome = failure("cut_short", "the stream ended before its answer did", Verdict.CUT_OFF)
    elif problem := unmet_condition(success, body):
        outcome = failure("not_success", f"{status}, but {problem}")
        outcome.health = Health.ALIVE
    else:
        outcome = Outcome(Verdict.SUCCEEDED, Health.ALIVE)
    if document is not None:
        outcome.flag = flag_of(document) if outcome.verdict is Verdict.SUCCEEDED else None
        # A broken stream's usage is only what it had counted at its start.
        if stream is None or stream.complete:
            outcome.usage = usage_of(document)
    outcome.body = body
    return outcome


def mask_failure(outcome: Outcome, masker: Masker) -> None:
    outcome.message = masker.everything(outcome.message)[:500]
    body = masker.known_in(outcome.body[:_KEPT_OF_AN_ERROR])
    if len(outcome.body) > _KEPT_OF_AN_ERROR:
        # If the cut fell inside a secret, a longer cut differs from where that secret starts.
        longer = masker.known_in(outcome.body[: _KEPT_OF_AN_ERROR + _LONGEST_SECRET])
        if not longer.startswith(body):
            pairs = enumerate(zip(body, longer, strict=False))
            body = body[: next((at for at, (a, b) in pairs if a != b), len(longer))]
    outcome.body = masker.everything_in(body)
    if outcome.headers:
        outcome.headers = {k: masker.everything(v) for k, v in outcome.headers.items()}


def _holds_error(document: Any, is_model_call: bool, has_own_rule: bool) -> bool:
    """Elsewhere a field named `error` may be data, unless the reply holds little else."""
    if has_own_rule or not error_of(document):
        return False
    envelope = {"error", "type", "id", "request_id", "user_id", "status", "code", "message"}
    return is_model_call or (isinstance(document, dict) and document.keys() <= envelope)


def _error(
    prepared: Prepared, status: int, headers: dict[str, str], document: Any, body: bytes
) -> Outcome:
    provider = prepared.config.provider
    safe_statuses = provider.retry_statuses if provider else []
    meaning = meaning_of(status, headers, document, safe_statuses, time.time())
    said = message_of(document) or _MARKUP.sub(" ", body[:16_000].decode(errors="replace"))
    heading = f"{status} {_PHRASES.get(status, '')}".strip()
    if 200 <= status < 300:
        heading += " with an error inside" if error_of(document) else " is not a success here"
    said = " ".join(said[:8000].split())
    message = meaning.prefix + (f"{heading}: {said}" if said else heading)
    verdict = meaning.verdict if status >= 300 or error_of(document) else Verdict.FAILED
    return Outcome(verdict, meaning.health, message, meaning.retry_after, kind=meaning.kind)


def _redirect(
    prepared: Prepared, progress: Progress, request: httpx.Request, status: int, location: str
) -> Outcome:
    before = prepared.hop
    hops = before.hops + 1 if before else 1
    try:
        here = request.url.join(request.extensions.get("target", b"").decode())
        target = str(here.join(location))
        left_origin = origin_of(target) != origin_of(str(request.url))
    except (httpx.InvalidURL, ValueError):
        return failure("redirect", f"{status} to {location[:200]!r}, which is not an HTTP URL")
    if hops > MAX_REDIRECTS:
        return failure("redirect", f"more than {MAX_REDIRECTS} redirects")
    method = request.method
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        method = "GET"
    if not left_origin and prepared.work.spec and not (before and before.left_origin):
        userinfo = httpx.URL(prepared.work.spec.url or "").userinfo
        target = str(httpx.URL(target).copy_with(userinfo=userinfo)) if userinfo else target
    outcome = Outcome(Verdict.REDIRECTED, Health.ALIVE, f"{status} to {target}", kind="redirect")
    outcome.hop = Hop(
        url=target,
        method=method,
        keeps_body=method == request.method and (before is None or before.keeps_body),
        hops=hops,
        left_origin=left_origin or bool(before and before.left_origin),
        home_lane=before.home_lane if before else prepared.lane,
        seconds_left=max(progress.seconds_left(), 0.001),
    )
    return outcome
