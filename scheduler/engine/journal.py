"""What the engine tells whoever records it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from scheduler.core.attempt import Decision
from scheduler.engine.attempt import LiveAttempt
from scheduler.model.events import Event
from scheduler.model.work import Outcome, Work


class Journal(Protocol):
    """The record of a run. Its methods return at once, and write later, in the order of the calls.

    It calls `then` on the loop, once the change would survive a crash. If a call raises, the engine
    holds the run. It hears `started` once before each `finished`, also for an attempt that was
    already in flight when the engine was given this journal.
    """

    def work_of(self, job: int) -> Work:
        """Read back a job that the engine does not keep in memory."""

    def added(self, job: int, work: Work) -> None: ...

    def started(self, live: LiveAttempt, then: Callable[[LiveAttempt], None] | None) -> None:
        """With `then`, nothing is sent until it is called. Without, the write is in no hurry."""

    def finished(
        self, live: LiveAttempt, outcome: Outcome, decision: Decision, then: Callable[[], None]
    ) -> None:
        """The job keeps its state, and the attempt its slot, until `then` is called."""

    def states_changed(self, jobs: Sequence[int], note: str = "") -> None:
        """These have moved without an attempt: they were cancelled, reopened or refused."""

    def places_changed(self, jobs: Sequence[int]) -> None:
        """These have a new priority or position."""

    def settings_changed(self) -> None: ...

    def limits_changed(self) -> None:
        """Other limits or pauses are in force, though the settings are as they were."""

    def noted(self, event: Event) -> None: ...

    def pumped(self, now: float) -> None:
        """The engine has started all that it could, so this is a moment to take readings."""
