"""What happened in a run, as its log lists it."""

from typing import Literal, NamedTuple


class Event(NamedTuple):
    """One line of a run's log: what the operator did, or what the program noticed."""

    time: float  # seconds since the epoch
    kind: Literal["operator", "system"]
    text: str
