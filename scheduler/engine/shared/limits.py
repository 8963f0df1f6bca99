"""Limits that several dispatchers, called instances, share through Redis.

The core cannot wait for a network, so a start takes two passes. When a job has passed every local
limit, the core calls `take`, which notes what the lane wants and refuses. One task carries the
wants to Redis, where a script checks and charges all the shared limits at once. A grant pumps the
engine, and this time `take` agrees. A grant that this pump does not use goes back: nothing is
reserved, so a change of priority or limit still bites.

The same call reports arrivals, releases and holds. Each report is kept until a call that carried
it is answered, and repeating one does no harm. Failures err toward sending less:

- A slot is a lease, which heartbeats renew, so those of a dead instance come free by themselves.
- While Redis cannot be reached, nothing starts.
- A restarted Redis has a new epoch. It grants nothing for a moment, while each instance gives it
  back the limits, the leases and the recent charges that it knows.
"""

import asyncio
import contextlib
import heapq
import itertools
import logging
import os
import socket
import uuid
from collections import deque
from math import inf
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from scheduler.core.attempt import Attempt
from scheduler.core.lane import Lane
from scheduler.core.limits import Cost, Unit
from scheduler.core.waits import Cause, Wait
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.engine.shared import figures
from scheduler.engine.shared.figures import RUN_GATE
from scheduler.engine.shared.link import Link, LinkDown
from scheduler.engine.shared.messages import Answer, Ask, Charge, Reply, Ticket, Want
from scheduler.model.errors import InputError
from scheduler.model.settings import EVERY_LANE, LIMIT_FIELDS, rules_of

LEASE = 5.0
_HEARTBEAT = 0.5
_GRACE = 2.0
_WANTS_PER_CALL = 32
_RATE_OVER = 5.0
_SHORTEST_SHARED_HOLD = 0.04
_NOTHING = Cost(0)
_FAILED = "Sharing limits through Redis failed"


class _Need(NamedTuple):
    """What a lane's next job needs. These sort by whose turn it is."""

    rank: int
    priority: int
    cost: Cost


class Instance(NamedTuple):
    """One dispatcher among those that share the limits. `rate` is in starts a second."""

    name: str
    active: int
    queued: int
    rate: float
    is_this_one: bool


