"""Taking the samples of a run and its lanes, for the plots."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from math import inf, nan

import numpy as np

from scheduler.core.jobs import DEFAULT_PRIORITY
from scheduler.core.lane import Lane
from scheduler.core.limits import Limits, Rate
from scheduler.core.states import BACKOFF, QUEUED, RUNNING
from scheduler.core.waits import Cause
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.model.arrays import BAD, GOOD, THROTTLED, Floats
from scheduler.model.history import History
from scheduler.model.samples import BINDINGS, LANE_COLUMN, PERCENTILES, Sample
from scheduler.model.tallies import Tallies
from scheduler.session.lane_watch import LaneWatch, Trouble

_BUSY, _TOKENS, _SPEND, _LATENCY, _WAITING, _LIMIT, _RATE, _BINDING = (
    LANE_COLUMN[name]
    for name in ("busy", "tokens", "spend", "latency", "waiting", "limit", "rate", "binding")
)
_TOTALS = _WAITING  # The columns before it are running totals.
_COLUMN_OF_RESULT = {
    GOOD: LANE_COLUMN["succeeded"],
    BAD: LANE_COLUMN["failed"],
    THROTTLED: LANE_COLUMN["throttled"],
}
_NAMES: dict[Cause | Trouble | None, str] = {
    None: "none",
    **dict.fromkeys((Cause.SLOTS, Cause.RAMP, Cause.PROBE), "slots"),
    **dict.fromkeys((Cause.RATE, Cause.BURST, Cause.SHARED, Cause.FOUND), "rate"),
    **dict.fromkeys((Cause.TOKENS, Cause.OUTRANKED), "tokens"),
    **dict.fromkeys((Cause.THROTTLED, Trouble.THROTTLED), "throttled"),
    **dict.fromkeys((Cause.BREAKER, Cause.OFFLINE, Trouble.OUTAGE), "outage"),
    **dict.fromkeys((Cause.PAUSED, Trouble.PAUSED), "paused"),
    **dict.fromkeys((Cause.BUDGET, Cause.UNBOUNDED), "budget"),
    **dict.fromkeys((Cause.HELD, Cause.TOO_LARGE), "held"),
    **dict.fromkeys((Trouble.HELD, Trouble.TOO_LARGE), "held"),
    Cause.BACKOFF: "retries",
    Cause.TRIAL: "trial",
    Cause.SUSPENDED: "unready",
    Trouble.FAILING: "failing",
}
_BINDING_OF = {cause: BINDINGS.index(name) for cause, name in _NAMES.items()}
_PACES = frozenset(map(BINDINGS.index, ("none", "slots", "rate", "tokens", "retries")))
_CLOSED = BINDINGS.index("closed")
_PACE_FADES = 0.75  # at each sample, so that lanes which take turns do not stripe the strip


def leading_rate(limits: Limits) -> Rate | None:
    """The slowest of those up to a minute sets the pace. Longer ones are usually quotas."""
    return min(limits.rates, key=lambda r: (max(r.period, 60), r.amount / r.period), default=None)


def _per_second(limits: Limits) -> float:
    return rate.amount / rate.period if (rate := leading_rate(limits)) else 0.0


class Sampler:
    """Keeps each lane's running totals, and adds a sample of them to `history` when asked.

    The history numbers lanes in its own way, since the core's numbers change on reopening.
    """

    def __init__(self, engine: Engine, watch: LaneWatch, history: History) -> None:
        self.history = history
        self.number_of = {name: number for number, name in enumerate(history.lane_names)}
        self._engine, self._watch = engine, watch
        self._numbers: list[int] = []  # by the core's numbers
        self._totals = array("d")  # since the run was opened, by the core's numbers
        self._before = history.last_lanes[:, :_TOTALS]
        self._limits: Floats = np.empty((0, 2))
        self._limits_as_of: list[Limits] = []
        self._paces: defaultdict[int, float] = defaultdict(float)
        self._busy = self._sampled = 0.0
        self._is_first = True

    def finished(self, live: LiveAttempt, result: int, took: float, tokens: int) -> None:
        attempt, totals = live.attempt, self._totals
        if (row := attempt.lane.number * _TOTALS) >= len(totals):
            self._add_lanes()
        totals[row + _BUSY] += live.ended - attempt.started
        if result in _COLUMN_OF_RESULT:
            totals[row + _COLUMN_OF_RESULT[result]] += 1
        if result == GOOD:
            totals[row + _LATENCY] += took
        if tokens:
            totals[row + _TOKENS] += tokens
        if attempt.charge:
            totals[row + _SPEND] += attempt.charge.confirmed

    def bridge(self, now: float, *, was_away: bool = False) -> None:
        """Carry the last values across a stretch without samples, with its true cause."""
        history, moment = self.history, self._engine.wall(now) - 0.01
        if history.last is not None and history.last.time < moment:
            idle = history.last._replace(time=moment, active=0, **dict.fromkeys(PERCENTILES, nan))
            if was_away or self._is_first:
                idle = idle._replace(binding=_CLOSED, culprit=-1)
            history.append(idle, history.last_lanes)
        self._sampled, self._is_first = now, False

    def sample(
        self,
        now: float,
        tallies: Tallies,
        recent: Mapping[str, float],
        waited: Mapping[Cause | None, float],
    ) -> None:
        """`recent` has the fields that are percentiles, and `waited` the seconds of each cause."""
        engine, core = self._engine, self._engine.core
        self._add_lanes()
        counts, troubles = self._watch.counts(), self._watch.troubles(now)
        lanes = np.zeros((len(core.lanes), len(LANE_COLUMN)))
        lanes[:, :_TOTALS] = np.array(self._totals).reshape(-1, _TOTALS)
        for live in engine.in_flight.values():
            if not live.ended:
                lanes[live.attempt.lane.number, _BUSY] += now - live.attempt.started
        lanes[:, _WAITING] = counts[:, QUEUED] + counts[:, BACKOFF]
        lanes[:, [_LIMIT, _RATE]] = self._lane_limits()
        for lane in core.lanes:
            for found in lane.finder.limits if lane.finder.found else ():
                place, most = (lane.number, _RATE if found.rate else _LIMIT), found.per_second
                lanes[place] = min(lanes[place] or inf, most or found.size)
        binding = self._binding(waited)
        lanes[:, _BINDING] = self._lane_bindings(binding, troubles, lanes[:, _WAITING] > 0)
        culprit = -1
        if troubles and not self._stops_every_lane(binding):
            worst = min(troubles, key=troubles.__getitem__)
            binding, culprit = _BINDING_OF[troubles[worst]], self._numbers[worst.number]

        busy, elapsed = float(lanes[:, _BUSY].sum()), now - self._sampled
        active = (busy - self._busy) / elapsed if elapsed > 1e-3 else core.limiter.active
        self._busy, self._sampled = busy, now
        has_work = lanes[:, _WAITING] + counts[:, RUNNING] > 0
        own = lanes[has_work if has_work.any() else counts.any(axis=1)]
        depth = [0, 0, 0]
        for priority, count in core.backlog.by_priority.items():
            depth[(priority >= DEFAULT_PRIORITY) + (priority > DEFAULT_PRIORITY)] += count
        urgent, normal, low = depth
        sample = Sample(
            engine.wall(now),
            max(active, 0),
            _combined(core.limiter.limits.slots or 0, own[:, _LIMIT]),
            *(urgent, normal, low),
            *(tallies.succeeded, tallies.failed, tallies.throttled),
            tokens=tallies.input_tokens + tallies.output_tokens,
            spend=core.budget.charged.confirmed,
            binding=binding,
            culprit=culprit,
            rate=_combined(_per_second(core.limiter.limits), own[:, _RATE]),
            output_tokens=tallies.answer_tokens,
        )._replace(**recent)
        self.history.append(sample, self._as_stored(lanes))

    def _add_lanes(self) -> None:
        names, new = self.history.lane_names, self._engine.core.lanes[len(self._numbers) :]
        for lane in new:
            if lane.name not in self.number_of:
                self.number_of[lane.name] = len(names)
                names.append(lane.name)
            self._numbers.append(self.number_of[lane.name])
        self._totals.extend([0.0] * (len(new) * _TOTALS))

    def _lane_limits(self) -> Floats:
        every = [lane.limiter.limits for lane in self._engine.core.lanes]
        if every != self._limits_as_of:
            distinct = {id(limits): limits for limits in every}  # Most lanes have the same.
            figures = {key: (own.slots or 0, _per_second(own)) for key, own in distinct.items()}
            self._limits = np.array([figures[id(limits)] for limits in every], float)
            self._limits_as_of = every
        return self._limits

    def _binding(self, waited: Mapping[Cause | None, float]) -> int:
        """A stop shows at once. Of the limits that set the pace, the one that lately did most."""
        if not waited:
            return _BINDING_OF[None]
        if (longest := _BINDING_OF[max(waited, key=waited.__getitem__)]) not in _PACES:
            return longest
        for binding in self._paces:
            self._paces[binding] *= _PACE_FADES
        for cause, seconds in waited.items():
            if _BINDING_OF[cause] in _PACES:
                self._paces[_BINDING_OF[cause]] += seconds
        return max(self._paces, key=self._paces.__getitem__)

    def _stops_every_lane(self, binding: int) -> bool:
        core = self._engine.core
        is_stopped = core.limiter.paused or core.limiter.hold is not None
        return is_stopped or BINDINGS[binding] in ("budget", "trial")

    def _lane_bindings(
        self, binding: int, troubles: Mapping[Lane, Trouble], is_waiting: np.ndarray
    ) -> Floats:
        stops_all = self._stops_every_lane(binding)
        usual = binding if stops_all or binding in _PACES else _BINDING_OF[None]
        bindings: Floats = is_waiting * float(usual)
        if not stops_all:
            for parked in self._engine.core.backlog.parked.values():
                for lane in parked:
                    bindings[lane.number] = _BINDING_OF[lane.parked_for]
            for lane, trouble in troubles.items():
                bindings[lane.number] = _BINDING_OF[trouble]
        return bindings

    def _as_stored(self, lanes: Floats) -> Floats:
        stored = np.zeros((len(self.history.lane_names), len(LANE_COLUMN)))
        stored[self._numbers] = lanes
        stored[: len(self._before), :_TOTALS] += self._before
        for column in (_BUSY, _LATENCY):  # To a 1024th, which compresses far better.
            stored[:, column] = np.round(stored[:, column] * 1024) / 1024
        return stored


def _combined(of_the_run: float, of_lanes: Floats) -> float:
    """The limit that the run's own and those of its lanes come to. Zero is no limit."""
    summed = float(of_lanes.sum()) if len(of_lanes) and of_lanes.all() else inf
    return least if (least := min(of_the_run or inf, summed)) < inf else nan
