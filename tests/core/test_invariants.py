"""Random operator actions and faults, with a plain model of the rules checked after every step.

Requests take a while to arrive, and the server keeps its own log and its own bill.
"""

import os
from collections import Counter
from dataclasses import dataclass
from math import inf
from random import Random

import pytest

from scheduler.core import steering
from scheduler.core.attempt import Finding, Health, Verdict
from scheduler.core.budget import Billing, Pricing
from scheduler.core.limits import Limits, Rate
from scheduler.core.retry import Policy
from scheduler.core.scheduler import LaneRules, Scheduler
from scheduler.core.states import BACKOFF, ENDED, QUEUED, RUNNING, WAITING
from scheduler.core.tokens import JobSize, Usage

SHARES = {"a": (), "b": ("a",), "c": ()}
MARGIN, LARGEST_JOB, LARGEST_BURST, TIMER_SLACK = 0.15, 40, 3, 0.010
PER_TOKEN, PER_REQUEST, BUDGET = 1, 5, "budget"  # Whole dollars keep the sums exact.
ENDINGS = [
    *[(Verdict.SUCCEEDED, Health.ALIVE, Billing.SERVED)] * 12,
    (Verdict.FAILED, Health.ALIVE, Billing.SERVED),
    (Verdict.RETRY, Health.DOWN, Billing.REQUEST),
    (Verdict.RETRY, Health.UNREACHABLE, Billing.UNSENT),
    (Verdict.CUT_OFF, Health.DOWN, Billing.ANYTHING),
    (Verdict.THROTTLED, Health.ALIVE, Billing.REFUSED),
    (Verdict.CANCELLED, Health.NO_EVIDENCE, Billing.ANYTHING),
]


@dataclass
class Sent:
    started: float
    arrives: float  # in truth
    surely_arrived: float  # as far as the scheduler can know
    tokens: int  # as charged: the job's own figure, until a reply gives the true one
    uses: int


