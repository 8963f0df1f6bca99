"""One job in words, with its credentials masked: its request, its attempts and its reply."""

import contextlib
import json
import re
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from scheduler.api.answers import Detail, Section
from scheduler.core.states import State
from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import Masker, printable
from scheduler.model.reply_text import reply_text
from scheduler.model.spec import NO_JSON, JobSpec, decode_spec
from scheduler.model.terminal_text import COLOUR_CODE, plain, settled
from scheduler.model.wording import duration, spending
from scheduler.model.work import correlation_id
from scheduler.providers.answer_columns import UNFIT
from scheduler.providers.usage import answer_of, refusal_of, why_stopped
from scheduler.session.doubts import was_cancelled_in_doubt
from scheduler.session.job_texts import first_texts
from scheduler.session.row_details import columns_in_words, prompt_of
from scheduler.session.session import Session
from scheduler.store.attempts import token_times
from scheduler.store.cells import FLAGS
from scheduler.store.schema import FINAL_URL, SAVED_AS, AttemptRow, storable, stored_headers
from scheduler.system.clock import monotonic

_MOST_SHOWN = 20_000
_MOST_LINES = 1000
_MOST_OF_A_CELL, _MOST_CELLS = 1000, 30
# No more of a reply is read or parsed, so that its size does not decide how long showing it takes.
_MOST_READ = 2**20
# What is masked reaches well past what is shown, so that a secret across the cut is still found.
_MASKED_BEYOND = 12_000
_MOST_MASKED = _MOST_SHOWN + _MASKED_BEYOND
# Progress lines shrink when they are settled, so more is taken than is shown.
_MOST_SETTLED = 2 * _MOST_SHOWN
_END_OF_A_CODE = re.compile(r"^\[?[0-9;]*m")


def readable(body: bytes, size: int | None = None, headers: Mapping[str, str] | None = None) -> str:
    """`size` is that of the whole, if `body` is only its start."""
    size = size or len(body)
    text = reply_text(body[: 10 * _MOST_SHOWN], headers)
    if "\0" in text[:4096]:
        return f"({size:,} bytes of binary data)"
    is_whole = size <= min(len(body), 10 * _MOST_SHOWN)
    if is_whole and json_or_none(text.encode()) is not None:
        text = text.strip()
        with contextlib.suppress(msgspec.DecodeError):  # With NaN and the like, it stays as it is.
            text = msgspec.json.format(text)
    shown = _start_of(text)
    if is_whole and len(shown) == len(text):
        return text
    return f"{shown}\n{_left_out(size)}"


def request_text(spec: JobSpec, masker: Masker) -> str:
    content = bytes(spec.input) or spec.content()
    if len(content) > _MOST_MASKED:
        masker = spec.with_secrets(masker)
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
    if head.body_file is not None:
        lines.append(f"(the file {head.body_file})")
    for part in head.multipart or ():
        lines.append(f"{part.name} = {f'(the file {part.file})' if part.file else part.value}")
    return "\n".join([_shortened("\n".join(lines)), body]).strip()


def job_detail(run: Session, job: int) -> Detail:
    """Each text is short, however large what it shows."""
    row, engine, masker = run.row_of(job), run.engine, run.engine.secrets.masker
    attempts = run.file.attempts_back_from(run.recorder.facts.attempt[job])
    last = attempts[0] if attempts and attempts[0].ended else None
    live, failure = engine.in_flight.get(job), run.recorder.failure_of(job)
    spec, state = decode_spec(row.spec), State(engine.core.jobs.state[job])
    problem = failure.message if failure else last.message if last else ""
    if was_cancelled_in_doubt(run, job):
        problem = "It was cancelled after it had been sent, so it may have taken effect."
    arriving = _arriving(live.output.copy(), masker) if live and live.output else ""
    request = printable(request_text(spec, masker).replace("\r\n", "\n"))
    texts = first_texts(run, job, _MOST_OF_A_CELL, _MOST_CELLS)
    unfit = "" if texts.error == FLAGS.get(texts.flag) or not texts.flag else texts.error
    prompt = masker.credentials(prompt_of(spec)[:_MOST_MASKED]) if texts.cells else ""
    sections = [
        Section("Problem", masker.known(plain(_shortened(problem))), "summary", is_prose=True),
        _prose("Why it does not fit", unfit, "summary"),
        _prose("Columns", columns_in_words(texts.answers), "summary"),
        _prose("Prompt", prompt, "row"),
        _prose("Row", columns_in_words(texts.cells), "row"),
        Section("Arriving now", arriving, "reply", is_prose=not spec.command, is_live=True),
        Section("Request", request, "request"),
        *(_reply_sections(run, last, bool(spec.command)) if last else ()),
        Section(
            "Attempts, latest first", "\n".join(_attempt(run, a) for a in attempts), "attempts"
        ),
    ]
    took = last.ended - last.started if last and last.ended else None
    batch = run.recorder.recipes.batches.get(texts.batch or 0)
    return Detail(
        row.id,
        state,
        [msgspec.structs.replace(s, text=storable(s.text)) for s in sections if s.text],
        is_command=bool(spec.command),
        tries=engine.core.jobs.tries[job],
        status=last.status if last else None,
        took=monotonic() - live.attempt.started if live else took,
        flag=texts.flag,
        version=texts.version if batch and batch.versions > 1 else None,
    )


