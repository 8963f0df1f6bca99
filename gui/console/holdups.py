"""When a run was held up and by what, in a few lines."""

from collections import defaultdict
from collections.abc import Iterable

from gui.common.plots.rails import clock_time, stretch_words
from scheduler.api.plots import Stretch
from scheduler.model.wording import duration

_HOLDUPS = ("throttled", "outage", "failing", "held", "budget", "paused", "closed")
_MOST_LINES = 6
_MOST_APART = 3  # A cause that came more often than this gets one line.


def describe_holdups(stretches: Iterable[Stretch]) -> list[str]:
    """Those that took longest, in the order in which they came."""
    by_cause: defaultdict[str, list[Stretch]] = defaultdict(list)
    for each in stretches:
        if each.binding in _HOLDUPS:
            by_cause[stretch_words(each)].append(each)
    groups: list[list[Stretch]] = []
    for found in by_cause.values():
        groups += [found] if len(found) > _MOST_APART else [[each] for each in found]
    longest = sorted(groups, key=_seconds)[-_MOST_LINES:]
    return [_line(group) for group in sorted(longest)]


def _seconds(group: list[Stretch]) -> float:
    return sum(each.seconds for each in group)


def _line(group: list[Stretch]) -> str:
    first = group[0]
    text = f"{clock_time(first.start)}  {stretch_words(first)}, for {duration(_seconds(group))}"
    if len(group) > 1:
        longest = max(group, key=lambda each: each.seconds)
        text += f" in {len(group):,} stretches, the longest from {clock_time(longest.start)}"
    return text
