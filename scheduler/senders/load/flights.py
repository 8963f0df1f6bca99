"""The requests that one process has in flight, and the samples of those that have ended."""

import struct
from collections.abc import Callable
from itertools import takewhile
from math import nan
from typing import NamedTuple, Protocol

from scheduler.model.load_samples import Cause
from scheduler.senders.load.messages import Token
from scheduler.senders.load.mix import Request

_pack = struct.Struct("<dffffiiifhhB").pack  # as `SAMPLE` lays one out


class Result(NamedTuple):
    """How a request ended, in the terms of a sample."""

    status: int
    cause: Cause
    first_token: float = nan
    between_tokens: float = nan
    input_tokens: int = -1
    output_tokens: int = -1


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Flight:
    """One request, from when it is started until it has its sample."""

    __slots__ = ("carrier", "due", "index", "request", "sent", "serial", "status", "token")
    request: Request  # once it has been made

    def __init__(self, serial: int, index: int, due: float | None, sent: float) -> None:
        self.serial, self.index, self.sent = serial, index, sent
        self.due = due  # None in a closed model, where it is due when it is sent
        self.status = 0  # once a reply has begun
        self.token: Token | None = None
        self.carrier: Cancellable | None = None  # the task or connection that has it now


Land = Callable[[Flight, Result, float], None]  # ends a flight, as of that time


class Flights:
    """The account that a process gives its dispatcher. Each `take` gives what is new."""

    def __init__(self) -> None:
        self.open: dict[int, Flight] = {}  # by serial, oldest first
        self._serial = self._announced = 0
        self._ended: list[int] = []
        self._samples: list[bytes] = []
        self._seconds = 0.0  # in flight, if those that are open ended at time 0

    def begin(self, index: int, due: float | None, now: float) -> Flight:
        serial = self._serial = self._serial + 1
        flight = self.open[serial] = Flight(serial, index, due, now)
        self._seconds -= now
        return flight

    def end(self, flight: Flight, result: Result, now: float) -> None:
        del self.open[flight.serial]
        if flight.serial <= self._announced:
            self._ended.append(flight.serial)
        self._seconds += now
        flight.carrier = None
        self.add_sample(flight.index, flight.due or flight.sent, flight.sent, now, result)

    def add_sample(self, index: int, due: float, sent: float, end: float, result: Result) -> None:
        status, cause, first, between, read, written = result
        waited, took = sent - due, end - sent
        self._samples.append(
            _pack(due, waited, took, first, between, read, written, index, 0, 0, status, cause)
        )

    def take_samples(self) -> bytes:
        samples, self._samples = self._samples, []
        return b"".join(samples)

    def take_changes(self) -> tuple[dict[int, tuple[float, float, int]], list[int]]:
        """Those that have begun and are still open, and those of earlier calls that have ended."""
        new = takewhile(lambda each: each.serial > self._announced, reversed(self.open.values()))
        begun = {each.serial: (each.due or each.sent, each.sent, each.index) for each in new}
        ended, self._ended, self._announced = self._ended, [], self._serial
        return begun, ended

    def take_seconds(self, now: float) -> float:
        until_now = len(self.open) * now
        seconds, self._seconds = self._seconds + until_now, -until_now
        return seconds
