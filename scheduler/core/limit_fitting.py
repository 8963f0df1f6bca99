"""Weighing guesses at a limit by how well each one explains a lane's refusals.

A guess is a way of counting (see `counting`) and a size. It is a good one if refusals came when its
load was at that size, and acceptances when it was below. Its weight is the chance that it gives to
what happened, so a few exceptions lower it without ruling it out. Two rivals are weighed too: that
refusals come at random, and that the limit changed at one of the latest refusals.
"""

from typing import NamedTuple

import numpy as np

from scheduler.core.counting import BUCKET, OPEN, Counts, Flags, Floats, Ways
from scheduler.core.found_limit import FoundLimit
from scheduler.core.traffic import TOGETHER, Traffic

_SAMPLED, _LATEST = 40, 12  # accepted requests that are looked at, beside those next to a refusal
_BACK = np.unique(np.geomspace(1, 400, 44).astype(int))  # where a burst may have begun
_LOG_FACTORIAL = np.concatenate([[0], np.cumsum(np.log(np.arange(1, 2**17)))])
_SIZES_SPAN = 7.0  # the logarithm of the range over which a size is thought equally likely
_CHANGE = -8.0  # the logarithm of the chance that a limit has changed
_RANDOM_IF_PLAIN = -4.0  # the same, that a server says "too many" at random
_SLOW_IF_NOT_PLAIN = -5.0  # and that it keeps a very low limit by 503s
_REFUSAL_COSTS = 3.0  # in requests that could have been sent
_PATIENCE = 0.7  # a wait may cost this share of what a refusal does
_AHEAD = 8  # starts, at least: a guess that is too slow goes on costing
_GIVEN_UP = 0.01  # the share of the rate that is not worth a refusal
_LIKELY = 0.1
_SURE = 0.85
_MANY_SPELLS = 6  # by when a real limit would have shown itself


class Choice(NamedTuple):
    """The guess to follow for now, which is None if refusals look random, and what is known."""

    follow: FoundLimit | None
    load: float  # of that guess, now
    likeliest: FoundLimit | None
    is_sure: bool  # whether nearly all the weight is on guesses like that one
    changed_at: float | None  # if the limit has surely changed
    is_random: bool  # surely


class _Requests(NamedTuple):
    """Some of the traffic, with a column of `loads` for each that stands for `counts` of them."""

    times: Floats
    before: Counts
    counts: Counts
    is_refused: Flags

    def between(self, start: float, end: float) -> "_Requests":
        chosen = (self.times >= start) & (self.times < end)
        return _Requests._make(each[chosen] for each in self)


class _Fit(NamedTuple):
    """Each row's best size for one stretch of traffic, with weights as logarithms."""

    since: float
    sizes: Floats
    is_tight: Flags  # whether no size much greater would do as well
    weights: Floats
    random: float
    loads: Floats  # now
    explains_all: bool  # whether the best row has no exceptions

    @property
    def total(self) -> float:
        return float(np.logaddexp(np.logaddexp.reduce(self.weights), self.random))


def choose(traffic: Traffic, now: float, count: int, is_plain: bool, hold: float) -> Choice:
    """For the next `count` starts. A refusal would stop the lane for `hold` seconds."""
    count = max(count, _AHEAD)
    (starts, refusals), ends = _as_they_arrived(traffic), np.array(traffic.ends)
    requests = _evidence(traffic, starts, refusals)
    ways = Ways(traffic, starts, ends, now, *_hints(requests, starts, now))
    fits = _fits(ways, requests, starts, traffic.changed_at, now, is_plain)
    total = np.logaddexp.reduce([fit.total for fit in fits])
    took = _latency(starts, ends, now)
    most_open = max(len(starts) - len(ends), 1) + traffic.refusals[-1].volley
    unlimited = max(
        most_open / took, 2 * (len(starts[-200:]) - 1) / (now - starts[-200:][0] + took)
    )

    weights = np.exp(np.concatenate([*(f.weights for f in fits), [f.random for f in fits]]) - total)
    times = [ways.room_at(fit.sizes, fit.loads, count, now, took) for fit in fits]
    waits = np.concatenate([*times, [now] * len(fits)]) - now
    waits = np.maximum(waits, (count - 1) / unlimited)
    rates = np.concatenate([*(ways.per_second(f.sizes, took) for f in fits), [np.inf] * len(fits)])
    rates = np.minimum(rates, unlimited)
    best = int(weights.argmax())
    cost = _REFUSAL_COSTS + hold * rates[best] / 2 + _GIVEN_UP * (count + requests.counts.sum() / 2)
    chosen = _worth_waiting_for(weights, waits, rates, cost)

    def guess(index: int) -> tuple[FoundLimit | None, float]:
        number, row = divmod(index, len(ways.kind))
        if number >= len(fits):
            return None, 0.0
        return ways.limit(row, float(fits[number].sizes[row])), float(fits[number].loads[row])

    is_open = np.append(np.tile(ways.kind == OPEN, len(fits)), [False] * len(fits))
    alike = (abs(np.log(rates / rates[best])) < 0.08) & (is_open == is_open[best])
    is_tight = np.concatenate([*(fit.is_tight for fit in fits), [False] * len(fits)])
    # One spell of refusals may be a passing trouble, however well a limit would explain it.
    spells = len(np.unique(requests.before[requests.is_refused]))
    is_sure = spells > 1 and bool(weights[alike & is_tight].sum() > _SURE)
    changed = [fit.since for fit in fits[1:] if fit.total - total > -0.03]
    is_random = bool(weights[-len(fits) :].sum() > (_SURE if spells < _MANY_SPELLS else 0.6))
    return Choice(*guess(chosen), guess(best)[0], is_sure, max(changed, default=None), is_random)


