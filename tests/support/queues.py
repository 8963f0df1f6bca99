"""The attempts of a run against a model of a server, with no clock and no sockets."""

from heapq import heappop, heappush, heapreplace

import numpy as np

from scheduler.model.arrays import ATTEMPT


def in_order(workers, services, slots, random, *, boot=0.0, others=0):
    """Workers that take requests as they arrive. `others` are slots of other clients."""
    free = [boot * random.uniform(0.8, 1.2) for _ in range(workers)]
    free.sort()
    due = [
        (random.uniform(-1, -0.5) if n < others else n * 3e-4, n < others)
        for n in range(slots + others)
    ]
    due.sort()
    free = [-1.0] * workers if others else free
    times = []
    while len(times) < len(services):
        start, is_other = heappop(due)
        service = random.choice(services) if is_other else services[len(times)]
        end = max(start + random.uniform(0.0005, 0.002), free[0]) + service
        heapreplace(free, end)
        heappush(due, (end + 0.002, is_other))
        if not is_other:
            times.append((start, end + 0.0005))
    return times


def all_slowed(cores, services, slots):
    """Every open request gets an equal share of the cores."""
    now, times, work, left = 0.0, [], {}, list(enumerate(services))
    while left or work:
        while left and len(work) < slots:
            job, work[job] = left.pop(0)
            times.append([now, None])
        speed, first = min(cores / len(work), 1), min(work, key=work.get)
        seconds = work[first] / speed
        now, work = now + seconds, {job: rest - seconds * speed for job, rest in work.items()}
        times[first][1] = now
        del work[first]
    return times


def paced(interval, services, slots):
    """A rate limit that delays requests, before a server with room for all."""
    free, turn, times = [n * 3e-4 for n in range(slots)], 0.0, []
    for service in services:
        turn = max(free[0], turn + interval * bool(times))
        times.append((free[0], turn + service))
        heapreplace(free, turn + service + 0.002)
    return times


def as_attempts(times):
    rows = np.zeros(len(times), ATTEMPT)
    starts, ends = np.array(times).T
    rows["serial"], rows["started"], rows["first_byte"] = np.arange(len(rows)), starts, -1
    rows["took"] = ends - starts
    return rows[np.argsort(ends)]
