"""The axes of a load test's charts: their range, and round numbers along them."""

from collections.abc import Callable, Iterable
from math import ceil, floor, log10
from typing import NamedTuple

from scheduler.model.load_wording import amount, time_in_words

_MOST_STEPS = 5
_WIDE = 40  # Times that differ by more than this factor get a log scale.
_SHORTEST = 1e-5
_PERCENTILES = (0, 50, 90, 99, 99.9, 99.99, 99.999)
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
Words = Callable[[float], str]


class Scale(NamedTuple):
    """An axis. Its ends and its ticks are values, which `place` turns into positions."""

    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]
    place: Callable[[float], float] = float


def linear(
    title: str, values: Iterable[float | None], words: Words = amount, least_step: float = 0.0
) -> Scale:
    """From zero."""
    top = max(filter(None, values), default=1.0)
    power = 10.0 ** floor(log10(top / _MOST_STEPS))
    step = next(n * power for n in (1, 2, 5, 10) if n * power * _MOST_STEPS >= top * 0.999)
    step = max(step, least_step)
    ticks = [n * step for n in range(ceil(top / step - 0.02) + 1)]
    return Scale(title, 0, max(top, ticks[-1]), [(t, words(t) if t else "0") for t in ticks])


def logarithmic(title: str, low: float, high: float, words: Words) -> Scale:
    low = max(low, _SHORTEST)
    high = max(high, low * 1.01)
    powers = range(floor(log10(low)), ceil(log10(high)) + 1)
    for digits in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
        rounds = (digit * 10.0**power for power in powers for digit in digits)
        if len(ticks := [value for value in rounds if low <= value <= high]) >= 3:
            break
    else:  # So narrow a range is nearly linear.
        step = linear("", [high - low]).ticks[1][0]
        ticks = [n * step for n in range(ceil(low / step), floor(high / step) + 1)]
    named = {words(tick): tick for tick in sorted(ticks, key=lambda t: -abs(t - float(f"{t:.3g}")))}
    return Scale(title, low, high, [(tick, text) for text, tick in named.items()], _log)


def times(values: Iterable[float | None]) -> Scale:
    known = list(filter(None, values))
    if known and max(known) > _WIDE * min(known):
        return logarithmic("log scale", min(known) / 1.3, max(known) * 1.3, time_in_words)
    return linear("", known, time_in_words, _SHORTEST)


def clock(seconds: float) -> Scale:
    """The time since a test began."""
    seconds = max(seconds, 1)
    hours = 3600 * ceil(seconds / 3600 / _MOST_STEPS)
    step = next((each for each in _CLOCK_STEPS if each * (_MOST_STEPS + 1) >= seconds), hours)
    size, unit = (1, "s") if step < 60 else (60, "min") if step < 3600 else (3600, "h")
    ticks = [(float(tick), f"{tick // size} {unit}") for tick in range(0, int(seconds) + 1, step)]
    return Scale("since the test began", 0, seconds, ticks)


def percentiles(highest: float) -> Scale:
    """Each further nine takes the same room, since the tail is what matters."""
    top = min(max(highest, 90), _PERCENTILES[-1])
    ticks = [(float(p), f"p{p:g}" if p else "min") for p in _PERCENTILES if p <= top + 1e-9]
    return Scale("percentile", 0, top, ticks, lambda p: 2 - log10(100 - min(p, top)))


def _log(value: float) -> float:
    return log10(max(value, _SHORTEST))
