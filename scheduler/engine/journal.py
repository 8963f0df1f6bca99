"""What the dispatcher tells whoever records it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from scheduler.core.attempt import Decision
from scheduler.engine.attempt import LiveAttempt
from scheduler.model.events import Event
from scheduler.model.work import Outcome, Work


class Journal(Protocol):
    """`then` is called on the loop, once the change would survive a crash."""

    def work_of(self, job: int) -> Work: ...

    def added(self, job: int, work: Work) -> None: ...

    def started(self, live: LiveAttempt, then: Callable[[LiveAttempt], None] | None) -> None: ...

    def finished(
        self, live: LiveAttempt, outcome: Outcome, decision: Decision, then: Callable[[], None]
    ) -> None: ...

    def states_changed(self, jobs: Sequence[int], note: str = "") -> None: ...

    def places_changed(self, jobs: Sequence[int]) -> None: ...

    def settings_changed(self) -> None: ...

    def noted(self, event: Event) -> None: ...

    def pumped(self, now: float) -> None: ...
