"""Which jobs may already have taken effect, so that sending them again could do so twice."""

import numpy as np

from scheduler.api.selections import Jobs
from scheduler.core.attempt import Verdict
from scheduler.core.states import CANCELLED, UNKNOWN
from scheduler.session.restore import is_safe_to_repeat
from scheduler.session.session import Session
from scheduler.session.slices import Slices

_UNANSWERED = (Verdict.CANCELLED.name, Verdict.CUT_OFF.name, Verdict.ABORTED.name)


async def count_in_doubt(run: Session, jobs: Jobs) -> int:
    """The unknown ones, and those that were cancelled once they were unknown or in flight."""
    table, slices = run.engine.core.jobs, Slices()
    states, tries = np.array(table.state)[jobs], np.array(table.tries)[jobs]
    count = int((states == UNKNOWN).sum())
    for job in jobs[(states == CANCELLED) & (tries > 0)].tolist():
        count += was_cancelled_in_doubt(run, job)
        await slices.give_way()
    return count


def was_cancelled_in_doubt(run: Session, job: int) -> bool:
    serial = run.recorder.facts.attempt[job]
    last = run.recorder.writer.unwritten_attempt(serial) or run.file.attempt(serial)
    if last is None or run.engine.core.jobs.state[job] != CANCELLED:
        return False
    is_unanswered = last.ended is None or last.verdict in _UNANSWERED
    return is_unanswered and not is_safe_to_repeat(run.engine, run.recorder, job)
