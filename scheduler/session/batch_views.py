"""What the faces are told of batches: their recipes, their rows' answers, and what they cost."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scheduler.api import answers, queries
from scheduler.api.commands import AddJobs
from scheduler.api.selections import Jobs, Ranges
from scheduler.core.states import ENDED, FAILED, RUNNING, SUCCEEDED, WAITING, State
from scheduler.engine.reasons import describe_wait
from scheduler.formats.cells import cells_of
from scheduler.formats.escapes import as_text
from scheduler.model.columns import AnswerColumn, Cell
from scheduler.model.credentials import is_credential_column
from scheduler.model.errors import InputError
from scheduler.model.inputs import SavedRecipe
from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import MASK
from scheduler.model.reply_text import reply_text
from scheduler.model.settings import rules_of
from scheduler.model.spec import decode_spec
from scheduler.providers.answer_columns import UNFIT, fill_columns
from scheduler.providers.usage import answer_of, refusal_of
from scheduler.session.batch_settings import BatchSettings
from scheduler.session.batches import batch_numbered
from scheduler.session.columns import values_of
from scheduler.session.intake import Intake
from scheduler.session.rereading import options_for
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.session.updating import Updating, jobs_of
from scheduler.store.batches import StoredBatch, rows_of
from scheduler.store.schema import AttemptRow, JobRow
from scheduler.system.clock import monotonic

_OF_THE_LANE = ("provider", "base_url", "headers", "prices", "handler", "save_to")
_OF_THE_RUN = ("slots", "rates", "tokens", "budget")
_MOST_READ = 2**20
_MOST_SHOWN = 200_000
_BATCHES_COMPARED = 8


async def batches(run: Session) -> list[answers.Batch]:
    slices = Slices()
    return [
        await _described(run, each, slices) for each in [*run.recorder.recipes.batches.values()]
    ]


async def _described(run: Session, batch: StoredBatch, slices: Slices) -> answers.Batch:
    jobs, facts, source = jobs_of(run, batch), run.recorder.facts, batch.current
    await slices.give_way()
    states, spend = values_of(run.engine.core.jobs.state, jobs), values_of(facts.spend, jobs)
    is_bad = (states == FAILED) | (values_of(facts.flagged, jobs) > 0)
    is_good = (states == SUCCEEDED) & ~is_bad
    await slices.give_way()
    saved = None
    if recipe := batch.recipe:
        settings = run.engine.settings
        own = _fields(rules_of(settings, recipe.settings_lane), _OF_THE_LANE)
        limits = _fields(settings, _OF_THE_RUN)
        saved = SavedRecipe(recipe=recipe, settings=own, limits=limits, sheet=source.sheet or None)
    return answers.Batch(
        number=batch.number,
        name=source.name,
        path=Path(source.path) if source.path else None,
        columns=batch.columns,
        recipe=saved,
        version=source.version,
        waiting=int(np.count_nonzero(states <= RUNNING)),
        bad=int(np.count_nonzero(is_bad)),
        good=int(np.count_nonzero(is_good)),
        spent_on_bad=float(spend.sum(where=is_bad, dtype=float)),
        spent_on_good=float(spend.sum(where=is_good, dtype=float)),
        jobs=Ranges.of(jobs),
        digest=source.digest,
    )


def _fields(table: msgspec.Struct, names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: getattr(table, name) for name in names}
    return {n: msgspec.to_builtins(v) for n, v in values.items() if v not in (None, [], {})}


def cost_of(run: Session, jobs: Jobs) -> answers.Outlay:
    done = jobs[values_of(run.engine.core.jobs.state, jobs) == SUCCEEDED]
    run.recorder.facts.grow(len(run.engine.core.jobs))
    spend = values_of(run.recorder.facts.spend, done)
    return answers.Outlay(len(done), float(spend.sum(dtype=float)))


async def batch_rows(run: Session, query: queries.BatchRows) -> list[answers.BatchRow]:
    found, slices = [], Slices()
    jobs, lines = jobs_of(run, batch_numbered(run, query.batch)), set(query.lines)
    if query.jobs:
        jobs = np.array(query.jobs, np.int32)[np.isin(query.jobs, jobs)]
    await run.record()
    for row, _ in rows_of(run.file, jobs if lines else jobs[: queries.PAGE_SIZE]):
        if not lines or row.line in lines:
            found.append(_row(run, row, query.columns))
        if len(found) == queries.PAGE_SIZE:
            break
        await slices.give_way()
    return found


def _row(run: Session, row: JobRow, columns: list[AnswerColumn] | None) -> answers.BatchRow:
    engine, job, now = run.engine, row.job, monotonic()
    state = State(engine.core.jobs.state[job])
    ended = [a for a in run.file.attempts_back_from(run.recorder.facts.attempt[job]) if a.ended]
    last = ended[0] if ended and state in ENDED else None
    answer = last and _answer(run, last)
    flag = last.flag if last and state is SUCCEEDED else ""
    if last and answer and state is SUCCEEDED and columns is not None:
        body, _ = run.file.start_of(last.serial, "body", -1)
        cells, problem = fill_columns(columns, body, last.reply_headers)
        answer = answers.Answer(
            answer.version, _cut(run, cells), answer.text, run.showable(problem)
        )
        flag = flag if flag not in ("", UNFIT) else UNFIT if problem else ""
    if failure := run.recorder.failure_of(job):
        version = run.recorder.recipes.sources[row.source].version
        text = answer.text if answer else ""
        answer = answers.Answer(version, {}, text, run.showable(failure.message))
    version = answer.version if answer else run.recorder.recipes.sources[row.source].version
    others = (a for a in ended if not a.kind and _version(run, a) != version)
    earlier = next(others, None)
    wait = engine.core.job_wait(job, now) if state in WAITING else None
    why = describe_wait(wait, engine.core, now, engine.timetable) if wait else ""
    if state in WAITING and ended and ended[0].message and ended[0].message not in why:
        why = f"{why} The last try: {ended[0].message}".strip()
    return answers.BatchRow(
        job=job,
        line=row.line,
        id=row.id,
        cells={
            name: MASK if cell and is_credential_column(name) else _shown(run, as_text(cell), 2000)
            for name, cell in cells_of(decode_spec(row.spec), row.cells).items()
        },
        state=state,
        flag=flag,
        answer=answer,
        earlier=earlier and _answer(run, earlier),
        waiting_for=run.showable(why),
        cost=last.spend if last else 0.0,
        took=last.ended - last.started if last and last.ended else None,
        tokens=_tokens(last) if last else None,
    )


def _tokens(attempt: AttemptRow) -> int | None:
    used = attempt.input_tokens
    return None if used is None else used + (attempt.output_tokens or 0)


def _version(run: Session, attempt: AttemptRow) -> int:
    stored = run.file.answer(attempt.serial)
    return stored.version if stored else 1


def _answer(run: Session, attempt: AttemptRow) -> answers.Answer:
    body, _ = run.file.start_of(attempt.serial, "body", _MOST_READ)
    text = reply_text(body, attempt.reply_headers)
    document = json_or_none(text.encode())
    said = answer_of(document)
    text = _shown(run, text if said is None else said or refusal_of(document), _MOST_SHOWN)
    if (stored := run.file.answer(attempt.serial)) is None:
        return answers.Answer(1, {}, text, "")
    cells = _cut(run, msgspec.json.decode(stored.cells or "{}"))
    return answers.Answer(stored.version, cells, text, run.showable(stored.problem))


def _cut(run: Session, cells: dict[str, Cell]) -> dict[str, Cell]:
    return {n: _shown(run, c, 2000) if isinstance(c, str) else c for n, c in cells.items()}


def _shown(run: Session, text: str, most: int) -> str:
    """Masked before it is cut, which could leave only part of a secret."""
    return run.engine.secrets.masker.known(text[: 2 * most])[:most]


async def compare(run: Session, command: AddJobs) -> answers.Comparison:
    every = list(run.recorder.recipes.batches.values())[::-1][:_BATCHES_COMPARED]
    candidates = [batch_numbered(run, command.updates)] if command.updates else every
    if not command.inputs or not candidates:
        return answers.Comparison(0, "", 0, 0, 0, 0, 0, 0)
    found, errors = [], []
    for batch in candidates:
        options = options_for(batch, command.options)
        try:
            stated = await BatchSettings(run, command, options.recipe, batch).checked()
            intake = Intake(run, stated.router, Updating(batch, only_compares=True))
            found.append(await intake.compare(command.inputs[0], options))
        except InputError as error:
            errors.append(error)
        if found and found[-1].batch and not found[-1].new:
            break
    if not found:
        raise errors[0]
    return max(found, key=lambda each: (each.changed + each.unchanged, each.unchanged))
