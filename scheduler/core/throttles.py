"""What follows from a refusal, such as a 429, for the lane and for the job.

The lane stops for the time that the server asks. Where it names none, the `LimitFinder` sets the
pace. If that has nothing to go on, or is turned off, the lane stops for a backoff that doubles with
each *round* of refusals. Requests that were in flight when a round began belong to it, so ten
refusals at once count as one. A lane that is refused for too long with no success is held.

The job keeps its place and its retries, unless it is one that is refused whatever the load. Such a
job at the head would stop its lane for ever, and look like a limit. So a job that has been refused
several times lets another go first, every other time. If that one is accepted and it is refused
again, it backs off, and the finder is not told. It has been *overtaken* if a job behind it has
succeeded since its last refusal, and the very next was not refused. Two overtakes are put down to
chance, and each later one is its own fault. So is each refusal from its eighth, if only overtaken
jobs are left.
"""

from random import Random

from scheduler.core.attempt import Attempt
from scheduler.core.lane import Lane, Refusals

_FREE_OVERTAKES = 2
_REFUSALS_TO_STEP_ASIDE = 2
_HOLDS_TO_STEP_ASIDE = 4
_FURTHEST = 6  # as a power of two, since jobs that are refused for what they are come in runs
_REFUSALS_AT_THE_TAIL = 8


def is_suspect(attempt: Attempt, refusals: Refusals) -> bool:
    """Whether this refusal may be for the job itself."""
    traffic, is_often = attempt.lane.finder.traffic, refusals.count >= _REFUSALS_TO_STEP_ASIDE
    return is_often and traffic.accepted_between(refusals.last_refused, attempt.left)


def hold_lane(attempt: Attempt, wait: float | None, random: Random, now: float) -> float | None:
    """Stop the lane for `wait`, or for a backoff. For a new round, it says how long that is."""
    lane, limiter = attempt.lane, attempt.lane.limiter
    is_new_round = attempt.started >= lane.throttled_at
    if is_new_round:
        lane.throttle_rounds += 1
        lane.throttled_at = now
    if wait is None:
        wait = lane.policy.delay(max(lane.throttle_rounds, 1), random)
    if wait:
        limiter.throttled_until = max(limiter.throttled_until, now + wait)
    return wait if is_new_round else None


def is_own_fault(
    attempt: Attempt, refusals: Refusals, rank: int, is_held: bool, now: float
) -> bool:
    """Count one more refusal of a job. Call it before `hold_lane`."""
    lane = attempt.lane
    is_overtaken = 0 <= refusals.last_serial < lane.last_success and _served_behind(lane, rank)
    is_overtaken, refusals.is_excused = is_overtaken and not refusals.is_excused, False
    earlier, lane.last_refusals = lane.last_refusals, refusals
    if earlier is not None and earlier is not refusals and not is_held:
        earlier.is_excused = not lane.finder.traffic.accepted_between(earlier.last_refused, now)
    refusals.count += 1
    refusals.last_serial, refusals.last_refused = attempt.serial, now
    if is_overtaken:
        refusals.overtakes += 1
        lane.overtaken.add(attempt.job)
        if refusals.overtakes >= _FREE_OVERTAKES:
            lane.finder.forget_job(attempt.job)
    if attempt.started >= lane.throttled_at:
        # The server may be refusing everything by now, so only a new success counts against a job.
        lane.worst_rank_served = None
        patience = _HOLDS_TO_STEP_ASIDE if is_held else _REFUSALS_TO_STEP_ASIDE
        turns, is_odd = divmod(refusals.count - patience, 2)
        if turns >= 0 and not is_odd:
            lane.stepped_aside = (
                attempt.job,
                2 ** min(turns if is_held else refusals.count, _FURTHEST),
            )
    only_overtaken_left = lane.queue.size + lane.limiter.active <= len(lane.overtaken)
    if refusals.overtakes and refusals.count >= _REFUSALS_AT_THE_TAIL and only_overtaken_left:
        return True
    return is_overtaken and refusals.overtakes > _FREE_OVERTAKES


def _served_behind(lane: Lane, rank: int) -> bool:
    return lane.worst_rank_served is not None and lane.worst_rank_served > rank
