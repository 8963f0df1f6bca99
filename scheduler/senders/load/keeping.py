"""Servers that close a kept-alive connection without notice, perhaps under the next request.

That request is not sent again. A server that has closed only its own half may still read it.
"""

from scheduler.model.work import Outcome, failure
from scheduler.senders.http.options import IDLE_TIMEOUT

AT_ONCE = 0.05  # seconds after a reply, within which a close is no idle timeout
CROSSING = 0.25  # seconds after a request, within which a close may have been on its way


class Keeping:
    """What one server has shown of how long it keeps a connection."""

    def __init__(self) -> None:
        self.idle_timeout = IDLE_TIMEOUT  # after which a connection is not used again
        self.is_proven = False  # a second reply has come on one
        self._quick_closes = 0

    def note_close(self, idle: float) -> None:
        """It closed one that had been idle for that long."""
        if idle >= AT_ONCE:
            self.idle_timeout = min(self.idle_timeout, idle / 2)
        elif not self.is_proven:
            self._quick_closes += 1
            if self._quick_closes > 1:
                self.idle_timeout = 0.0


def stale() -> Outcome:
    return failure("stale", "the server closed a kept-alive connection as the request left")
