"""What the times of overlapping attempts show about a queue on the far side.

Many things look like a few workers: jobs that grow longer, a server that is warming up or busy with
others, a rate limit that delays. So a count is given on only two kinds of evidence.

- Overtakes. Where k workers serve in order of arrival, a request can finish before at most k - 1
  earlier ones. With varied jobs that happens often, and one more never does.
- A staircase. A waiting request begins when the k-th reply before it ends, which gives each an
  implied service time. With even jobs and the true k these are alike, and match the first k
  replies, which never waited.

Short of that, the queue may still be plain, or there may only be signs of one. That there is none
is also a claim: it needs some attempts to have had much less company, and to have been no quicker.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from scheduler.model.arrays import Floats

_MOST_WORKERS = 64
_LEAST_INFLATION = 1.6
# Below this, the steps are our own work of sending and reading, one request after another.
_SHORTEST_SERVICE = 0.008
_TOGETHER = 0.003  # Requests that start or end this close may do so in either order.
_MOST_UNEVEN = 0.22  # the relative deviation of a staircase's steps
_ENOUGH = 30  # attempts after the first wave


class Queue(Enum):
    """What can be said of one."""

    PLAIN = auto()
    SIGNS = auto()
    NO_SIGN = auto()
    NONE = auto()


class Queueing(NamedTuple):
    """`service` is the seconds that one attempt needs when it does not wait."""

    queue: Queue
    workers: int | None = None
    service: float | None = None


def open_time(starts: Floats, ends: Floats) -> float:
    """For how long at least one was open."""
    order = np.argsort(starts)
    reach = np.maximum.accumulate(ends[order])
    gaps = np.maximum(starts[order][1:] - reach[:-1], 0)
    return float(reach[-1] - starts.min() - gaps.sum())


def most_open(starts: Floats, ends: Floats) -> int:
    return int(_open_at_starts(np.sort(starts), ends).max(initial=0))


def find_queueing(starts: Floats, ends: Floats, *, has_drained: bool) -> Queueing:
    """The attempts are in order of start. `has_drained` if no more followed the last of them."""
    company, latency = _open_at_starts(starts, ends), ends - starts
    peak = int(company.max())
    if peak < 2 or latency.mean() < 2 * _SHORTEST_SERVICE:
        return Queueing(Queue.NO_SIGN)
    later = latency[peak:]
    is_steady = _is_steady(later)
    if is_steady and (
        workers := _by_staircase(starts, ends, peak) or _by_overtakes(starts, ends, peak)
    ):
        return Queueing(
            Queue.PLAIN, workers, float(_services(starts, ends, workers)[workers:].mean())
        )
    if is_steady and _builds_up(latency[:peak], later):
        return Queueing(Queue.PLAIN)

    usual = float(np.median(company[peak:])) if len(later) else peak
    # In a queue, what counts is who is there first. On a shared CPU, it is who is there meanwhile.
    first = _speed_up(latency, company <= usual / 2, company >= 0.8 * usual)
    is_last = np.arange(len(starts)) >= len(starts) - usual // 2
    last = _speed_up(latency, is_last, ~is_last & (company >= 0.8 * usual))
    last_were_alone = has_drained and _company_during(starts, ends, is_last) < 0.75 * usual
    is_quicker_alone = first.is_real or (last_were_alone and last.is_real)
    if is_quicker_alone or _rises(latency[:peak]) or _moves_together(later):
        return Queueing(Queue.SIGNS)
    is_ruled_out = first.is_absent and last_were_alone and last.is_absent and is_steady
    return Queueing(Queue.NONE if is_ruled_out else Queue.NO_SIGN)


class _SpeedUp(NamedTuple):
    """The logarithm of how much quicker some attempts were than the others, and its error."""

    size: float
    error: float

    @property
    def is_real(self) -> bool:
        return self.size > max(0.2, 2.7 * self.error)

    @property
    def is_absent(self) -> bool:
        """Slower is no proof either, as a server that is warming up hides its queue."""
        return abs(self.size) + 2 * self.error < 0.3


def _speed_up(latency: Floats, these: np.ndarray, others: np.ndarray) -> _SpeedUp:
    if not these.any() or others.sum() < 8:
        return _SpeedUp(0.0, np.inf)
    logs = np.log(np.maximum(latency, 1e-6))
    error = float(logs[others].std() * np.sqrt(1 / these.sum() + 1 / others.sum()))
    return _SpeedUp(float(logs[others].mean() - logs[these].mean()), error)


def _open_at_starts(starts: Floats, ends: Floats) -> Floats:
    ended = np.searchsorted(np.sort(ends), starts, side="right")
    return (np.arange(1, len(starts) + 1) - ended).astype(float)


def _company_during(starts: Floats, ends: Floats, these: np.ndarray) -> float:
    """How many were open while the latest 200 of `these` were, on average."""
    began, ended = starts[these][-200:, None], ends[these][-200:, None]
    shared = np.maximum(np.minimum(ended, ends) - np.maximum(began, starts), 0)
    return float(shared.sum() / max((ended - began).sum(), 1e-9))


def _is_steady(later: Floats) -> bool:
    """Whether latencies have stopped rising or falling, as far as there are enough to tell."""
    if len(later) < 12:
        return True
    _, middle, last = map(np.median, np.array_split(later, 3))
    return bool(0.75 * middle < last < 1.33 * middle) and abs(_trend(later, least=1.15)) < 0.85


def _services(starts: Floats, ends: Floats, workers: int) -> Floats:
    """In order of end, which a lock need not keep to."""
    order = np.argsort(ends, kind="stable")
    starts, ends = starts[order], ends[order]
    began: Floats = np.maximum(starts, np.concatenate([starts[:workers], ends[:-workers]]))
    return ends - began


def _by_staircase(starts: Floats, ends: Floats, peak: int) -> int | None:
    """Any large count gives even steps, by averaging. The true one is more even than the next."""
    most = min(peak // 2, len(ends) // 3, _MOST_WORKERS)
    services = [_services(starts, ends, workers) for workers in range(1, most + 2)]
    unevenness = [_unevenness(each[count:]) for count, each in enumerate(services, 1)]
    workers = next((n + 1 for n in range(most) if unevenness[n] < _MOST_UNEVEN), None)
    if workers is None:
        return None
    service, (uneven, with_one_more) = services[workers - 1], unevenness[workers - 1 : workers + 1]
    usual = float(np.median(service[workers:]))
    if usual < _SHORTEST_SERVICE or (ends - starts).mean() < _LEAST_INFLATION * usual:
        return None
    if workers > 1 and uneven > 0.85 * min(with_one_more, unevenness[workers - 2]):
        return None
    if uneven > 0.05 and _has_a_rhythm(service[workers:], peak):
        return None
    first, slack = service[:workers] / usual - 1, 0.06 + 0.01 / usual  # for connecting
    had_no_wait = (abs(first) < 2.5 * uneven + slack).all()
    had_no_wait &= abs(first.mean()) < 2 * uneven / workers**0.5 + slack
    is_only_ours = np.quantile(service, 0.97) < usual * (1 + 3 * uneven + 2 * slack)
    return workers if had_no_wait and is_only_ours and len(ends) >= 4 + 2 * workers else None


def _has_a_rhythm(services: Floats, peak: int) -> bool:
    """As they have if other clients take their turns in between."""
    lags = range(1, min(peak, len(services) - _ENOUGH, _MOST_WORKERS) + 1)
    return any(abs(np.corrcoef(services[lag:], services[:-lag])[0, 1]) > 0.6 for lag in lags)


def _unevenness(services: Floats) -> float:
    """Like a relative deviation, but a stall or two does not count."""
    low, usual, high = np.quantile(services, (0.1, 0.5, 0.9))
    return float((high - low) / (2.56 * max(usual, 1e-9)))


def _by_overtakes(starts: Floats, ends: Floats, peak: int) -> int | None:
    if len(starts) < peak + _ENOUGH or not _moves_together((ends - starts)[peak:]):
        return None
    own, overtakes = slice(peak, None), np.zeros(len(starts) - peak, int)
    for back in range(1, min(peak, 2 * _MOST_WORKERS) + 1):
        earlier = slice(peak - back, -back)
        was_ahead = starts[earlier] < starts[own] - _TOGETHER
        overtakes += was_ahead & (ends[earlier] > ends[own] + _TOGETHER)
    counts = np.bincount(overtakes)
    if counts[1:].sum() <= 0.005 * len(overtakes):
        return 1 if _is_one_at_a_time(np.diff(np.sort(ends))[peak:]) else None
    for most in range(1, min(len(counts), peak // 2)):
        # Were there another worker, about this many would have overtaken one more.
        expected = counts[most] ** 2 / max(counts[most - 1], counts[most], 1)
        if expected >= 5 and counts[most + 1 :].sum() <= expected // 20:
            return most + 1 if _all_took_time(starts, ends, most + 1, peak) else None
    return None


def _all_took_time(starts: Floats, ends: Floats, workers: int, peak: int) -> bool:
    """If there are more workers than this, some requests seem to have needed next to none."""
    began = np.maximum(starts[peak:], np.sort(ends)[peak - workers : -workers])
    service = ends[peak:] - began
    return bool(np.quantile(service, 0.003, method="lower") > 0.1 * np.median(service))


def _is_one_at_a_time(gaps: Floats) -> bool:
    """Even gaps could be a pace that is kept for us, and alternating ones are several workers."""
    usual = gaps.mean()
    is_uneven = usual > _SHORTEST_SERVICE and gaps.std() > _MOST_UNEVEN * usual
    if not is_uneven or (gaps < 0.1 * usual).mean() > 0.1:
        return False
    return bool(np.corrcoef(gaps[1:], gaps[:-1])[0, 1] > -0.3)


def _builds_up(first: Floats, later: Floats) -> bool:
    """The first wave came back in steps, and then nothing was as quick as it began."""
    if len(later) < 10 or len(first) < 4:
        return False
    usual, early = np.median(later), np.median(later[: len(first)])
    if not 0.8 < early / usual < 1.25 or not (_rises(first) or _moves_together(later)):
        return False
    steps = np.quantile(first, (0.25, 0.5, 0.75, 1)) / usual
    in_steps = 0.3 < steps[1] < 0.8 and steps[3] > 0.7 and np.diff(steps).max() < 0.45
    return bool(in_steps and first.min() < 0.5 * np.quantile(later, 0.05))


def _rises(first: Floats) -> bool:
    """Whether whoever came later in the first wave waited longer."""
    return len(first) >= 8 and _trend(first, least=1.3) > 2.5 / len(first) ** 0.5


def _trend(latency: Floats, least: float) -> float:
    """From -1 to 1, or nothing if the longest is not `least` times the shortest."""
    if latency.max() < least * latency.min():
        return 0.0
    return float(np.corrcoef(np.arange(len(latency)), np.argsort(np.argsort(latency)))[0, 1])


def _moves_together(later: Floats) -> bool:
    """Whether neighbours take about as long, as they do when they wait behind the same jobs."""
    if len(later) < _ENOUGH or later.std() < 0.02 * later.mean() + _TOGETHER:
        return False
    ranks = np.argsort(np.argsort(later))
    alike = np.corrcoef(ranks[1:], ranks[:-1])[0, 1]
    return bool(alike > max(0.2, 2.8 / np.sqrt(len(later))))
