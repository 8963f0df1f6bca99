"""Sending one job before it joins a run. It is not recorded, but it is paid for like any other."""

import asyncio

from scheduler.api.commands import AddJobs
from scheduler.api.control import Receipt
from scheduler.core.attempt import Attempt, Verdict
from scheduler.core.budget import NO_CHARGE, Charge
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.engine.reasons import describe_run
from scheduler.model.errors import InputError
from scheduler.model.spec import JobSpec
from scheduler.model.work import Outcome, work_for
from scheduler.session.batches import router_with, with_keys_apart
from scheduler.session.details import readable
from scheduler.session.preview import preview
from scheduler.session.session import Session
from scheduler.system.clock import monotonic


async def try_first(run: Session, batch: AddJobs) -> Receipt:
    """Within the run's budget, and with its keys kept to their hosts."""
    batch, recipe = with_keys_apart(run, batch), batch.options.recipe
    router = await router_with(run, batch.settings, recipe.lane, batch.keys)
    settings, secrets = router.settings, router.secrets
    run.check_batch(settings, secrets)
    found = await asyncio.to_thread(preview, batch.inputs[0], batch.options, settings)
    if not found.jobs:
        raise InputError(found.error or "there is no job to try")
    spec = found.jobs[0].spec
    if spec.command and not recipe.command:
        raise InputError("commands from a file run only once you have added and allowed them")
    outcome = await _attempt_once(run, Engine(settings, secrets), spec)
    reply = readable(outcome.body, headers=outcome.headers)
    saved = outcome.file and f"It is saved as {outcome.file}"
    texts = (outcome.message, saved, reply, readable(outcome.stderr or b""))
    notes = [secrets.masker.known(text) for text in texts if text]
    return Receipt(f"The first job {'failed' if outcome.kind else 'succeeded'}", notes=notes)


async def _attempt_once(run: Session, engine: Engine, spec: JobSpec) -> Outcome:
    """One attempt and its redirects, on an engine that is closed afterwards."""
    outcomes: list[Outcome] = []
    engine.follow_up = lambda _: None
    engine.core.budget = run.engine.core.budget
    engine.router.pins.update(run.engine.router.pins)

    def started(live: LiveAttempt) -> None:
        run.record_tried(Charge(live.attempt.reserved, live.attempt.reserved))

    def released(attempt: Attempt) -> None:
        refund = Charge(-attempt.reserved, -attempt.reserved)
        run.record_tried(refund.plus(attempt.charge or NO_CHARGE))

    def settled(outcome: Outcome) -> None:
        if outcome.verdict is not Verdict.REDIRECTED:
            outcomes.append(outcome)
            engine.suspend("it has been tried")

    engine.on_start.append(started)
    engine.on_release.append(released)
    engine.on_outcome.append(settled)
    engine.on_end.append(lambda _job, _state, outcome: settled(outcome))
    try:
        lane, job_size = engine.router.admit(spec)
        engine.add(work_for(spec, str(spec.id)), lane, spec.priority, job_size)
        await engine.until(lambda: bool(outcomes) or engine.core.is_stuck(monotonic()))
        if not outcomes:
            raise InputError(describe_run(engine.core, monotonic()))
        return outcomes[0]
    finally:
        engine.suspend("it is over")
        engine.abort()
        await engine.close()
