"""What varying a lane's slots has shown."""

import msgspec


class Step(msgspec.Struct, frozen=True):
    """The successes that started while so many slots were full."""

    slots: int
    attempts: int
    latency: float  # their mean
    error: float  # of that mean, as a share of it
    cpu: float  # the share of the time for which the dispatcher was computing

    @property
    def per_second(self) -> float:
        return self.slots / self.latency


class Probe(msgspec.Struct, frozen=True):
    """The steps so far, in the order in which they were tried."""

    lane: str
    steps: list[Step] = []
    trying: int | None = None  # the slots, while it goes on
    steps_left: int = 0  # after that one
