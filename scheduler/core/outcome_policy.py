"""What an attempt's outcome means for its job and for its lane.

The question is always whose fault it was. A job's own fault spends one of its retries. The
server's fault stops the lane for a while, and the job keeps its place and its retries. A reply
seldom says which it is, so the rules below weigh what happened to the lane's other jobs.

Refusals. `throttles` has their rules. A 503 is one only if the `LimitFinder` takes it for one. If
they go on with nothing accepted, it is an outage after all.

Outages. The breaker opens when three connects fail on a lane that has worked, or when five jobs
fail for the first time with no good answer since they started. The five count only if the server
has worked and now looks down, or if many jobs are queued. The jobs that opened it get a retry
back, and while it is open a failure spends none.

Waits. No job is sent again before the time that its reply asks. If the server is overloaded or out,
the whole lane waits that long.

Denials. A 401 or a missing model may be one job's fault, so only the third in a row holds the lane.
"""

from dataclasses import dataclass, field
from random import Random

from scheduler.core import feedback, throttles
from scheduler.core.attempt import NO_MODEL, NOT_SAVED, Attempt, Decision, Finding, Health, Verdict
from scheduler.core.breaker import FAILED_CONNECTS_TO_OPEN, FAILED_JOBS_TO_OPEN
from scheduler.core.jobs import JobTable
from scheduler.core.lane import Lane, Refusals
from scheduler.core.limit_finder import LimitFinder
from scheduler.core.margins import Widening
from scheduler.core.network_watch import NetworkWatch
from scheduler.core.states import BACKOFF, CANCELLED, FAILED, QUEUED, SUCCEEDED, UNKNOWN
from scheduler.core.throttles import Answer

_DENIALS_TO_HOLD = 3
_FAULTS_OF_A_KEY = ("auth", "billing", "quota")
# Weak evidence of an outage only counts when this many jobs stand to be burned.
_DEEP_QUEUE = 20
_HOLD_WORTH_TELLING = 0.1

_SUCCEED, _FAIL, _REQUEUE = Decision(SUCCEEDED), Decision(FAILED), Decision(QUEUED)