def _worth_waiting_for(weights: Floats, waits: Floats, rates: Floats, cost: float) -> int:
    """The guess with the best chance of being accepted, for what a refusal and the wait cost.

    Waiting costs the requests that the quicker guesses would have let through meanwhile.
    """
    likely = np.flatnonzero(weights > 1e-4 * weights.max())
    order = likely[np.argsort(waits[likely], kind="stable")]
    weights, waits, rates = weights[order], waits[order], rates[order]
    lost = waits * np.cumsum(weights * rates) - np.cumsum(weights * rates * waits)
    last = int((np.cumsum(weights) / (cost + lost) * (lost <= cost * _PATIENCE)).argmax())
    # One likely guess is worth a try of its own.
    worth_a_try = np.flatnonzero((weights > _LIKELY) & (waits < 0.8 * waits[last]))
    last = int(worth_a_try[0]) if len(worth_a_try) else last
    near = np.flatnonzero(waits[: last + 1] >= waits[last] * 0.995 - 1e-6)
    return int(order[near[weights[near].argmax()]])


def _as_they_arrived(traffic: Traffic) -> tuple[Floats, Floats]:
    """A volley whose refusals were slow had to connect first, so all of it arrived that late."""
    starts, refusals = np.array(traffic.starts), np.array(traffic.refusals)
    for row, (started, replied, _, volley) in enumerate(traffic.refusals):
        late = replied - started - traffic.quickest_trip
        if late > TOGETHER and (volley > 1 or started < starts[0] + TOGETHER):
            starts[abs(starts - started) < 2 * TOGETHER] = refusals[row, 0] = started + late
    return np.sort(starts), refusals[np.argsort(refusals[:, 0])]


def _evidence(traffic: Traffic, starts: Floats, refusals: Floats) -> _Requests:
    """Requests that are sent together race, so each is judged as if it were the last of them."""
    started, replied, _, counts = refusals.T
    refused_after = np.searchsorted(starts, np.minimum(started + traffic.jitter, replied), "right")
    refused_at = np.maximum(started, np.where(refused_after, starts[refused_after - 1], started))
    first, last = int(np.searchsorted(starts, traffic.since)), len(starts) - 1
    spread = np.linspace(first, last, _SAMPLED).astype(int)
    beside = (refused_after + np.array([[-2], [-1], [0]])).ravel()
    picked = np.concatenate([spread, beside, np.arange(last - _LATEST, last + 1)])
    picked = np.unique(picked[(picked >= first) & (picked <= last)])
    stands_for = np.diff(picked, append=last + 1)
    accepted_after = np.searchsorted(starts, starts[picked] + traffic.jitter / 2, "right") - 1
    return _Requests(
        np.concatenate([starts[accepted_after], refused_at]),
        np.concatenate([accepted_after, refused_after]),
        np.concatenate([stands_for, counts.astype(int)]),
        np.arange(len(picked) + len(started)) >= len(picked),
    )


def _hints(requests: _Requests, starts: Floats, now: float) -> tuple[Floats, Floats]:
    """See `Ways`. A server is full at each refusal, so what it took between two is its rate."""
    times, before = requests.times[requests.is_refused], requests.before[requests.is_refused]
    reopened = starts[np.unique(before[before < len(starts)])[-3:]]
    apart = before[-1] > before + 1
    seconds, accepted = times[-1] - times[apart][-8:], before[-1] - before[apart][-8:]
    paces = (seconds / (accepted + np.linspace(-0.9, 0.9, 5)[:, None])).ravel()
    lately = starts[-50:]
    fallback = max(now - lately[0], 0.5) / len(lately)
    return reopened, np.append(paces[paces > 0], fallback)


def _latency(starts: Floats, ends: Floats, now: float) -> float:
    """The usual. While nothing has ended, a request is thought to last as long again."""
    if not len(ends):
        return max(2 * (now - float(starts[0])), 0.05)
    return max(float(np.mean(ends[-50:] - starts[: len(ends)][-50:])), 1e-4)


