"""Judging a whole HTTP reply: a success, a redirect, or an error and what kind.

The status is not enough. A 200 may hold a provider's error, a stream that stopped early, or a
login page that the lane's `success` rule is there to catch.
"""

import re
from typing import Any, NamedTuple

import httpx
import msgspec

from scheduler.config.lanes import LaneConfig
from scheduler.core.attempt import Health, Verdict
from scheduler.model.work import Outcome, failure
from scheduler.providers.streams import Assembler, LineAssembler
from scheduler.providers.usage import EMPTY, flag_of, is_from_ollama, usage_of
from scheduler.senders.http.error_replies import error_outcome, holds_error
from scheduler.senders.http.redirects import redirected
from scheduler.senders.judging.large_json import abridged
from scheduler.senders.judging.success import has_good_status, unmet_condition
from scheduler.senders.judging.text import as_utf8, contains, is_wide
from scheduler.senders.sender import Prepared, Progress

_WORTH_PARSING = re.compile(
    rb'"(?:errors?|usage|usageMetadata|choices|candidates|promptFeedback|stop_reason'
    rb'|incomplete_details|done|prompt_eval_count)"'
)
_OLLAMA_LINE = re.compile(rb'\{"model": ?"[^\n]{0,4096}"done": ?false[^\n]{0,4096}\n\{')


class Reply(NamedTuple):
    """A reply that has been read to its end."""

    response: httpx.Response
    headers: dict[str, str]  # with lower-case names, describing `body` as it is now
    body: bytes
    stream: Assembler | None  # its events, if it came as a stream of them


def judge_reply(prepared: Prepared, progress: Progress, reply: Reply) -> Outcome:
    """Any thread may call it. The message and body of a failure are not yet masked."""
    response, headers, body, stream = reply
    if is_followed(prepared, response):
        return redirected(prepared, response, progress.seconds_left())
    status, is_redirect = response.status_code, response.has_redirect_location
    return judge_answer(prepared, status, headers, body, stream, is_redirect=is_redirect)


def is_followed(prepared: Prepared, response: httpx.Response) -> bool:
    options = prepared.config.options
    may_follow = response.has_redirect_location and options.follow_redirects is not False
    return may_follow and not has_good_status(options.success, response.status_code)


def is_plainly_good(config: LaneConfig, status: int, headers: dict[str, str], body: bytes) -> bool:
    """Whether `judge_answer` would find a success and no usage in a reply that is no stream."""
    return (
        200 <= status < 300
        and config.options.success is None
        and not _may_hold_a_document(body, headers)
    )


def judge_answer(
    prepared: Prepared,
    status: int,
    headers: dict[str, str],
    body: bytes,
    events: Assembler | None,
    *,
    is_redirect: bool,
) -> Outcome:
    """For a reply that is the last word: a load test's, or any that a batch does not follow."""
    config, document = prepared.config, None
    success = config.options.success
    good = has_good_status(success, status) or (is_redirect and not (success and success.statuses))
    stream, stream_error = _streamed_answer(events, body), None
    if stream is not None:
        document, stream_error = stream.document(), stream.error
        body = msgspec.json.encode(stream_error or document)
    elif not good or _may_hold_a_document(body, headers):
        document = abridged(as_utf8(body, headers))

    trouble = stream_error or document
    is_whole = stream.complete if stream else not _is_unfinished(document)
    is_model_call = bool(config.provider or prepared.counts_tokens or stream)
    has_error = stream_error or holds_error(trouble, is_model_call, success is not None)
    if not good or (status < 300 and has_error):
        after_output = bool(stream_error and document and flag_of(document) != EMPTY)
        outcome = error_outcome(prepared, status, headers, trouble, body, after_output=after_output)
    elif not is_whole:
        outcome = failure("cut_short", "the stream ended before its answer did", Verdict.CUT_OFF)
    elif problem := unmet_condition(success, body, headers):
        outcome = failure("not_success", f"{status}, but {problem}")
        outcome.health = Health.ALIVE
    else:
        outcome = Outcome(Verdict.SUCCEEDED, Health.ALIVE)
    if document is not None:
        outcome.flag = flag_of(document) if outcome.verdict is Verdict.SUCCEEDED else None
        # A broken stream's usage is only what it had counted at its start.
        if is_whole:
            states_cost = config.provider is not None and config.provider.states_cost
            outcome.usage = usage_of(document, states_cost=states_cost)
    outcome.body = body
    return outcome


def _may_hold_a_document(body: bytes, headers: dict[str, str]) -> bool:
    return contains(body, _WORTH_PARSING) or is_wide(body, headers)


def _streamed_answer(stream: Assembler | None, body: bytes) -> Assembler | None:
    """The reply's events, if they are a model's."""
    if stream is None and _OLLAMA_LINE.match(body):  # A proxy has called it plain JSON.
        stream = LineAssembler()
        stream.feed(body)
    if stream is None:
        return None
    stream.close()
    return stream if stream.recognised else None


def _is_unfinished(document: Any) -> bool:
    """Ollama sends such a reply, even unstreamed, when its model stops in the middle."""
    return document is not None and is_from_ollama(document) and not document["done"]
