"""Results as JSON Lines, and failures as job lines that can be run again."""

import base64
from datetime import UTC, datetime
from typing import Any

import msgspec

from scheduler.core.states import SUCCEEDED
from scheduler.formats.result_picks import Picks
from scheduler.model.credentials import is_credential
from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import MASK, Masker
from scheduler.model.reply_text import exact_text, reply_text
from scheduler.model.spec import decode_spec, encode_spec
from scheduler.providers.usage import answer_of
from scheduler.store.results import Result
from scheduler.store.schema import FINAL_URL, SAVED_AS, stored_headers

_encode = msgspec.json.Encoder().encode
_LINE_BREAKS = {
    "\u2028".encode(): rb"\u2028",
    "\u2029".encode(): rb"\u2029",
    b"\xc2\x85": rb"\u0085",
}


def iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def as_line(fields: dict[str, Any]) -> bytes:
    """Some line splitters also break at three characters that JSON allows inside a string."""
    line = _encode(fields)
    if not line.isascii():
        for raw, escaped in _LINE_BREAKS.items():
            line = line.replace(raw, escaped)
    return line + b"\n"


def result_fields(
    result: Result, picks: Picks | None = None, *, with_meta: bool = True
) -> dict[str, Any]:
    """A result line. The fields after `correlation_id` are there only where they apply."""
    headers = stored_headers(result.headers)
    text = exact_text(result.body, headers) if result.started is not None else None
    fields: dict[str, Any] = {
        "id": result.id,
        "state": result.state.label,
        "status": result.status,
        "body": text,
        "error": result.error,
        "attempts": result.tries,
        "lane": result.lane,
        "priority": result.priority,
        "started_at": iso_time(result.started),
        "finished_at": iso_time(result.ended),
        "meta": (decode_spec(result.spec).masked_meta() or None)
        if with_meta and '"meta"' in result.spec
        else None,
        "correlation_id": result.correlation_id,
    }
    if FINAL_URL in headers:
        fields["final_url"] = headers[FINAL_URL]
    if SAVED_AS in headers:
        fields["file"] = headers[SAVED_AS]
        fields["body"] = text or None
    if text is None and result.body:
        fields["body_base64"] = base64.b64encode(result.body).decode()
    if result.stderr is not None:
        fields["stderr"] = reply_text(result.stderr)
    if result.flag:
        fields["flag"] = result.flag
    if result.input_tokens is not None:
        fields["usage"] = {
            "input_tokens": result.input_tokens,
            "output_tokens": result.output_tokens,
        }
    if result.first_token is not None and result.started is not None:
        fields["first_token_seconds"] = round(result.first_token - result.started, 3)
        fields["tokens_per_second"] = result.tokens_per_second
    if result.spend:
        fields["cost"] = round(result.spend, 8)
    if result.estimate:
        fields["cost_is_estimate"] = True
    fields |= _answer_fields(result)
    if picks or result.flag or result.input_tokens is not None or result.first_token is not None:
        document = json_or_none((text or reply_text(result.body or b"", headers)).encode())
        if (answer := answer_of(document)) is not None:
            fields["answer"] = answer
        if picks:
            prose = text if document is None else answer
            fields["picked"] = picks.of(document, prose, headers, result.state)
    return fields


def _answer_fields(result: Result) -> dict[str, Any]:
    """An answer to an earlier recipe keeps the columns that it was asked for."""
    fields: dict[str, Any] = {}
    has_answer = result.state_number == SUCCEEDED
    cells = json_or_none(result.answer_cells.encode()) if has_answer else None
    if cells or result.asked.columns:
        fields["columns"] = dict.fromkeys(result.asked.columns) | (cells or {})
    if has_answer and result.problem:
        fields["problem"] = result.problem
    if result.asked.names_version:
        fields["recipe_version"] = result.version
    return fields


def rerunnable_line(result: Result, masker: Masker) -> tuple[bytes, bool]:
    """The job line, and whether credentials were left out of it."""
    whole = decode_spec(result.spec)
    whole.id, whole.priority = result.id, result.priority
    spec = whole.masked(masker)
    for field in ("headers", "env"):
        if pairs := getattr(whole, field):
            kept = {name: value for name, value in pairs.items() if not is_credential(name, value)}
            setattr(spec, field, kept or None)
    if spec.url:
        spec.url = spec.url.replace(f"://{MASK}@", "://")
    line = encode_spec(spec)
    return line + b"\n", line != encode_spec(whole)