def _fits(
    ways: Ways, requests: _Requests, starts: Floats, since: float, now: float, is_plain: bool
) -> list[_Fit]:
    """The first is for a limit that has always been the same."""

    def fit(start: float, end: float) -> _Fit:
        part = requests.between(start, end)
        times, before = np.append(part.times, now), np.append(part.before, len(starts))
        first = min(int(np.searchsorted(starts, start)), len(starts) - 1)
        marks = np.append(before[np.append(part.is_refused, True), None] - _BACK, before)
        marks = np.unique(np.clip(np.append(marks, first), first, len(starts) - 1))
        loads = ways.loads(times, before, np.append(~part.is_refused, False), marks)
        (sizes, most), weights, random = _weigh(ways, part, loads, is_plain)
        best = weights.argmax()
        foreseen = loads[best, :-1] > sizes[best] - 0.95
        explains_all = (foreseen == part.is_refused).all()
        return _Fit(
            start,
            sizes,
            most <= 1.05 * sizes + (ways.kind == BUCKET),
            weights,
            random,
            loads[:, -1],
            explains_all,
        )

    fits = [fit(since, np.inf)]
    if fits[0].explains_all:
        return fits
    refused_at = requests.times[requests.is_refused]
    for back in (1, 3, 6):
        if back >= len(refused_at):
            break
        lowered_at, raised_at = refused_at[-back], refused_at[-back - 1] + 1e-6
        earlier = fit(fits[0].since, raised_at)
        for since in {lowered_at, raised_at} if back == 1 else [(lowered_at + raised_at) / 2]:
            later, shift = fit(since, np.inf), earlier.total + _CHANGE
            # A server that changes its limit mostly goes on counting in the same way.
            same_way = earlier.weights - earlier.total - ways.log_weight
            weights = later.weights + np.logaddexp(same_way, 0) - np.log(2)
            fits.append(later._replace(weights=weights + shift, random=later.random + shift))
    return fits


def _weigh(
    ways: Ways, requests: _Requests, loads: Floats, is_plain: bool
) -> tuple[Floats, Floats, float]:
    """Each row's likeliest and greatest size, its weight, and the weight of random refusals."""
    is_refused, loads = requests.is_refused, loads[:, :-1]
    accepted, refused = loads[:, ~is_refused], loads[:, is_refused]
    accepts, refusals = requests.counts[~is_refused], requests.counts[is_refused]
    sizes, weights = np.ones((2, len(loads))), np.full(len(loads), -np.inf)
    ordered = np.sort(refused, axis=1)
    for place in {0, min(len(refusals) - 1, 1), len(refusals) // 3} if len(refusals) else ():
        full = ordered[:, place]  # the least load at which this guess says that it refuses
        is_below = accepted < full[:, None]
        below = is_below @ accepts
        explained = (refused >= full[:, None]) @ refusals
        chance = _rarely(refusals.sum() - explained, below)
        chance += _rarely(accepts.sum() - below, explained)
        highest = np.max(accepted * is_below, axis=1, initial=0)
        # The sizes that would do. A bucket's need not be a whole number, though most are.
        least, most = np.ceil(highest - 0.05) + 1, np.ceil(full - 1e-6)
        breadth = np.log(np.maximum(most + 1, least) / least)
        breadth += (ways.kind == BUCKET) * 0.2 * (full - highest) / (full + 1)
        with np.errstate(divide="ignore"):
            weight = chance + np.log(breadth / _SIZES_SPAN) + ways.log_weight
        size = np.where(most >= least, (least + most) // 2, highest + 1)
        weight[(size * ways.period < ways.shortest_span) & (ways.kind != OPEN)] = -np.inf
        # One that leaves most refusals unexplained may be worth following, but is not the limit.
        most = np.where(2 * explained > refusals.sum(), np.maximum(most, size), np.inf)
        sizes = np.where(weight > weights, [size, most], sizes)
        weights = np.maximum(weight, weights)
    random = float(_at_any_rate(refusals.sum(), accepts.sum()))
    # Accidents are the exception: a server that mostly refuses has a reason.
    random -= max(refusals.sum() - (1 if is_plain else 2) * accepts.sum(), 0) / 2
    if is_plain:
        return sizes, weights, random + _RANDOM_IF_PLAIN
    is_slow = (ways.kind != OPEN) & (ways.per_second(sizes[0], 1) < 0.5)
    return sizes, weights + _SLOW_IF_NOT_PLAIN * is_slow, random


def _at_any_rate(these: Counts, others: Counts) -> Floats:
    """The logarithm of the chance of so many of each, if their shares could be anything."""
    first, second, both = (
        _LOG_FACTORIAL.take(count, mode="clip") for count in (these, others, these + others + 1)
    )
    return np.asarray(first + second - both)


def _rarely(exceptions: Counts, others: Counts) -> Floats:
    """The same, where most servers make no exceptions, and the rest make few."""
    few = _at_any_rate(exceptions, others + 3) + np.log(4 * 0.2)
    return np.asarray(np.where(exceptions, few, np.logaddexp(few, np.log(0.8))))
