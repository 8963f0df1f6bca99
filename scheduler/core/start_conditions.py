"""Conditions on a start that are not limits of this scheduler."""

from dataclasses import dataclass, field
from typing import Protocol

from scheduler.core.attempt import Attempt
from scheduler.core.lane import Lane
from scheduler.core.limits import Cost
from scheduler.core.waits import Wait


@dataclass(slots=True)
class Trial:
    """Only the first `size` jobs run, until the operator gives the go-ahead."""

    size: int
    jobs: set[int] = field(default_factory=set)

    def admits(self, job: int) -> bool:
        return job in self.jobs or len(self.jobs) < self.size


class Permits(Protocol):
    """Limits that are kept elsewhere. They are asked last, once every local one has room."""

    def take(self, lane: Lane, cost: Cost, job: int) -> bool:
        """Use a permit. Without one, ask for it, and touch the lane when it comes."""

    def arrived(self, attempt: Attempt) -> None: ...

    def wait(self, lane: Lane) -> Wait | None: ...
