"""Noticing that the fault is ours: connects failing across many hosts at once."""

from math import inf

_LANES_TO_SUSPECT = 4


class NetworkWatch:
    """Whether this machine's network seems to be down. Nothing starts while it does.

    It only suspects. The engine finds out, by connecting to a host that answered before.
    """

    def __init__(self) -> None:
        self.down_since: float | None = None
        self.reason = ""
        self.ever_up = False
        self._excused_before = -inf
        self._unreachable: set[int] = set()

    def saw_life(self) -> None:
        self.ever_up = True
        if self._unreachable:
            self._unreachable.clear()

    def saw_unreachable(self, lane: int, now: float) -> None:
        self._unreachable.add(lane)
        if len(self._unreachable) >= _LANES_TO_SUSPECT:
            self.suspect("connections are failing to many hosts at once", now)

    def suspect(self, reason: str, now: float) -> None:
        if self.ever_up and self.down_since is None:
            self.down_since = now
            self.reason = reason

    def confirm(self, now: float) -> None:
        """The network really was gone, so attempts begun until now fail through no fault."""
        self._excused_before = now

    def excuses(self, started: float) -> bool:
        return started <= self._excused_before

    def clear(self) -> None:
        self.down_since = None
        self._unreachable.clear()
