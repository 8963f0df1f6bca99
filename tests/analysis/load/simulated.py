"""Load tests of simulated servers, whose true capacity is known. No real time passes."""

import heapq
import itertools
import random
from collections import deque
from dataclasses import dataclass
from math import inf, log, nan

import numpy as np

from scheduler.analysis.load.tally import Heading, Tally
from scheduler.load.arrivals import Schedule
from scheduler.model.load_profile import profile_from
from scheduler.model.load_samples import SAMPLE, Cause, Span

# Each has a mean of 1.
SERVICE_TIMES = {
    "fixed": lambda draw: draw.uniform(0.999, 1.001),
    "narrow": lambda draw: draw.gammavariate(25, 1 / 25),
    "exponential": lambda draw: draw.expovariate(1),
    "heavy": lambda draw: draw.lognormvariate(-log(5) / 2, log(5) ** 0.5),
}


@dataclass
class Server:
    """Workers behind one queue."""

    workers: int
    service: float
    spread: str = "fixed"
    limit: float = inf  # a second, beyond which it answers 429
    errors: float = 0  # the share that get a 500
    collapses_at: float = inf  # the backlog at which each reply takes twice as long

    @property
    def capacity(self):
        return min(self.workers / self.service, self.limit)


class Simulation:
    """Offers a profile as the engine does: in turns, with a drain after each step of a sweep."""

    def __init__(self, server, seed=1, strain=None, **fields):
        self.profile = profile_from({"seed": seed, **fields})
        self.tally = Tally(self.profile, ["GET /"], np.zeros(1, int))
        self.now = 0.0
        self.log = []  # when each success ended
        self._server, self._draw, self._strain = server, random.Random(seed), strain or {}
        self._events, self._order = [], itertools.count()
        self._queue, self._ended = deque(), []
        self._busy = self._open = self._users = self._slots = 0
        self._tokens, self._filled_at = 1.0, 0.0
        self._area = self._area_to = 0.0
        self._label = (0, 0.0)

    def run(self, dial=(), pause=None, lengthen=True, until=inf):
        """`dial` is of times and loads, and `pause` a time and a length."""
        profile, dial = self.profile, list(dial)
        turn = max(0.125, profile.total_duration / 250)  # longer for a long test, to save time
        steps = [[leg] for leg in profile.legs()] if profile.sweep else [profile.legs()]
        for number, legs in enumerate(steps):
            schedule = Schedule(profile, legs)
            seconds = schedule.start
            while seconds < schedule.end - 1e-9:
                if self.now >= until:
                    return self.tally.record(Heading(1, going_on=True))
                if dial and seconds >= dial[0][0]:
                    schedule.take_over(seconds, len(profile.as_stages()), dial.pop(0)[1])
                if pause and self.now >= pause[0]:
                    for _ in range(round(pause[1] / turn)):
                        self._turn(turn, self._label[0], None)
                    pause = None
                may_lengthen = lengthen and profile.sweep == "slots"
                may_lengthen &= (
                    schedule.end - 2 * turn < seconds and schedule.end < 3 * profile.duration
                )
                if may_lengthen and self.tally.needs_longer(number):
                    schedule.lengthen(max(profile.duration / 10, 2 * turn))
                for piece in schedule.pieces(seconds, seconds + turn):
                    self._label = piece.stage, piece.load[0]
                    for due in schedule.take_times(piece.end) if profile.is_open else ():
                        self._at(self.now + max(due - piece.start, 0), self._arrive)
                    self._turn(piece.end - piece.start, piece.stage, piece.load)
                    seconds = piece.end
            while self._events:
                self._turn(turn, self._label[0], None)
        return self.tally.record(Heading(1))

    def _turn(self, seconds, stage, load):
        start, end = self.now, self.now + seconds
        self._slots = round(load[0]) if load and not self.profile.is_open else 0
        self._fill_slots()
        while self._events and self._events[0][0] < end:
            time, _, act, arguments = heapq.heappop(self._events)
            self._advance(time)
            act(*arguments)
        self._advance(end)
        self.tally.offer(Span(start, end, stage, load, self._area / seconds, **self._strain))
        self.tally.add(np.array(self._ended, SAMPLE), [])
        self._area, self._ended = 0.0, []

    def _advance(self, time):
        self._area += self._open * (time - self.now)
        self.now = time

    def _at(self, time, act, *arguments):
        heapq.heappush(self._events, (time, next(self._order), act, arguments))

    def _fill_slots(self):
        while self._users < self._slots:
            self._users += 1
            self._arrive()

    def _arrive(self):
        server, request = self._server, (self.now, *self._label)
        self._open += 1
        if server.limit < inf:
            earned = (self.now - self._filled_at) * server.limit
            self._tokens, self._filled_at = min(self._tokens + earned, 5), self.now
            if self._tokens < 1 - 1e-9:
                self._at(self.now + 0.005, self._end, request, 429)
                return
            self._tokens -= 1
        self._queue.append(request)
        self._serve()

    def _serve(self):
        server = self._server
        while self._queue and self._busy < server.workers:
            self._busy += 1
            took = server.service * SERVICE_TIMES[server.spread](self._draw)
            took *= 1 + min(len(self._queue) / server.collapses_at, 3)
            self._at(self.now + took, self._finish, self._queue.popleft())

    def _finish(self, request):
        self._busy -= 1
        self._serve()
        self._end(request, 500 if self._draw.random() < self._server.errors else 200)

    def _end(self, request, status):
        due, stage, load = request
        cause = Cause.OK if status == 200 else Cause.STATUS
        self._open -= 1
        self._ended.append(
            (due, 0, self.now - due, nan, nan, -1, -1, 0, load, stage, status, cause)
        )
        self.log += [self.now] * (status == 200)
        if not self.profile.is_open:
            self._at(self.now + self.profile.think_time, self._free_slot)

    def _free_slot(self):
        self._users -= 1
        self._fill_slots()


def stages(*rows):
    return [{"curve": curve, "load": load, "duration": seconds} for curve, load, seconds in rows]
