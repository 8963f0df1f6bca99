"""Replacing the requests of jobs: one by its text, or all of an input's by a mended template."""

import json
from pathlib import Path

import msgspec

from scheduler.api.answers import JobTemplate
from scheduler.api.commands import EditJob, MendTemplate
from scheduler.api.control import Receipt
from scheduler.core.states import FAILED, RUNNING, SUCCEEDED, WAITING
from scheduler.formats.template import Template
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.errors import InputError, NeedsConsent
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.masking import MASK
from scheduler.model.spec import JobSpec, decode_spec, encode_spec
from scheduler.model.wording import counted
from scheduler.model.work import work_for
from scheduler.session.actions import Operator
from scheduler.session.batches import router_with
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.store.schema import JobRow, SourceRow, as_json, job_size_text
from scheduler.system.clock import monotonic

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


def template_of(run: Session, job: int) -> JobTemplate:
    number = run.row_of(job).source
    source = _source(run, number)
    return JobTemplate(number, source.name, msgspec.json.decode(source.recipe, type=Recipe))


async def edit_job(run: Session, command: EditJob) -> Receipt:
    job, operator, whole = command.job, Operator(run.engine), _editable(run, command.job)
    if run.engine.core.jobs.state[job] in (RUNNING, SUCCEEDED):
        raise InputError("a job that is running or has succeeded cannot be edited")
    try:
        spec = decode_spec(msgspec.json.format(command.text, indent=-1))
    except msgspec.DecodeError as error:
        raise InputError(explain_decode_error(error, command.text)) from None
    _unmask(spec, whole.masked(run.engine.secrets.masker), whole)
    with operator.holding_starts("a job is being edited"):  # It is read back from the file.
        _replace(run, run.row_of(job), spec)
        operator.retry(job)
        if spec.priority != whole.priority:
            run.recorder.facts.moved[job] = 1 if spec.priority < whole.priority else -1
        operator.reprioritize(job, spec.priority)
        await run.record()
    return Receipt(operator.log(f"Edited job {spec.id}"), jobs=1)


async def mend_template(run: Session, command: MendTemplate) -> Receipt:
    source, operator = _source(run, command.source), Operator(run.engine)
    lane, slices = command.recipe.lane, Slices()
    origin = Input(source.name, Path(source.path) if source.path else None)
    template = Template(
        command.recipe, origin, ReadOptions(allow_outside_files=command.allow_outside_files)
    )
    router, changed = await router_with(run, command.settings, lane, {}), 0
    with operator.holding_starts("a template is being applied"):
        await run.recorder.writer.flush()
        # Every row is tried before any is changed. One that is running may fail meanwhile.
        for row in run.file.jobs_of_source(source.number):
            if run.engine.core.jobs.state[row.job] in (*WAITING, FAILED, RUNNING):
                try:
                    router.admit(_made_anew(row, template))
                except NeedsConsent:
                    raise
                except ValueError as error:
                    raise InputError(f"{source.name}:{row.line}: {error}") from None
            await slices.give_way()
        operator.change(command.settings, lane)
        for row in run.file.jobs_of_source(source.number):
            if run.engine.core.jobs.state[row.job] in (*WAITING, FAILED):
                _replace(run, row, _made_anew(row, template))
                changed += 1
            await slices.give_way()
        run.recorder.writer.put_sources([source._replace(recipe=as_json(command.recipe))])
        await run.record()
    return Receipt(
        operator.log(f"Applied an edited template to {counted(changed, 'job')}"), changed
    )


def _editable(run: Session, job: int) -> JobSpec:
    spec = decode_spec(run.row_of(job).spec)
    if (work := run.engine.works.get(job)) and work.spec is None:
        raise InputError("this job is a function of the script, so it has no request to edit")
    spec.priority = run.engine.core.jobs.priority[job]
    return spec


def _source(run: Session, number: int) -> SourceRow:
    for source in run.file.sources():
        if source.number == number and source.recipe and "handler" not in json.loads(source.recipe):
            return source
    raise InputError("this job was not made from a template")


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


def _made_anew(row: JobRow, template: Template) -> JobSpec:
    return template.apply(json.loads(bytes(decode_spec(row.spec).meta) or "{}"))


def _replace(run: Session, row: JobRow, spec: JobSpec) -> None:
    engine, core, job = run.engine, run.engine.core, row.job
    spec.id = row.id
    lane, job_size = engine.router.admit(spec)
    engine.hops.pop(job, None)
    core.redirected_from.pop(job, None)
    if job in engine.works:  # A script's job stays in memory, to give the script its result.
        engine.works[job] = work_for(spec, row.id)
    core.backlog.change_lane(job, core.lane(lane, monotonic()), job_size)
    text = encode_spec(spec).decode()
    run.recorder.replaced(row._replace(lane=lane, job_size=job_size_text(job_size), spec=text))
