"""One sender process, as its dispatcher knows it."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from scheduler.model.arrays import Floats
from scheduler.model.load_samples import SAMPLE, Cause, Samples
from scheduler.senders.load.messages import Channel, Fault, Slots, Update
from scheduler.system.clock import monotonic

_SURELY_REPORTED = 0.25  # seconds after which a due time that is not known as sent is waiting


class Child:
    """Starts a process, and keeps account of what it was granted. Raises OSError.

    `on_news` is called on the loop when `inbox` has more.
    """

    def __init__(self, on_news: Callable[[], None]) -> None:
        self.inbox: deque[Any] = deque()  # None comes last, once the process has ended
        self.has_ended = False
        self.cause_of_end = ""
        self.granted: Floats = np.empty(0)  # due times that it has not used
        self.dealt = 0  # due times, less those that it has given back
        self.slots = Slots(0, 0.0)  # its last grant of them
        self.unanswered: deque[int] = deque()  # the slots granted before each question
        self.in_flight: dict[int, tuple[float, float, int]] = {}
        self._updated_at = monotonic()
        self._loop, self._on_news = asyncio.get_running_loop(), on_news
        self.process = process = _start_process()
        assert process.stdout and process.stdin
        self.channel = Channel(process.stdout, process.stdin, self._receive)

    @property
    def most_in_flight(self) -> int:
        """That it can have now, by what it has said and what it may not yet have heard."""
        return max(len(self.in_flight), self.slots.slots, *self.unanswered)

    @property
    def waiting(self) -> int:
        until = max(self._updated_at, monotonic() - _SURELY_REPORTED)
        return int(np.searchsorted(self.granted, until, "right"))

    def ask(self, message: object) -> None:
        """Send one that it answers."""
        if not self.has_ended:
            self.unanswered.append(self.slots.slots)
            self.channel.send(message)

    def note(self, update: Update) -> Floats:
        """Returns the due times that it has given back."""
        self._updated_at = update.time
        for serial in update.ended:
            del self.in_flight[serial]
        self.in_flight |= update.begun
        if update.is_answer:
            self.unanswered.popleft()
        _, returned, self.granted = np.split(
            self.granted, [update.taken, update.taken + update.returned]
        )
        self.dealt -= update.returned
        return returned

    def note_end(self) -> tuple[Samples, Floats]:
        """Returns samples of what was in flight or overdue, and the due times still to come."""
        now = monotonic()
        overdue, unused = np.split(self.granted, [np.searchsorted(self.granted, now)])
        # With no wait, or they would be taken for signs of a slow machine.
        rows = [*self.in_flight.values(), *((due, due, 0) for due in overdue)]
        due, sent, request = np.array(rows).reshape(-1, 3).T
        samples = np.zeros(len(rows), SAMPLE)
        samples["due"], samples["waited"], samples["took"] = due, sent - due, now - sent
        samples["first_token"] = samples["between_tokens"] = np.nan
        samples["input_tokens"] = samples["output_tokens"] = -1
        samples["request"], samples["cause"] = request, Cause.DROPPED
        samples["cause"][: len(self.in_flight)] = Cause.STOPPED
        self.has_ended, self.granted, self.in_flight = True, np.empty(0), {}
        self.unanswered.clear()
        return samples, unused

    def kill(self, cause: str = "") -> None:
        self.cause_of_end = self.cause_of_end or cause
        self.process.kill()

    def _receive(self, message: Any) -> None:
        """In the channel's thread."""
        if isinstance(message, Fault):
            self.cause_of_end = f"failed ({message.cause})"
            return
        if message is None:
            self._reap()
        self.inbox.append(message)
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._on_news)

    def _reap(self) -> None:
        assert self.process.stderr
        self.channel.send(None)
        with self.process.stderr as pipe:
            last_line = pipe.read().decode(errors="replace").strip().rpartition("\n")[2]
        code = self.process.wait()
        if code < 0:
            cause = f"was ended by the system or a person ({signal.strsignal(-code)})"
        else:
            cause = f"ended with exit status {code}" + (f" ({last_line})" if last_line else "")
        self.cause_of_end = self.cause_of_end or cause


def _start_process() -> subprocess.Popen[bytes]:
    """Ctrl-C and the like are for the dispatcher, which lets open requests finish."""
    command = [sys.executable, "--load-sender"]  # see packaging/sender_hook.py
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    if not getattr(sys, "frozen", False):
        command = [sys.executable, "-P", "-m", "scheduler.senders.load"]
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    pipe, flags = subprocess.PIPE, 0
    with contextlib.ExitStack() as after:
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        else:
            # It inherits the mask. It stays in our process group, so that Ctrl-Z stops the load.
            ours = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            before = signal.pthread_sigmask(signal.SIG_BLOCK, ours)
            after.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        return subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, creationflags=flags
        )
