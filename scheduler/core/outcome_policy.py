"""What an attempt's outcome means for its job and for its lane.

The question is always whose fault it was. A job's own fault spends one of its retries. The
server's fault stops the lane for a while, and the job keeps its place and its retries. A reply
seldom says which it is, so the rules below weigh what happened to the lane's other jobs.

Throttles. A refusal such as a 429 stops the whole lane, for the time that the server asks or else
for a backoff that doubles with each *round*. Requests that were already in flight when a round
began belong to it, so ten refusals at once count as one. A lane that is throttled for longer than
`give_up_after`, with no success, is held.

The leader. If every slot fired when a throttle ended, the best job could lose the race for the
server's little room time after time. So the first start after a throttle, the *leader*, goes a
moment ahead of the rest. An adaptive lane spaces its starts anyway, and has a leader only from its
third round.

Overtakes. Some jobs are refused whatever the load, and such a job at the head would stop its lane
for ever. A job has been *overtaken* if it is refused again although an attempt that started after
its last refused one has succeeded, and so has a job ranked behind it. Two overtakes are put down
to chance. Each later one spends a retry, and the job fails when it has none left. Three further
rules make that evidence come, and keep it fair:

- A leader that has been refused four times steps aside one time in three, so that another job
  leads and has the chance to overtake it.
- When a leader is refused, the lane forgets which ranks have succeeded. The server may be refusing
  everything by now, so only a new success counts against a job.
- When only overtaken jobs are left, nothing can overtake them again. From a job's eighth refusal,
  each one then spends a retry.

Outages. The breaker opens when three connects fail on a lane that has worked, or when five jobs
fail for the first time with no good answer since they started. The five count only if the server
has worked and now looks down, or if many jobs are queued. The jobs that opened it get a retry
back, and while it is open a failure spends none.
"""

from dataclasses import dataclass
from random import Random

from scheduler.core.attempt import Attempt, Decision, Finding, Health, Verdict
from scheduler.core.breaker import FAILED_CONNECTS_TO_OPEN, FAILED_JOBS_TO_OPEN
from scheduler.core.jobs import JobTable
from scheduler.core.lane import Lane
from scheduler.core.network_watch import NetworkWatch
from scheduler.core.states import BACKOFF, CANCELLED, FAILED, QUEUED, SUCCEEDED, UNKNOWN

_AUTH_REFUSALS_TO_HOLD = 3
_FAULTS_OF_A_KEY = ("auth", "billing", "quota")
# Weak evidence of an outage only counts when this many jobs stand to be burned.
_DEEP_QUEUE = 20
# Requests sent together race each other, so being overtaken a few times proves nothing.
_FREE_OVERTAKES = 2
_THROTTLES_TO_STEP_ASIDE = 4
_THROTTLES_AT_THE_TAIL = 8
_STEP_ASIDE_FOR = 0.05
_ADAPTIVE_HALVINGS = 5

_SUCCEED, _FAIL, _REQUEUE = Decision(SUCCEEDED), Decision(FAILED), Decision(QUEUED)


@dataclass(slots=True)
class Troubles:
    """The troubles of one unfinished job. Most jobs never have any."""

    retries_spent: int = 0
    failures: int = 0  # that could have come of an outage
    throttles: int = 0
    last_throttled_serial: int = -1
    overtakes: int = 0


