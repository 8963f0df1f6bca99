"""One job in words, with its credentials masked: its request, its attempts and its reply."""

import json
import time
from collections import deque
from collections.abc import Mapping

import msgspec

from scheduler.api.answers import Detail, Section
from scheduler.core.states import State
from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import Masker
from scheduler.model.reply_text import reply_text
from scheduler.model.spec import NO_JSON, JobSpec, decode_spec
from scheduler.model.wording import duration, spending
from scheduler.model.work import correlation_id
from scheduler.providers.usage import answer_of
from scheduler.session.doubts import was_cancelled_in_doubt
from scheduler.session.session import Session
from scheduler.store.schema import FINAL_URL, AttemptRow, storable, stored_headers

_MOST_SHOWN = 20_000
_MOST_LINES = 1000
# No more of a reply is read or parsed, so that its size does not decide how long showing it takes.
_MOST_READ = 2**20
# What is masked reaches well past what is shown, so that a secret across the cut is still found.
_MASKED_BEYOND = 12_000
_MOST_MASKED = _MOST_SHOWN + _MASKED_BEYOND
_FLAGS = {"empty": "The answer is empty.", "truncated": "The answer was stopped by max_tokens."}


def readable(body: bytes, size: int | None = None, headers: Mapping[str, str] | None = None) -> str:
    """`size` is that of the whole, if `body` is only its start."""
    size = size or len(body)
    text = reply_text(body[: 10 * _MOST_SHOWN], headers)
    if "\0" in text[:4096]:
        return f"({size:,} bytes of binary data)"
    is_whole = size <= min(len(body), 10 * _MOST_SHOWN)
    if is_whole and json_or_none(text.encode()) is not None:
        text = msgspec.json.format(text)
    shown = _start_of(text)
    if is_whole and len(shown) == len(text):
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


def job_detail(run: Session, job: int) -> Detail:
    """Each text is short, however large what it shows."""
    row, engine, masker = run.row_of(job), run.engine, run.engine.secrets.masker
    attempts = run.file.attempts_back_from(run.recorder.facts.attempt[job])
    last = attempts[0] if attempts and attempts[0].ended else None
    live, failure = engine.in_flight.get(job), run.recorder.failure_of(job)
    reply = _reply_sections(run, last) if last else {}
    problem = failure.message if failure else last.message if last else ""
    if was_cancelled_in_doubt(run, job):
        problem = "It was cancelled after it had been sent, so it may have taken effect."
    texts = {
        "Arriving now": _arriving(live.output.copy(), masker) if live and live.output else "",
        "Problem": _shortened(problem),
        "Answer": reply.pop("Answer", ""),
        "Request": request_text(decode_spec(row.spec), masker),
        "Attempts, latest first": "\n".join(_attempt(run, each) for each in attempts),
        **reply,
    }
    sections = [Section(heading, storable(text)) for heading, text in texts.items() if text]
    return Detail(row.id, State(engine.core.jobs.state[job]), sections)


def _reply_sections(run: Session, last: AttemptRow) -> dict[str, str]:
    headers = stored_headers(last.headers or "")
    final_url = headers.pop(FINAL_URL, "")
    body, size = run.file.start_of(last.serial, "body", _MOST_READ)
    answer = None
    if len(body) == size:
        answer = answer_of(json_or_none(reply_text(body, headers).encode()))
    flag, masked = _FLAGS.get(last.flag, ""), run.engine.secrets.masker.pairs(headers)
    return {
        "Answer": "" if answer is None else f"{flag}\n{_shortened(answer)}".strip(),
        "Redirected to": _shortened(final_url),
        "Reply": readable(body, size, headers),
        "Standard error": readable(*run.file.start_of(last.serial, "stderr", _MOST_READ)),
        "Reply headers": _shortened("\n".join(f"{k}: {v}" for k, v in masked.items())),
    }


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
