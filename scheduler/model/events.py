"""What happened in a run, as its log lists it."""

from typing import Literal, NamedTuple


class Event(NamedTuple):
    time: float  # seconds since the epoch
    kind: Literal["operator", "system"]
    text: str
