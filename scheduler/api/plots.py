"""What the plots draw."""

from typing import NamedTuple

import msgspec

from scheduler.model.arrays import Floats
from scheduler.model.events import Event


class Layer(msgspec.Struct, frozen=True):
    """The curves of one lane, or with no colour those of all the lanes that are not told apart."""

    name: str
    colour: int | None
    curves: dict[str, Floats]


class Stretch(NamedTuple):
    """A time for which work waited for one thing."""

    start: float
    end: float
    binding: str  # one of `model.samples.BINDINGS`
    lane: str  # the one that it is about, if it is about one of several

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Series(msgspec.Struct, frozen=True, kw_only=True):
    """Curves at the same times, named as the fields of `model.samples.Sample`, and `waiting`.

    Successes, failures, refusals and tokens are per second. Times are seconds since the epoch.
    """

    start: float  # of what was asked for, which the curves need not fill
    end: float
    first: float  # of the whole run
    last: float
    curves: dict[str, Floats]
    layers: list[Layer] = []  # which add up to `curves`
    stretches: list[Stretch] = []
    events: list[Event] = []
    period: float = 1.0  # of the rate that the user has set
    window: float = 0.0  # the longest over which a throughput is averaged
