"""Telling that a reply is an error, and putting it into words."""

import re
import time
from http import HTTPStatus
from typing import Any

from scheduler.core.attempt import Verdict
from scheduler.model.reply_text import reply_text
from scheduler.model.work import Outcome
from scheduler.providers.meanings import error_of, meaning_of, message_of
from scheduler.senders.judging.text import shortened
from scheduler.senders.sender import Prepared

_QUOTED = 16_000  # characters of an error, of which markup and masking may leave few
_MOST_BYTES_OF_A_CHARACTER = 4
_MARKUP = re.compile(r"<[^<>]{0,500}>")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def holds_error(document: Any, is_model_call: bool, has_own_rule: bool) -> bool:
    """Elsewhere a field named `error` may be data, unless the reply holds little else."""
    if has_own_rule or not error_of(document):
        return False
    envelope = {"error", "type", "id", "request_id", "user_id", "status", "code", "message"}
    return is_model_call or (isinstance(document, dict) and document.keys() <= envelope)


def error_outcome(
    prepared: Prepared, status: int, headers: dict[str, str], document: Any, body: bytes
) -> Outcome:
    provider = prepared.config.provider
    safe_statuses = provider.retry_statuses if provider else []
    meaning = meaning_of(status, headers, document, safe_statuses, time.time())
    said = message_of(document)
    if not said:
        start = reply_text(body[: _QUOTED * _MOST_BYTES_OF_A_CHARACTER + 1], headers)
        said = _MARKUP.sub(" ", shortened(start, _QUOTED))
    heading = f"{status} {_PHRASES.get(status, '')}".strip()
    if 200 <= status < 300:
        heading += " with an error inside" if error_of(document) else " is not a success here"
    said = " ".join(shortened(said, _QUOTED).split())
    message = meaning.prefix + (f"{heading}: {said}" if said else heading)
    verdict = meaning.verdict if status >= 300 or error_of(document) else Verdict.FAILED
    return Outcome(verdict, meaning.health, message, meaning.retry_after, kind=meaning.kind)
