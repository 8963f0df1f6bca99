"""Holding the run while this machine is asleep or offline, and ramping back afterwards.

The core only suspects that the network is gone, when connections fail to many hosts at once, and
starts nothing while it does. This module finds out, by connecting to hosts that answered before.
A sleep shows as a gap between two heartbeats. The network is suspected then too, since it often
comes back some seconds after the machine does.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from scheduler.core.scheduler import Scheduler
from scheduler.engine.clock import Alarm, Clock
from scheduler.engine.faults import Faults

_BEAT = 1.0
_GAP_THAT_MEANS_SLEEP = 10.0
_CONNECT_TIMEOUT = 2.0
_CHECK_EVERY = 1.0
_WITNESSES = 3


class Connectivity:
    """Hosts that answered before are the witnesses: if one accepts a connection, we are online.

    `note` takes a text and a logging level. After `patience()` seconds offline, the run is held.
    """

    def __init__(
        self,
        core: Scheduler,
        clock: Clock,
        alarm: Alarm,
        faults: Faults,
        note: Callable[[str, int], None],
        patience: Callable[[], float],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._core = core
        self._clock = clock
        self._alarm = alarm
        self._faults = faults
        self._note = note
        self._patience = patience
        self._witnesses: deque[tuple[str, int]] = deque(maxlen=_WITNESSES)
        self._checking: asyncio.Task[None] | None = None
        self._beat: asyncio.Handle | None = None
        self._last_beat = 0.0

    def saw_answer_from(self, host: str, port: int) -> None:
        if (host, port) not in self._witnesses:
            self._witnesses.append((host, port))

    def look(self) -> None:
        """Start the heartbeat if there is work, and the check if the core has a suspicion."""
        if self._beat is None and self._core.running:
            self._last_beat = self._clock.wall_now()
            self._beat = self._loop.call_later(_BEAT, self._on_beat)
        if self._core.outcomes.network.down_since is not None and self._checking is None:
            self._checking = self._loop.create_task(self._wait_for_network())
            self._checking.add_done_callback(self._checked)

    def close(self) -> None:
        for pending in (self._checking, self._beat):
            if pending is not None:
                pending.cancel()

    def woke(self, seconds: float) -> None:
        now = self._clock.now()
        self._note(f"The machine was asleep or frozen for {seconds:.0f} s", logging.INFO)
        self._core.outcomes.network.confirm(now)
        self._core.limiter.ramp_up(now)
        if self._witnesses:
            self._core.outcomes.network.suspect("the machine has just woken up", now)

    def _on_beat(self) -> None:
        # The monotonic clock stands still in sleep on some systems, so only the wall clock tells.
        gap = self._clock.wall_now() - self._last_beat
        self._beat, self._last_beat = None, self._clock.wall_now()
        self._clock.follow_wall_clock()
        if gap > _GAP_THAT_MEANS_SLEEP and self._witnesses:
            self.woke(gap)
            self._alarm.soon()
        if self._core.running or (self._core.waiting and not self._core.limiter.paused):
            self._beat = self._loop.call_later(_BEAT, self._on_beat)

    async def _wait_for_network(self) -> None:
        core, watch = self._core, self._core.outcomes.network
        began, was_down = self._clock.now(), False
        while watch.down_since is not None and not await self._is_online():
            now = self._clock.now()
            watch.confirm(now)
            if not was_down:
                self._note(f"Offline: {watch.reason}", logging.WARNING)
            was_down = True
            if now - began > self._patience():
                core.limiter.hold = f"no network for {now - began:.0f} s"
                self._note(f"Held: {core.limiter.hold}", logging.WARNING)
                break
            await asyncio.sleep(_CHECK_EVERY)
        else:
            if was_down:
                self._note("The network is back", logging.INFO)
                core.limiter.ramp_up(self._clock.now())

    def _checked(self, task: asyncio.Task[None]) -> None:
        """If the check itself failed, work goes on, and its own results show what is wrong."""
        if not task.cancelled() and (error := task.exception()) is not None:
            self._faults.report("Checking the network failed", error)
        self._core.outcomes.network.clear()
        self._checking = None
        self._alarm.soon()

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
