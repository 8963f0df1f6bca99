"""Giving jobs other places in the queue, and their old ones back. Hold starts meanwhile.

Positions are handed out with gaps, so jobs that are dropped between two others usually fit there.
If they do not, the nearest jobs on both sides are spread out too, in their order. That takes in
ended jobs and those of other priorities, since a retry or a new priority keeps a job's position.
"""

import asyncio
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.api.control import Receipt
from scheduler.api.selections import Jobs
from scheduler.core import steering
from scheduler.core.jobs import GAP
from scheduler.model.wording import counted
from scheduler.session.actions import Operator
from scheduler.session.columns import chunks_by_lane, set_values, values_of
from scheduler.session.session import Session
from scheduler.session.undo import Done

_LEAST_NEW_GAP = 8  # so that the next drop at the same spot need not spread them again


class Places(NamedTuple):
    """For each of some jobs, its values in the columns that decide and show its place."""

    priority: NDArray[np.int32]
    position: NDArray[np.int64]
    since: NDArray[np.float64]
    moved: NDArray[np.int8]


@dataclass(frozen=True)
class Placing:
    """A change of places, as a step to undo. The jobs after the first `chosen` only made room."""

    run: Session
    title: str
    jobs: Jobs
    chosen: int
    before: Places
    priority: NDArray[np.int32]  # as this left them
    since: NDArray[np.float64]
    next_serial: int

    @property
    def size(self) -> int:
        return sum(each.nbytes for each in (self.jobs, *self.before, self.priority, self.since))

    async def reverse(self, verb: str) -> Done:
        """Jobs that have been sent get their places back too, for any retry."""
        run, operator, before = self.run, Operator(self.run.engine), self.before
        with operator.holding_starts("jobs are being put back"):
            now = await places_of(run, self.jobs)
            # An edit or a script may have given some another priority, and a retry another age.
            is_ours = now.priority == self.priority
            back = Places(
                np.where(is_ours, before.priority, now.priority),
                before.position,
                np.where(now.since == self.since, before.since, now.since),
                np.where(is_ours, before.moved, now.moved),
            )
            step = await _put(run, self.title, self.jobs, self.chosen, now, back)
        attempts = values_of(run.recorder.facts.attempt, self.jobs[: self.chosen])
        sent = int(np.count_nonzero(attempts >= self.next_serial))
        text = f"{verb} the {self.title}"
        if sent:
            text += f"; {sent:,} had already been sent"
        if others := int(np.count_nonzero(~is_ours[: self.chosen])):
            text += f"; {counted(others, 'job')} kept a priority that was set since"
        return Done(Receipt(operator.log(text), self.chosen - sent), step)


async def places_of(run: Session, jobs: Jobs) -> Places:
    table, facts = run.engine.core.jobs, run.recorder.facts
    facts.grow(len(table))
    found = []
    for column in (table.priority, table.position, table.since, facts.moved):
        found.append(values_of(column, jobs))
        await asyncio.sleep(0)
    return Places(*found)


async def reprioritize(run: Session, jobs: Jobs, priority: int) -> Placing:
    now = await places_of(run, jobs)
    moved = np.where(now.priority == priority, now.moved, _directions(now.priority > priority))
    new = now._replace(priority=np.full(len(jobs), priority, np.int32), moved=moved)
    title = f"priority change of {counted(len(jobs), 'job')}"
    return await _put(run, title, jobs, len(jobs), now, new)


async def move_to_end(run: Session, jobs: Jobs, *, to_front: bool) -> Placing:
    """They take on the priority of that end, since priority decides before position."""
    core, count, now = run.engine.core, len(jobs), await places_of(run, jobs)
    place = (steering.front if to_front else steering.back)(core, count, run.engine.clock.now())
    new = Places(
        np.full(count, place.priority, np.int32),
        place.position + GAP * np.arange(count, dtype=np.int64),
        now.since if core.jobs.aging is None else np.full(count, place.since),
        np.full(count, 1 if to_front else -1, np.int8),
    )
    return await _put(run, f"move of {counted(count, 'job')}", jobs, count, now, new)


async def move_beside(run: Session, jobs: Jobs, anchor: int, *, after: bool) -> Placing:
    """If the anchor is one of them, they all gather where it was."""
    table, count = run.engine.core.jobs, len(jobs)
    priority, since, edge = (
        table.priority[anchor],
        table.since[anchor],
        table.position[anchor] + after,
    )
    positions, states = np.array(table.position), np.array(table.state)
    every, position = await asyncio.to_thread(_make_room, positions, states, jobs, edge)
    now = await places_of(run, every)
    new = Places(now.priority.copy(), position, now.since.copy(), now.moved.copy())
    levels, level = now.priority[:count].astype(float), float(priority)
    if table.aging is not None:
        levels = np.trunc((levels * table.aging + now.since[:count]) * 1000)
        level = int((priority * table.aging + since) * 1000)
        new.since[:count] = since
    new.priority[:count] = priority
    was_behind = (levels > level) | ((levels == level) & (now.position[:count] >= edge))
    new.moved[:count] = np.where(jobs == anchor, now.moved[:count], _directions(was_behind))
    table.take_in(int(position.min()))
    return await _put(run, f"move of {counted(count, 'job')}", every, count, now, new)


def _directions(is_forward: NDArray[np.bool_]) -> NDArray[np.int8]:
    return np.where(is_forward, np.int8(1), np.int8(-1))


def _make_room(
    positions: NDArray[np.int64], states: NDArray[np.uint8], jobs: Jobs, edge: int
) -> tuple[Jobs, NDArray[np.int64]]:
    """New positions for `jobs`, just below `edge`, and then for the others that must shift."""
    stays = states > 0  # Those that are still being read in are behind all the rest.
    stays[jobs] = False
    others = np.flatnonzero(stays)
    others = others[np.argsort(positions[others], kind="stable")]
    taken = positions[others]
    at, width = int(np.searchsorted(taken, edge)), 0
    while True:
        first, end = max(at - width, 0), min(at + width, len(taken))
        count = len(jobs) + end - first
        top = int(taken[end]) if end < len(taken) else int(taken.max(initial=edge - 1)) + 1
        # Ahead of the first job there is always room.
        gap = (top - int(taken[first - 1])) // (count + 1) if first else GAP
        if gap >= (_LEAST_NEW_GAP if width else 1):
            break
        width = 2 * width or 1
    spread = top - gap * np.arange(count, 0, -1, dtype=np.int64)
    ahead, ours, behind = np.split(spread, [at - first, at - first + len(jobs)])
    every: NDArray[Any] = np.concatenate([jobs, others[first:end]])
    return every.astype(np.int32), np.concatenate([ours, ahead, behind])


async def _put(
    run: Session, title: str, jobs: Jobs, chosen: int, now: Places, new: Places
) -> Placing:
    engine, core = run.engine, run.engine.core
    async for chunk in chunks_by_lane(core.jobs, jobs):
        some = jobs[chunk].tolist()
        core.backlog.rerank_many(
            some,
            new.priority[chunk].tolist(),
            new.position[chunk].tolist(),
            new.since[chunk].tolist(),
        )
        set_values(run.recorder.facts.moved, jobs[chunk], new.moved[chunk])
        engine.faults.record(run.recorder.places_changed, some)
    return Placing(run, title, jobs, chosen, now, new.priority, new.since, core.next_serial)
