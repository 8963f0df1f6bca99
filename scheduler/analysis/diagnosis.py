"""Naming what makes a run slow, with the evidence.

The evidence is the attempts' times, and the tallies of what held starts back. Causes hide one
another: jobs behind a blocked loop or a one-worker server also wait for slots, and more slots would
not help them. So the causes are tried in this order, and the first that shows is named:

1. A handler blocked the event loop.
2. The run stood still: paused, throttled, or waiting to retry.
3. The far side served only a few at a time (see `staircase`).
4. A rate or token limit, then this machine, and only then the slots.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.analysis.staircase import find_staircase, most_open, open_time
from scheduler.model.arrays import BAD, GOOD, OTHER, THROTTLED, Attempts, Floats
from scheduler.model.diagnosis import Diagnosis
from scheduler.model.tallies import Tallies
from scheduler.model.wording import duration
from scheduler.model.work import Phase

_FEWEST_ATTEMPTS = 3
_STUDIED = 3000  # the first of a lane's attempts, since a staircase shows best from a cold start
_WAITING, _RECEIVING, _WORKING = "waiting for the first byte", "receiving", "working"


class _Spans(NamedTuple):
    """When each of many attempts entered and left one phase."""

    phase: str
    starts: Floats
    ends: Floats

    @property
    def seconds(self) -> float:
        return float((self.ends - self.starts).sum())


def diagnose(rows: Attempts, phases: Mapping[int, Sequence[Phase]], tallies: Tallies) -> Diagnosis:
    rows = rows[rows["result"] != OTHER]
    found = Diagnosis(attempts=len(rows))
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
    return (
        _blocked(found, tallies, busy)
        or _stopped(found, rows, share)
        or _serialized(found, rows, phases)
        or _limited(found, tallies, share, busy)
    )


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


def _stopped(found: Diagnosis, rows: Attempts, share: Mapping[str, float]) -> Diagnosis | None:
    throttled, failed = (int((rows["result"] == kind).sum()) for kind in (THROTTLED, BAD))
    retried = int((rows["backoff"] > 0).sum())
    if (still := share["paused"] + share["held"]) > 0.35:
        return found.say(
            "paused",
            f"The run was paused or held for {still:.0%} of its {duration(found.seconds)}.",
            "Resume it; the Events tab says who or what stopped it.",
        )
    if share["throttled"] > 0.2 or throttled > 0.15 * len(rows):
        return found.say(
            "throttled",
            f"The server refused {throttled:,} of {len(rows):,} attempts as too fast, and its "
            f"holds took {share['throttled']:.0%} of the time.",
            "Set a rate just under the server's, or let adaptive mode find it.",
        )
    if failed and (share["retries"] > 0.3 or retried > 0.2 * len(rows)):
        return found.say(
            "retries",
            f"{failed:,} of {len(rows):,} attempts failed, and for {share['retries']:.0%} of the "
            "time everything left was waiting to be tried again.",
            "Fix the commonest cause in the Failures tab; more slots will not help.",
        )
    return None


def _serialized(
    found: Diagnosis, rows: Attempts, phases: Mapping[int, Sequence[Phase]]
) -> Diagnosis | None:
    good = rows[rows["result"] == GOOD]
    if len(good) < _FEWEST_ATTEMPTS:
        return None
    lane = good[good["lane"] == np.bincount(good["lane"], good["took"]).argmax()]
    lane = lane[np.argsort(lane["started"], kind="stable")[:_STUDIED]]
    total = float(lane["took"].sum(dtype=float))
    for spans in sorted(_phase_spans(lane, phases), key=lambda each: each.seconds, reverse=True):
        if spans.seconds > 0.4 * total and (stairs := find_staircase(spans.starts, spans.ends)):
            break
    else:
        return None
    in_phase, found.phase = spans.seconds, spans.phase
    found.served_at_once = stairs.workers
    found.effective_parallelism = round(
        found.mean_open * (total - in_phase + stairs.busy) / total, 2
    )
    at_a_time = "one" if stairs.workers == 1 else f"about {stairs.workers}"
    where = {_WAITING: "before the first byte", _RECEIVING: "while receiving", _WORKING: ""}
    return found.say(
        "serialized",
        f"Up to {found.most_open} jobs were open at once, but only {at_a_time} at a time made "
        f"progress {where.get(found.phase, f'in the phase {found.phase!r}')}".rstrip()
        + f": each needs {duration(stairs.service)}, yet took {duration(in_phase / len(lane))}.",
        f"Look for a lock, a pool or a worker count of {stairs.workers} behind the jobs. "
        "More slots here only lengthen the wait.",
    )


def _limited(
    found: Diagnosis, tallies: Tallies, share: Mapping[str, float], busy: float
) -> Diagnosis:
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
    if share["slots"] > 0.3:
        return found.say(
            "slots",
            f"{_waited(tallies, 'slots', 'the slots', share['slots'])}, with no sign of queueing "
            "on the far side.",
            "Add slots, if the server allows more at once.",
        )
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