class SharedLimits:
    """The core's source of permits from `join` to `leave`. No job starts without Redis's grant."""

    def __init__(self, engine: Engine, link: Link) -> None:
        self.instances: list[Instance] = []
        self._engine, self._link = engine, link
        self._now = engine.clock.now
        self._id = uuid.uuid4().hex[:12]
        self._numbers = itertools.count()
        self._wants: dict[Lane, _Need] = {}
        self._waits: dict[Lane, Wait] = {}
        self._grants: dict[Lane, Ticket] = {}
        self._taken: Ticket | None = None
        self._held: dict[Attempt, Ticket] = {}
        self._charges: dict[str, tuple[Ticket, float]] = {}  # to report, with their arrivals
        self._releases: list[Ticket] = []
        self._holds: dict[str, float] = {}
        self._shared_holds: dict[Lane, float] = {}
        self._starts: deque[float] = deque()
        self._figures = figures.figures_of(engine.timetable.in_force)
        self._corrections: dict[str, tuple[str, str]] = {}  # the last text adopted, and our answer
        self._edited: dict[str, str] = {}
        self._epoch = self._version = ""
        self._offer_figures = True
        self._renewed = self._ask_again = -inf
        self._due = asyncio.Event()
        self._lost: str | None = None
        self._tasks: list[asyncio.Task[None]] = []

    @classmethod
    async def join(cls, engine: Engine) -> Self:
        """Raises InputError if Redis cannot be used."""
        settings, mask = engine.settings, engine.secrets.masker.everything
        try:
            link = Link(engine.secrets.fill(settings.share or ""), settings.share_as or "default")
        except ValueError as error:
            raise InputError(f"share: {mask(str(error))}") from None
        shared = cls(engine, link)
        try:
            await shared._exchange()
        except LinkDown as error:
            await link.close()
            raise InputError(f"share: Redis cannot be used: {mask(str(error))}") from None
        except BaseException:
            await link.close()
            raise
        engine.core.permits = shared
        engine.on_start.append(shared._started)
        engine.on_release.append(shared._released)
        engine.on_configure.append(shared._configured)
        work = (shared._serve(), link.listen(shared._id, shared._on_news))
        shared._tasks = [engine.loop.create_task(each) for each in work]
        for task in shared._tasks:
            task.add_done_callback(shared._task_ended)
        return shared

    async def leave(self) -> None:
        engine = self._engine
        engine.core.permits = None
        engine.on_start.remove(self._started)
        engine.on_release.remove(self._released)
        engine.on_configure.remove(self._configured)
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks, timeout=_GRACE)
        self._tasks = []
        for lane in self._wants:
            engine.core.reconsider(lane)
        self._wants.clear()
        try:
            await self._exchange(leaving=True)
        except LinkDown:
            pass  # Its leases run out by themselves.
        except Exception as error:
            engine.faults.report(_FAILED, error)
        finally:
            self._set_lost(None)
            await self._link.close()

    def take(self, lane: Lane, cost: Cost, job: int) -> bool:
        grant = self._grants.get(lane)
        if grant is not None and all(a >= b for a, b in zip(grant.cost, cost, strict=True)):
            self._taken = self._grants.pop(lane)
            return True
        jobs = self._engine.core.jobs
        want = _Need(jobs.rank(job), jobs.priority[job], cost)
        if self._wants.get(lane) != want:
            self._wants[lane] = want
            self._due.set()
        return False

    def arrived(self, attempt: Attempt) -> None:
        if (ticket := self._held.get(attempt)) and attempt.arrived is not None:
            self._charges[ticket.name] = (replace(ticket, cost=attempt.cost), attempt.arrived)
            self._due.set()

    def wait(self, lane: Lane) -> Wait | None:
        if lane not in self._wants:
            return None
        return self._waits.get(lane) or Wait(Cause.SHARED, detail="asking Redis for a start")

    def _started(self, live: LiveAttempt) -> None:
        assert self._taken is not None
        self._held[live.attempt] = self._taken
        self._starts.append(live.attempt.started)
        self.arrived(live.attempt)

    def _released(self, attempt: Attempt) -> None:
        if (ticket := self._held.get(attempt)) is None:
            return
        if attempt.cost != ticket.cost:
            self.arrived(attempt)
        self._releases.append(self._held.pop(attempt))
        until = attempt.lane.limiter.throttled_until
        if until > max(
            self._now() + _SHORTEST_SHARED_HOLD, self._shared_holds.get(attempt.lane, 0)
        ):
            self._holds[attempt.lane.name] = self._shared_holds[attempt.lane] = until
        self._due.set()

    def _configured(self) -> None:
        now = figures.figures_of(self._engine.timetable.in_force, also=self._figures)
        self._edited |= {
            limiter: text for limiter, text in now.items() if self._figures.get(limiter) != text
        }
        self._figures = now
        self._due.set()

    def _on_news(self) -> None:
        if self._wants:
            self._due.set()

    async def _serve(self) -> None:
        while self._engine.core.permits is self:
            pause = max(min(self._ask_again - self._now(), _HEARTBEAT), 0)
            timer = self._engine.loop.call_later(pause, self._due.set)
            await self._due.wait()
            timer.cancel()
            self._due.clear()
            try:
                await self._exchange()
            except LinkDown as error:
                self._set_lost(str(error))
                self._ask_again = -inf
                await asyncio.sleep(_HEARTBEAT / 2)
            except Exception as error:
                self._engine.faults.hold(_FAILED, error)
                await asyncio.sleep(_HEARTBEAT)
            else:
                self._set_lost(None)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        """Without news the heartbeat still finds free room. Without `_serve`, nothing starts."""
        faults = self._engine.faults
        if self._engine.core.permits is not self or task.cancelled():
            return
        if (error := task.exception()) is not None and task is self._tasks[0]:
            faults.hold(_FAILED, error)
        elif error is not None:
            faults.report("Listening for news from Redis failed", error)

    def _set_lost(self, cause: str | None) -> None:
        engine = self._engine
        if cause is not None and self._lost is None:
            cause = engine.secrets.masker.everything(cause).rstrip(".")
            self._lost = f"Redis is lost ({cause}). Work resumes when it returns"
            engine.suspend(self._lost)
            engine.note("system", self._lost, logging.WARNING)
        elif cause is None and self._lost is not None:
            engine.unsuspend(self._lost)
            self._lost = None
            engine.note("system", "Redis is back")

    async def _exchange(self, *, leaving: bool = False) -> None:
        core, now = self._engine.core, self._now()
        lanes = heapq.nsmallest(_WANTS_PER_CALL, self._wants, key=self._wants.__getitem__)
        tickets = [self._ticket(lane) for lane in lanes]
        while self._starts and self._starts[0] < now - _RATE_OVER:
            self._starts.popleft()
        for lane, until in list(self._shared_holds.items()):
            is_lifted = lane.limiter.throttled_until == -inf  # by the operator
            if until < now or is_lifted:
                del self._shared_holds[lane]
                if until > now:
                    self._holds[lane.name] = 0.0
        renew = now - self._renewed > _HEARTBEAT
        charges, releases, holds = dict(self._charges), list(self._releases), dict(self._holds)
        edited = dict(self._edited)
        ask = Ask(
            id=self._id,
            name=f"{socket.gethostname()}, process {os.getpid()}",
            epoch=self._epoch,
            version=self._version,
            lease=LEASE,
            grace=_GRACE,
            leaving=leaving,
            active=core.limiter.active,
            queued=core.waiting,
            rate=len(self._starts) / _RATE_OVER,
            limits=edited or (self._figures if self._offer_figures else {}),
            overwrite=bool(edited),
            charges=[
                Charge(ticket.name, ticket.limiters, ticket.cost, age=now - arrived)
                for ticket, arrived in charges.values()
            ],
            leases=list(self._held.values()) if renew else [],
            releases=releases,
            holds={limiter: until - now for limiter, until in holds.items()},
            wants=[
                Want(ticket.name, ticket.limiters, ticket.cost, self._wants[lane].priority)
                for lane, ticket in zip(lanes, tickets, strict=True)
            ],
        )
        try:
            reply = await self._link.call(ask)
        except BaseException:
            for ticket in tickets:  # They may have been granted without our hearing of it.
                self._refund(ticket)
            raise
        self._renewed = now if renew else self._renewed
        self._offer_figures = self._offer_figures and bool(edited)
        del self._releases[: len(releases)]
        _forget_sent(self._charges, charges)
        _forget_sent(self._holds, holds)
        _forget_sent(self._edited, edited)
        self._take_news(reply)
        self._take_answers(lanes, tickets, reply.answers)

    def _ticket(self, lane: Lane) -> Ticket:
        limiters = [*(limiter.name or RUN_GATE for limiter in lane.limiters), RUN_GATE]
        return Ticket(f"{self._id}:{next(self._numbers)}", limiters, self._wants[lane].cost)

    def _refund(self, ticket: Ticket) -> None:
        self._charges[ticket.name] = (replace(ticket, cost=_NOTHING), self._now())
        self._releases.append(ticket)
        self._due.set()

    def _take_news(self, reply: Reply) -> None:
        self.instances = [
            Instance(peer.name, peer.active, peer.queued, peer.rate, is_this_one=id == self._id)
            for id, peer in sorted(reply.instances.items())
        ]
        if reply.limits is not None and not self._edited:
            self._adopt(reply.limits)
            self._version = reply.version
        if self._epoch and reply.epoch != self._epoch:
            self._report_history(reply.forgotten)
        self._epoch = reply.epoch

    def _adopt(self, in_force: dict[str, str]) -> None:
        engine, timetable = self._engine, self._engine.timetable
        theirs = {name: text for name, text in in_force.items() if self._figures.get(name) != text}
        if not theirs:
            return
        settings = engine.settings
        temporaries = {
            (lane, field): each
            for (lane, field), each in timetable.in_force.temporaries.items()
            if (lane or RUN_GATE) not in theirs or field not in LIMIT_FIELDS
        }
        for limiter in sorted(theirs, key=lambda name: name != EVERY_LANE):  # Others may follow it.
            text, lane = theirs[limiter], limiter or None
            settings = settings.changed(figures.changes_of(text, rules_of(settings, lane)), lane)
            temporaries |= {(lane, each.field): each for each in figures.temporaries_in(text, lane)}
            shared = figures.describe_figures(text)
            told = f"The shared limits of {limiter or 'the run'} are in force: {shared}"
            if own := self._figures.get(limiter):
                told += f" (this instance had {figures.describe_figures(own)})"
            engine.note("system", told, logging.WARNING)
        self._figures |= theirs
        engine.configure(settings, temporaries)
        self._configured()  # While joining, it is not yet a listener.
        # Our schedule or our clock may have changed them again, and Redis is then told. That is
        # done once, or two instances whose clocks differ would correct each other without end.
        for limiter in theirs.keys() & self._edited.keys():
            correction = (theirs[limiter], self._edited[limiter])
            if self._corrections.get(limiter) == correction:
                del self._edited[limiter]
            self._corrections[limiter] = correction

    def _report_history(self, forgotten: float) -> None:
        """Redis has restarted: give it back our figures, our leases and our recent charges."""
        core, now = self._engine.core, self._now()
        self._offer_figures, self._renewed = True, -inf
        for limiter in (core.limiter, *(lane.limiter for lane in core.lanes)):
            for unit, sliding in limiter.sliding_by_unit.items():
                longest = max((window.rate.period for window in sliding.windows), default=0)
                for when, amount in sliding.since(now - min(forgotten, longest)):
                    cost = Cost(*(amount * (each is unit) for each in Unit))
                    name = f"{self._id}:{next(self._numbers)}"
                    self._charges[name] = (Ticket(name, [limiter.name or RUN_GATE], cost), when)
        self._due.set()

    def _take_answers(
        self, lanes: list[Lane], tickets: list[Ticket], answers: list[Answer]
    ) -> None:
        engine, now = self._engine, self._now()
        self._ask_again = inf
        for lane, ticket, answer in zip(lanes, tickets, answers, strict=True):
            if answer.lack:
                until = now + answer.wait if answer.wait >= 0 else inf
                self._ask_again = min(self._ask_again, until)
                self._waits[lane] = Wait(Cause.SHARED, lane.name, until, self._describe(answer))
                if lane.queue.size and not engine.core.limiter.paused and not lane.limiter.paused:
                    continue
            else:
                self._grants[lane] = ticket
            self._wants.pop(lane, None)
            self._waits.pop(lane, None)
            engine.core.reconsider(lane)
        if self._grants:
            engine.pump()
            while self._grants:
                self._refund(self._grants.popitem()[1])

    def _describe(self, answer: Answer) -> str:
        limiter, lack = answer.limiter, answer.lack
        owner = f"{limiter}'s" if limiter else "the run's"
        if lack.isdecimal():
            with contextlib.suppress(LookupError):
                text = self._figures.get(limiter) or self._figures["*"]
                return f"{owner} shared {figures.describe_window(text, int(lack))}"
        return {
            "restart": "a short wait after Redis has started, so that there is no burst",
            "hold": f"a shared hold, since {limiter} asked an instance to slow down",
            "slots": f"{owner} shared slots",
            "turn": "another job's turn at the shared limits",
        }.get(lack, f"{owner} shared rate")


def _forget_sent(waiting: dict[str, Any], sent: dict[str, Any]) -> None:
    for key, value in sent.items():
        if waiting.get(key) == value:
            del waiting[key]
