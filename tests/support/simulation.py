"""The real core on a simulated clock, against a server that is a function."""

from heapq import heappop, heappush
from math import inf
from random import Random

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core import margins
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
        self.starts, self.findings, self._events = [], [], []
        self.network = lambda: 0  # the seconds that a request takes to arrive
        self.lateness = 0  # of the timer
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
        core, events = self.core, self._events
        while True:
            while attempt := core.start_next(self.now):
                attempt.repeatable = True
                core.sent(attempt, margins.WARM, self.now)
                self.starts.append(attempt)
                if delay := self.network():
                    heappush(events, (self.now + delay, attempt.serial, attempt, None))
                else:
                    self._arrive(attempt)
            later = min(core.next_wake() + self.lateness, events[0][0] if events else inf)
            if later > until or later == inf or not core.unfinished:
                self.now = self.now if until == inf else until
                return self
            self.now = max(self.now, later)
            while events and events[0][0] <= self.now:
                *_, attempt, finding = heappop(events)
                if finding is None:
                    self._arrive(attempt)
                else:
                    attempt.first_byte = self.now
                    core.end(attempt, core.decide(attempt, finding, self.now))
                    core.release(attempt)

    def _arrive(self, attempt):
        latency, finding = self.answer(attempt, self.now)
        self.findings.append(finding)
        heappush(self._events, (self.now + latency, attempt.serial, attempt, finding))