@dataclass(slots=True)
class Troubles:
    """The troubles of one unfinished job. Most jobs never have any."""

    retries_spent: int = 0
    failures: int = 0  # that could have come of an outage
    refusals: Refusals = field(default_factory=Refusals)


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
        answer = self._answer_to(attempt, finding, now)
        if lane.finder.news:
            self._tell_news_of(lane, lane.finder)
        if verdict is Verdict.THROTTLED and attempt.period and lane.widening().news:
            self._tell_news_of(lane, lane.widening())
        is_refusal = answer is not Answer.RETRY
        if is_refusal and verdict is Verdict.RETRY and self._is_alive(lane, finding, now):
            finding.verdict = Verdict.THROTTLED  # It is recorded and shown as what it was.
            return self._throttled(attempt, finding, answer, now)
        in_outage = self._weigh_health(attempt, finding, now)
        if verdict is Verdict.SUCCEEDED:
            self._succeeded(attempt, now)
            return _SUCCEED
        if verdict in (Verdict.REDIRECTED, Verdict.WITHDRAWN):
            return _REQUEUE
        if verdict is Verdict.CANCELLED:
            return Decision(CANCELLED)
        if verdict is Verdict.ABORTED:
            return _REQUEUE if attempt.repeatable else Decision(UNKNOWN)
        if finding.kind == NOT_SAVED:
            self.hold(lane, finding.message)
            if attempt.repeatable:
                return _REQUEUE
        if verdict is Verdict.CUT_OFF and not attempt.repeatable:
            return Decision(UNKNOWN, note="it may have taken effect, so it was not sent again")
        asked = finding.retry_after or 0.0
        if asked and verdict is not Verdict.THROTTLED:
            asked = self._share_wait(lane, finding, in_outage, asked, now)
        if verdict is Verdict.RETRY_IF_SAFE and not attempt.repeatable:
            return _FAIL
        if verdict is Verdict.RETRY and not finding.spends_retry:
            return Decision(BACKOFF, now + lane.policy.delay(0, self._random))
        if verdict in (Verdict.RETRY, Verdict.RETRY_IF_SAFE, Verdict.CUT_OFF):
            return _REQUEUE if in_outage else self._retry(attempt, asked, now)
        if verdict is Verdict.FAILED:
            if finding.kind != NO_MODEL:
                return _FAIL
            lane.denials += 1
            if lane.denials < _DENIALS_TO_HOLD:
                return _FAIL
        if verdict is Verdict.THROTTLED:
            return self._throttled(attempt, finding, answer, now)
        is_for_key = verdict is Verdict.UNAUTHORIZED or finding.kind in _FAULTS_OF_A_KEY
        if is_for_key and attempt.serial < lane.key_from:  # That key has been replaced since.
            return _REQUEUE
        reason = finding.message
        if verdict is Verdict.UNAUTHORIZED:
            lane.denials += 1
            key_never_worked = lane.policy.has_credentials and lane.last_success < lane.key_from
            if lane.denials < _DENIALS_TO_HOLD and not key_never_worked:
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
            lane.refused.discard(job)
            lane.breaker.suspects.discard(job)

    def _tell_news_of(self, lane: Lane, source: LimitFinder | Widening) -> None:
        self.notices.append((lane.name, source.news))
        source.news = ""

    def _troubles_of(self, job: int) -> Troubles:
        return self.records.setdefault(job, Troubles())

    def _answer_to(self, attempt: Attempt, finding: Finding, now: float) -> Answer:
        """The finder hears how every attempt ends."""
        lane = attempt.lane
        if feedback.is_a_refusal(finding):
            troubles, left = self._troubles_of(attempt.job), self._jobs.unfinished_in(lane.number)
            return throttles.answer_to(
                attempt, finding, troubles.refusals, troubles.failures, left, now
            )
        if finding.verdict is Verdict.WITHDRAWN or finding.health is Health.UNREACHABLE:
            lane.finder.withdraw(attempt.left)
        else:
            lane.finder.traffic.ends.append(now)
        return Answer.RETRY

    def _is_alive(self, lane: Lane, finding: Finding, now: float) -> bool:
        """Whether 503s are coming and going with our load. If not, it may be an outage."""
        if lane.breaker.opened_at is not None:
            return False
        finder = lane.finder
        if not finder.is_silent(now) or finder.traffic.refused_in_a_row < FAILED_JOBS_TO_OPEN:
            return True
        if lane.policy.breaker and lane.queue.size >= _DEEP_QUEUE:
            self._open_breaker(lane, finding.message, now)
        return False

    def _succeeded(self, attempt: Attempt, now: float) -> None:
        lane, adaptive = attempt.lane, attempt.lane.limiter.adaptive
        if adaptive is not None:
            may_rise = not lane.finder.has_bound_lately(now)
            if change := adaptive.succeeded(attempt.started, now, may_rise=may_rise):
                self.notices.append((lane.name, change))
        lane.retry_budget.earn()
        lane.denials = 0
        lane.last_success = max(lane.last_success, attempt.serial)
        lane.throttled_since = None
        if attempt.started >= lane.throttled_at:
            lane.throttle_rounds = 0
        if self.records or lane.limiter.active > 1:
            rank = self._jobs.rank(attempt.job)
            if lane.worst_rank_served is None or rank > lane.worst_rank_served:
                lane.worst_rank_served = rank

    def _share_wait(
        self, lane: Lane, finding: Finding, in_outage: bool, asked: float, now: float
    ) -> float:
        """Stop the lane if the wait is about the server. Returns what is left for the job alone."""
        if not (in_outage or feedback.is_a_refusal(finding)):
            return asked
        if lane.limiter.throttled_until <= now and asked >= _HOLD_WORTH_TELLING:
            self.notices.append((lane.name, f"Throttled for {asked:.3g} s: {finding.message}"))
        lane.limiter.throttled_until = max(lane.limiter.throttled_until, now + asked)
        return 0.0

    def _retry(self, attempt: Attempt, asked: float, now: float) -> Decision:
        lane, troubles = attempt.lane, self._troubles_of(attempt.job)
        if troubles.retries_spent >= lane.policy.retries:
            return _FAIL
        if asked > lane.policy.give_up_after:
            return Decision(FAILED, note=f"the server asks for {asked:,.0f} s before another try")
        if not lane.worked and lane.retry_budget.is_spent(now):
            return Decision(FAILED, note="the lane has never worked and its retry budget is spent")
        troubles.retries_spent += 1
        backoff = lane.policy.delay(troubles.retries_spent, self._random)
        return Decision(BACKOFF, now + max(backoff, asked, lane.retry_budget.spend(now)))

    def _throttled(
        self, attempt: Attempt, finding: Finding, answer: Answer, now: float
    ) -> Decision:
        lane, troubles = attempt.lane, self._troubles_of(attempt.job)
        answer = Answer.HOLD if finding.retry_after else answer
        rank, left = self._jobs.rank(attempt.job), self._jobs.unfinished_in(lane.number)
        is_paced = answer is Answer.PACE
        is_own_fault = throttles.is_own_fault(attempt, troubles.refusals, rank, is_paced, left, now)
        if answer is not Answer.BACKOFF:
            self._slow_down(attempt, finding, is_paced, now)
        if is_own_fault:
            if troubles.retries_spent >= lane.policy.retries:
                return Decision(FAILED, note="it kept being refused while other jobs succeeded")
            troubles.retries_spent += 1
        if answer is Answer.BACKOFF or (is_paced and finding.health is Health.DOWN):
            return Decision(BACKOFF, now + lane.policy.delay(1, self._random))
        return _REQUEUE

    def _slow_down(self, attempt: Attempt, finding: Finding, is_paced: bool, now: float) -> None:
        lane = attempt.lane
        wait = 0.0 if is_paced else finding.retry_after
        wait = throttles.hold_lane(attempt, wait, self._random, now)
        if wait is not None and wait >= _HOLD_WORTH_TELLING:
            self.notices.append((lane.name, f"Throttled for {wait:.3g} s: {finding.message}"))
        if lane.throttled_since is None:
            lane.throttled_since = now
        patience = lane.policy.search_for if is_paced else lane.policy.give_up_after
        if (seconds := now - lane.throttled_since) > patience:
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
