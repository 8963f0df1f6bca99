"""What an attempt needs before it starts: its work, its lane's settings and its time limit."""

from functools import partial
from typing import TYPE_CHECKING

from scheduler.config.lanes import DEFAULT_COMMAND_TIMEOUT, DEFAULT_TIMEOUT
from scheduler.core.attempt import Attempt
from scheduler.engine.attempt import LiveAttempt
from scheduler.model.settings import Settings
from scheduler.model.work import Work
from scheduler.senders.credentials import NO_CREDENTIALS, credentials_for
from scheduler.senders.sender import Prepared

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine

# A longer window outlasts a restart, so each start against it is recorded before it is sent.
_QUOTA_PERIOD = 1.0


def has_quota(settings: Settings) -> bool:
    return any(
        rate.period > _QUOTA_PERIOD
        for rules in (settings, *settings.lanes.values())
        for rates in rules.limits().windows()
        for rate in rates
    )


def prepare_attempt(engine: "Engine", attempt: Attempt) -> LiveAttempt:
    """It also settles whether the attempt is safe to repeat."""
    job = attempt.job
    work = engine.works.get(job) or stored_work(engine, job)
    config = engine.router.config(attempt.lane.name)
    live = LiveAttempt(attempt, work, config, engine.run_id, engine)
    live.queued = engine.core.jobs.since[job]
    spec, usual = work.spec, DEFAULT_TIMEOUT
    if spec is None:
        repeatable = config.options.repeatable if work.repeatable is None else work.repeatable
        attempt.repeatable = bool(repeatable)
    else:
        attempt.repeatable = engine.router.is_repeatable(spec, config)
        if spec.command:
            usual = DEFAULT_COMMAND_TIMEOUT
    live.timeout = work.timeout or config.timeout or usual
    if engine.hops and (hop := engine.hops.get(job)):
        live.hop = hop
        attempt.repeatable = attempt.repeatable or hop.method == "GET"
    return live


def prepared_for(engine: "Engine", live: LiveAttempt) -> Prepared:
    """Raises MissingSecrets."""
    attempt, work, config, hop = live.attempt, live.work, live.config, live.hop
    lane, credentials = attempt.lane.name, NO_CREDENTIALS
    if work.spec is not None:
        credentials = credentials_for(engine.router, lane, config, work.spec, hop)
    tries, tokens = engine.core.jobs.tries[attempt.job], bool(attempt.cost.tokens)
    return Prepared(
        work,
        config,
        credentials,
        hop,
        live.timeout,
        lane,
        attempt.slot,
        tries,
        tokens,
        live.run_id,
        attempt.serial,
    )


def stored_work(engine: "Engine", job: int) -> Work:
    """A job that cannot be read fails like any other, so the rest go on."""
    try:
        assert engine.journal is not None
        return engine.journal.work_of(job)
    except Exception as error:
        engine.faults.report("A job cannot be read from the run file", error)
        return Work(str(job), call=partial(_unreadable, error))


def _unreadable(error: Exception) -> None:
    raise RuntimeError(f"the job cannot be read from the run file ({error})")
