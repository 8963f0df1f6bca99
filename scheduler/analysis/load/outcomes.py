"""What the ways in which a request can end are called."""

from collections import Counter
from collections.abc import Mapping, Sequence
from http.client import responses
from typing import NamedTuple

from scheduler.model.load_record import Outcome
from scheduler.model.load_samples import Cause, Example

CUT_OFF = "Cut off as the test ended"
NOT_SENT = "Dropped while waiting to be sent"
STALE = "Kept-alive connection closed"
_NAMED = 3
_WITH_A_REPLY = {
    Cause.NOT_SUCCESS: "missed the success rule",
    Cause.ERROR_IN_REPLY: "held an error",
    Cause.CUT_SHORT: "was cut short",
}
_WITHOUT_A_REPLY = {
    Cause.TIMEOUT: "Timed out",
    Cause.CONNECT: "Could not connect",
    Cause.RESET: "Connection lost",
    Cause.STOPPED: CUT_OFF,
    Cause.TOO_LARGE: "Reply too large",
    Cause.UNSENT: "Could not be made",
    Cause.DROPPED: NOT_SENT,
    Cause.STALE: STALE,
}


class Ending(NamedTuple):
    """One way in which a request can end."""

    status: int
    cause: Cause

    @classmethod
    def named(cls, key: str) -> "Ending":
        """The reverse of `key`. A bare status below 400 is taken for a success."""
        status, _, cause = key.partition(" ") if key[:1].isdecimal() else ("0", "", key)
        usual = Cause.OK if 0 < int(status) < 400 else Cause.STATUS
        return cls(int(status), Cause.__members__.get(cause.upper(), usual))

    @property
    def key(self) -> str:
        """In `statuses`."""
        if self.cause in _WITHOUT_A_REPLY:
            return self.cause.name.lower()
        if self.cause in _WITH_A_REPLY and self.status < 400:
            return f"{self.status} {self.cause.name.lower()}"
        return str(self.status)

    @property
    def title(self) -> str:
        if self.cause in _WITHOUT_A_REPLY:
            return _WITHOUT_A_REPLY[self.cause]
        if self.cause in _WITH_A_REPLY and self.status < 400:
            return f"{self.status} that {_WITH_A_REPLY[self.cause]}"
        return f"{self.status} {responses.get(self.status, '')}".strip()


def statuses_of(endings: Mapping[Ending, int]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for ending, count in sorted(endings.items()):
        if ending.cause != Cause.DROPPED:
            counts[ending.key] = counts.get(ending.key, 0) + count
    return counts


def outcomes_of(endings: Mapping[Ending, int], examples: Mapping[Ending, Example]) -> list[Outcome]:
    """The commonest first. Endings with one title, such as time-outs, are one outcome."""
    counts = Counter[tuple[str, bool]]()
    shown: dict[tuple[str, bool], Example] = {}
    for ending, count in endings.items():
        kind = ending.title, ending.cause == Cause.OK
        counts[kind] += count
        if ending in examples:
            shown.setdefault(kind, examples[ending])
    return [Outcome(kind[0], n, kind[1], shown.get(kind)) for kind, n in counts.most_common()]


def causes_in_words(failures: Sequence[Outcome]) -> str:
    """The commonest, to follow a colon."""
    names = [each.title[0].lower() + each.title[1:] for each in failures[:_NAMED]]
    if len(failures) == 1:
        return names[0]
    named = [f"{name} ({each.count:,})" for name, each in zip(names, failures, strict=False)]
    others = sum(each.count for each in failures[_NAMED:])
    return ", ".join(named + [f"other causes ({others:,})"] * bool(others))
