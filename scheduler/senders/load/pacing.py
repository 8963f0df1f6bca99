"""When a process starts a request: at the times or in the slots that it was granted."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable
from itertools import takewhile
from math import inf
from random import Random

from scheduler.model.load_samples import Cause
from scheduler.senders.load.alarms import FineAlarm
from scheduler.senders.load.flights import Flight, Flights, Result
from scheduler.senders.load.messages import SetUp
from scheduler.senders.load.mix import Mix
from scheduler.senders.load.sharing import cap_of, shares_of
from scheduler.system.clock import monotonic

# Then replies are read, which frees connections for the rest and keeps their times true.
_STARTS_PER_TURN = 32
_STANDSTILL = 0.25
_TO_HEAR_NEWS = 0.02
_DROPPED = Result(0, Cause.DROPPED)


class Pacer:
    """Starts flights with `send`, and ends them. `give_up` gives the result of one that it cuts."""

    send: Callable[[Flight], None]

    def __init__(self, set_up: SetUp, mix: Mix, give_up: Callable[[Flight, Cause], Result]) -> None:
        profile, place, processes = set_up.profile, set_up.place, set_up.processes
        self.flights = Flights()
        self.taken = 0  # due times that were sent or dropped, until the owner resets it
        self.lag = 0.0  # likewise
        self._give_up, self._draws, self._timeouts = give_up, mix.draws, mix.timeouts
        self._next = next(self._draws)
        self._shortest_timeout = min(mix.timeouts)
        self._due: deque[float] = deque()
        self._cap = shares_of(cap_of(profile), processes)[place]
        self._most_overdue = shares_of(profile.max_open, processes)[place]
        self._is_at_cap = False
        self._slots, self._until = 0, 0.0
        self._thinking: list[float] = []  # a heap of the times at which those slots are free
        self._think_time = 0.0 if profile.is_open else profile.think_time
        self._random = Random(f"think {profile.seed} {place}") if profile.poisson else None
        self._alarm = FineAlarm(asyncio.get_running_loop(), self._ring)
        self._alarm_at = inf
        self._awake_at, self._held_until = monotonic(), 0.0

    def grant_times(self, due: list[float]) -> None:
        self._due.extend(due)
        self.pump()

    def grant_slots(self, slots: int, until: float) -> None:
        self._slots, self._until = slots, until
        self.pump()

    def withdraw(self) -> int:
        """Returns how many due times were unused."""
        unused, self._slots = len(self._due), 0
        self._due.clear()
        return unused

    def stop_all(self) -> None:
        for flight in list(self.flights.open.values()):
            self._cut(flight, Cause.STOPPED)

    def land(self, flight: Flight, result: Result, ended: float) -> None:
        """Its reply has been judged, or it has failed."""
        if ended - flight.sent > self._timeouts[flight.index]:
            result = self._give_up(flight, Cause.TIMEOUT)
        self._end(flight, result, ended)

    def tick(self) -> None:
        """Times out what is overdue. Call it many times a second."""
        now = monotonic()
        self._note_waking(now)
        oldest = now - self._shortest_timeout
        for flight in list(takewhile(lambda each: each.sent < oldest, self.flights.open.values())):
            if now - flight.sent > self._timeouts[flight.index]:
                self._cut(flight, Cause.TIMEOUT)

    def _cut(self, flight: Flight, cause: Cause) -> None:
        if flight.carrier:
            flight.carrier.cancel()
        self._end(flight, self._give_up(flight, cause), monotonic())

    def _end(self, flight: Flight, result: Result, ended: float) -> None:
        flights = self.flights
        flights.end(flight, result, ended)
        if seconds := self._think_time:
            seconds = self._random.expovariate(1 / seconds) if self._random else seconds
            heapq.heappush(self._thinking, ended + seconds)
            self._wake_at(ended + seconds)
        elif len(flights.open) < self._slots:
            if (now := monotonic()) < self._until:
                self._start(None, now)
        elif self._is_at_cap:
            self.pump()

    def _ring(self) -> None:
        self.lag = max(self.lag, monotonic() - self._alarm_at)
        self._alarm_at = inf
        self.pump()

    def _wake_at(self, moment: float) -> None:
        self._alarm_at = min(self._alarm_at, moment)
        self._alarm.set(moment)

    def pump(self) -> None:
        """Start what may start now."""
        now = monotonic()
        self._note_waking(now)
        if now < self._held_until:
            self._wake_at(self._held_until)
        elif self._due:
            self._start_due(now)
        else:
            self._is_at_cap = False
            self._fill_slots(now)

    def _start_due(self, now: float) -> None:
        due, in_flight = self._due, self.flights.open
        while self._is_at_cap and due and now - due[0] > self._timeouts[self._next]:
            self._drop(now)
        for _ in range(_STARTS_PER_TURN):
            if not due or due[0] > now or len(in_flight) >= self._cap:
                break
            self.taken += 1
            self._start(due.popleft(), now)
            now = monotonic()
        self._is_at_cap = len(in_flight) >= self._cap
        if due and not self._is_at_cap:
            self._wake_at(max(due[0], now))

    def _fill_slots(self, now: float) -> None:
        thinking, in_flight = self._thinking, self.flights.open
        while thinking and thinking[0] <= now:
            heapq.heappop(thinking)
        for _ in range(_STARTS_PER_TURN):
            if len(in_flight) + len(thinking) >= self._slots or now >= self._until:
                break
            self._start(None, now)
            now = monotonic()
        else:
            self._wake_at(now)
        if thinking:
            self._wake_at(thinking[0])

    def _start(self, due: float | None, now: float) -> None:
        index, self._next = self._next, next(self._draws)
        self.send(self.flights.begin(index, due, now))

    def _drop(self, now: float) -> None:
        index, self._next = self._next, next(self._draws)
        self.taken += 1
        self.flights.add_sample(index, self._due.popleft(), now, now, _DROPPED)

    def _note_waking(self, now: float) -> None:
        """After a freeze, hear first whether the grants stand, and make up for only so many."""
        stood, self._awake_at = now - self._awake_at, now
        if stood > _STANDSTILL and self._due:
            self._held_until = now + _TO_HEAR_NEWS
            overdue = sum(1 for _ in takewhile(lambda due: due <= now, self._due))
            for _ in range(overdue - max(self._most_overdue - len(self.flights.open), 0)):
                self._drop(now)
