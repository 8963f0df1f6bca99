"""Parts of the practice server that behave as services of their own, for the demo."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(slots=True)
class Incident:
    """A spell in which a service refuses everything, in seconds from the server's first request.

    It begins with the first request once it is due, so a client that pauses still meets it whole.
    """

    kind: Literal["throttle", "outage"]
    due: float
    length: float
    _ends: float | None = field(default=None, init=False)

    def seconds_left(self, elapsed: float) -> float:
        """For a request that arrives at `elapsed`. 0 if it is to be served."""
        if elapsed < self.due:
            return 0.0
        if self._ends is None:
            self._ends = elapsed + self.length
        return max(self._ends - elapsed, 0.0)


@dataclass(slots=True)
class Route:
    """How the paths that start with `prefix` are answered."""

    prefix: str
    latency: tuple[float, float]  # the least and the most
    incident: Incident | None = None
    errors: Mapping[str, tuple[int, str]] = field(default_factory=dict)  # by a path's last part
