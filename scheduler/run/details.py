"""One job in words, with its credentials masked: its request, its attempts and its reply."""

import json
import time

import msgspec

from scheduler.flight import correlation_id
from scheduler.masking import Masker
from scheduler.providers.fields import json_or_none
from scheduler.providers.usage import answer_of
from scheduler.run.run import Run
from scheduler.spec import JobSpec, decode_spec
from scheduler.store.schema import AttemptRow
from scheduler.wording import dollars, duration

_MOST_SHOWN = 20_000
_FLAGS = {"empty": "The answer is empty.", "truncated": "The answer was stopped by max_tokens."}


def readable(body: bytes) -> str:
    if b"\0" in body[:4096]:
        return f"({len(body):,} bytes of binary data)"
    if len(body) < 10 * _MOST_SHOWN and json_or_none(body) is not None:
        body = msgspec.json.format(body)
    more = f"\n… {len(body):,} bytes in all; export the results for the rest."
    return body[:_MOST_SHOWN].decode(errors="replace") + more * (len(body) > _MOST_SHOWN)


def request_text(spec: JobSpec, masker: Masker) -> str:
    shown = spec.masked(masker)
    if shown.input:
        return readable(bytes(shown.input))
    lines = [shown.summary(), *(f"{k}: {v}" for k, v in (shown.headers or shown.env or {}).items())]
    return "\n".join([*lines, readable(shown.content())]).strip()


def job_sections(run: Run, job: int) -> list[tuple[str, str]]:
    """Headings with their text."""
    row, engine = run.file.job(job), run.engine
    if row is None:
        return []
    attempts = run.file.attempts_back_from(run.recorder.facts.attempt[job])
    flight, sections = engine.flights.get(job), []
    if flight is not None and flight.live:
        arriving = "".join(flight.live.copy())[-_MOST_SHOWN:]
        sections.append(("Arriving now", engine.secrets.masker.known(arriving)))
    last = attempts[0] if attempts and attempts[0].ended else None
    if last and last.message:
        sections.append(("Problem", last.message))
    if last and (answer := answer_of(json_or_none(last.body))) is not None:
        sections.append(("Answer", f"{_FLAGS.get(last.flag, '')}\n{answer[:_MOST_SHOWN]}".strip()))
    sections.append(("Request", request_text(decode_spec(row.spec), engine.secrets.masker)))
    if attempts:
        sections.append(("Attempts, latest first", "\n".join(_attempt(run, a) for a in attempts)))
    if last:
        headers = engine.secrets.masker.pairs(json.loads(last.headers or "{}"))
        sections += [
            ("Reply", readable(last.body)),
            ("Standard error", readable(last.stderr or b"")),
            ("Reply headers", "\n".join(f"{name}: {value}" for name, value in headers.items())),
        ]
    return [(heading, text) for heading, text in sections if text]


def _attempt(run: Run, row: AttemptRow) -> str:
    started = time.strftime("%H:%M:%S", time.localtime(row.started))
    said = [f"{started}.{int(row.started % 1 * 1000):03}"]
    if row.ended is None:
        said.append("in flight" if row.job in run.engine.flights else "cut off")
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
    facts += [dollars(row.spend)] * bool(row.spend) + [row.worker] * bool(row.worker)
    facts.append(f"id {correlation_id(run.engine.run_id, row.serial)}")
    return f"{' · '.join(said)}\n  {', '.join(facts)}"
