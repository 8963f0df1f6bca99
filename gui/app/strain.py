"""Whether this process is short of CPU."""

from time import process_time

from scheduler.system.clock import monotonic

_HIGH = 0.8  # of one core, which is all that Python can use


class Strain:
    """Compares the CPU that the process has used with the time that has passed."""

    def __init__(self) -> None:
        self._cpu, self._asked_at = process_time(), monotonic()

    def is_high(self) -> bool:
        """Since it was last asked."""
        cpu, asked_at = self._cpu, self._asked_at
        self._cpu, self._asked_at = process_time(), monotonic()
        return self._cpu - cpu > _HIGH * (self._asked_at - asked_at)