class OutcomePolicy:
    """Decides each job's next state, and throttles, holds or opens the breaker of its lane.

    It does not move the job: the scheduler does. An attempt that may have taken effect is repeated
    only if it is `repeatable`.
    """

    def __init__(self, jobs: JobTable, random: Random) -> None:
        self._jobs = jobs
        self._random = random
        self.records: dict[int, Troubles] = {}  # by job
        self.network = NetworkWatch()
        self.notices: list[tuple[str, str]] = []  # lane and event; the caller drains it

    def decide(self, attempt: Attempt, finding: Finding, now: float) -> Decision:
        verdict, lane = finding.verdict, attempt.lane
        in_outage = self._weigh_health(attempt, finding, now)
        if verdict is Verdict.SUCCEEDED:
            self._succeeded(attempt)
            return _SUCCEED
        if verdict in (Verdict.REDIRECTED, Verdict.WITHDRAWN):
            return _REQUEUE
        if verdict is Verdict.CANCELLED:
            return Decision(CANCELLED)
        if verdict is Verdict.ABORTED:
            return _REQUEUE if attempt.repeatable else Decision(UNKNOWN)
        if verdict is Verdict.CUT_OFF and not attempt.repeatable:
            return Decision(UNKNOWN, note="it may have taken effect, so it was not sent again")
        if verdict is Verdict.RETRY_IF_SAFE and not attempt.repeatable:
            return _FAIL
        if verdict is Verdict.RETRY and not finding.spends_retry:
            return Decision(BACKOFF, now + lane.policy.delay(0, self._random))
        if verdict in (Verdict.RETRY, Verdict.RETRY_IF_SAFE, Verdict.CUT_OFF):
            return _REQUEUE if in_outage else self._retry(attempt, now)
        if verdict is Verdict.FAILED:
            return _FAIL
        if verdict is Verdict.THROTTLED:
            return self._throttled(attempt, finding, now)
        is_for_key = verdict is Verdict.UNAUTHORIZED or finding.kind in _FAULTS_OF_A_KEY
        if is_for_key and attempt.serial < lane.key_from:  # That key has been replaced since.
            return _REQUEUE
        reason = finding.message
        if verdict is Verdict.UNAUTHORIZED:
            lane.auth_refusals += 1
            key_never_worked = lane.policy.has_credentials and lane.last_success < lane.key_from
            if lane.auth_refusals < _AUTH_REFUSALS_TO_HOLD and not key_never_worked:
                return _FAIL
            reason = f"the server refuses its credentials ({finding.message})"
        self.hold(lane, reason, is_for_key=is_for_key)
        return _REQUEUE

    def hold(self, lane: Lane, reason: str, *, is_for_key: bool = False) -> None:
        """Stop the lane until the operator lifts the hold. The first reason stands."""
        if lane.limiter.hold is None:
            lane.limiter.hold, lane.limiter.hold_is_for_key = reason, is_for_key
            self.notices.append((lane.name, f"Held: {reason}"))

    def forget(self, job: int, lane: Lane) -> None:
        """Drop what is known of a job that has ended."""
        if self.records.pop(job, None) is not None:
            lane.overtaken.discard(job)
            lane.breaker.suspects.discard(job)

    def _troubles_of(self, job: int) -> Troubles:
        return self.records.setdefault(job, Troubles())

    def _succeeded(self, attempt: Attempt) -> None:
        lane = attempt.lane
        lane.retry_budget.earn()
        lane.auth_refusals = 0
        lane.last_success = max(lane.last_success, attempt.serial)
        lane.throttled_since = None
        if attempt.started >= lane.throttled_at:
            lane.throttle_rounds = 0
        if self.records or lane.limiter.active > 1:
            rank = self._jobs.rank(attempt.job)
            if lane.worst_rank_served is None or rank > lane.worst_rank_served:
                lane.worst_rank_served = rank

    def _retry(self, attempt: Attempt, now: float) -> Decision:
        lane, troubles = attempt.lane, self._troubles_of(attempt.job)
        if troubles.retries_spent >= lane.policy.retries:
            return _FAIL
        if not lane.worked and lane.retry_budget.is_spent(now):
            return Decision(FAILED, note="the lane has never worked and its retry budget is spent")
        troubles.retries_spent += 1
        backoff = lane.policy.delay(troubles.retries_spent, self._random)
        return Decision(BACKOFF, now + max(backoff, lane.retry_budget.spend(now)))

    def _throttled(self, attempt: Attempt, finding: Finding, now: float) -> Decision:
        lane, job = attempt.lane, attempt.job
        self._hold_for_throttle(attempt, finding, now)
        troubles = self._troubles_of(job)
        overtaken = (
            0 <= troubles.last_throttled_serial < lane.last_success
            and lane.worst_rank_served is not None
            and lane.worst_rank_served > self._jobs.rank(job)
        )
        troubles.throttles += 1
        troubles.last_throttled_serial = attempt.serial
        if overtaken:
            troubles.overtakes += 1
            lane.overtaken.add(job)
        if attempt.is_leader:
            lane.worst_rank_served = None
        only_overtaken_left = lane.queue.size + lane.limiter.active <= len(lane.overtaken)
        often_overtaken = overtaken and troubles.overtakes > _FREE_OVERTAKES
        often_refused = troubles.overtakes and troubles.throttles >= _THROTTLES_AT_THE_TAIL
        if often_overtaken or (often_refused and only_overtaken_left):
            if troubles.retries_spent >= lane.policy.retries:
                return Decision(FAILED, note="it kept being refused while other jobs succeeded")
            troubles.retries_spent += 1
        # Now and then another job goes first, which shows whether the fault is this job's own.
        stuck = troubles.throttles >= _THROTTLES_TO_STEP_ASIDE and attempt.is_leader
        if stuck and lane.queue.size and self._random.random() < 1 / 3:
            return Decision(BACKOFF, lane.limiter.throttled_until + _STEP_ASIDE_FOR)
        return _REQUEUE

    def _hold_for_throttle(self, attempt: Attempt, finding: Finding, now: float) -> None:
        lane, limiter = attempt.lane, attempt.lane.limiter
        # Requests that were already in flight belong to the same round.
        new_round = attempt.started >= lane.throttled_at
        if new_round:
            lane.throttle_rounds += 1
            lane.throttled_at = now
        wait = finding.retry_after
        if wait is None:
            # Adaptive pacing already answers a refusal, so its holds begin much shorter.
            halvings = _ADAPTIVE_HALVINGS if limiter.adaptive else 0
            wait = lane.policy.delay(max(lane.throttle_rounds, 1) - halvings, self._random)
        limiter.throttled_until = max(limiter.throttled_until, now + wait)
        lane.wants_leader = limiter.adaptive is None or lane.throttle_rounds > 2
        if new_round and (limiter.adaptive is None or wait > 1):
            self.notices.append((lane.name, f"Throttled for {wait:.3g} s: {finding.message}"))
        if lane.throttled_since is None:
            lane.throttled_since = now
        elif now - lane.throttled_since > lane.policy.give_up_after:
            seconds = now - lane.throttled_since
            self.hold(lane, f"throttled for {seconds:.0f} s with no success ({finding.message})")

    def _weigh_health(self, attempt: Attempt, finding: Finding, now: float) -> bool:
        """Update the breaker, and say whether a failure is the outage's fault, not the job's."""
        lane, breaker, health = attempt.lane, attempt.lane.breaker, finding.health
        if attempt.is_probe:
            breaker.probing = False
        if health is Health.NO_EVIDENCE:
            return False
        if health is Health.ALIVE:
            self.network.saw_life()
            lane.worked = True
            lane.last_sign_of_life = now
            # A slow reply to a request from before the outage says nothing about the present.
            if breaker.opened_at is not None and attempt.started >= breaker.opened_at:
                self.notices.append((lane.name, "Answering again"))
                breaker.close()
            elif breaker.opened_at is None and (breaker.failures or breaker.connects):
                breaker.close()
            return False
        if not lane.policy.breaker:
            return False
        if health is Health.UNREACHABLE:
            self.network.saw_unreachable(lane.number, now)
        if self.network.excuses(attempt.started):
            return True
        troubles = self._troubles_of(attempt.job)
        troubles.failures += 1
        if breaker.opened_at is None:
            if self._shows_outage(attempt, health, troubles):
                self._open_breaker(lane, finding.message, now)
        elif attempt.is_probe:
            breaker.probe_failed(finding.message, now)
            if (seconds := now - breaker.opened_at) > lane.policy.give_up_after:
                self.hold(lane, f"no good answer for {seconds:.0f} s ({finding.message})")
        return breaker.opened_at is not None

    def _shows_outage(self, attempt: Attempt, health: Health, troubles: Troubles) -> bool:
        lane, breaker = attempt.lane, attempt.lane.breaker
        if health is Health.UNREACHABLE:
            if not lane.worked:
                return False
            breaker.suspects.add(attempt.job)
            breaker.connects += 1
            return breaker.connects >= FAILED_CONNECTS_TO_OPEN
        # A job that failed before, or that others outlived, may simply be a bad job.
        if troubles.failures > 1 or attempt.started < lane.last_sign_of_life:
            return False
        breaker.suspects.add(attempt.job)
        breaker.failures += 1
        strong = health is Health.DOWN and lane.worked
        enough = breaker.failures >= FAILED_JOBS_TO_OPEN
        return enough and (strong or lane.queue.size >= _DEEP_QUEUE)

    def _open_breaker(self, lane: Lane, reason: str, now: float) -> None:
        lane.breaker.open(reason, now)
        for job in lane.breaker.suspects:
            if (troubles := self.records.get(job)) and troubles.retries_spent:
                troubles.retries_spent -= 1
        self.notices.append((lane.name, f"Not answering, so its jobs wait: {reason}"))