def _prose(heading: str, text: str, part: Literal["summary", "row"]) -> Section:
    return Section(heading, printable(_shortened(text).replace("\r\n", "\n")), part, is_prose=True)


def _reply_sections(run: Session, last: AttemptRow, is_command: bool) -> list[Section]:
    headers, masker = stored_headers(last.headers or ""), run.engine.secrets.masker
    final_url, file = headers.pop(FINAL_URL, ""), headers.pop(SAVED_AS, "")
    body, size = run.file.start_of(last.serial, "body", _MOST_READ)
    document = json_or_none(reply_text(body, headers).encode()) if len(body) == size else None
    said = _as_shown(_shortened(answer_of(document) or refusal_of(document)), masker)
    answer = f"{_flag_in_words(last.flag, document)}\n{said}".strip()
    if is_command and document is None:
        reply = _output(body, size, masker)
    elif "\x1b" in (reply := readable(body, size, headers)):
        reply = _as_shown(reply, masker)
    errors = _output(*run.file.start_of(last.serial, "stderr", _MOST_READ), masker)
    lines = "\n".join(f"{name}: {value}" for name, value in masker.pairs(headers).items())
    return [
        Section("Answer", answer, "summary", is_prose=True),
        Section("Saved as", printable(file), "summary", is_prose=True),
        Section("Redirected to", printable(_shortened(final_url)), "headers"),
        Section("Output" if is_command else "Reply", reply, "reply"),
        Section("Error output", errors, "reply"),
        Section("Reply headers", printable(_shortened(lines)), "headers"),
    ]


def _flag_in_words(flag: str, document: Any) -> str:
    if flag not in FLAGS or flag == UNFIT:  # That has a section of its own.
        return ""
    reason = why_stopped(document, flag)
    return f"{FLAGS[flag]} ({reason})." if reason else f"{FLAGS[flag]}."


def _output(data: bytes, size: int, masker: Masker) -> str:
    """A program's output. Of a long one the end is shown too, where it has been read."""
    if b"\0" in data[:4096]:
        return readable(data, size)
    text = _as_shown(data[:_MOST_SETTLED].decode(errors="replace"), masker).rstrip("\n")
    if size <= _MOST_SETTLED and len(_start_of(text)) == len(text):
        return text
    if size > len(data):
        return f"{_start_of(text)}\n{_left_out(size)}"
    start = _start_of(text, share=0.25).rstrip("\n")
    if size > _MOST_SETTLED:
        last = _END_OF_A_CODE.sub("", data[-_MOST_SETTLED:].decode(errors="ignore"))
        text = _as_shown(last, masker).rstrip("\n")
    return f"{start}\n{_left_out(size)}\n{_end_of(text, share=0.75)}"


def _as_shown(output: str, masker: Masker) -> str:
    """A secret that escape codes had split is whole again without them, so it is sought anew."""

    def sought_anew(text: str) -> str:
        bare = COLOUR_CODE.sub("", text)
        return text if (masked := masker.known(bare)) == bare else masked

    # Line by line first, so that the other lines keep their colours.
    lines = masker.known(settled(output)).split("\n")
    return sought_anew("\n".join(sought_anew(each) if "\x1b" in each else each for each in lines))


def _left_out(size: int) -> str:
    return f"… {size:,} bytes in all; export the results for the rest."


def _start_of(text: str, share: float = 1) -> str:
    lines = text[: int(_MOST_SHOWN * share)].splitlines(keepends=True)
    return re.sub(r"\x1b\[?[0-9;]*\Z", "", "".join(lines[: int(_MOST_LINES * share)]))


def _end_of(text: str, share: float = 1) -> str:
    """From the start of a line, unless that is a very long one."""
    most = int(_MOST_SHOWN * share)
    if len(text) > most:
        text = text[-most:]
        _, found, rest = text.partition("\n")
        text = rest if found and len(rest) > most // 2 else _END_OF_A_CODE.sub("", text)
    return "\n".join(text.split("\n")[-int(_MOST_LINES * share) :])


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
    # Masked before it is settled and cut, either of which could leave only part of a secret.
    text = masker.known("".join(latest))
    if size >= _MOST_MASKED:
        text = _end_of(text)
    return _end_of(_as_shown(text, masker))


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
    if (times := token_times(run.file, row)) and (gap := times.gap(row.output_tokens)):
        facts.append(f"{duration(gap)} between tokens")
    if row.input_tokens is not None:
        facts.append(f"{row.input_tokens:,} tokens in, {row.output_tokens:,} out")
    tokens = times.tokens(row.output_tokens) if times else row.output_tokens
    if row.first_token and row.ended and tokens:
        facts.append(f"{tokens / max(row.ended - row.first_token, 1e-3):.0f} tokens/s")
    facts += [
        f"{name} {duration(end - start)}" for name, start, end in json.loads(row.phases or "[]")
    ]
    if row.spend:
        facts.append(spending(run.file.charge_of(row)))
    if row.worker:
        facts.append(row.worker)
    facts.append(f"id {correlation_id(run.engine.run_id, row.serial)}")
    return f"{' · '.join(said)}\n  {', '.join(facts)}"
