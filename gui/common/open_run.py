"""The window's side of a run: its `Control`, its latest snapshot, and a way to keep asking."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from enum import Enum, auto
from math import inf
from typing import Self, TypeVar

from PySide6.QtCore import QObject, Signal

from gui.common.async_dialogs import spawn
from scheduler.api.control import Command, Control, Ending, Query, Receipt, RunGone
from scheduler.api.queries import Snapshot
from scheduler.api.snapshots import RunSnapshot
from scheduler.model.events import Event
from scheduler.system.clock import monotonic

T = TypeVar("T")
_EVENTS_KEPT = 2000
_SILENT_AFTER = 6.0  # Even an idle run sends a snapshot every two seconds.


class Role(Enum):
    """What the window is to a run."""

    OWNER = auto()  # closing the window closes the run
    SCRIPT = auto()  # the run belongs to the script that opened the window
    ATTACHED = auto()  # the run belongs to another process


class OpenRun(QObject):
    """Widgets draw from `snapshot` and `events`, which are always at hand, and never wait."""

    changed = Signal()
    gone = Signal()

    def __init__(
        self,
        control: Control,
        role: Role,
        first: RunSnapshot,
        later: AsyncGenerator[RunSnapshot, None],
    ) -> None:
        super().__init__()
        self.control, self.role, self.snapshot = control, role, first
        self.events: deque[Event] = deque(first.events, _EVENTS_KEPT)
        self.event_count = len(first.events)
        self.is_gone = False  # its owner has closed it, or has died
        self.ending = Ending()
        self._is_closed = False
        self._heard_at = monotonic()
        self._following = spawn(self._follow(later))

    @classmethod
    async def of(cls, control: Control, role: Role) -> Self:
        snapshots = control.watch()
        return cls(control, role, await anext(snapshots), snapshots)

    @property
    def is_silent(self) -> bool:
        """Whether its owner has stopped answering, as a suspended process does."""
        return self.role is Role.ATTACHED and monotonic() - self._heard_at > _SILENT_AFTER

    async def apply(self, command: Command) -> Receipt:
        """By the time that it returns, `snapshot` shows the change."""
        receipt = await self.control.apply(command)
        # A caller that is cancelled now must still hear that the command took effect.
        with contextlib.suppress(RunGone, asyncio.CancelledError):
            self._take(await self.control.query(Snapshot()))
        return receipt

    async def query(self, query: Query[T]) -> T:
        """No answer comes once the window has let go of the run, since its widgets are gone."""
        if not self._is_closed:
            answer = await self.control.query(query)
            if not self._is_closed:
                return answer
        raise RunGone("the run has been closed")

    async def close(self) -> None:
        self._is_closed = True
        self._following.cancel()
        if self.role is not Role.SCRIPT:
            self.ending = await self.control.close()

    async def _follow(self, snapshots: AsyncGenerator[RunSnapshot, None]) -> None:
        with contextlib.suppress(RunGone):
            async with contextlib.aclosing(snapshots):
                async for snapshot in snapshots:
                    self.events += snapshot.events
                    self.event_count += len(snapshot.events)
                    self._take(snapshot)
        self.is_gone = True
        self.gone.emit()
        self.changed.emit()

    def _take(self, snapshot: RunSnapshot) -> None:
        self._heard_at = monotonic()
        if snapshot.serial > self.snapshot.serial:
            self.snapshot = snapshot
        self.changed.emit()


class Fetcher:
    """Fetches what a widget shows, one fetch at a time, however often it is asked to."""

    def __init__(self, fetch: Callable[[], Awaitable[None]], at_most_every: float = 0.0) -> None:
        self._fetch, self._gap = fetch, at_most_every
        self._task: asyncio.Task[None] | None = None
        self._is_wanted = False
        self._next_at = 0.0

    def start(self) -> None:
        """If one is under way, another follows it. If it is too soon, nothing happens."""
        if monotonic() >= self._next_at:
            self._next_at, self._is_wanted = monotonic() + self._gap, True
            if self._task is None or self._task.done():
                self._task = spawn(self._run())

    def restart(self) -> None:
        """For when what is being fetched is no longer wanted."""
        self.stop()
        self.start()

    def stop(self) -> None:
        task, self._task, self._next_at = self._task, None, 0.0
        if task is not None:
            task.cancel()

    def close(self) -> None:
        """For when its widget is about to be deleted: it never starts again."""
        self.stop()
        self._next_at = inf

    async def _run(self) -> None:
        with contextlib.suppress(RunGone):  # The banner says so.
            while self._is_wanted:
                self._is_wanted = False
                await self._fetch()
