"""One job in words, with its credentials masked: its request, its attempts and its reply."""

import json
import time
from collections import deque

import msgspec

from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import Masker
from scheduler.model.spec import NO_JSON, JobSpec, decode_spec
from scheduler.model.wording import duration, spending
from scheduler.model.work import correlation_id
from scheduler.providers.usage import answer_of
from scheduler.session.session import Session
from scheduler.store.schema import AttemptRow

_MOST_SHOWN = 20_000
_MOST_LINES = 1000
# No more of a reply is read or parsed, so that its size does not decide how long showing it takes.
_MOST_READ = 2**20
# What is masked reaches well past what is shown, so that a secret across the cut is still found.
_MASKED_BEYOND = 12_000
_MOST_MASKED = _MOST_SHOWN + _MASKED_BEYOND
_FLAGS = {"empty": "The answer is empty.", "truncated": "The answer was stopped by max_tokens."}


def readable(body: bytes, size: int | None = None) -> str:
    """`size` is that of the whole, if `body` is only its start."""
    size = size or len(body)
    if b"\0" in body[:4096]:
        return f"({size:,} bytes of binary data)"
    is_whole = len(body) >= size
    if is_whole and size < 10 * _MOST_SHOWN and json_or_none(body) is not None:
        body = msgspec.json.format(body)
    text = body[:_MOST_SHOWN].decode(errors="replace")
    shown = _start_of(text)
    if is_whole and len(body) <= _MOST_SHOWN and shown == text:
        return text
    return f"{shown}\n… {size:,} bytes in all; export the results for the rest."


def request_text(spec: JobSpec, masker: Masker) -> str:
    content = bytes(spec.input) or spec.content()
    if len(content) > _MOST_MASKED:
        start = masker.credentials(content[:_MOST_MASKED].decode(errors="replace"))
        body = readable(start[:-_MASKED_BEYOND].encode(), len(content))
    else:
        masked = spec.masked(masker)
        body = readable(bytes(masked.input) or masked.content())
    if spec.input:
        return body
    method = spec.url and spec.http_method
    head = msgspec.structs.replace(spec, method=method, json=NO_JSON, body=None).masked(masker)
    lines = [head.summary(), *(f"{k}: {v}" for k, v in (head.headers or head.env or {}).items())]
    return "\n".join([_shortened("\n".join(lines)), body]).strip()


def job_sections(run: Session, job: int) -> list[tuple[str, str]]:
    """Headings with their text. Each text is short, however large what it shows."""
    row, engine = run.file.job(job), run.engine
    if row is None:
        return []
    attempts = run.file.attempts_back_from(run.recorder.facts.attempt[job])
    live, sections = engine.in_flight.get(job), []
    if live is not None and live.output:
        sections.append(("Arriving now", _arriving(live.output.copy(), engine.secrets.masker)))
    last = attempts[0] if attempts and attempts[0].ended else None
    body, body_size = run.file.start_of(last.serial, "body", _MOST_READ) if last else (b"", 0)
    if last and last.message:
        sections.append(("Problem", _shortened(last.message)))
    if last and len(body) == body_size and (answer := answer_of(json_or_none(body))) is not None:
        sections.append(("Answer", f"{_FLAGS.get(last.flag, '')}\n{_shortened(answer)}".strip()))
    sections.append(("Request", request_text(decode_spec(row.spec), engine.secrets.masker)))
    if attempts:
        sections.append(("Attempts, latest first", "\n".join(_attempt(run, a) for a in attempts)))
    if last:
        headers = engine.secrets.masker.pairs(json.loads(last.headers or "{}"))
        sections += [
            ("Reply", readable(body, body_size)),
            ("Standard error", readable(*run.file.start_of(last.serial, "stderr", _MOST_READ))),
            ("Reply headers", _shortened("\n".join(f"{k}: {v}" for k, v in headers.items()))),
        ]
    return [(heading, text) for heading, text in sections if text]


def _start_of(text: str) -> str:
    return "".join(text[:_MOST_SHOWN].splitlines(keepends=True)[:_MOST_LINES])


def _shortened(text: str) -> str:
    start = _start_of(text)
    return text if len(start) == len(text) else f"{start}…"


def _arriving(pieces: deque[str], masker: Masker) -> str:
    """The end of a running job's output."""
    latest: deque[str] = deque()
    size = 0
    while pieces and size < _MOST_MASKED:
        latest.appendleft(pieces.pop()[-_MOST_MASKED:])
        size += len(latest[0])
    text = masker.known("".join(latest))[-_MOST_SHOWN:]
    return "".join(text.splitlines(keepends=True)[-_MOST_LINES:])


def _attempt(run: Session, row: AttemptRow) -> str:
    started = time.strftime("%H:%M:%S", time.localtime(row.started))
    said = [f"{started}.{int(row.started % 1 * 1000):03}"]
    if row.ended is None:
        said.append("in flight" if row.job in run.engine.in_flight else "cut off")
    else:
        said += [
            f"{row.kind or 'succeeded'} {row.status or ''}".strip(),
            duration(row.ended - row.started),
        ]
    facts = [f"slot {row.slot + 1}", f"queued {duration(row.started - row.queued)}"]
    for name, moment in (("first byte", row.first_byte), ("first token", row.first_token)):
        if moment:
            facts.append(f"{name} {duration(moment - row.started)}")
    if row.input_tokens is not None:
        facts.append(f"{row.input_tokens:,} tokens in, {row.output_tokens:,} out")
        if row.first_token and row.ended and row.output_tokens:
            facts.append(
                f"{row.output_tokens / max(row.ended - row.first_token, 1e-3):.0f} tokens/s"
            )
    facts += [
        f"{name} {duration(end - start)}" for name, start, end in json.loads(row.phases or "[]")
    ]
    if row.spend:
        facts.append(spending(run.file.charge_of(row)))
    if row.worker:
        facts.append(row.worker)
    facts.append(f"id {correlation_id(run.engine.run_id, row.serial)}")
    return f"{' · '.join(said)}\n  {', '.join(facts)}"
