"""Editing one job: its line as text, or the cells of its row."""

import msgspec

from scheduler.api.commands import EditCells, EditJob
from scheduler.api.control import Receipt
from scheduler.core.states import RUNNING, SUCCEEDED
from scheduler.formats.cells import cells_of
from scheduler.formats.escapes import as_text
from scheduler.formats.tables import request_of_row
from scheduler.formats.template import column_key
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.errors import InputError
from scheduler.model.inputs import Recipe
from scheduler.model.json_fields import json_value
from scheduler.model.masking import MASK
from scheduler.model.spec import JobSpec, decode_spec, encode_spec
from scheduler.session.actions import Operator
from scheduler.session.recipe_changes import Remaker
from scheduler.session.row_changes import RowChange, RowChanger, send_again
from scheduler.session.row_matching import Cells, request_of
from scheduler.session.session import Session
from scheduler.store.schema import JobRow, as_json

_MAY_HOLD_CREDENTIALS = (
    "secrets",
    "url",
    "json",
    "body",
    "command",
    "input",
    "headers",
    "env",
    "meta",
    "multipart",
)


def job_text(run: Session, job: int) -> str:
    masked = _editable(run, job).masked(run.engine.secrets.masker)
    return msgspec.json.format(encode_spec(masked)).decode()


async def edit_job(run: Session, command: EditJob) -> Receipt:
    job, operator, whole = command.job, Operator(run.engine), _editable(run, command.job)
    if run.engine.core.jobs.state[job] in (RUNNING, SUCCEEDED):
        raise InputError("a job that is running or has succeeded cannot be edited")
    try:
        spec = decode_spec(msgspec.json.format(command.text, indent=-1))
    except msgspec.DecodeError as error:
        raise InputError(explain_decode_error(error, command.text)) from None
    _unmask(spec, whole.masked(run.engine.secrets.masker), whole)
    row = run.row_of(job)
    spec.id = row.id
    run.engine.router.admit(spec)
    change = RowChange(job, spec, row.source, send="unless succeeded", cells=_cells_for(row, spec))
    is_same_request = request_of(spec) == request_of(whole)
    if is_same_request and cells_of(spec, "") != cells_of(whole, "") and _recipe(run, row):
        change = _with_cells(run, row, cells_of(spec, ""))
        change.send, change.spec.priority = "unless succeeded", spec.priority
    change.is_typed = True
    with operator.holding_starts("a job is being edited"):  # It is read back from the file.
        RowChanger(run).change(change)
        if spec.priority != whole.priority:
            run.recorder.facts.moved[job] = 1 if spec.priority < whole.priority else -1
        operator.reprioritize(job, spec.priority)
        await run.record()
    return Receipt(operator.log(f"Edited job {spec.id}"), jobs=1)


async def edit_cells(run: Session, command: EditCells) -> Receipt:
    job, operator, row = command.job, Operator(run.engine), run.row_of(command.job)
    state, before = run.engine.core.jobs.state[job], decode_spec(row.spec)
    if state == RUNNING or (state == SUCCEEDED and not run.recorder.facts.flagged[job]):
        raise InputError("a row that is running or has its answer cannot be edited")
    if not (row.cells or _recipe(run, row)):
        raise InputError("this job was not made from a row of a table")
    cells = cells_of(before, row.cells)
    batch = run.recorder.recipes.batches[run.recorder.recipes.sources[row.source].batch]
    for name, text in command.cells.items():
        if name not in cells and name not in batch.columns:
            raise InputError(f"the row has no column {name!r}")
        if MASK in text and MASK not in as_text(cells.get(name)):
            raise InputError(f"{name} has changed, so type its credential in place of {MASK}")
        cells[name] = _like(cells.get(name), text)
    change = _with_cells(run, row, cells)
    change.is_same_request = request_of(change.spec) == request_of(before)
    change.is_typed = True
    is_outdated = state == SUCCEEDED and not change.is_same_request
    with operator.holding_starts("a job is being edited"):
        if is_outdated:  # Its answer is not to stand beside cells that it never saw.
            send_again(run, job)
            operator.cancel(job)
        RowChanger(run).change(change)
        await run.record()
    return Receipt(operator.log(f"Edited {', '.join(command.cells)} of job {row.id}"), jobs=1)


def _recipe(run: Session, row: JobRow) -> Recipe | None:
    return run.recorder.recipes.recipe(row.source)


def _like(before: object, text: str) -> object:
    """A row of JSON has numbers, lists and the like, and keeps them."""
    if before is None or isinstance(before, str):
        return text
    try:
        return json_value(text.encode())
    except (ValueError, RecursionError):
        return text


def _with_cells(run: Session, row: JobRow, cells: Cells) -> RowChange:
    """By the batch's present recipe."""
    recipes, router = run.recorder.recipes, run.engine.router
    own = recipes.sources[row.source]
    batch = recipes.batches[own.batch]
    if row.cells or batch.recipe is None:
        spec = request_of_row(cells)
        spec.id, spec.lane = row.id, spec.lane or decode_spec(row.spec).lane
        router.admit(spec)
        return RowChange(row.job, spec, row.source, cells=as_json(cells))
    # By the same recipe, any other file is one that the operator has just typed.
    anywhere = own.version == batch.current.version
    spec = Remaker(run, batch, batch.recipe, router, anywhere=anywhere).spec_of(row, cells)
    return RowChange(row.job, spec, batch.current.number)


def _cells_for(row: JobRow, spec: JobSpec) -> str:
    """A table that needs no template has the request itself in its cells."""
    if not row.cells:
        return ""
    stated = {
        "url": spec.url,
        "method": spec.method,
        "body": spec.content().decode(errors="replace"),
    }
    cells = cells_of(spec, row.cells) | cells_of(spec, "")
    return as_json({name: stated.get(column_key(name), cell) or "" for name, cell in cells.items()})


def _editable(run: Session, job: int) -> JobSpec:
    spec = decode_spec(run.row_of(job).spec)
    if (work := run.engine.works.get(job)) and work.spec is None:
        raise InputError("this job is a function of the script, so it has no request to edit")
    spec.priority = run.engine.core.jobs.priority[job]
    return spec


def _unmask(spec: JobSpec, masked: JobSpec, whole: JobSpec) -> None:
    """Put back the credentials that the operator saw masked, and left alone."""
    for field in _MAY_HOLD_CREDENTIALS:
        new, shown, real = (getattr(each, field) for each in (spec, masked, whole))
        if isinstance(new, dict):
            new |= {k: real[k] for k, v in new.items() if shown and shown.get(k) == v}
        elif shown != real:
            if _plain(new) == _plain(shown):
                setattr(spec, field, real)
            elif MASK in str(_plain(new)):
                raise InputError(f"{field} has changed, so type its credential in place of {MASK}")


def _plain(value: object) -> object:
    return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) and value else value
