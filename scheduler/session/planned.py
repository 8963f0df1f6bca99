"""Carrying out what a command line asks for. The window and the terminal both do it here."""

import contextlib
import dataclasses

import numpy as np
from msgspec.structs import replace

from scheduler.api import plan as plans
from scheduler.api.commands import AddJobs
from scheduler.api.control import Receipt
from scheduler.api.plan import Plan
from scheduler.core import steering
from scheduler.core.states import CANCELLED, FAILED, UNKNOWN
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import EVERY_LANE
from scheduler.model.wording import counted
from scheduler.session.actions import Operator
from scheduler.session.batch_views import compare
from scheduler.session.batches import Batches
from scheduler.session.exports import check_export, inputs_of
from scheduler.session.output import Output
from scheduler.session.resending import send_anew
from scheduler.session.session import Session
from scheduler.store.batches import StoredBatch

_MOST_NOTES = 10


async def carry_out(run: Session, plan: Plan, batches: Batches, output: Output) -> Receipt:
    if output.is_planned:
        raise InputError("the run is already carrying out a command line")
    if plan.export is not None:
        check_export(plan.export, inputs_of(run.file))
    receipt = Receipt()
    if plan.inputs:
        batch = AddJobs(plan.inputs, plan.options, trial=plan.trial, pause=not plan.start)
        receipt = await batches.add(batch)
    elif plan.reopen:
        if plan.update is not None:
            receipt = await _update(run, plan, plan.update, batches)
        if plan.resend_unfit:
            receipt = await _resend_flagged(run, receipt)
        if plan.start:
            await _carry_on(run, plan)
    await output.follow(plan)
    notes = [*receipt.notes, *_what_is_free(run), *_what_the_clock_says(run), *lanes_to_come(run)]
    if plan.probe:
        notes.append(_begin_probe(run))
    return Receipt(receipt.text, receipt.jobs, notes=notes)


async def _update(run: Session, plan: Plan, corrected: Input, batches: Batches) -> Receipt:
    every = list(run.recorder.recipes.batches.values())
    if not every:
        raise InputError(f"{run.file.path}: its jobs came from no file, so none can correct them")
    run.require_secrets()
    commands = [_correcting(batch, corrected, plan.options) for batch in every[::-1]]
    receipt = await batches.add(await _most_alike(run, commands))
    return replace(receipt, notes=[*receipt.notes, f"{receipt.text}."])


def _correcting(batch: StoredBatch, corrected: Input, options: ReadOptions) -> AddJobs:
    if batch.recipe and not options.recipe.is_set:
        options = dataclasses.replace(options, recipe=batch.recipe)
    return AddJobs([corrected], options, updates=batch.number)


async def _most_alike(run: Session, commands: list[AddJobs]) -> AddJobs:
    """The one whose batch has most of the file's rows, or else the first."""
    best, most = commands[0], 0
    for command in commands if len(commands) > 1 else ():
        with contextlib.suppress(InputError):  # The file lacks a column of that batch's recipe.
            found = await compare(run, command)
            if found.changed + found.unchanged > most:
                best, most = command, found.changed + found.unchanged
    return best


async def _resend_flagged(run: Session, so_far: Receipt) -> Receipt:
    """An answer that is empty, cut short or refused does not fit either."""
    jobs = np.flatnonzero(np.array(run.recorder.facts.flagged)).astype(np.int32)
    run.require_secrets(jobs.tolist())
    receipt = await send_anew(run, jobs)
    note = f"{receipt.text}." if receipt.jobs else "No answer is flagged, so none is asked again."
    return replace(so_far, notes=[*so_far.notes, note])


def _begin_probe(run: Session) -> str:
    """The jobs are worth doing even if it cannot be."""
    try:
        text = run.prober.begin(None)
    except InputError as error:
        return f"The slots will not be varied: {error}."
    run.engine.note("system", text)
    return f"{text}."


def exit_status(run: Session) -> int:
    core = run.engine.core
    if core.unfinished or core.jobs.counts[UNKNOWN] or run.engine.faults.unrecorded:
        return plans.NEEDS_DECISION
    if core.jobs.counts[FAILED] or core.jobs.counts[CANCELLED]:
        return plans.SOME_FAILED
    return plans.ALL_SUCCEEDED


async def _carry_on(run: Session, plan: Plan) -> None:
    """What `resume` does: lift every hold and every pause that has no end, and end any trial."""
    core, timetable, operator = run.engine.core, run.engine.timetable, Operator(run.engine)
    if not run.total and run.experiments:
        raise InputError(f"{run.file.path}: it holds only load tests, which cannot be resumed")
    if not run.total:
        raise InputError(f"{run.file.path}: it holds no jobs; they had not yet been read")
    states = core.jobs.state if plan.resend_unknown else ()
    unknown = [job for job, state in enumerate(states) if state == UNKNOWN]
    await run.load_handlers()
    run.require_secrets(unknown)  # A refusal must leave the run as it was.
    run.recorder.settings_changed()
    if retried := await operator.each(unknown, operator.retry):
        operator.log(f"Retried {counted(retried, 'job')}")
    for lane in core.lanes:
        if lane.limiter.paused_by_operator and lane.name not in timetable.pause_ends:
            timetable.set_paused(lane.name, False)
    if plan.trial:
        operator.begin_trial(plan.trial)
    elif core.trial is not None:
        operator.go_ahead()
    steering.lift_holds(core, None)
    if None not in timetable.pause_ends:
        timetable.set_paused(None, False)
        operator.log("Resumed the run")


def lanes_to_come(run: Session) -> list[str]:
    """A schedule may name a lane before its first job comes, so a slip cannot be refused."""
    named = dict.fromkeys(entry.lane for entry in run.engine.settings.schedule)
    return [
        f"The schedule names the lane {name!r}, which the run does not have yet."
        for name in named
        if name not in (None, EVERY_LANE) and name not in run.engine.core.lane_named
    ][:_MOST_NOTES]


def _what_the_clock_says(run: Session) -> list[str]:
    """The pauses and limits that are in force for a while, and that no option has asked for."""
    timetable, notes = run.engine.timetable, []
    for lane in timetable.in_force.named | timetable.pause_ends:
        if pause := timetable.pause_of(lane):
            notes.append(f"{timetable.describe_pause(lane, pause)}.")
        notes += [
            f"{timetable.describe_limit(lane, field)}." for field in timetable.overrides(lane)
        ]
    return notes[:_MOST_NOTES]


def _what_is_free(run: Session) -> list[str]:
    core, notes = run.engine.core, []
    pricings = {lane.policy.pricing for lane in core.lanes if lane.queue.size}
    for pricing in filter(None, pricings) if core.budget.cap is not None else ():
        if bool(pricing.per_input_token) != bool(pricing.per_output_token):
            side = "output" if pricing.per_input_token else "input"
            notes.append(f"No price is set for {side} tokens, so the budget counts them as free.")
    return notes
