"""The axes of a report's plots: their ranges, their ticks, and the words for their values."""

from collections.abc import Callable
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scheduler.model.arrays import Floats
from scheduler.model.charts import short_number
from scheduler.model.wording import duration

Words = Callable[[float], str]
_MOST_STEPS = 6
_OVERSHOOT = 1e-3  # of a step, so that 100.01 does not call for an axis up to 150
_CLOCK_STEPS = (15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200, 86_400)


class Axis(NamedTuple):
    """One axis. `low` and `high` are values, and `stretch` makes them evenly spaced."""

    low: float
    high: float
    ticks: list[tuple[float, str]]
    words: Words
    stretch: Callable[[Floats], Floats] = np.positive

    def percents(self, values: ArrayLike) -> Floats:
        """How far along it they lie."""
        low, high = self.stretch(np.array([self.low, self.high], float))
        within = np.clip(np.asarray(values, float), self.low, self.high)
        places: Floats = 100 * (self.stretch(within) - low) / (high - low)
        return places


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 3):.3g}"


def round_seconds(seconds: float) -> str:
    """For a tick, which is a round number already."""
    if seconds >= 60 and not seconds % 30:
        return f"{seconds / 3600:g} h" if not seconds % 3600 else f"{seconds / 60:g} min"
    return f"{seconds:g} s" if seconds >= 1 else f"{seconds * 1000:g} ms" if seconds else "0"


def from_zero(
    highest: float, words: Words = number, tick: Words = short_number, *, whole: bool = False
) -> Axis:
    """It ends at a round number."""
    highest = highest if highest > 0 else 1.0
    step = _round_step(highest)
    step = max(step, 1) if whole else step
    values = [n * step for n in range(ceil(highest / step - _OVERSHOOT) + 1)]
    return Axis(0, values[-1], [(value, tick(value)) for value in values], words)


def elapsed(end: float) -> Axis:
    """It ends where the run does."""
    end = max(end, 1e-3)
    step = _round_step(end)
    if step > 10:
        days = 86_400 * _round_step(end / 86_400)
        step = next((each for each in _CLOCK_STEPS if each * _MOST_STEPS >= end), days)
    values = [n * step for n in range(floor(end / step + 1e-9) + 1)]
    return Axis(0, end, [(value, round_seconds(value)) for value in values], duration)


def logarithmic(low: float, high: float, words: Words, tick: Words) -> Axis:
    low = max(low, 1e-6)
    high = max(high, low * 1.01)
    powers = range(floor(log10(low)), ceil(log10(high)) + 1)
    values: list[float] = []
    for digits in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 4, 6, 8)):
        if len(values) < 3:
            candidates = (digit * 10.0**power for power in powers for digit in digits)
            values = [each for each in candidates if low * 0.999 <= each <= high * 1.001]
    if len(values) < 3:
        step = _round_step(1.3 * (high - low))  # fewer, as their labels are long
        values = [n * step for n in range(ceil(low / step), floor(high / step) + 1)]
    values = values[:: ceil(len(values) / _MOST_STEPS) or 1]
    return Axis(low, high, [(value, tick(value)) for value in values], words, np.log10)


def percentiles(highest: float) -> Axis:
    """Each further nine gets as much room as the last."""
    highest = max(highest, 90)
    named = (0, 50, 90, 99, 99.9, 99.99, 99.999) if highest < 99.95 else (0, 90, 99, 99.9, 99.99)
    ticks = [(float(each), f"p{each:g}") for each in named if each <= highest + 1e-9]
    return Axis(0, highest, ticks, lambda p: f"p{p:.5g}", lambda p: -np.log10(100 - p))


def _round_step(span: float) -> float:
    power = 10.0 ** floor(log10(span / _MOST_STEPS))
    return next(
        n * power
        for n in (1, 2, 5, 10)
        if n * power * _MOST_STEPS >= span * (1 - _OVERSHOOT / _MOST_STEPS)
    )
