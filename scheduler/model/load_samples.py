"""What is measured in a load test: a sample for each request, and what was offered meanwhile."""

from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

WARM_UP = -1  # in place of a stage


class Cause(IntEnum):
    """How a request ended. The numbers are stored, and the names are output in lower case."""

    OK = 0
    STATUS = 1  # a status that is not a success
    NOT_SUCCESS = 2  # it missed the lane's `success` rule
    ERROR_IN_REPLY = 3  # a good status, with an error in its body or its stream
    CUT_SHORT = 4  # a model's answer that stopped before its end
    TIMEOUT = 5
    CONNECT = 6
    RESET = 7
    STOPPED = 8
    TOO_LARGE = 9
    UNSENT = 10  # it could not be made
    DROPPED = 11  # it fell due and got no slot, so it does not count as sent
    STALE = 12  # the server closed a kept-alive connection just as it was used again


Samples = NDArray[np.void]
# Times are seconds. One that was not measured is NaN, and such a count is -1.
SAMPLE = np.dtype(
    [
        ("due", "<f8"),  # on the monotonic clock from a sender, and then since the test began
        ("waited", "<f4"),  # from due to sent; 0 in a closed model
        ("took", "<f4"),  # from sent to ended
        ("first_token", "<f4"),  # from sent
        ("between_tokens", "<f4"),  # from the first token to the last, over the gaps between them
        ("input_tokens", "<i4"),
        ("output_tokens", "<i4"),  # as the server counts them, or else the pieces of its stream
        ("request", "<i4"),  # which of the mix
        ("load", "<f4"),  # offered when it was due; this and the next are filled in by the engine
        ("stage", "<i2"),
        ("status", "<i2"),  # 0 if no reply began
        ("cause", "u1"),
    ]
)


class Example(msgspec.Struct, frozen=True):
    """The first request that ended with one status and cause. Its texts are masked and short."""

    status: int
    cause: Cause
    request: int
    message: str  # as a batch would word it; empty for a success
    reply: str


class Span(NamedTuple):
    """A short stretch of a test, in seconds since it began, over which the load is a line.

    Spans come in order and leave no gap. `load` is None where nothing is offered: in a pause,
    and while a step drains.
    """

    start: float
    end: float
    stage: int  # an index into `Profile.as_stages()`, one past it for the dial, or WARM_UP
    load: tuple[float, float] | None  # the rate or the slots, at its start and at its end
    active: float = 0.0  # the mean number in flight
    waiting: int = 0  # due, and without a slot at its end
    sender_busy: float = 0.0  # the share of the time for which the busiest sender computed
    sender_lag: float = 0.0  # the longest by which a sender's timer was late
    machine_busy: float = 0.0  # the share of all this machine's cores that was in use
