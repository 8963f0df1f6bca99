"""Naming what makes a run slow, with the evidence.

The evidence is the attempts' times, and the tallies of what held starts back. Causes hide one
another: jobs behind a blocked loop or a one-worker server also wait for slots, and more slots would
not help them. So the causes are tried in this order, and the first that shows is named:

1. A handler blocked the event loop.
2. The run stood still: paused, throttled, or waiting to retry.
3. The far side served only a few at a time, as a probe shows (`capacity`) or the run's own times do
   (`queueing`).
4. A rate or token limit, then this machine, and only then the slots. If there are signs of a queue
   that prove nothing, the cause is unknown.

A count of workers is given, and more slots are advised, only on evidence.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.analysis.capacity import Capacity, Scaling, capacity_of, slots_for
from scheduler.analysis.queueing import Queue, find_queueing, most_open, open_time
from scheduler.model.arrays import BAD, GOOD, OTHER, THROTTLED, Attempts, Floats
from scheduler.model.diagnosis import Diagnosis, Point
from scheduler.model.probe import Probe
from scheduler.model.tallies import Tallies
from scheduler.model.wording import counted, duration
from scheduler.model.work import Phase

_FEWEST_ATTEMPTS = 3
_STUDIED = 3000  # the first of a lane's attempts, since a staircase shows best from a cold start
_FIND_OUT = "Find out varies the slots for a short while, and says how many are enough."
_WAITING, _RECEIVING, _WORKING = "waiting for the first byte", "receiving", "working"


class _Spans(NamedTuple):
    """When each of many attempts entered and left one phase."""

    phase: str
    starts: Floats
    ends: Floats

    @property
    def seconds(self) -> float:
        return float((self.ends - self.starts).sum())


def diagnose(
    rows: Attempts,
    phases: Mapping[int, Sequence[Phase]],
    tallies: Tallies,
    *,
    has_ended: bool = True,
) -> Diagnosis:
    """`has_ended` if no attempt follows the last of `rows`."""
    rows = rows[rows["result"] != OTHER]
    found = Diagnosis(attempts=len(rows), found_limits=dict(tallies.found))
    if probe := tallies.probe:
        found.probed_lane = probe.lane
        found.probe = [
            Point(x.slots, round(x.per_second, 3), round(x.per_second * x.error, 3), x.attempts)
            for x in probe.steps
        ]
    found.held_back_by = {name: round(seconds, 3) for name, seconds in tallies.binding.items()}
    if not len(rows):
        return found
    starts, ends = rows["started"], rows["started"] + rows["took"]
    busy = max(open_time(starts, ends), 1e-6)
    found.seconds = round(sum(tallies.binding.values()) or float(ends.max() - starts.min()), 3)
    found.mean_open = round(float(rows["took"].sum(dtype=float)) / busy, 2)
    found.effective_parallelism, found.most_open = found.mean_open, most_open(starts, ends)
    spans = _phase_spans(rows, phases)
    found.time_in_phases = {each.phase: round(each.seconds, 3) for each in spans}
    if len(rows) < _FEWEST_ATTEMPTS:
        return found
    share = defaultdict(
        float, {k: v / max(found.seconds, 1e-6) for k, v in tallies.binding.items()}
    )
    if probe and probe.trying:
        slots = counted(probe.trying, "slot")
        return found.say(
            "unknown",
            f"Finding out how many {probe.lane} serves at once, now with {slots} "
            f"(step {len(probe.steps) + 1} of {len(probe.steps) + 1 + probe.steps_left}).",
            "The jobs go on meanwhile, and the slots come back by themselves.",
        )
    if named := _blocked(found, tallies, busy) or _stopped(found, tallies, rows, share):
        return named
    queue = _look_for_a_queue(found, rows, phases, has_ended)
    capacity = capacity_of(probe.steps) if probe else Capacity(Scaling.UNCLEAR)
    if probe and capacity.scaling is Scaling.LEVELS_OFF and share["slots"] > 0.1:
        return _levels_off(found, probe, capacity)
    if capacity.scaling is Scaling.KEEPS_UP and capacity.most_tried >= 0.9 * found.most_open:
        queue, found.served_at_once, found.phase = Queue.NONE, None, None
        found.effective_parallelism = found.mean_open
    if queue is not Queue.PLAIN:
        found = _limited(found, tallies, share, busy) or _open_question(
            found, tallies, share, queue
        )
    if probe and found.limited_by in ("slots", "unknown", "serialized"):
        found.summary += f" {probe_in_words(probe)}"
    return found


def probe_in_words(probe: Probe) -> str:
    scaling, most, gain, _, served, enough = capacity_of(probe.steps)
    gave = f"{most} slots were {gain:.1f} times as fast as one"
    match scaling:
        case Scaling.LEVELS_OFF:
            at_once = "one at a time" if served == 1 else f"about {served} at once"
            return f"{probe.lane} serves {at_once}, so {enough} slots are enough. {gave}."
        case Scaling.KEEPS_UP:
            return f"{probe.lane} kept up: {gave}."
        case Scaling.CLIENT:
            return f"On {probe.lane}, {gave}, but this machine was the limit."
        case Scaling.DRIFTED:
            return f"Varying the slots proved nothing: {probe.lane} or its jobs changed meanwhile."
    if not most:
        return f"The slots of {probe.lane} could not be varied for long enough to tell anything."
    return f"On {probe.lane}, {gave}, which is too little to go on."


def _blocked(found: Diagnosis, tallies: Tallies, busy: float) -> Diagnosis | None:
    seconds = sum(tallies.blocked.values())
    if seconds < 0.3 * busy or found.most_open < 2:
        return None
    found.blocking_line = max(tallies.blocked, key=tallies.blocked.__getitem__)
    blocked_share = min(seconds / busy, 1)
    found.effective_parallelism = round(blocked_share + (1 - blocked_share) * found.mean_open, 2)
    if blocked_share > 0.7:
        found.effective_parallelism = 1.0
    return found.say(
        "blocked_loop",
        f"{found.blocking_line} blocked the event loop for {duration(seconds)} of "
        f"{duration(busy)}, so the {found.most_open} open jobs took turns.",
        "Await that call, wrap it in asyncio.to_thread, or make the handler a plain function.",
    )


def _stopped(
    found: Diagnosis, tallies: Tallies, rows: Attempts, share: Mapping[str, float]
) -> Diagnosis | None:
    throttled, failed = (int((rows["result"] == kind).sum()) for kind in (THROTTLED, BAD))
    retried = int((rows["backoff"] > 0).sum())
    if (still := share["paused"] + share["held"]) > 0.35:
        return found.say(
            "paused",
            f"The run was paused or held for {still:.0%} of its {duration(found.seconds)}.",
            "Resume it; the Events tab says who or what stopped it.",
        )
    if share["throttled"] > 0.2 or throttled > 0.15 * len(rows):
        return _throttled(found, tallies, throttled, share["throttled"])
    if failed and (share["retries"] > 0.3 or retried > 0.2 * len(rows)):
        return found.say(
            "retries",
            f"{failed:,} of {len(rows):,} attempts failed, and for {share['retries']:.0%} of the "
            "time everything left was waiting to be tried again.",
            "Fix the commonest cause in the Failures tab; more slots will not help.",
        )
    return None


def _throttled(found: Diagnosis, tallies: Tallies, refused: int, share: float) -> Diagnosis:
    refusals = f"refused {refused:,} of {found.attempts:,} attempts"
    waited = tallies.by_limit.get("throttled", {})
    if lane := max(tallies.found, key=lambda name: waited.get(name, 0), default=None):
        return found.say(
            "throttled",
            f"{lane} allows {tallies.found[lane]}. It {refusals}, and jobs waited for its limit "
            f"for {share:.0%} of the time.",
            "Only a higher limit at the server would make this faster.",
        )
    return found.say(
        "throttled",
        f"The server {refusals} as too fast, and jobs waited for it for {share:.0%} of the time. "
        "No limit has been found that explains them.",
        "If you know the server's limit, set it; more slots will not help.",
    )


def _look_for_a_queue(
    found: Diagnosis, rows: Attempts, phases: Mapping[int, Sequence[Phase]], has_ended: bool
) -> Queue:
    """In the busiest lane. If it is plain, `found` says so."""
    good = rows[rows["result"] == GOOD]
    if len(good) < _FEWEST_ATTEMPTS:
        return Queue.NO_SIGN
    lane = good[good["lane"] == np.bincount(good["lane"], good["took"]).argmax()]
    has_drained = has_ended and len(lane) <= _STUDIED
    lane = lane[np.argsort(lane["started"], kind="stable")[:_STUDIED]]
    total, queues = float(lane["took"].sum(dtype=float)), []
    for spans in sorted(_phase_spans(lane, phases), key=lambda each: each.seconds, reverse=True):
        if spans.seconds < 0.4 * total:
            continue
        order = np.argsort(spans.starts, kind="stable")
        queue, workers, service = find_queueing(
            spans.starts[order], spans.ends[order], has_drained=has_drained
        )
        queues.append(queue)
        if queue is Queue.PLAIN:
            break
    else:
        return min(queues, key=lambda each: each.value, default=Queue.NO_SIGN)
    found.phase, took = spans.phase, duration(spans.seconds / len(lane))
    places = {_WAITING: " before the first byte", _RECEIVING: " while receiving", _WORKING: ""}
    where = places.get(spans.phase, f" in the phase {spans.phase!r}")
    were_open = f"Up to {found.most_open} jobs were open at once, but"
    if workers is None or service is None:
        found.can_find_out = True
        summary = (
            f"{were_open} they waited their turn{where}. How many are served at once does not show."
        )
        found.say("serialized", summary, f"More slots here only lengthen the wait. {_FIND_OUT}")
        return queue
    found.served_at_once, served = workers, service * len(spans.starts)
    found.effective_parallelism = round(
        found.mean_open * (total - spans.seconds + served) / total, 2
    )
    found.say(
        "serialized",
        f"{were_open} only {'one' if workers == 1 else f'about {workers}'} at a time made "
        f"progress{where}: each needs {duration(service)}, yet took {took}.",
        _look_for(workers, slots_for(workers)),
    )
    return queue


def _levels_off(found: Diagnosis, probe: Probe, capacity: Capacity) -> Diagnosis:
    assert capacity.served is not None and capacity.enough is not None
    found.served_at_once, found.slots_enough = capacity.served, capacity.enough
    found.effective_parallelism = round(min(capacity.gain, found.mean_open), 2)
    found.can_find_out = False
    return found.say(
        "serialized", probe_in_words(probe), _look_for(capacity.served, capacity.enough)
    )


def _look_for(workers: int, enough: int) -> str:
    return (
        f"Look for a lock, a pool or {counted(workers, 'worker')} behind the jobs. "
        f"Beyond {enough} slots, more only lengthen the wait."
    )


def _limited(
    found: Diagnosis, tallies: Tallies, share: Mapping[str, float], busy: float
) -> Diagnosis | None:
    # Where a rate binds even part of the time, more slots would only make it bind for longer.
    window = max(("rate", "tokens"), key=share.__getitem__)
    cpu, starved = tallies.cpu / max(found.seconds, 1e-6), tallies.starved / max(busy, 1e-6)
    # Its own writer and transport threads compete with it for cores, as other programs do.
    occupied = cpu + tallies.awaited_core / max(found.seconds, 1e-6)
    if share[window] > 0.25:
        return found.say(
            window,
            f"{_waited(tallies, window, 'a limit', share[window])}.",
            "Raise that limit if the server allows more; more slots will not help.",
        )
    if found.seconds > 0.5 and (occupied > 0.6 or (cpu > 0.35 and starved > 0.02)):
        return found.say(
            "client",
            f"The dispatcher was computing, or waiting for a core, for {min(occupied, 1):.0%} of "
            "the time: this machine is the limit, not the server.",
            "Close other programs, or split the work between machines.",
        )
    return None


def _open_question(
    found: Diagnosis, tallies: Tallies, share: Mapping[str, float], queue: Queue
) -> Diagnosis:
    """Only the slots are left, and whether more would help is up to the far side."""
    waited = _waited(tallies, "slots", "the slots", share["slots"])
    found.can_find_out = queue is Queue.SIGNS or (queue is not Queue.NONE and share["slots"] > 0.3)
    if queue is Queue.SIGNS:
        return found.say(
            "unknown",
            "This run does not show what limits it. Jobs may be queueing on the far side, or may "
            "just differ in length.",
            _FIND_OUT,
        )
    if share["slots"] > 0.3 and queue is Queue.NONE:
        summary = f"{waited}, and were no quicker when fewer were open."
        return found.say("slots", summary, "Add slots, if the server allows more at once.")
    if share["slots"] > 0.3:
        summary = f"{waited}. Whether the far side would keep up with more does not show."
        return found.say("slots", summary, _FIND_OUT)
    return found.say(
        "none",
        f"Nothing held the run back: {found.mean_open:.1f} jobs were being served on average.",
        "Only faster jobs would make it shorter.",
    )


def _waited(tallies: Tallies, binding: str, unnamed: str, share: float) -> str:
    name, seconds = tallies.limit_names.get(binding, unnamed), tallies.by_limit.get(binding, {})
    if seconds.get(name, 0) >= 0.9 * sum(seconds.values()):
        return f"Jobs waited for {name} for {share:.0%} of the time"
    return f"Jobs waited for several limits for {share:.0%} of the time, longest for {name}"


def _phase_spans(rows: Attempts, phases: Mapping[int, Sequence[Phase]]) -> list[_Spans]:
    """One for each name. A handler's own phase replaces a built-in one of the same name."""
    return list({each.phase: each for each in _spans(rows, phases) if len(each.starts)}.values())


def _spans(rows: Attempts, phases: Mapping[int, Sequence[Phase]]) -> Iterator[_Spans]:
    answered = rows[rows["first_byte"] >= 0]
    first_byte = answered["started"] + answered["first_byte"]
    yield _Spans(_WAITING, answered["started"], first_byte)
    yield _Spans(_RECEIVING, first_byte, answered["started"] + answered["took"])
    others = rows[rows["first_byte"] < 0]
    marked = np.isin(others["serial"], list(phases))
    plain = others[~marked]
    yield _Spans(_WORKING, plain["started"], plain["started"] + plain["took"])
    named: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for serial, started in others[marked][["serial", "started"]].tolist():
        for name, start, end in phases[serial]:
            named[name].append((started + start, started + end))
    for name, pairs in list(named.items())[:30]:
        starts, ends = np.array(pairs).T
        yield _Spans(name, starts, ends)
