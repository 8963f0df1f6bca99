"""When the requests of an open model fall due."""

from random import Random

from scheduler.model.load_profile import Profile

_INTEGRATION_STEP = 0.02


class Schedule:
    """When each arrival is due, in seconds from the end of the warm-up.

    One request is owed for each unit of area under the curve of the rate, or for a random area
    with Poisson arrivals. The times depend only on the profile, so neither a slow server nor a
    late timer moves them.
    """

    def __init__(self, profile: Profile) -> None:
        self.due = -profile.warm_up
        self._profile = profile
        self._random = Random(profile.seed)
        self._dial: float | None = None

    def take_over(self, rate: float, seconds: float) -> None:
        """From `seconds` on, keep to this rate in place of the profile."""
        self._dial, self.due = rate, min(self.due, seconds + 1 / rate)

    def rate_at(self, seconds: float) -> float:
        return self._dial or self._profile.rate_at(seconds)

    def advance(self) -> None:
        """Move `due` on to the next arrival."""
        owed = self._random.expovariate(1) if self._profile.poisson else 1.0
        varies = self._dial is None and self._profile.shape != "constant"
        while varies and owed > (step := self.rate_at(self.due) * _INTEGRATION_STEP):
            owed -= step
            self.due += _INTEGRATION_STEP
            varies = self.due < self._profile.duration
        self.due += owed / self.rate_at(self.due)
