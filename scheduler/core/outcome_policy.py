"""What an attempt's outcome means for its job and for its lane."""

from dataclasses import dataclass
from random import Random

from scheduler.core.attempt import Attempt, Decision, Finding, Health, Verdict
from scheduler.core.breaker import FAILED_CONNECTS_TO_OPEN, FAILED_JOBS_TO_OPEN
from scheduler.core.jobs import JobTable
from scheduler.core.lane import Lane
from scheduler.core.network_watch import NetworkWatch
from scheduler.core.states import BACKOFF, CANCELLED, FAILED, QUEUED, SUCCEEDED, UNKNOWN

REFUSALS_TO_HOLD = 3
# Weak evidence of an outage only counts when this many jobs stand to be burned.
_DEEP_QUEUE = 20
# Requests sent together race each other, so being overtaken a few times proves nothing.
_FREE_OVERTAKES = 2
_THROTTLES_TO_STEP_ASIDE = 4
_THROTTLES_AT_THE_TAIL = 8
_STEP_ASIDE_FOR = 0.05
_ADAPTIVE_DOUBLINGS = 5

_SUCCEED, _FAIL, _REQUEUE = Decision(SUCCEEDED), Decision(FAILED), Decision(QUEUED)


@dataclass(slots=True)
class Record:
    """The troubles of one unfinished job. Most jobs never have one."""

    retries_spent: int = 0
    failures: int = 0
    throttles: int = 0
    last_throttled: int = -1
    overtakes: int = 0


class OutcomePolicy:
    def __init__(self, jobs: JobTable, random: Random) -> None:
        self._jobs = jobs
        self._random = random
        self.records: dict[int, Record] = {}
        self.network = NetworkWatch()
        self.notices: list[tuple[str, str]] = []  # lane, and what happened to it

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
        if verdict is Verdict.FAILED or not lane.policy.holds:
            return _FAIL
        if verdict is Verdict.THROTTLED:
            return self._throttled(attempt, finding, now)
        if verdict is Verdict.UNAUTHORIZED:
            lane.refusals += 1
            key_never_worked = lane.policy.has_credentials and lane.last_success < 0
            if lane.refusals < REFUSALS_TO_HOLD and not key_never_worked:
                return _FAIL
            self.hold(lane, f"the server refuses its credentials ({finding.message})")
        else:
            self.hold(lane, finding.message)
        return _REQUEUE

    def hold(self, lane: Lane, reason: str) -> None:
        if lane.limiter.hold is None:
            lane.limiter.hold = reason
            self.notices.append((lane.name, f"Held: {reason}"))

    def forget(self, job: int, lane: Lane) -> None:
        if self.records.pop(job, None) is not None:
            lane.overtaken.discard(job)
            lane.breaker.suspects.discard(job)

    def record_of(self, job: int) -> Record:
        return self.records.setdefault(job, Record())

    def _succeeded(self, attempt: Attempt) -> None:
        lane = attempt.lane
        lane.retry_budget.earn()
        lane.refusals = 0
        lane.last_success = max(lane.last_success, attempt.serial)
        lane.throttled_since = None
        if attempt.started >= lane.throttled_at:
            lane.throttle_rounds = 0
        if self.records or lane.limiter.active > 1:
            rank = self._jobs.rank(attempt.job)
            if lane.passed_rank is None or rank > lane.passed_rank:
                lane.passed_rank = rank

    def _retry(self, attempt: Attempt, now: float) -> Decision:
        lane, record = attempt.lane, self.record_of(attempt.job)
        if record.retries_spent >= lane.policy.retries:
            return _FAIL
        if not lane.worked and lane.retry_budget.is_spent(now):
            return Decision(FAILED, note="the lane has never worked and its retry budget is spent")
        record.retries_spent += 1
        backoff = lane.policy.delay(record.retries_spent, self._random)
        return Decision(BACKOFF, now + max(backoff, lane.retry_budget.spend(now)))

    def _throttled(self, attempt: Attempt, finding: Finding, now: float) -> Decision:
        lane, job = attempt.lane, attempt.job
        self._hold_for_throttle(attempt, finding, now)
        record = self.record_of(job)
        overtaken = (
            0 <= record.last_throttled < lane.last_success
            and lane.passed_rank is not None
            and lane.passed_rank > self._jobs.rank(job)
        )
        record.throttles += 1
        record.last_throttled = attempt.serial
        if overtaken:
            record.overtakes += 1
            lane.overtaken.add(job)
        if attempt.is_leader:
            lane.passed_rank = None
        only_overtaken_left = lane.queue.size + lane.limiter.active <= len(lane.overtaken)
        if (overtaken and record.overtakes > _FREE_OVERTAKES) or (
            record.overtakes and record.throttles >= _THROTTLES_AT_THE_TAIL and only_overtaken_left
        ):
            if record.retries_spent >= lane.policy.retries:
                return Decision(FAILED, note="it kept being refused while other jobs succeeded")
            record.retries_spent += 1
        # Now and then another job goes first, which shows whether the fault is this job's own.
        stuck = record.throttles >= _THROTTLES_TO_STEP_ASIDE and attempt.is_leader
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
            head_start = _ADAPTIVE_DOUBLINGS if limiter.adaptive else 0
            wait = lane.policy.delay(max(lane.throttle_rounds, 1) - head_start, self._random)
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
            lane.sign_of_life = now
            # A slow reply to a request from before the outage says nothing about the present.
            if breaker.opened_at is not None and attempt.started >= breaker.opened_at:
                self.notices.append((lane.name, "Answering again: the breaker has closed"))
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
        record = self.record_of(attempt.job)
        record.failures += 1
        if breaker.opened_at is None:
            if self._shows_outage(attempt, health, record):
                self._open_breaker(lane, finding.message, now)
        elif attempt.is_probe:
            breaker.probe_failed(now)
            if (seconds := now - breaker.opened_at) > lane.policy.give_up_after:
                self.hold(lane, f"no good answer for {seconds:.0f} s ({finding.message})")
        return breaker.opened_at is not None

    def _shows_outage(self, attempt: Attempt, health: Health, record: Record) -> bool:
        lane, breaker = attempt.lane, attempt.lane.breaker
        if health is Health.UNREACHABLE:
            if not lane.worked:
                return False
            breaker.suspects.add(attempt.job)
            breaker.connects += 1
            return breaker.connects >= FAILED_CONNECTS_TO_OPEN
        # A job that failed before, or that others outlived, may simply be a bad job.
        if record.failures > 1 or attempt.started < lane.sign_of_life:
            return False
        breaker.suspects.add(attempt.job)
        breaker.failures += 1
        strong = health is Health.DOWN and lane.worked
        enough = breaker.failures >= FAILED_JOBS_TO_OPEN
        return enough and (strong or lane.queue.size >= _DEEP_QUEUE)

    def _open_breaker(self, lane: Lane, reason: str, now: float) -> None:
        lane.breaker.open(reason, now)
        for job in lane.breaker.suspects:
            if (record := self.records.get(job)) and record.retries_spent:
                record.retries_spent -= 1
        self.notices.append((lane.name, f"Not answering, so the breaker has opened: {reason}"))
