"""What happened in a run, as its log lists it."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple


class Event(NamedTuple):
    """One line of a run's log: what the operator did, or what the program noticed."""

    time: float  # seconds since the epoch
    kind: Literal["operator", "system"]
    text: str


class Weight(IntEnum):
    """How much an event matters, when there is room to name only one of several."""

    NEWS = 0
    WARNING = 1
    ACTION = 2
    ALARM = 3


# Run files keep only the text of an event, so it is known by that.
_CAPTIONS = [
    (re.compile(pattern, re.DOTALL), weight, caption)
    for pattern, weight, caption in (
        (r"(.+?): Throttled .*", Weight.WARNING, r"\1 throttled"),
        (r"(.+?): Not answering.*", Weight.ALARM, r"\1 not answering"),
        (r"(.+?): Answering again.*", Weight.NEWS, r"\1 is back"),
        (r"(.+?): Held: .*", Weight.ALARM, r"\1 held"),
        (r"(Held: |The run is held|Nothing starts).*", Weight.ALARM, "Run held"),
        (r"(Paused|Started|Resumed) the run(.*)", Weight.ACTION, r"\1\2"),
        (r"Set the run: (.+)", Weight.ACTION, r"\1"),
        (r"Set (.+?: .+)", Weight.ACTION, r"\1"),
        (r"Took back (?:the change of )?([^;,]+).*", Weight.ACTION, r"Undo: \1"),
        (r"The temporary limit has ended: (.+)", Weight.ACTION, r"\1"),
        (r"The pause of the run has ended", Weight.ACTION, "Resumed"),
        (r"(Added .+?) from .*", Weight.ACTION, r"\1"),
        (r"(Moved .+?)( \(.*\))?( to the .*)", Weight.ACTION, r"\1\3"),
    )
]


@lru_cache(maxsize=4096)
def caption_of(event: Event) -> tuple[Weight, str]:
    """A few words for it."""
    text = " ".join(event.text[:200].split())
    for pattern, weight, caption in _CAPTIONS:
        if match := pattern.fullmatch(text):
            return weight, match.expand(caption)
    return Weight.ACTION if event.kind == "operator" else Weight.NEWS, text
