"""The real core on a simulated clock, against a server that is a function."""

from heapq import heappop, heappush
from math import inf
from random import Random

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core.attempt import Finding, Health, Verdict
from scheduler.core.scheduler import Scheduler
from scheduler.core.tokens import PLAIN
from scheduler.model.settings import settings_from


def ok(**fields):
    return Finding(Verdict.SUCCEEDED, Health.ALIVE, **fields)


def throttled(retry_after=None, **fields):
    return Finding(Verdict.THROTTLED, Health.ALIVE, "429", retry_after, **fields)


class Simulation:
    def __init__(self, answer=lambda attempt, now: (0.1, ok()), seed=0, **settings):
        """`answer` gives an attempt's latency and finding."""
        self.core, self.now, self.answer = Scheduler(Random(seed)), 0.0, answer
        self.settings = settings_from(settings)
        self.starts, self.findings, self._ends = [], [], []
        self.change()

    @property
    def times(self):
        return [attempt.started for attempt in self.starts]

    @property
    def order(self):
        return [attempt.job for attempt in self.starts]

    def change(self, lane=None, **changes):
        self.settings = self.settings.changed(changes, lane)
        router = Router(self.settings, Secrets(), {})
        self.core.configure(
            self.settings.limits(), lambda name: router.config(name).rules, self.now
        )
        self.core.budget.cap = self.settings.budget

    def add(self, count=1, lane="a", priority=10, job_size=PLAIN):
        lane = self.core.lane(lane, self.now)
        return [self.core.add(lane, self.now, priority, job_size) for _ in range(count)]

    def run(self, until=inf):
        core, ends = self.core, self._ends
        while True:
            while attempt := core.start_next(self.now):
                latency, finding = self.answer(attempt, self.now)
                attempt.repeatable = True
                core.sent(attempt, self.now + 0.022)
                self.starts.append(attempt)
                self.findings.append(finding)
                heappush(ends, (self.now + latency, attempt.serial, attempt, finding))
            later = min(core.next_wake(), ends[0][0] if ends else inf)
            if later > until or later == inf or not core.unfinished:
                self.now = self.now if until == inf else until
                return self
            self.now = max(self.now, later)
            while ends and ends[0][0] <= self.now:
                *_, attempt, finding = heappop(ends)
                core.end(attempt, core.decide(attempt, finding, self.now))
                core.release(attempt)
