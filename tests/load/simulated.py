"""An experiment on a simulated clock, with a sender that is a function of the time."""

import asyncio
from heapq import heappop, heappush

import numpy as np

from scheduler.analysis.load.tally import Heading
from scheduler.load.experiment import Experiment
from scheduler.load.targets import Targets
from scheduler.model.load_profile import profile_from
from scheduler.model.load_samples import SAMPLE, Cause
from scheduler.senders.load.protocol import Report
from tests.engine.virtual_time import VirtualLoop


class Sender:
    """It does exactly what it is granted. `log` has the server's view: each start and end."""

    longest_timeout = 60.0

    def __init__(self, clock, took, cause):
        self.log, self.problem = [], None
        self._clock, self._took, self._cause = clock, took, cause
        self._due, self._open, self._ended = [], [], []
        self._slots, self._until = 0, 0.0

    async def start(self):
        pass

    def grant_times(self, due):
        self._catch_up()
        self._due += due.tolist()
        assert self._due == sorted(self._due)

    def grant_slots(self, slots, until):
        self._catch_up()
        self._slots, self._until = slots, until
        self._fill(self._clock())

    async def withdraw(self):
        await asyncio.sleep(0.005)
        self._catch_up()
        unused, self._due, self._slots = np.array(self._due), [], 0
        return unused

    def abort(self):
        self._catch_up()
        self._ended += [(due, self._clock(), Cause.STOPPED) for _, due in self._open]
        self._due, self._open, self._slots = [], [], 0

    def report(self):
        self._catch_up()
        samples = np.zeros(len(self._ended), SAMPLE)
        samples["first_token"] = samples["between_tokens"] = np.nan
        samples["input_tokens"] = samples["output_tokens"] = -1
        for sample, (due, ended, cause) in zip(samples, self._ended, strict=True):
            sample["due"], sample["took"], sample["cause"] = due, ended - due, cause
            sample["status"] = {Cause.OK: 200, Cause.STATUS: 500}.get(cause, 0)
        self._ended, count = [], len(self._open)
        return Report(samples, [], count, count, 0, 0.0, 0.0, self.problem)

    async def settled(self):
        pass

    async def close(self):
        pass

    def _catch_up(self):
        now = self._clock()
        while self._due and self._due[0] <= now:
            self._send(self._due.pop(0))
        while self._open and self._open[0][0] <= now:
            ended, due = heappop(self._open)
            self._ended.append((due, ended, self._cause))
            self._fill(ended)

    def _fill(self, now):
        while len(self._open) < self._slots and now < self._until:
            self._send(now)

    def _send(self, now):
        self.log.append((now, ended := now + self._took(now)))
        heappush(self._open, (ended, now))


class Host:
    def __init__(self, clock=lambda: 0.0):
        self.notes, self.samples, self.records, self.wall_time = [], [], [], clock

    def note(self, kind, text):
        self.notes.append(text)

    def keep_awake(self, awake):
        pass

    def store_samples(self, samples):
        self.samples.append(samples)

    def store_record(self, record):
        self.records.append(record)


def heading(timeout=60.0):
    return Heading(
        number=1,
        name="",
        notes="",
        began=0.0,
        going_on=True,
        set_up=[],
        title="A test",
        lane="default",
        aborted=None,
        stopped=False,
        ended_early=None,
        longest_timeout=timeout,
    )


class Simulated:
    """`steer` maps seconds since the start to what the operator does then."""

    def __init__(self, steer=None, took=lambda _: 0.01, cause=Cause.OK, **profile):
        self.loop = loop = VirtualLoop()
        self.sender, self.host = Sender(loop.time, took, cause), Host(loop.time)
        targets = Targets("A test", [], endpoints=["GET /"])
        self.test = Experiment(
            self.host, self.sender, targets, profile_from(profile), heading(), loop.time
        )
        self.began = loop.time()
        for seconds, action in (steer or {}).items():
            loop.call_later(seconds, action, self)
        try:
            self.record = loop.run_until_complete(self.test.run())
        finally:
            loop.close()
        self.starts, self.ends = np.array(self.sender.log).reshape(-1, 2).T - self.began

    @property
    def samples(self):
        return np.concatenate(self.host.samples)

    def started(self, start, end):
        return int(((self.starts >= start) & (self.starts < end)).sum())

    def open_at(self, seconds):
        return int(((self.starts <= seconds) & (self.ends > seconds)).sum())
