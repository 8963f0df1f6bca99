"""Why work is waiting, in words."""

from math import inf

from scheduler.core.scheduler import Scheduler
from scheduler.core.waits import Cause, Wait
from scheduler.engine.timetable import Timetable
from scheduler.model.wording import counted, dollars, duration, possessive, spending

_WORTH_TELLING = 2.0  # A shorter wait is over before it can be read.


def limit_of(wait: Wait) -> str:
    """The limit of slots, requests or tokens that a wait is for."""
    if wait.cause is Cause.SLOTS:
        return f"limit of {wait.detail} {'slot' if wait.detail.split()[0] == '1' else 'slots'}"
    if wait.cause is Cause.FOUND:
        return f"found limit of {wait.detail}"
    if wait.detail.startswith("advertised "):
        return f"advertised limit of {wait.detail.removeprefix('advertised ')}"
    return f"limit of {wait.detail}"


def describe_wait(
    wait: Wait, core: Scheduler, now: float, timetable: Timetable | None = None
) -> str:
    owner = possessive(wait.lane or "the run")
    subject = wait.lane or "The run"
    left = duration(max(wait.until - now, 0.1)) if wait.until < inf else None
    next_start = f" Next start in {left}." if left and wait.until - now > _WORTH_TELLING else ""
    match wait.cause:
        case Cause.PAUSED if timetable and (pause := timetable.pause_of(wait.lane)):
            return f"{timetable.describe_pause(wait.lane, pause)}."
        case Cause.PAUSED:
            return f"{subject} is paused. Nothing starts until you resume it."
        case Cause.HELD:
            return f"{subject} is held: {wait.detail.rstrip('.')}. Its jobs wait until you resume."
        case Cause.THROTTLED:
            return f"{subject} asked us to slow down. Next start in {left}."
        case Cause.BREAKER:
            probe = f"It is tried again in {left}." if left else "It is being tried again."
            return f"{subject} is not answering ({wait.detail}). {probe}"
        case Cause.OFFLINE:
            return f"Waiting for the network: {wait.detail}. Work resumes when it is back."
        case Cause.RAMP:
            return f"Ramping back up after an outage. More slots open in {left}."
        case Cause.SLOTS:
            return f"At {owner} {limit_of(wait)}. Next start when a job ends."
        case Cause.RATE | Cause.TOKENS | Cause.BURST:
            return f"At {owner} {limit_of(wait)}.{next_start}"
        case Cause.FOUND if wait.detail:
            return f"At {owner} {limit_of(wait)}.{next_start}"
        case Cause.FOUND:
            next_try = next_start.replace("start", "try")
            return f"{subject} has refused requests, so its limit is being sought.{next_try}"
        case Cause.PROBE:
            slots = counted(int(wait.detail), "slot")
            return f"Finding out how many {subject} serves at once, now with {slots}."
        case Cause.OUTRANKED:
            return f"A job of higher priority is waiting for room in {owner} limits."
        case Cause.BACKOFF:
            return f"Backing off after a failure. Next try in {left}."
        case Cause.BUDGET:
            budget = core.budget
            return (
                f"Held back by the budget of {dollars(budget.cap or 0)}: "
                f"{spending(budget.charged)}, and the next job could cost up to "
                f"{wait.detail}."
            )
        case Cause.UNBOUNDED:
            return f"Held back by the budget, as the next job could cost anything: {wait.detail}."
        case Cause.TOO_LARGE:
            return (
                f"Held back by {owner} changed limit: the next job {wait.detail}. "
                "Raise the limit, or cancel the job."
            )
        case Cause.TRIAL:
            return f"The trial of {counted(int(wait.detail), 'job')} waits for your go-ahead."
        case Cause.SHARED:
            return f"Waiting for {wait.detail}.{next_start}"
        case Cause.SUSPENDED:
            return f"Nothing starts: {wait.detail}."


def describe_run(
    core: Scheduler, now: float, timetable: Timetable | None = None, lately: Wait | None = None
) -> str:
    """One sentence on what holds the run back. `lately` stands in while a start is just due."""
    if not core.unfinished and not core.limiter.paused:
        return "Nothing is waiting."
    wait = core.run_wait(now) or (lately if core.waiting else None)
    if wait is not None:
        return describe_wait(wait, core, now, timetable)
    if core.waiting:
        return "No limit is reached: jobs are starting as fast as this machine can."
    return f"Nothing is waiting. {counted(len(core.running), 'job')} still running."
