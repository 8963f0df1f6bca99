"""Holding the run while this machine is asleep or offline, and ramping back afterwards."""

import asyncio
import logging
import time
from collections import deque
from typing import TYPE_CHECKING

from scheduler.system.clock import monotonic

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine

_BEAT = 1.0
_GAP_THAT_MEANS_SLEEP = 10.0
_CONNECT_TIMEOUT = 2.0
_CHECK_EVERY = 1.0
_WITNESSES = 3


class NetworkGuard:
    """Hosts that answered before are the witnesses: if one accepts a connection, we are online."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._witnesses: deque[tuple[str, int]] = deque(maxlen=_WITNESSES)
        self._checking: asyncio.Task[None] | None = None
        self._beat: asyncio.Handle | None = None
        self._last_beat = 0.0

    def saw_answer_from(self, host: str, port: int) -> None:
        if (host, port) not in self._witnesses:
            self._witnesses.append((host, port))

    def look(self) -> None:
        engine = self._engine
        if self._beat is None and engine.core.running:
            self._last_beat = time.time()
            self._beat = engine.loop.call_later(_BEAT, self._on_beat)
        if engine.core.outcomes.network.down_since is not None and self._checking is None:
            self._checking = engine.loop.create_task(self._wait_for_network())
            self._checking.add_done_callback(self._checked)

    def close(self) -> None:
        for pending in (self._checking, self._beat):
            if pending is not None:
                pending.cancel()

    def woke(self, seconds: float) -> None:
        engine, now = self._engine, monotonic()
        engine.note("system", f"The machine was asleep or frozen for {seconds:.0f} s")
        engine.core.outcomes.network.confirm(now)
        engine.core.limiter.ramp_up(now)
        if self._witnesses:
            engine.core.outcomes.network.suspect("the machine has just woken up", now)

    def _on_beat(self) -> None:
        # The monotonic clock stands still in sleep on some systems, so only the wall clock tells.
        engine, gap = self._engine, time.time() - self._last_beat
        self._beat, self._last_beat = None, time.time()
        engine.follow_wall_clock()
        if gap > _GAP_THAT_MEANS_SLEEP and self._witnesses:
            self.woke(gap)
            engine.pump_soon()
        if engine.core.running or (engine.core.waiting and not engine.core.limiter.paused):
            self._beat = engine.loop.call_later(_BEAT, self._on_beat)

    async def _wait_for_network(self) -> None:
        engine = self._engine
        core, watch = engine.core, engine.core.outcomes.network
        began, was_down = monotonic(), False
        while watch.down_since is not None and not await self._is_online():
            now = monotonic()
            watch.confirm(now)
            if not was_down:
                engine.note("system", f"Offline: {watch.reason}", logging.WARNING)
            was_down = True
            if now - began > engine.rules_for("*").policy.give_up_after:
                core.limiter.hold = f"no network for {now - began:.0f} s"
                engine.note("system", f"Held: {core.limiter.hold}", logging.WARNING)
                break
            await asyncio.sleep(_CHECK_EVERY)
        else:
            if was_down:
                engine.note("system", "The network is back")
                core.limiter.ramp_up(monotonic())

    def _checked(self, task: asyncio.Task[None]) -> None:
        """If the check itself failed, work goes on, and its own results show what is wrong."""
        engine = self._engine
        if not task.cancelled() and (error := task.exception()) is not None:
            engine.faults.report("Checking the network failed", error)
        engine.core.outcomes.network.clear()
        self._checking = None
        engine.pump_soon()

    async def _is_online(self) -> bool:
        return not self._witnesses or any(await asyncio.gather(*map(_accepts, self._witnesses)))


async def _accepts(address: tuple[str, int]) -> bool:
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT):
            _, writer = await asyncio.open_connection(*address)
    except OSError:
        return False
    writer.close()
    return True
