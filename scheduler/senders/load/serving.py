"""A sender process: it carries out the messages of its dispatcher, and reports many times a second.

It ends when the dispatcher says so or is gone, however that came about.
"""

import asyncio
import contextlib
import gc
import os
import sys
import time
from typing import Any

from scheduler.senders.load.alarms import new_loop
from scheduler.senders.load.exchanges import Exchanges
from scheduler.senders.load.judging import Judge
from scheduler.senders.load.messages import (
    Channel,
    Fault,
    SetUp,
    Slots,
    Times,
    Token,
    Update,
    Withdraw,
)
from scheduler.senders.load.mix import Mix, one_of_each_lane, way_of
from scheduler.senders.load.pacing import Pacer
from scheduler.senders.load.rehearsal import rehearse
from scheduler.senders.load.tokens import HeldTokens
from scheduler.system.clock import monotonic
from scheduler.system.open_files import fit_open_files

_TICK = 0.025
_TICKS_PER_SWEEP = 40
_MOST_UNREAD = 400  # updates. Then it stands still, as its dispatcher must be doing.
_TIME_TO_END = 4.0
_MOST_CONNECTIONS = 2**18
_ALLOCATIONS_PER_COLLECTION = 20_000


class Sending:
    """The parts of a process, joined up."""

    def __init__(self, set_up: SetUp, channel: Channel) -> None:
        self.masker = set_up.router.secrets.masker
        self._channel, mix = channel, Mix(set_up)
        self._tokens = HeldTokens(self.masker, channel.send)
        self._judge = Judge(mix, self.masker)
        self._pacer = Pacer(set_up, mix, self._judge.of_giving_up)
        self._exchanges = Exchanges(mix, self._judge, self._tokens, self._pacer.land)
        self._pacer.send = self._exchanges.send
        self._ticks = 0
        self._reported_at, self._computed = monotonic(), time.process_time()

    async def get_ready(self, set_up: SetUp) -> None:
        lanes = one_of_each_lane(set_up.targets).items()
        ways = [way_of(spec, lane, set_up.profile, set_up.router) for lane, spec in lanes]
        for way in ways:
            self._exchanges.get_ready(way)
        await rehearse([way.route for way in ways])
        gc.freeze()  # A collection would be timed as the server's delay, so each is kept short.
        self._report(0, is_answer=True)

    def obey(self, message: object) -> None:
        pacer, returned = self._pacer, 0
        match message:
            case Times():
                return pacer.grant_times(message.due)
            case Token():
                return self._tokens.take(message)
            case Slots():
                pacer.grant_slots(*message)
            case Withdraw():
                returned = pacer.withdraw()
                if message.aborts:
                    pacer.stop_all()
        return self._report(returned, is_answer=True)

    def tick(self, late: float) -> None:
        self._pacer.lag = max(self._pacer.lag, late)
        self._pacer.tick()
        self._ticks += 1
        if not self._ticks % _TICKS_PER_SWEEP:
            self._exchanges.close_idle()
        self._report(0, is_answer=False)

    def _report(self, returned: int, *, is_answer: bool) -> None:
        pacer, flights, pumped_at = self._pacer, self._pacer.flights, monotonic()
        pacer.pump()
        now, computed = monotonic(), time.process_time()
        update = Update(
            pumped_at,
            now - self._reported_at,
            flights.take_samples(),
            self._judge.examples,
            *flights.take_changes(),
            pacer.taken,
            returned,
            flights.take_seconds(now),
            computed - self._computed,
            pacer.lag,
            is_answer,
        )
        self._judge.examples, pacer.taken, pacer.lag = [], 0, 0.0
        self._reported_at, self._computed = now, computed
        self._channel.send(update)


class Process:
    """The loop of a process, and its line to the dispatcher."""

    def __init__(self, reading: int, writing: int) -> None:
        self._parent = os.getppid()
        self._loop = new_loop()
        self._loop.set_exception_handler(self._fail)
        self._sending: Sending | None = None
        self._starting: asyncio.Task[None] | None = None
        self._channel = Channel(
            os.fdopen(reading, "rb"), os.fdopen(writing, "wb"), self._receive, _MOST_UNREAD
        )

    def run(self) -> None:
        self._loop.run_forever()
        self._channel.send(None)
        self._channel.writer.join(_TIME_TO_END)

    def _receive(self, message: object) -> None:
        """In the channel's thread."""
        if message is not None:
            self._loop.call_soon_threadsafe(self._obey, message)
            return
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._loop.stop)
        time.sleep(_TIME_TO_END)
        os._exit(0)  # The loop is stuck.

    def _obey(self, message: object) -> None:
        if isinstance(message, SetUp):
            self._sending = Sending(message, self._channel)
            self._starting = self._loop.create_task(self._sending.get_ready(message))
            self._starting.add_done_callback(self._begin)
        elif self._sending:
            self._sending.obey(message)

    def _begin(self, starting: asyncio.Task[None]) -> None:
        starting.result()
        self._tick(monotonic())

    def _tick(self, due: float) -> None:
        assert self._sending is not None
        # A forked copy of the dispatcher can hold the pipe open after it. Windows has no fork.
        if sys.platform != "win32" and os.getppid() != self._parent:
            self._loop.stop()
        now = monotonic()
        self._loop.call_later(_TICK, self._tick, now + _TICK)
        self._sending.tick(now - due if sys.platform != "win32" else 0.0)  # Its timers are coarse.

    def _fail(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if error is None or (isinstance(error, OSError) and "transport" in context):
            return  # A connection's own error reaches its request.
        cause = f"{type(error).__name__}: {error}"
        masked = self._sending.masker.everything(cause) if self._sending else cause
        self._channel.send(Fault(masked[:500]))
        loop.stop()


def serve() -> None:
    """Standard input and output are the pipes. Whatever else would be printed is dropped."""
    reading, writing = os.dup(0), os.dup(1)
    process = Process(reading, writing)
    with open(os.devnull, "r+b") as nothing:
        for standard in (0, 1, 2):
            os.dup2(nothing.fileno(), standard)
    fit_open_files(_MOST_CONNECTIONS)
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    process.run()
