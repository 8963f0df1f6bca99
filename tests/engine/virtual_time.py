"""An asyncio loop whose clock jumps to the next timer, so that an hour passes in milliseconds."""

import asyncio
import selectors
from math import ceil

from scheduler.engine.clock import Clock

# Time moves in whole steps, so that timers which are nearly due together fire in one turn.
STEP = 0.01
_EPOCH = 1.7e9


class Hang(AssertionError):
    """Something is awaited that nothing will ever bring about."""


class _JumpingSelector(selectors.SelectSelector):
    def __init__(self, wait):
        super().__init__()
        self._wait = wait

    def select(self, timeout=None):
        self._wait(timeout)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """It does no I/O. `after_turn` is told whether the loop has nothing left to do for now."""

    def __init__(self, most_seconds=3600, most_turns=100_000):
        super().__init__(_JumpingSelector(self._wait))
        self.after_turn = lambda is_idle: None
        self.asleep_for = 0.0  # by which the wall clock is ahead, as after the machine has slept
        self._steps = 100
        self._most_seconds, self._turns_left = most_seconds, most_turns
        self.clock = Clock(self.time, lambda: _EPOCH + self.time() + self.asleep_for)

    def time(self):
        return self._steps * STEP

    def _wait(self, timeout):
        self.after_turn(timeout != 0)
        self._turns_left -= 1
        if timeout is None or self.time() > self._most_seconds or not self._turns_left:
            raise Hang(f"still waiting after {self.time():.2f} s")
        if timeout:
            self._steps += max(ceil(timeout / STEP - 1e-6), 1)