class World:
    def __init__(self, seed):
        self.random, self.core, self.now = Random(seed), Scheduler(Random(seed)), 0.0
        self.limits = dict.fromkeys((None, *SHARES), Limits(slots=4))
        self.changed_at = dict.fromkeys(self.limits, -inf)
        self.log = {limiter: [] for limiter in self.limits}
        self.flying, self.tokens, self.open_jobs, self.ended = {}, {}, set(), []
        self.aging, self.cap, self.charged, self.bill = None, None, 0, 0
        self.starts, self.lacked = 0, Counter()
        self.configure()

    def configure(self):
        policy = Policy(backoff=0.1, pricing=Pricing(PER_TOKEN, PER_TOKEN, PER_REQUEST))
        self.core.configure(
            self.limits[None],
            lambda name: LaneRules(self.limits[name], policy, SHARES[name]),
            self.now,
        )

    def limiters(self, job):
        name = self.core.lane_of(job).name
        return (name, *SHARES[name], None)

    def rank(self, job):
        jobs = self.core.jobs
        if self.aging is None:
            return jobs.priority[job], jobs.position[job]
        # One step of priority is worth `aging` seconds of waiting, counted in milliseconds.
        return int((jobs.priority[job] * self.aging + jobs.since[job]) * 1000), jobs.position[job]

    def is_stopped(self, job):
        lane = self.core.lane_of(job)
        limiters = (self.core.limiter, *lane.limiters)
        stopped = any(g.paused or g.hold or g.throttled_until > self.now for g in limiters)
        return stopped or bool(lane.wait(self.now))

    def lack(self, limiter, job, *, in_doubt):
        """What `limiter` has no room in. Even spacing has some slack, so `in_doubt` decides."""
        limits, log = self.limits[limiter], self.log[limiter][-60:]
        if sum(limiter in self.limiters(attempt.job) for attempt in self.flying) >= (
            limits.slots or 99
        ):
            return "slots"
        for amount, period in limits.rates:
            if sum(sent.surely_arrived + period > self.now for sent in log) >= amount:
                return "rate"
        for amount, period in limits.tokens:
            used = sum(sent.tokens for sent in log if sent.surely_arrived + period > self.now)
            if used + self.tokens[job] > amount:
                return "tokens"
        if limits.burst:
            amount, period = min(limits.rates, key=lambda rate: rate.period)
            times = [sent.started for sent in log if sent.started > self.changed_at[limiter]]
            # What was owed under the limits before a change is carried over.
            times = [self.changed_at[limiter]] * (LARGEST_BURST + 1) * in_doubt + times
            slack = -1e-9 if in_doubt else TIMER_SLACK + 1e-9
            for count, started in enumerate(reversed(times), 1):
                if (count + 1 - limits.burst) * period / amount > self.now - started + slack:
                    return "burst"
        return None

    def lacks(self, job, *, in_doubt):
        found = {
            limiter: self.lack(limiter, job, in_doubt=in_doubt) for limiter in self.limiters(job)
        }
        reserved = sum(PER_REQUEST + sent.tokens * PER_TOKEN for sent in self.flying.values())
        most = self.charged + reserved + PER_REQUEST + self.tokens[job] * PER_TOKEN
        if self.cap is not None and most > self.cap:
            found[None] = BUDGET
        return {limiter: lack for limiter, lack in found.items() if lack}

    def start_what_may(self):
        core = self.core
        while True:
            core.advance(self.now)
            queued = sorted(
                (j for j in self.open_jobs if core.jobs.state[j] == QUEUED), key=self.rank
            )
            heads = {core.lane_of(job): job for job in reversed(queued)}
            probing = any(lane.breaker.opened_at is not None for lane in heads)
            stopped = {lane for lane, job in heads.items() if self.is_stopped(job)}
            ready = sorted(
                (job for lane, job in heads.items() if lane not in stopped), key=self.rank
            )
            due, short = None, set()
            for job in ready:
                lacks = self.lacks(job, in_doubt=True)
                if not lacks and not short.intersection(self.limiters(job)):
                    due = job
                    break
                short.update(lacks)
                self.lacked.update(lacks.values())
            attempt = core.start_next(self.now)
            if attempt is None:
                assert probing or due is None, "a slot is idle although the rules allow a start"
                return
            job = attempt.job
            assert attempt.lane not in stopped, "a pause or a hold was broken"
            assert not self.lacks(job, in_doubt=False), "a limit or the budget was broken"
            if not probing:
                self.check_turn(job, ready, due)
            self.send(attempt)

    def check_turn(self, job, ready, due):
        assert job in ready and (due is None or self.rank(job) <= self.rank(due)), "out of turn"
        contested = set()
        for better in ready[: ready.index(job)]:
            surely, perhaps = (self.lacks(better, in_doubt=d).keys() for d in (False, True))
            # A job that is itself kept off one of its lane's limits keeps nobody off another.
            if surely and not contested.intersection(self.limiters(better)[:-1]):
                assert perhaps - set(self.limiters(job)), (
                    "a job lacking only common room was passed"
                )
            contested.update(perhaps)

    def send(self, attempt):
        random, tokens, limiters = self.random, self.tokens[attempt.job], self.limiters(attempt.job)
        attempt.repeatable = random.random() < 0.8
        # With no window anywhere, nobody asks when it arrives.
        margin = MARGIN * any(any(self.limits[limiter].windows()) for limiter in limiters)
        arrives = self.now + margin * random.choice((0, 1, random.random()))
        sent = Sent(self.now, arrives, self.now + margin, tokens, random.randint(1, tokens))
        self.core.sent(attempt, MARGIN, self.now)
        self.flying[attempt], self.starts = sent, self.starts + 1
        for limiter in limiters:
            self.log[limiter].append(sent)
            limits, log = self.limits[limiter], self.log[limiter][-60:]
            for amount, period in limits.rates:
                assert sum(each.arrives + period > arrives for each in log) <= amount
            for amount, period in limits.tokens:
                assert sum(each.uses for each in log if each.arrives + period > arrives) <= amount

    def finish(self, attempt):
        sent, random = self.flying.pop(attempt), self.random
        verdict, health, billing = random.choice(ENDINGS)
        finding = Finding(verdict, health, retry_after=0.3, billing=billing)
        sent.surely_arrived = min(sent.surely_arrived, self.now)
        if billing is Billing.SERVED and random.random() < 0.8:
            finding.usage, sent.tokens = Usage(sent.uses, 0), sent.uses
        if billing not in (Billing.UNSENT, Billing.REFUSED):
            worked = billing is not Billing.REQUEST
            self.bill += PER_REQUEST + worked * sent.uses * PER_TOKEN
            self.charged += PER_REQUEST + worked * sent.tokens * PER_TOKEN
        self.core.end(attempt, self.core.decide(attempt, finding, self.now))
        self.core.release(attempt)
        self.note_if_ended(attempt.job)

    def note_if_ended(self, job):
        if self.core.jobs.state[job] in ENDED:
            self.open_jobs.remove(job)  # It raises for a job that ends twice.
            self.ended.append(job)

    def wait(self):
        wakes_at, starts = self.core.next_wake(), self.starts
        self.now += self.random.expovariate(8)
        self.start_what_may()
        assert self.starts == starts or wakes_at <= self.now, (
            "the timer would have slept through it"
        )

    def change_limits(self):
        random = self.random
        rates = tuple(
            Rate(random.randint(2, 12), period)
            for period in random.sample((0.5, 1.0, 3.0), random.randint(0, 2))
        )
        tokens = random.choice(((), (Rate(random.randint(LARGEST_JOB, 120), 1.0),)))
        burst = random.choice((None, None, 1, LARGEST_BURST)) if rates else None
        limiter = random.choice(list(self.limits))
        self.limits[limiter] = Limits(random.choice((None, 1, 3, 6)), rates, burst, tokens)
        self.changed_at[limiter] = self.now
        self.configure()

    def step(self):
        core, random, roll = self.core, self.random, self.random.random()
        job = random.choice(sorted(self.open_jobs)) if self.open_jobs else None
        lane = core.lane(random.choice(list(SHARES)), self.now)
        answerable = [attempt for attempt, sent in self.flying.items() if sent.arrives <= self.now]
        if roll < 0.26 and len(self.open_jobs) < 25:
            tokens, priority = random.choice((2, 10, LARGEST_JOB)), random.choice((1, 10, 10, 20))
            self.open_jobs.add(new := core.add(lane, self.now, priority, JobSize(tokens=tokens)))
            self.tokens[new] = tokens
        elif roll < 0.58 and answerable:
            self.finish(random.choice(answerable))
        elif roll < 0.8:
            self.wait()
        elif roll < 0.84 and job is not None:
            steering.reprioritize(core, job, random.randint(1, 20))
        elif roll < 0.87 and job is not None:
            end = random.choice((steering.front, steering.back))
            if core.jobs.state[job] in WAITING:
                core.backlog.rerank_many([job], *([value] for value in end(core, 1, self.now)))
        elif roll < 0.89 and job is not None:
            steering.cancel(core, job)
            self.note_if_ended(job)
        elif roll < 0.91 and self.ended:
            if steering.retry(core, job := self.ended.pop(), self.now):
                self.open_jobs.add(job)
        elif roll < 0.94:
            steering.set_paused(core, random.choice((None, lane)), random.random() < 0.15)
        elif roll < 0.95:
            steering.lift_holds(core, None)
        elif roll < 0.955:
            self.aging = random.choice((None, 0.1, 2.0))
            core.set_aging(self.aging)
        elif roll < 0.97:
            self.cap = core.budget.cap = random.choice(
                (None, self.charged + random.randint(0, 400))
            )
        else:
            self.change_limits()
        self.start_what_may()
        states = Counter(core.jobs.state[job] for job in self.open_jobs)
        assert states.keys() <= {QUEUED, BACKOFF, RUNNING}
        assert (core.unfinished, states[RUNNING]) == (len(self.open_jobs), len(self.flying))
        assert sum(each.queue.size for each in core.lanes) == states[QUEUED], "a job is lost"
        assert (
            core.budget.charged.confirmed <= self.bill <= core.budget.charged.total == self.charged
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", 8))))
def test_the_rules_hold_at_every_step(seed):
    world = World(seed)
    for _ in range(5000):
        world.step()
    assert world.starts > 200
    assert world.lacked.keys() == {"slots", "rate", "tokens", "burst", BUDGET}
