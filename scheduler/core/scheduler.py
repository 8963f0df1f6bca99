"""Chooses what starts, charges the limits and carries out decisions.

A job is chosen at the moment that a start is possible, and nothing is set aside for it before. So
a change of priority or of a limit bears on the very next start. `start_next` takes the lane whose
next job has the best rank, and checks the lane's own limiter, those that it shares, and then the
run's. If one of the first two kinds blocks it, the lane is parked and the next best is tried, so
that one lane's limits never delay another. If the run's limits or the budget block it, nothing
starts: a smaller job that went ahead could starve it. Only when every check has passed is every
limiter charged.

The caller owns the clock and does the work. It takes each attempt through these steps:

- `start_next` charges the limits, and gives the attempt a slot.
- `sent` or `arrived` says from when the charge may age. Until then it counts in every window.
- `decide` learns from the outcome, and says what is to become of the job.
- `end` does that to the job. It is a step of its own so that the decision can be stored first.
- `release` frees the slot, once the work has really stopped.

When nothing can start, `next_wake` says when to ask again, and `run_wait` says why.
"""

from collections.abc import Callable, Iterable
from heapq import heapify, heappop, heappush
from itertools import islice
from math import inf
from random import Random
from typing import NamedTuple

from scheduler.core import spending
from scheduler.core.adaptive import Adaptive
from scheduler.core.attempt import Attempt, Decision, Finding, Verdict
from scheduler.core.backlog import Backlog
from scheduler.core.budget import Budget, Pricing
from scheduler.core.feedback import learn_from_reply
from scheduler.core.jobs import DEFAULT_PRIORITY, JOB_MASK, JobTable
from scheduler.core.lane import Lane
from scheduler.core.limiter import Limiter
from scheduler.core.limits import NO_LIMITS, ONE_REQUEST, Cost, Limits
from scheduler.core.margins import Margin
from scheduler.core.outcome_policy import OutcomePolicy
from scheduler.core.queue import RankedQueue
from scheduler.core.retry import Policy
from scheduler.core.start_conditions import Permits, Trial
from scheduler.core.states import BACKOFF, FAILED, QUEUED, RUNNING
from scheduler.core.tokens import PLAIN, JobSize
from scheduler.core.traffic import TOGETHER
from scheduler.core.waits import Cause, Wait

_LANES_TO_SAMPLE = 200
_OVERRUN = "Billed more than a request's own limits allow, so each now reserves that much more"


class LaneRules(NamedTuple):
    """All that the settings say about scheduling one lane. `shares` names other lanes."""

    limits: Limits = NO_LIMITS
    policy: Policy = Policy()
    shares: tuple[str, ...] = ()
    paused: bool = False  # by the schedule


class _Block(NamedTuple):
    limiter: Limiter
    wait: Wait
    lacks_room: bool = False  # rather than being paused, held, throttled or outranked


class _Misfit(NamedTuple):
    limiter: Limiter
    reason: str


