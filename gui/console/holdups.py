"""When a run was held up and by what, in a line for each cause."""

from collections import defaultdict
from collections.abc import Iterable

from gui.common.plots.rails import clock_time, stretch_words
from scheduler.api.plots import Stretch
from scheduler.model.wording import duration

_HOLDUPS = ("throttled", "outage", "failing", "held", "budget", "paused", "closed")
_MOST_LINES = 5


def describe_holdups(stretches: Iterable[Stretch]) -> list[str]:
    """The causes that took longest, in the order in which they came."""
    by_cause: defaultdict[str, list[Stretch]] = defaultdict(list)
    for each in stretches:
        if each.binding in _HOLDUPS:
            by_cause[stretch_words(each)].append(each)
    seconds = {cause: sum(s.end - s.start for s in found) for cause, found in by_cause.items()}
    longest = sorted(seconds, key=seconds.__getitem__)[-_MOST_LINES:]
    return [
        f"{clock_time(found[0].start)}  {cause}, for {duration(seconds[cause])}"
        + (f" in {len(found):,} stretches" if len(found) > 1 else "")
        for cause, found in by_cause.items()
        if cause in longest
    ]
