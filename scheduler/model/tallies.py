"""The running totals that a diagnosis rests on."""

import msgspec

from scheduler.model.probe import Probe

_LIMITS_KEPT = 20


class Tallies(msgspec.Struct):
    """Running totals that the attempts alone cannot give. They are kept in the run file.

    Seconds count from the first start, and only while work is unfinished.
    """

    binding: dict[str, float] = {}  # seconds for which each kind of limit held starts back
    limit_names: dict[str, str] = {}  # the limit that bound longest, for each binding
    by_limit: dict[str, dict[str, float]] = {}  # the seconds of each binding, by a limit's name
    found: dict[str, str] = {}  # the limit that each lane has found, in words
    blocked: dict[str, float] = {}  # seconds for which each line of a handler blocked its loop
    probe: Probe | None = None  # the latest
    cpu: float = 0.0  # of the dispatcher's thread
    awaited_core: float = 0.0  # seconds that it could have run, but no core was free
    starved: float = 0.0  # seconds by which its timers were late
    succeeded: int = 0
    failed: int = 0
    throttled: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    answer_tokens: int = 0  # the output of successes, counted as a load test does

    def add_wait(self, binding: str, limit: str, seconds: float) -> None:
        self.binding[binding] = self.binding.get(binding, 0) + seconds
        if not limit:
            return
        named = self.by_limit.setdefault(binding, {})
        if limit not in named and len(named) >= _LIMITS_KEPT:
            del named[min(named, key=named.__getitem__)]
        named[limit] = named.get(limit, 0) + seconds
        self.limit_names[binding] = max(named, key=named.__getitem__)
