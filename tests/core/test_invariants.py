"""Random operator actions and faults, with a plain model of the rules checked after every step."""

from collections import Counter
from random import Random

import pytest

from scheduler.core import steering
from scheduler.core.attempt import Finding, Health, Verdict
from scheduler.core.limits import Limits, Rate
from scheduler.core.retry import Policy
from scheduler.core.scheduler import LaneRules, Scheduler
from scheduler.core.states import BACKOFF, ENDED, QUEUED, RUNNING

SHARES = {"a": (), "b": ("a",), "c": ()}
FINDINGS = [
    *[Finding(Verdict.SUCCEEDED, Health.ALIVE)] * 12,
    Finding(Verdict.FAILED, Health.ALIVE),
    Finding(Verdict.RETRY, Health.DOWN),
    Finding(Verdict.RETRY, Health.UNREACHABLE),
    Finding(Verdict.CUT_OFF, Health.DOWN),
    Finding(Verdict.THROTTLED, Health.ALIVE, retry_after=0.3),
    Finding(Verdict.CANCELLED),
]


class World:
    def __init__(self, seed):
        self.random, self.core, self.now = Random(seed), Scheduler(Random(seed)), 0.0
        self.limits = dict.fromkeys((None, *SHARES), Limits(slots=4))
        self.arrivals = {gate: [] for gate in self.limits}
        self.flying, self.open_jobs, self.ended = {}, set(), []
        self.starts = 0
        self.configure()

    def configure(self):
        def rules(name):
            return LaneRules(self.limits[name], Policy(backoff=0.1), SHARES[name])

        self.core.configure(self.limits[None], rules, self.now)

    def gates(self, job):
        name = self.core.lane_of(job).name
        return (None, name, *SHARES[name])

    def has_room(self, gate):
        limits, mine = self.limits[gate], [a for a in self.flying if gate in self.gates(a.job)]
        for amount, period in limits.rates:
            if sum(when + period > self.now for when in self.arrivals[gate][-40:]) >= amount:
                return False
        return len(mine) < (limits.slots or 99)

    def may_start(self, job):
        core, lane = self.core, self.core.lane_of(job)
        gates = (core.gate, *lane.gates)
        if any(g.paused or g.hold or g.throttled_until > self.now for g in gates):
            return False
        return all(map(self.has_room, self.gates(job))) and not lane.breaker_wait(self.now)

    def start_what_may(self):
        core, jobs = self.core, self.core.jobs
        while True:
            core.advance(self.now)
            ready = [j for j in self.open_jobs if jobs.state[j] == QUEUED]
            lanes = {jobs.lane[job]: job for job in ready}
            open_lanes = {lane for lane, job in lanes.items() if self.may_start(job)}
            ready = [job for job in ready if jobs.lane[job] in open_lanes]
            probing = any(core.lanes[lane].breaker.opened_at is not None for lane in open_lanes)
            attempt = core.start_next(self.now)
            if attempt is None:
                assert not ready, "a slot is idle although the rules allow a start"
                return
            assert attempt.job in ready, "a limit, pause or hold was broken"
            if not probing:
                assert attempt.job == min(ready, key=lambda j: (jobs.priority[j], jobs.position[j]))
            attempt.repeatable = self.random.random() < 0.8
            core.arrived(attempt, self.now)
            self.flying[attempt], self.starts = None, self.starts + 1
            for gate in self.gates(attempt.job):
                self.arrivals[gate].append(self.now)

    def note_if_ended(self, job):
        if self.core.jobs.state[job] in ENDED:
            self.open_jobs.remove(job)  # It raises for a job that ends twice.
            self.ended.append(job)

    def step(self):
        core, random, roll = self.core, self.random, self.random.random()
        job = random.choice(sorted(self.open_jobs)) if self.open_jobs else None
        lane = core.lane(random.choice(list(SHARES)), self.now)
        if roll < 0.26 and len(self.open_jobs) < 25:
            self.open_jobs.add(core.add(lane, self.now, random.choice((1, 10, 10, 20))))
        elif roll < 0.6 and self.flying:
            del self.flying[attempt := random.choice(list(self.flying))]
            core.end(attempt, core.decide(attempt, random.choice(FINDINGS), self.now))
            core.release(attempt)
            self.note_if_ended(attempt.job)
        elif roll < 0.82:
            self.now += random.expovariate(8)
        elif roll < 0.86 and job is not None:
            steering.reprioritize(core, job, random.randint(1, 20))
        elif roll < 0.89 and job is not None:
            end = random.choice((steering.front, steering.back))
            steering.move(core, job, end(core, 1, self.now), 0)
        elif roll < 0.91 and job is not None:
            steering.cancel(core, job)
            self.note_if_ended(job)
        elif roll < 0.93 and self.ended:
            if steering.retry(core, job := self.ended.pop(), self.now):
                self.open_jobs.add(job)
        elif roll < 0.96:
            steering.set_paused(core, random.choice((None, lane)), random.random() < 0.15)
        elif roll < 0.97:
            steering.lift_holds(core, None)
        else:
            rates = tuple(
                Rate(random.randint(2, 12), p)
                for p in random.sample((0.5, 1.0, 3.0), random.randint(0, 2))
            )
            self.limits[random.choice(list(self.limits))] = Limits(
                random.choice((None, 1, 3, 6)), rates
            )
            self.configure()
        self.start_what_may()
        states = Counter(core.jobs.state[job] for job in self.open_jobs)
        assert states.keys() <= {QUEUED, BACKOFF, RUNNING}
        assert (core.unfinished, states[RUNNING]) == (len(self.open_jobs), len(self.flying))
        assert sum(each.queue.size for each in core.lanes) == states[QUEUED], "a job is lost"


@pytest.mark.parametrize("seed", range(20))
def test_the_rules_hold_at_every_step(seed):
    world = World(seed)
    for _ in range(5000):
        world.step()
    assert world.starts > 200
