"""A run's lanes as the operator sees them: in order of need, each with its state in words."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from scheduler.api.queries import Lanes
from scheduler.api.snapshots import LanePage, LaneSnapshot, Status
from scheduler.core.jobs import JOB_MASK
from scheduler.core.lane import Lane
from scheduler.core.limits import Unit
from scheduler.core.states import BACKOFF, FAILED, QUEUED, RUNNING, UNKNOWN
from scheduler.core.tokens import PLAIN
from scheduler.core.waits import Cause, Wait
from scheduler.engine.reasons import limit_of
from scheduler.model.wording import possessive
from scheduler.session import gauges
from scheduler.session.lane_watch import Trouble
from scheduler.session.session import Session
from scheduler.session.standing import STATUS_OF, counts_from, counts_of, describe_trouble
from scheduler.system.clock import monotonic

_FEW = 8
_PLOTTED = 6
_LIMIT_LINGERS = 2.0
_LIMITS = (Cause.SLOTS, Cause.RATE, Cause.BURST, Cause.TOKENS, Cause.FOUND)
_LIFTABLE = (Trouble.HELD, Trouble.OUTAGE, Trouble.THROTTLED)
_OTHER_WAITS = {
    Cause.BUDGET: "Waiting for the budget",
    Cause.UNBOUNDED: "Waiting for the budget",
    Cause.TRIAL: "Waiting for the trial",
    Cause.OFFLINE: "Waiting for the network",
    Cause.RAMP: "Speeding up after an outage",
    Cause.SHARED: "Running at the shared limit",
    Cause.PROBE: "Finding out how many it serves at once",
    Cause.OUTRANKED: "Waiting behind more urgent jobs",
}


class LaneList:
    """Orders and describes the lanes. It remembers just enough to keep their words steady."""

    def __init__(self, run: Session) -> None:
        self.count = 0  # as of the last ordering
        self._run, self._core, self._watch = run, run.engine.core, run.recorder.observed.lanes
        self._limits: dict[Lane, tuple[Wait, float]] = {}  # and when each last bound
        self._limits_as_of = 0
        self._colours: dict[Lane, int] = {}
        self._colours_as_of: object = None
        self._with_tokens: set[Lane] = set()
        self._oldest_first: NDArray[np.intp] = np.empty(0, np.intp)

    def first_few(self, troubles: Mapping[Lane, Trouble]) -> list[Lane]:
        return [self._core.lanes[number] for number in self._ordered(troubles)[:_FEW]]

    def page(self, query: Lanes) -> LanePage:
        lanes, now, search = self._core.lanes, monotonic(), query.search.casefold()
        ordered = self._ordered(self._watch.troubles(now))
        if search:
            ordered = ordered[np.array([search in x.name.casefold() for x in lanes], bool)[ordered]]
        wanted = ordered[query.start : query.start + query.count]
        chosen = self._core.lane_named.get(query.chosen or "")
        described = [self.describe(lanes[number], now) for number in wanted]
        return LanePage(len(ordered), described, self.describe(chosen, now) if chosen else None)

    def plotted(self) -> list[Lane]:
        """Those that the plots tell apart: the ones with the most jobs."""
        core = self._core
        if (as_of := (len(core.lanes), self._run.total)) != self._colours_as_of:
            self._colours_as_of, sizes = as_of, self._watch.counts().sum(axis=1)
            by_age = self._by_age()
            largest = by_age[np.sort(np.argsort(-sizes[by_age], kind="stable")[:_PLOTTED])]
            wanted = [core.lanes[number] for number in largest if sizes[number]]
            self._colours = {lane: n for lane, n in self._colours.items() if lane in wanted}
            for lane in wanted:
                free = min(set(range(_PLOTTED + 1)) - set(self._colours.values()))
                self._colours.setdefault(lane, free)
        return sorted(self._colours, key=self._colours.__getitem__)

    def colour_of(self, lane: Lane) -> int | None:
        self.plotted()
        return self._colours.get(lane)

    def steady_limits(self, lanes: list[Lane], now: float) -> list[Wait]:
        """The limits that set the pace of these lanes, each once."""
        waits = filter(None, (self._steady_wait(lane, now) for lane in lanes))
        return list({(w.lane, limit_of(w)): w for w in waits if w.cause in _LIMITS}.values())

    def describe(self, lane: Lane, now: float) -> LaneSnapshot:
        run, counts = self._run, counts_from(self._core.jobs.counts_of_lane(lane.number))
        fault = self._watch.fault_of(lane, now) if counts.unfinished else None
        trouble = self._watch.trouble_of(lane, now) if counts.unfinished else None
        if trouble is not None:
            status, text = STATUS_OF[trouble], _sentence(run, lane, trouble, now)
            if fault is not None and fault is not trouble:
                text += f". It {describe_trouble(run, lane, fault, now)}"
        elif lane.limiter.paused:
            status, text = Status.LANES_PAUSED, "Paused"
        elif not counts.unfinished:
            status, text = Status.FINISHED, "Finished" if counts.total else "No jobs of its own"
        else:
            status, text = self._pace(lane, now)
        own, others = gauges.gauges(lane.limiter, now)
        return LaneSnapshot(
            name=lane.name,
            colour=self.colour_of(lane),
            status=status,
            text=run.showable(text),
            counts=counts,
            limits=gauges.limits_in_force(run, lane.name),
            gauges=own,
            other_gauges=others,
            timed=list(gauges.timed_limits(run, lane.name)),
            counts_tokens=self._counts_tokens(lane),
            is_paused=lane.limiter.paused,
            found=lane.finder.in_words(),
            can_be_lifted=fault in _LIFTABLE or (lane.finder.is_searching and counts.waiting > 0),
            needs_key=fault is Trouble.HELD and lane.limiter.hold_is_for_key,
        )

    def describe_run(self, status: Status, now: float) -> LaneSnapshot:
        run, limiter = self._run, self._core.limiter
        own, others = gauges.gauges(limiter, now)
        own["budget"], estimated = gauges.spend_gauges(self._core.budget)
        return LaneSnapshot(
            name=None,
            colour=None,
            status=status,
            text="",
            counts=counts_of(run),
            limits=gauges.limits_in_force(run, None),
            gauges=own,
            other_gauges=[*others, *estimated],
            timed=list(gauges.timed_limits(run, None)),
            counts_tokens=bool(self._with_tokens or limiter.limits.tokens),
            is_paused=limiter.paused,
            can_be_lifted=False,
            needs_key=False,
        )

    def _ordered(self, troubles: Mapping[Lane, Trouble]) -> NDArray[np.intp]:
        """Those in trouble, then those with work, with failures, and the rest.

        A throttle comes and goes too quickly to move a lane, unless there are many.
        """
        core, counts = self._core, self._watch.counts()
        need = np.full(len(counts), len(Trouble) + 2)
        if len(counts) > _FEW:
            need[counts[:, [FAILED, UNKNOWN]].any(axis=1)] -= 1
            need[counts[:, [QUEUED, BACKOFF, RUNNING]].any(axis=1)] = len(Trouble)
        for lane, trouble in troubles.items():
            if len(counts) > _FEW or trouble < Trouble.PAUSED:
                need[lane.number] = trouble
        is_listed = counts.sum(axis=1) > 0
        named = (core.lane_named.get(name) for name in self._run.engine.settings.lanes)
        is_listed[[lane.number for lane in named if lane]] = True
        by_age = self._by_age()
        ordered = by_age[np.argsort(need[by_age], kind="stable")]
        self.count = int(is_listed.sum())
        listed: NDArray[np.intp] = ordered[is_listed[ordered]]
        return listed

    def _by_age(self) -> NDArray[np.intp]:
        """The lanes' numbers, which change on reopening, in the order that the history keeps."""
        if len(lanes := self._core.lanes) != len(self._oldest_first):
            known = self._run.recorder.observed.sampler.number_of
            ages = [known.get(lane.name, len(known)) for lane in lanes]
            self._oldest_first = np.argsort(ages, kind="stable")
        return self._oldest_first

    def _counts_tokens(self, lane: Lane) -> bool:
        """It is known before the first start, and stays so, so that its field keeps its place."""
        size = self._core.jobs.job_size(lane.queue.first() & JOB_MASK) if lane.queue.size else PLAIN
        if size.tokens > 0 or size.text_bytes or Unit.TOKENS in lane.limiter.sliding_by_unit:
            self._with_tokens.add(lane)
        return lane in self._with_tokens

    def _pace(self, lane: Lane, now: float) -> tuple[Status, str]:
        if self._core.limiter.paused:
            return Status.PAUSED, "Waiting while the run is paused"
        if self._core.limiter.hold is not None:
            return Status.PAUSED, "Waiting while the run is held"
        if (wait := self._steady_wait(lane, now)) is None:
            is_waiting = not lane.limiter.active and not lane.queue.size
            return Status.RUNNING, "Waiting to try again" if is_waiting else "Running"
        if wait.cause not in _LIMITS:
            return Status.RUNNING, _OTHER_WAITS.get(wait.cause, "Running")
        owner = "its" if wait.lane == lane.name else possessive(wait.lane or "the run")
        return Status.RUNNING, f"Running at {owner} {limit_of(wait)}"

    def _steady_wait(self, lane: Lane, now: float) -> Wait | None:
        """A limit is named until it has not bound for a while, though others take turns."""
        if self._limits_as_of != (as_of := self._run.recorder.event_count):
            self._limits, self._limits_as_of = {}, as_of  # The limits may have been changed.
        wait, (named, seen) = self._core.lane_wait(lane, now), self._limits.get(lane, (None, 0.0))
        if wait is not None and wait.cause is Cause.FOUND and not wait.detail:
            wait = None  # There is no limit to name yet.
        if wait is not None and wait.cause not in _LIMITS:
            return wait
        is_the_same = wait and named and (wait.lane, wait.detail) == (named.lane, named.detail)
        if named is not None and not is_the_same and now - seen < _LIMIT_LINGERS:
            return named
        if wait is not None:
            self._limits[lane] = (wait, now)
        return wait


def _sentence(run: Session, lane: Lane, trouble: Trouble, now: float) -> str:
    text = describe_trouble(run, lane, trouble, now).removeprefix("is ")
    return (text[0].upper() + text[1:]).removesuffix(".")
