"""What follows from a refusal, such as a 429, for the lane and for the job.

The lane stops for the time that the server asks. Where it names none, the `LimitFinder` sets the
pace. If that has nothing to go on, or is turned off, the lane stops for a backoff that doubles with
each *round* of refusals. Requests that were in flight when a round began belong to it, so ten
refusals at once count as one. A lane that is refused for too long with no success is held.

The job keeps its place and its retries, unless it is one that is refused whatever the load. Such a
job at the head would stop its lane for ever, and look like a limit. So a job that is refused again
and again is a *suspect*: it backs off, and the finder is not told. And when rounds follow one
another, a job from further back is tried, since bad jobs come in runs.

A job has been *overtaken* if one behind it has succeeded since its last refusal, and the very next
was not refused. Two overtakes are put down to chance, and each later one is its own fault. So is
each refusal from its eighth, if only overtaken jobs are left.
"""

from enum import Enum, auto
from random import Random

from scheduler.core import feedback
from scheduler.core.attempt import Attempt, Finding, Verdict
from scheduler.core.lane import Lane, Refusals

_FREE_OVERTAKES = 2
_HOLDS_TO_STEP_ASIDE = 4
_FURTHEST = 64
_REFUSALS_AT_THE_TAIL = 8


class Answer(Enum):
    """What keeps a refusal from being followed at once by another."""

    PACE = auto()  # some limit has taken it in
    HOLD = auto()  # the lane stops for a while
    BACKOFF = auto()  # the job does
    RETRY = auto()  # it is no refusal, but a failure like any other


def answer_to(
    attempt: Attempt, finding: Finding, refusals: Refusals, failures: int, left: int, now: float
) -> Answer:
    """Put a 429 or a 503 down to the first cause that fits. The lane has `left` unfinished jobs."""
    lane, finder = attempt.lane, attempt.lane.finder
    is_plain = finding.verdict is Verdict.THROTTLED
    if is_plain and feedback.was_advertised(attempt, finding):
        finder.turned_away(attempt.left, now)
        return Answer.PACE if lane.limiter.advertised_limits else Answer.HOLD
    if is_plain and feedback.widen_margin(attempt, now):
        finder.turned_away(attempt.left, now)
        return Answer.PACE
    has_others = left > len(lane.refused)
    if is_plain or (finder.is_searching_by_503s and (has_others or finder.found)):
        is_suspect = _is_suspect(attempt, refusals, has_others)
    else:  # A job that has failed before is no sign of a limit.
        is_suspect = bool(failures or refusals.count)
        has_others = False
    if is_suspect:
        finder.pass_over(attempt.left)
        if refusals.overtakes > 1 or (is_plain and refusals.count > 1 and has_others):
            finder.forget_job(attempt.job)
        if has_others and finder.is_on:
            # Whether the job or the server is at fault shows by one that has yet to be refused.
            lane.place_to_try = 1
            return Answer.BACKOFF
    elif finder.refused(
        attempt.left, attempt.job, finding.retry_after or 0, now, is_plain=is_plain
    ):
        return Answer.PACE
    return Answer.HOLD if is_plain else Answer.RETRY


def _is_suspect(attempt: Attempt, refusals: Refusals, has_others: bool) -> bool:
    lane, count = attempt.lane, refusals.count
    if count and lane.has_bad_jobs:
        return True
    was_passed = lane.finder.traffic.accepted_between(refusals.last_refused, attempt.left)
    if count == 1:
        return was_passed and refusals.last_refused < lane.tried_further_at
    return count > 1 and (was_passed or not (has_others or lane.finder.found))


def hold_lane(attempt: Attempt, wait: float | None, random: Random, now: float) -> float | None:
    """Stop the lane for `wait`, or for a backoff. For a new round, it says how long that is."""
    lane, limiter = attempt.lane, attempt.lane.limiter
    is_new_round = attempt.started >= lane.throttled_at
    if is_new_round:
        lane.throttle_rounds += 1
        lane.throttled_at = now
        # The server may be refusing everything by now, so only a new success counts against a job.
        lane.worst_rank_served = None
        lane.place_to_try = _place_to_try(lane.throttle_rounds, is_held=wait != 0)
        if lane.place_to_try:
            lane.tried_further_at = now
    if wait is None:
        wait = lane.policy.delay(max(lane.throttle_rounds, 1), random)
    if wait:
        limiter.throttled_until = max(limiter.throttled_until, now + wait)
    return wait if is_new_round else None


def is_own_fault(
    attempt: Attempt, refusals: Refusals, rank: int, is_paced: bool, left: int, now: float
) -> bool:
    """Count one more refusal of a job. Call it before `hold_lane`."""
    lane = attempt.lane
    is_overtaken = 0 <= refusals.last_serial < lane.last_success and _served_behind(lane, rank)
    is_overtaken, refusals.is_excused = is_overtaken and not refusals.is_excused, False
    earlier, lane.last_refusals = lane.last_refusals, refusals
    if is_paced and earlier is not None and earlier is not refusals:
        earlier.is_excused = not lane.finder.traffic.accepted_between(earlier.last_refused, now)
    refusals.count += 1
    refusals.last_serial, refusals.last_refused = attempt.serial, now
    lane.refused.add(attempt.job)
    if is_overtaken:
        refusals.overtakes += 1
        lane.overtaken.add(attempt.job)
    if is_overtaken and refusals.overtakes > _FREE_OVERTAKES:
        lane.has_bad_jobs = True
        return True
    is_often = refusals.overtakes and refusals.count >= _REFUSALS_AT_THE_TAIL
    return bool(is_often and left <= len(lane.overtaken))


def _place_to_try(rounds: int, *, is_held: bool) -> int:
    """After a hold the server has room for sure, so the best job gets most of those turns."""
    turns, is_odd = divmod(rounds - _HOLDS_TO_STEP_ASIDE, 2) if is_held else (rounds - 1, 0)
    if is_odd or turns < (0 if is_held else 1):
        return 0
    return min(1 << 2 * min(turns, 9), _FURTHEST + rounds)


def _served_behind(lane: Lane, rank: int) -> bool:
    return lane.worst_rank_served is not None and lane.worst_rank_served > rank
