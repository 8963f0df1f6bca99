"""Telling that a reply is an error, and putting it into words."""

import re
import time
from http import HTTPStatus
from itertools import starmap
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from scheduler.core.attempt import Verdict
from scheduler.model.credentials import credential_fields, is_credential
from scheduler.model.json_fields import json_or_none
from scheduler.model.reply_text import reply_text
from scheduler.model.work import Outcome
from scheduler.providers import graphql
from scheduler.providers.column_asking import has_structured_form
from scheduler.providers.error_documents import error_of, error_of_a_choice, message_of
from scheduler.providers.meanings import NO_SCHEMA, Meaning, meaning_of
from scheduler.senders.judging.text import shortened
from scheduler.senders.sender import Prepared

_QUOTED = 16_000  # characters of an error, of which markup and masking may leave few
_MOST_BYTES_OF_A_CHARACTER = 4
_MARKUP = re.compile(r"<[^<>]{0,500}>")
_ENVELOPE = frozenset({"error", "type", "id", "request_id", "user_id", "status", "code", "message"})
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def holds_error(document: Any, is_model_call: bool, has_own_rule: bool) -> bool:
    """Elsewhere a field named `error` may be data, unless the reply holds little else.

    A GraphQL reply that has some of its data is a success, unless a throttle kept back the rest.
    """
    if not error_of(document):
        return False
    if graphql.errors_of(document):
        is_throttle = meaning_of(200, {}, document, None, 0).verdict is Verdict.THROTTLED
        return is_throttle or not (has_own_rule or graphql.is_partial(document))
    if has_own_rule:
        return False
    if is_model_call or error_of_a_choice(document):
        return True
    return isinstance(document, dict) and document.keys() <= _ENVELOPE


def error_outcome(
    prepared: Prepared,
    status: int,
    headers: dict[str, str],
    document: Any,
    body: bytes,
    *,
    after_output: bool,
) -> Outcome:
    preset, now = prepared.config.preset, time.time()
    meaning = meaning_of(status, headers, document, preset, now, after_output=after_output)
    meaning = _for_this_request(meaning, prepared, document)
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


def _for_this_request(meaning: Meaning, prepared: Prepared, document: Any) -> Meaning:
    """A reply's meaning can depend on what was sent."""
    if meaning.kind == "auth" and not _has_credential(prepared):
        # A link that wants a login says nothing of its host's other links. A model's API does.
        is_for_a_model = prepared.counts_tokens or (
            prepared.config.provider and prepared.config.options.provider
        )
        if meaning.verdict is Verdict.UNAUTHORIZED and not is_for_a_model:
            return meaning._replace(verdict=Verdict.FAILED)
        return meaning._replace(prefix="no key was sent: ")
    if meaning is NO_SCHEMA and not has_structured_form(json_or_none(bytes(prepared.spec.json))):
        return meaning._replace(prefix="")
    if meaning.verdict is Verdict.THROTTLED and graphql.is_partial(document):
        spec = prepared.spec
        if not (spec.http_method == "GET" or graphql.is_query(spec)):
            return Meaning(Verdict.FAILED, "error_reply", prefix="only a part of it was done: ")
    return meaning


def _has_credential(prepared: Prepared) -> bool:
    config, spec, hop = prepared.config, prepared.spec, prepared.hop
    if hop and hop.left_origin:
        return False
    url = urlsplit(spec.url or "")
    return bool(
        prepared.credentials.token_command
        or config.options.client_cert
        or url.username
        or url.password
        # By name alone: links are full of random values that grant nothing.
        or any(is_credential(name, "") for name, _ in parse_qsl(url.query))
        or any(starmap(is_credential, (spec.headers or {}).items()))
        or prepared.credentials.headers.keys() - {name.lower() for name in spec.omit_headers or ()}
        or credential_fields(spec.body or bytes(spec.json).decode(errors="replace"))
    )
