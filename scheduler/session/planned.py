"""Carrying out what a command line asks for. The window and the terminal both do it here."""

from scheduler.api import plan as plans
from scheduler.api.commands import AddJobs
from scheduler.api.control import Receipt
from scheduler.api.plan import Plan
from scheduler.core import steering
from scheduler.core.states import CANCELLED, FAILED, UNKNOWN
from scheduler.model.errors import InputError
from scheduler.model.settings import EVERY_LANE
from scheduler.model.wording import counted
from scheduler.session.actions import Operator
from scheduler.session.batches import Batches
from scheduler.session.exports import check_export, inputs_of
from scheduler.session.output import Output
from scheduler.session.session import Session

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
    elif plan.reopen and plan.start:
        await _carry_on(run, plan)
    await output.follow(plan)
    notes = [*receipt.notes, *_what_is_free(run), *_what_the_clock_says(run), *lanes_to_come(run)]
    if plan.probe:
        notes.append(_begin_probe(run))
    return Receipt(receipt.text, receipt.jobs, notes=notes)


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
