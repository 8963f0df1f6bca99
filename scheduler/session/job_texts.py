"""The texts of one job in the table: its row, its answer and its error, masked and cut."""

from collections.abc import Collection
from itertools import islice
from typing import Any, NamedTuple

from scheduler.api.selections import DataColumn
from scheduler.core.states import BACKOFF, FAILED, SUCCEEDED, UNKNOWN
from scheduler.formats.cells import cells_of
from scheduler.formats.escapes import as_text
from scheduler.formats.result_columns import without_credentials
from scheduler.model.credentials import is_credential_column
from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import MASK
from scheduler.model.spec import decode_spec
from scheduler.session.data_columns import gets_columns, is_table
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.store.cells import FLAGS, MOST_READ, plain_answer
from scheduler.store.schema import storable

# What is masked reaches past what is shown, so that a secret across the cut is still found.
_MASKED_BEYOND = 400
_MASKED_AT_ONCE = 10_000


class JobTexts(NamedTuple):
    """The fields of a `JobLine` that come from the run file."""

    id: str
    request: str
    batch: int | None
    cells: dict[str, str]
    answers: dict[str, str] = {}
    text: str = ""
    version: int | None = None
    flag: str = ""
    error: str = ""


async def texts_of(
    run: Session, job: int, most: int, columns: Collection[DataColumn] | None, slices: Slices
) -> JobTexts:
    """Each is cut at `most`. Of the inputs it has those among `columns`, or all."""
    texts = _unmasked(run, job)
    names = texts.cells if columns is None else [c.name for c in columns if c.kind == "input"]
    cells: dict[str, str] = {}
    group: dict[str, str] = {}
    size = 0
    for name in filter(texts.cells.__contains__, names):
        group[name] = texts.cells[name]
        size += min(len(group[name]), most + _MASKED_BEYOND) + len(name)
        if size > _MASKED_AT_ONCE:
            cells, group, size = cells | _inputs(run, group, most), {}, 0
            await slices.give_way()
    return _masked(run, texts, cells | _inputs(run, group, most), most)


def first_texts(run: Session, job: int, most: int, inputs: int) -> JobTexts:
    """With only so many of its inputs."""
    texts = _unmasked(run, job)
    return _masked(run, texts, _inputs(run, dict(islice(texts.cells.items(), inputs)), most), most)


def _unmasked(run: Session, job: int) -> JobTexts:
    row, recorder = run.row_of(job), run.recorder
    spec, source = decode_spec(row.spec), recorder.recipes.sources.get(row.source)
    batch = source and recorder.recipes.batches[source.batch]
    cells = cells_of(spec, row.cells) if batch and is_table(batch) else {}
    texts = JobTexts(
        " ".join(row.id.split()),
        spec.summary(),
        batch.number if batch else None,
        {name: as_text(cell) for name, cell in cells.items()},
    )
    state, serial = run.engine.core.jobs.state[job], recorder.facts.attempt[job]
    if state not in (SUCCEEDED, FAILED, UNKNOWN, BACKOFF):
        return texts
    unwritten = recorder.writer.unwritten_attempt(serial)
    last = unwritten or run.file.attempt(serial)
    answer = recorder.writer.unwritten_answer(serial) or run.file.answer(serial)
    if last and source and state != BACKOFF:
        texts = texts._replace(version=answer.version if answer else 1)
    if state != SUCCEEDED or last is None:
        failure = recorder.failure_of(job) or last
        return texts._replace(error=failure.message if failure else "")
    if batch and cells and not gets_columns(run, batch):
        body = last.body if unwritten else run.file.start_of(serial, "body", MOST_READ)[0]
        texts = texts._replace(text=plain_answer(body[:MOST_READ], last.headers))
    if recorder.facts.flagged[job]:
        flag = last.flag or "unfit"  # One that has just been set may not be in the file yet.
        texts = texts._replace(flag=flag, error=(answer and answer.problem) or FLAGS.get(flag, ""))
    filled = json_or_none(answer.cells.encode()) if answer else None
    return texts._replace(answers={name: _in_words(cell) for name, cell in (filled or {}).items()})


def _in_words(cell: Any) -> str:
    return ("no", "yes")[cell] if isinstance(cell, bool) else as_text(cell)


def _inputs(run: Session, cells: dict[str, str], most: int) -> dict[str, str]:
    starts = [cell[: most + _MASKED_BEYOND] for cell in cells.values()]
    safe = without_credentials(starts, set(), run.showable)
    return {
        name: MASK if text and is_credential_column(name) else _cut(text, len(cell), most)
        for (name, cell), text in zip(cells.items(), safe, strict=True)
    }


def _masked(run: Session, texts: JobTexts, cells: dict[str, str], most: int) -> JobTexts:
    """An answer is the user's data, in which only our own secrets are sought."""
    masker, reach = run.engine.secrets.masker, most + _MASKED_BEYOND

    def answered(text: str) -> str:
        safe = masker.known_in_data(text[:reach].encode(errors="replace")).decode()
        return _cut(safe, len(text), most)

    def stated(text: str) -> str:
        return text and _cut(run.showable(text[:reach]), len(text), most)

    return texts._replace(
        request=stated(texts.request),
        cells=cells,
        answers={name: answered(cell) for name, cell in texts.answers.items()},
        text=answered(texts.text),
        error=stated(texts.error),
    )


def _cut(start: str, length: int, most: int) -> str:
    """`length` is that of the whole text."""
    is_whole = len(start) <= most and length <= most + _MASKED_BEYOND
    return storable(start if is_whole else f"{start[:most]}…")