class Scheduler:
    """The queue and the limits of one run.

    It starts an attempt only if every limit on it has room, and starts the best-ranked such job.
    It is for one thread, and the `now` that it is given must not go back.
    """

    def __init__(self, random: Random | None = None, epoch: float = 0.0) -> None:
        """`epoch` is when the clock on the wall began, as a `now`."""
        self._epoch = epoch
        self.jobs = JobTable()
        self.lanes: list[Lane] = []
        self.lane_named: dict[str, Lane] = {}
        self.limiter = Limiter(None)  # the whole run's
        self.backlog = Backlog(self.jobs, self.lanes)
        self.outcomes = OutcomePolicy(self.jobs, random or Random())
        self.running: dict[int, Attempt] = {}  # by serial number
        self.refused: list[tuple[int, str]] = []  # jobs that can never fit; the caller drains it
        self.suspensions: list[str] = []  # the program's own reasons to start nothing
        self.next_serial = 0
        self.budget = Budget()
        self.redirected_from: dict[int, Lane] = {}  # its prices follow a job to a lane with none
        self.trial: Trial | None = None
        self.permits: Permits | None = None
        self._rules_for: Callable[[str], LaneRules] = lambda _: LaneRules()
        self._rules: dict[int, LaneRules] = {}  # as last applied, by lane number
        self._sharers: dict[Limiter, dict[Lane, None]] = {}  # the other lanes that each one binds
        self._has_set_aside = False
        self._free_slots: list[int] = []  # a heap, so that the lowest number is used again
        # Heaps by time and serial number. A stale entry is skipped when it reaches the top.
        self._arrivals: list[tuple[float, int, Attempt]] = []
        self._deadlines: list[tuple[float, int, Attempt]] = []
        self._run_blocked_until = inf

    def configure(self, limits: Limits, rules_for: Callable[[str], LaneRules], now: float) -> None:
        """Put new limits and rules in force. What is running goes on, and past charges count."""
        self._rules_for = rules_for
        lowered = [self.limiter] if limits.fits_less_than(self.limiter.limits) else []
        self.limiter.set_limits(limits, now)
        # Most lanes have the very same rules, so each change is looked into only once.
        old: LaneRules | None = None
        new: LaneRules | None = None
        differs = fits_less = False
        for lane in list(self.lanes):
            rules, applied = rules_for(lane.name), self._rules[lane.number]
            if rules is not new or applied is not old:
                old, new, differs = applied, rules, rules != applied
                fits_less = old.limits is not new.limits and new.limits.fits_less_than(old.limits)
            if differs:
                limiters = lane.limiters
                self._apply_rules(lane, rules, now)
                if fits_less:
                    lowered.append(lane.limiter)
                if rules.shares:
                    lowered += [each for each in lane.limiters if each not in limiters]
            elif rules.policy.judged_over:  # The run's rates may have changed.
                lane.limiter.set_slicing(rules.policy.judged_over, limits.rates)
                self.reconsider(lane)
        if self.unfinished:
            for limiter in lowered:
                limiter.lowered_at = now
        for limiter in list(self.backlog.parked) if self._has_set_aside else ():
            self.backlog.wake(limiter)  # A job that was too large for any limit may now fit.
        self._has_set_aside = False

    def set_aging(self, seconds: float | None) -> None:
        """Let a waiting job gain a step of priority every `seconds`. None turns that off."""
        if seconds == self.jobs.aging:
            return
        self.jobs.aging = seconds
        for lane in self.lanes:
            ranks = sorted(self.jobs.rank(rank & JOB_MASK) for rank in lane.queue)
            lane.queue = RankedQueue()
            lane.queue.extend(ranks)
        for lane in self.lanes:
            self.backlog.refresh(lane)

    def lane(self, name: str, now: float) -> Lane:
        """The lane of that name, which is made if it is new."""
        lane = self.lane_named.get(name)
        if lane is None:
            lane = self.lane_named[name] = Lane(name, len(self.lanes), Policy(), self._epoch)
            self.lanes.append(lane)
            self.jobs.add_lane()
            self._apply_rules(lane, self._rules_for(name), now)
        return lane

    def lane_of(self, job: int) -> Lane:
        return self.lanes[self.jobs.lane[job]]

    def add(
        self, lane: Lane, now: float, priority: int = DEFAULT_PRIORITY, job_size: JobSize = PLAIN
    ) -> int:
        """Queue a new job, and return its number."""
        job = self.jobs.add(lane.number, priority, job_size, now)
        self.backlog.enqueue(job)
        return job

    def cost_of(self, job: int, lane: Lane) -> Cost:
        job_size = self.jobs.job_size(job)
        return ONE_REQUEST if job_size is PLAIN else lane.estimator.cost(job_size)

    @property
    def waiting(self) -> int:
        return self.jobs.counts[QUEUED] + self.jobs.counts[BACKOFF]

    @property
    def unfinished(self) -> int:
        return self.waiting + self.jobs.counts[RUNNING]

    def start_next(self, now: float) -> Attempt | None:
        """Start the best job that every limit has room for, if there is one."""
        self.advance(now)
        self._run_blocked_until = inf
        slots = self.limiter.limits.slots
        if (slots is not None and self.limiter.active >= slots) or self._run_stop(now):
            return None
        backlog = self.backlog
        while (lane := backlog.best_lane()) is not None:
            rank = lane.listed_as
            assert rank is not None
            job = rank & JOB_MASK
            cost = self.cost_of(job, lane)
            if cost is not ONE_REQUEST and (misfit := self._misfit(job, lane)):
                self._set_aside(job, lane, *misfit)
                continue
            if blocked := self._lane_block(lane, rank, cost, now):
                limiter, wait, lacks_room = blocked
                backlog.park(lane, limiter, wait)
                if lacks_room:
                    backlog.claims[limiter] = min(rank, backlog.claims.get(limiter, rank))
                continue
            if shortage := self._run_shortage(job, lane, cost, now):
                self._run_blocked_until = shortage.until
                return None
            if self.permits is not None and not self.permits.take(lane, cost, job):
                backlog.park(lane, lane.limiter, Wait(Cause.SHARED))
                continue
            return self._start(job, lane, cost, now)
        return None

    def set_deadline(self, attempt: Attempt, deadline: float) -> None:
        attempt.deadline = deadline
        deadlines = self._deadlines
        heappush(deadlines, (deadline, attempt.serial, attempt))
        if len(deadlines) > 2 * len(self.running) + 256:
            deadlines[:] = [entry for entry in deadlines if entry[1] in self.running]
            heapify(deadlines)

    def overdue(self, now: float) -> Iterable[Attempt]:
        """Each attempt once, although a deadline that was moved leaves its old entry behind."""
        due: dict[Attempt, None] = {}
        while self._deadlines and self._deadlines[0][0] <= now:
            when, serial, attempt = heappop(self._deadlines)
            if serial in self.running and when == attempt.deadline:
                due[attempt] = None
        return due

    def sent(self, attempt: Attempt, margin: Margin | float, now: float) -> None:
        """Let the charge age once its margin has passed, unless `arrived` is called sooner."""
        if now - attempt.left > TOGETHER:
            attempt.lane.finder.postpone(attempt.left, now)
            attempt.left = now
        if attempt.arrived is not None:
            return
        attempt.allow(margin, now)
        heappush(self._arrivals, (attempt.arrives_by, attempt.serial, attempt))

    def arrived(self, attempt: Attempt, now: float) -> None:
        """The far side has the request, so its charge ages from now."""
        if attempt.arrived is None:
            self.advance(now)
            self._age(attempt, now)

    def abandoned(self, attempt: Attempt, now: float) -> None:
        """It was stopped or cut off. If no reply had begun, it may still be on its way."""
        if attempt.arrived is None:
            self.advance(now)
            self._age(attempt, max(now, attempt.arrives_by))

    def decide(self, attempt: Attempt, finding: Finding, now: float) -> Decision:
        """Holds act at once. The job itself changes at `end`, once the decision is on disk."""
        self.arrived(attempt, now)
        lane = attempt.lane
        was_open = lane.breaker.opened_at is not None
        job_size = self.jobs.job_size(attempt.job)
        if attempt.pricing and (
            excess := spending.charge(self.budget, attempt, job_size, finding, now)
        ):
            if not lane.overrun:
                self.outcomes.notices.append((lane.name, _OVERRUN))
            spending.allow_for_overrun(self.budget, lane, excess, self.running.values())
        if not attempt.pricing and finding.usage and finding.usage.dollars:
            spending.charge_unpriced(self.budget, attempt, finding.usage.dollars)
        learn_from_reply(attempt, job_size, finding, now)
        decision = self.outcomes.decide(attempt, finding, now)
        if finding.verdict in (Verdict.REDIRECTED, Verdict.WITHDRAWN):
            self.jobs.tries[attempt.job] -= 1
        if was_open or finding.verdict is not Verdict.SUCCEEDED:
            self.reconsider(lane)
        return decision

    def end(self, attempt: Attempt, decision: Decision) -> None:
        """Move the job to the state that `decide` gave."""
        job = attempt.job
        del self.running[attempt.serial]
        if decision.state is QUEUED:
            self.backlog.enqueue(job)
        elif decision.state is BACKOFF:
            self.backlog.delay(job, decision.until)
        else:
            self.jobs.move(job, decision.state)
            self.outcomes.forget(job, attempt.lane)

    def release(self, attempt: Attempt) -> None:
        """Free the slot. This comes after `end` when a thread outlives its deadline."""
        heappush(self._free_slots, attempt.slot)
        parked = self.backlog.parked
        for limiter in attempt.limiters:
            limiter.active -= 1
            if limiter in parked:
                self.backlog.wake(limiter)

    def reconsider(self, lane: Lane) -> None:
        """Take note that something has begun or ceased to stop `lane`."""
        self.backlog.refresh(lane)
        for sharer in self._sharers.get(lane.limiter, ()):
            self.backlog.refresh(sharer)

    def advance(self, now: float) -> None:
        """Age the charges, wake the lanes and end the backoffs that have fallen due."""
        arrivals = self._arrivals
        while arrivals and arrivals[0][0] <= now:
            when, _, attempt = heappop(arrivals)
            self._age(attempt, when)
        self.backlog.advance(now)

    def next_wake(self) -> float:
        """The next moment at which the clock alone can change anything."""
        arrivals, deadlines = self._arrivals, self._deadlines
        while arrivals and arrivals[0][2].arrived is not None:
            heappop(arrivals)
        while deadlines and deadlines[0][1] not in self.running:
            heappop(deadlines)
        return min(
            self._run_blocked_until,
            self.backlog.next_alarm(),
            arrivals[0][0] if arrivals else inf,
            deadlines[0][0] if deadlines else inf,
        )

    def job_wait(self, job: int, now: float) -> Wait | None:
        """What blocks a waiting job, leaving aside the jobs ahead of it in its own lane."""
        lane = self.lane_of(job)
        if stop := self._run_stop(now):
            return stop
        if self.jobs.state[job] == BACKOFF:
            return Wait(Cause.BACKOFF, lane.name, self.backlog.backoff_until[job])
        cost = self.cost_of(job, lane)
        blocked = self._lane_block(lane, lane.next_rank(), cost, now)
        if not (blocked and blocked.wait.cause is Cause.PAUSED) and (wait := self._too_large(lane)):
            return wait
        if blocked:
            return blocked.wait
        shortage = self._run_shortage(job, lane, cost, now)
        return shortage or (self.permits.wait(lane) if self.permits else None)

    def lane_wait(self, lane: Lane, now: float) -> Wait | None:
        return self.job_wait(lane.next_rank() & JOB_MASK, now) if lane.queue.size else None

    def run_wait(self, now: float) -> Wait | None:
        """What holds back the best waiting job."""
        if stop := self._run_stop(now):
            return stop
        lane = self.backlog.best_lane()
        if lane is None and self.backlog.parked:
            # A lane that is paused or held is not what sets the pace, unless all of them are.
            groups = islice(self.backlog.parked.values(), _LANES_TO_SAMPLE)
            lane = min(
                (lane for lanes in groups for lane in lanes),
                key=lambda lane: (self.needs_operator(lane, now), lane.next_rank()),
            )
        if lane is not None:
            return self.lane_wait(lane, now)
        if self.backlog.backoff_until:
            return Wait(Cause.BACKOFF, None, self.backlog.next_backoff_end())
        return None

    def needs_operator(self, lane: Lane, now: float) -> bool:
        """Whether the lane is stopped for good, or for longer than its `give_up_after`."""
        patience = lane.policy.give_up_after
        if wait := self._too_large(lane):
            limiter = self.limiter if wait.lane is None else self.lane_named[wait.lane].limiter
            if not self._fits_as_stated(lane.next_rank() & JOB_MASK, limiter):
                return True
        return any(
            limiter.paused or limiter.hold is not None or limiter.throttled_until - now > patience
            for limiter in lane.limiters
        )

    def is_stuck(self, now: float) -> bool:
        """Whether work is left, and none of it will move until the operator acts."""
        if self.running or not self.waiting:
            return False
        if self.limiter.hold is not None:
            return True
        if self.backlog.backoff_until:
            return False
        if (best := self.backlog.best_lane()) is not None:
            wait = self.lane_wait(best, now)
            return wait is not None and wait.cause in (Cause.BUDGET, Cause.UNBOUNDED, Cause.TRIAL)
        groups = self.backlog.parked.values()
        return all(self.needs_operator(lane, now) for lanes in groups for lane in lanes)

    def _run_stop(self, now: float) -> Wait | None:
        if self.suspensions:
            return Wait(Cause.SUSPENDED, detail=self.suspensions[0])
        stop = self.limiter.stop(now)
        if stop is None and self.outcomes.network.down_since is not None:
            return Wait(Cause.OFFLINE, detail=self.outcomes.network.reason)
        return stop

    def _run_shortage(self, job: int, lane: Lane, cost: Cost, now: float) -> Wait | None:
        if self.trial is not None and not self.trial.admits(job):
            return Wait(Cause.TRIAL, detail=str(self.trial.size))
        if self.budget.cap is not None:
            pricing, job_size = self._pricing_of(job, lane), self.jobs.job_size(job)
            if wait := spending.shortage(self.budget, pricing, lane, job_size):
                return wait
        return self.limiter.shortage(cost, now)

    def _lane_block(self, lane: Lane, rank: int, cost: Cost, now: float) -> _Block | None:
        """What keeps the lane's next job from starting, other than the run's own limits."""
        for limiter in lane.limiters:
            if wait := limiter.stop(now):
                return _Block(limiter, wait)
        if (lane.finder.is_pacing or lane.breaker.opened_at is not None) and (
            wait := lane.wait(now)
        ):
            return _Block(lane.limiter, wait)
        claims = self.backlog.claims
        for limiter in lane.limiters:
            if wait := limiter.shortage(cost, now):
                return _Block(limiter, wait, lacks_room=True)
            if claims and claims.get(limiter, rank) < rank:
                return _Block(limiter, Wait(Cause.OUTRANKED, limiter.name))
        return None

    def _misfit(self, job: int, lane: Lane) -> _Misfit | None:
        """A limiter that the job can never pass, if there is one."""
        if (job_size := self.jobs.job_size(job)) is PLAIN:
            return None
        cost = lane.estimator.least(job_size)
        for limiter in (*lane.limiters, self.limiter):
            if reason := limiter.limits.never_fit(cost):
                return _Misfit(limiter, reason)
        return None

    def _too_large(self, lane: Lane) -> Wait | None:
        """If an edit has made the lane's next job too large. It may be a slip, so the job waits."""
        if lane.queue.size and (misfit := self._misfit(job := lane.next_rank() & JOB_MASK, lane)):
            limiter, reason = misfit
            if self._may_fit_later(job, limiter):
                return Wait(Cause.TOO_LARGE, limiter.name, detail=reason)
        return None

    def _may_fit_later(self, job: int, limiter: Limiter) -> bool:
        return self.jobs.since[job] <= limiter.lowered_at or self._fits_as_stated(job, limiter)

    def _fits_as_stated(self, job: int, limiter: Limiter) -> bool:
        """Then it is too large only while a scheduled or temporary limit lasts."""
        cost = self.lane_of(job).estimator.least(self.jobs.job_size(job))
        return limiter.limits.stated is not None and not limiter.limits.stated.never_fit(cost)

    def _set_aside(self, job: int, lane: Lane, limiter: Limiter, reason: str) -> None:
        """Park a job that an edit has made too large, and fail one that came too large."""
        if self._may_fit_later(job, limiter):
            self.backlog.park(lane, lane.limiter, Wait(Cause.TOO_LARGE))
            self._has_set_aside = True
        else:
            self.backlog.take(job, FAILED)
            self.outcomes.forget(job, lane)
            self.refused.append((job, reason))

    def _pricing_of(self, job: int, lane: Lane) -> Pricing | None:
        return lane.policy.pricing or self.redirected_from.get(job, lane).policy.pricing

    def _start(self, job: int, lane: Lane, cost: Cost, now: float) -> Attempt:
        limiters = (*lane.limiters, self.limiter)
        slot = heappop(self._free_slots) if self._free_slots else self.limiter.active
        attempt = Attempt(self.next_serial, job, lane, limiters, cost, slot, now, left=now)
        self.running[attempt.serial] = attempt
        self.next_serial += 1
        metered = False
        for limiter in limiters:
            limiter.charge(cost, now)
            metered = metered or limiter.metered
        for limiter in limiters:
            if metered:
                limiter.add_pending(cost, 1)
            else:
                limiter.record(cost, now)
        if metered:
            attempt.marks = lane.limiter.marks(cost, now)
        else:
            attempt.arrived = now
        if pricing := self._pricing_of(job, lane):
            spending.reserve(self.budget, pricing, attempt, self.jobs.job_size(job))
        if self.trial is not None:
            self.trial.jobs.add(job)
        if lane.breaker.opened_at is not None:
            attempt.is_probe = lane.breaker.probing = True
        attempt.went_alone = lane.finder.started(lane.limiter.active - 1, now)
        lane.place_to_try = 0
        self.jobs.tries[job] += 1
        self.backlog.take(job, RUNNING)
        return attempt

    def _age(self, attempt: Attempt, when: float) -> None:
        if attempt.arrived is None:
            attempt.arrived = when = max(when - attempt.head_start, attempt.started)
            for limiter in attempt.limiters:
                limiter.add_pending(attempt.cost, -1)
                limiter.record(attempt.cost, when)
                self.backlog.wake(limiter)
            if self.permits is not None:
                self.permits.arrived(attempt)

    def _apply_rules(self, lane: Lane, rules: LaneRules, now: float) -> None:
        self._rules[lane.number] = rules
        lane.policy = rules.policy
        lane.limiter.paused_by_schedule = rules.paused
        lane.limiter.set_limits(rules.limits, now)
        lane.limiter.set_learning(rules.policy.learned_share)
        lane.limiter.set_slicing(rules.policy.judged_over, self.limiter.limits.rates)
        lane.finder.turn(on=rules.policy.learned_share is not None)
        lane.limiter.adaptive = (
            (lane.limiter.adaptive or Adaptive(now)) if rules.policy.adaptive else None
        )
        lane.estimator.accounting = rules.policy.accounting
        if rules.shares or len(lane.limiters) > 1:
            for limiter in lane.limiters[1:]:
                del self._sharers[limiter][lane]
            shared = (self.lane(name, now).limiter for name in dict.fromkeys(rules.shares))
            lane.limiters = (lane.limiter, *shared)
            for limiter in lane.limiters[1:]:
                self._sharers.setdefault(limiter, {})[lane] = None
        if not rules.policy.breaker:
            lane.breaker.close()
        if lane.parked_on or lane.limiter in self._sharers or not rules.policy.breaker:
            self.reconsider(lane)
