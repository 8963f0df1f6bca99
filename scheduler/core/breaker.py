"""A lane's circuit breaker: closed, open, or half-open with one probe in flight."""

from math import inf

FAILED_JOBS_TO_OPEN = 5
FAILED_CONNECTS_TO_OPEN = 3
_FIRST_PROBE_AFTER = 0.25
_GOLDEN_STEP = 0.6180339887


class Breaker:
    """The state of one lane's breaker, and when and which job to probe with.

    `OutcomePolicy` decides when it opens and closes. While it is open only probes start, one at a
    time.
    """

    def __init__(self) -> None:
        self.close()

    def close(self) -> None:
        self.opened_at: float | None = None
        self.reason = ""
        self.suspects: set[int] = set()  # jobs that failed since the last sign of life
        self.failures = 0
        self.connects = 0
        self.probes = 0
        self.probing = False
        self.next_probe = -inf

    def open(self, reason: str, now: float) -> None:
        self.opened_at = now
        self.reason = reason
        self.next_probe = now + _FIRST_PROBE_AFTER

    def probe_failed(self, reason: str, now: float) -> None:
        """Waits double up to 5 s, and stretch towards 30 s as the outage goes on."""
        assert self.opened_at is not None
        self.probes += 1
        self.reason = reason
        longest = min(max(5.0, (now - self.opened_at) / 20), 30.0)
        self.next_probe = now + min(_FIRST_PROBE_AFTER * 2.0 ** min(self.probes, 10), longest)

    def probe_position(self, queued: int) -> int:
        """Probes alternate between the head and places spread over the whole queue."""
        if self.probes % 2 == 0 or queued == 1:
            return 0
        return 1 + int((self.probes * _GOLDEN_STEP) % 1 * (queued - 1))
