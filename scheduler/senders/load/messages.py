"""What a dispatcher and a sender process say to each other, and the pipes that carry it.

Both ends are this same program and nothing else can reach the pipes, so messages are pickled.
"""

import contextlib
import pickle
import queue
import threading
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from scheduler.config.routing import Router
from scheduler.formats.template import Template
from scheduler.model.load_profile import Profile
from scheduler.model.load_samples import Example
from scheduler.senders.load.protocol import Target

Command = tuple[str, ...]  # that prints a token


class SetUp(NamedTuple):
    """The first message to a process, which is number `place` of `processes`, from 0."""

    targets: list[Target]
    template: Template | None
    profile: Profile
    router: Router
    test_id: str
    place: int
    processes: int


class Times(NamedTuple):
    """More due times, none of them before the last."""

    due: list[float]


class Slots(NamedTuple):
    slots: int
    until: float


class Withdraw(NamedTuple):
    aborts: bool  # what is in flight ends too


class Ask(NamedTuple):
    """For an update now. `Slots` and `Withdraw` are answered with one too."""


class Token(NamedTuple):
    command: Command
    text: str
    renew_at: float  # on the wall clock
    serial: int


class NeedToken(NamedTuple):
    """From a process whose token has expired or was refused."""

    command: Command
    serial: int  # of that token


class Update(NamedTuple):
    """From a process: what has happened since its last."""

    time: float  # What was due by then and is not yet taken is waiting.
    seconds: float  # since the last
    samples: bytes
    examples: list[Example]
    # So that a crash leaves no request unaccounted for: those in flight, as changes by serial.
    begun: dict[int, tuple[float, float, int]]  # when it was due and sent, and its request
    ended: list[int]
    taken: int  # due times that were sent or dropped
    returned: int  # due times that were taken back, after those
    seconds_in_flight: float  # of all its requests together
    seconds_computing: float
    lag: float
    is_answer: bool


class Fault(NamedTuple):
    """The last words of a process, masked."""

    cause: str


class Channel:
    """One end of two pipes. Threads do the waiting, since not every system's loop can.

    `on_message` is called in a thread, and at last with None. `send` waits only while
    `most_waiting` messages are unwritten.
    """

    def __init__(
        self,
        reading: IO[bytes],
        writing: IO[bytes],
        on_message: Callable[[Any], None],
        most_waiting: int = 0,
    ) -> None:
        self._outbox: queue.Queue[object] = queue.Queue(most_waiting)
        self.writer = threading.Thread(target=self._write, args=(writing,), daemon=True)
        self.writer.start()
        threading.Thread(target=self._read, args=(reading, on_message), daemon=True).start()

    def send(self, message: object) -> None:
        """None says goodbye."""
        self._outbox.put(message)

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            while True:
                pickle.dump(message := self._outbox.get(), pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()
                if message is None:
                    return

    @staticmethod
    def _read(pipe: IO[bytes], on_message: Callable[[Any], None]) -> None:
        try:
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError), pipe:
                while (message := pickle.load(pipe)) is not None:
                    on_message(message)
        finally:
            on_message(None)
