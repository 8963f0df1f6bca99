"""Servers that keep a limit and advertise nothing, and runs against random ones of them."""

from collections import deque
from heapq import heappop, heappush, heapreplace
from math import exp, log
from random import Random
from typing import NamedTuple

from scheduler.core.attempt import Finding, Health, Verdict
from scheduler.core.states import SUCCEEDED
from tests.support.simulation import Simulation, ok, throttled


class Sliding:
    def __init__(self, size, period):
        self.size, self.period, self.times = size, period, deque()

    def admits(self, now, latency):
        while self.times and self.times[0] <= now - self.period:
            self.times.popleft()
        if fits := len(self.times) < self.size:
            self.times.append(now)
        return fits


class Fixed:
    """With no `edge`, a window begins at the first request after the last one ended."""

    def __init__(self, size, period, edge=None):
        self.size, self.period, self.edge = size, period, edge
        self.ends, self.count = -1, 0

    def admits(self, now, latency):
        if now >= self.ends:
            into = 0 if self.edge is None else (now - self.edge) % self.period
            self.ends, self.count = now - into + self.period, 0
        self.count += 1
        return self.count <= self.size


class Bucket:
    def __init__(self, rate, burst):
        self.rate, self.burst, self.level, self.at = rate, burst, burst, 0

    def admits(self, now, latency):
        self.level, self.at = min(self.burst, self.level + (now - self.at) * self.rate), now
        fits = self.level >= 1
        self.level -= fits
        return fits


class Open:
    def __init__(self, size):
        self.size = self.slots = size
        self.ends = []

    def admits(self, now, latency):
        while self.ends and self.ends[0] <= now:
            heappop(self.ends)
        if fits := len(self.ends) < self.size:
            heappush(self.ends, now + latency)
        return fits


class Weighted(Fixed):
    """A sliding window as many gateways estimate it, from this fixed window and the last."""

    previous = 0

    def admits(self, now, latency):
        if now >= self.ends:
            self.previous = self.count if now < self.ends + self.period else 0
            self.ends, self.count = now - (now - self.edge) % self.period + self.period, 0
        fits = self.count + self.previous * (self.ends - now) / self.period < self.size
        self.count += fits
        return fits


class Both:
    """A request that the second limit refuses has still used the first."""

    def __init__(self, first, second):
        self.first, self.second = first, second

    def admits(self, now, latency):
        return self.first.admits(now, latency) and self.second.admits(now, latency)


def overloaded():
    return Finding(Verdict.RETRY, Health.DOWN, "503")


def against(server, latency, refusal=throttled, delay=lambda: 0.0005, seed=0, **settings):
    """A simulation with a `log` of each arrival's time, and whether it was accepted."""

    def answer(attempt, now):
        seconds = latency()
        sim.log.append((now, server.admits(now, seconds)))
        return (seconds + delay(), ok()) if sim.log[-1][1] else (delay(), refusal())

    sim = Simulation(answer, seed, **{"slots": 10} | settings)
    sim.network, sim.lateness, sim.log = delay, 0.0007, []
    return sim


def shortest_time(server, jobs, latency, round_trip, step, began=0.0):
    """Of a client with ten slots that knows the very moment when the server has room."""
    free, now = [began] * getattr(server, "slots", 10), began
    for _ in range(jobs):
        now, seconds = max(now, free[0]), latency()
        while not server.admits(now, seconds):
            now += step
        heapreplace(free, now + seconds + round_trip)
    return max(free) - began


class Result(NamedTuple):
    server: str
    jobs: int
    used: float  # the shortest possible time, as a share of the time taken
    refused: float  # for each job
    failed: int
    found: object


KINDS = ("sliding", "fixed", "bucket", "open")
OTHER_KINDS = ("anchored", "weighted", "two limits")


def random_run(kind, seed, **settings):
    """At least 15 s and 150 jobs, with ten slots that could go 1.5 to 20 times too fast."""
    random = Random(f"{kind} {seed}")

    def between(low, high):
        return exp(random.uniform(log(low), log(high)))

    period = random.choice((1, 1, 1, 2, 3, 5, 5, 10, 10, 30, 60, 60, 3600, between(1, 20)))
    size = round(between(max(5, min(period, 100) / 2), min(200 * period, 1500)))
    rate, edge = size / period, random.uniform(0, period)
    burst = random.choice((1, 2, 5, 6, 10, 20, size))
    middle = min(10 / rate / between(1.5, 20), 2)
    make, name = {
        "sliding": (lambda: Sliding(size, period), f"{size}/{period:.3g}s"),
        "fixed": (lambda: Fixed(size, period, edge), f"{size}/{period:.3g}s"),
        "anchored": (lambda: Fixed(size, period), f"{size}/{period:.3g}s"),
        "weighted": (lambda: Weighted(size, period, edge), f"{size}/{period:.3g}s"),
        "bucket": (lambda: Bucket(rate, burst), f"{rate:.3g}/s burst {burst}"),
        "open": (lambda: Open(size % 9 + 1), f"{size % 9 + 1}"),
        "two limits": (
            lambda: Both(Open(size % 5 + 5), Sliding(size, period)),
            f"{size % 5 + 5} and {size}/{period:.3g}s",
        ),
    }[kind]
    if kind == "open":
        middle = between(0.03, 1)
        rate, period = (size % 9 + 1) / middle, 1
    jobs = round(max(150, rate * 16 + size * (kind != "open"), size * 2.5) * between(1, 1.6))
    one_way = min(random.choice((0.0005, 0.0005, 0.005, 0.03)), middle / 4)
    spread = random.choice((0.01, 0.1, 0.4))
    refusal = overloaded if kind in ("bucket", "open") and seed % 3 == 0 else throttled

    def latency():
        return middle * random.lognormvariate(0, spread)

    def delay():
        return one_way * random.uniform(1, 1.1) + random.expovariate(3000)

    sim = against(make(), latency, refusal, delay, seed, **settings)
    setup = random.choice((0.002, 0.02, 0.02)) + 4 * one_way  # of each slot's connection
    sim.network = lambda: delay() + setup * (len(sim.starts) <= 10)
    sim.add(jobs)
    sim.run()
    best = shortest_time(make(), jobs, latency, 2.1 * one_way, min(0.02 / rate, period / 200))
    refused = sum(not accepted for _, accepted in sim.log)
    status = 503 if refusal is overloaded else 429
    name = f"{kind} {name}, {status}, replies in {middle:.3f} s, {one_way * 1000:.1f} ms away"
    failed = jobs - sim.core.jobs.counts[SUCCEEDED]
    return Result(
        name,
        jobs,
        best / sim.now,
        refused / jobs,
        failed,
        " and ".join(map(str, sim.core.lanes[0].finder.limits)),
    )
