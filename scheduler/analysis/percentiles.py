"""Percentiles in constant memory."""

from collections.abc import Sequence
from math import nan

import numpy as np
from ddsketch import DDSketch
from numpy.typing import NDArray

from scheduler.model.arrays import Floats

_EXACT_UP_TO = 20_000
_ACCURACY = 0.003
_SMALLEST = 1e-7


def p50_and_p95(values: NDArray[np.float64]) -> tuple[float, float]:
    """As `np.quantile` gives them. Its first call stalls the loop, to import `numpy.ma`."""
    if not len(values):
        return nan, nan
    p50, p95 = np.interp((0.5, 0.95), np.linspace(0, 1, len(values)), np.sort(values))
    return p50, p95


class Percentiles:
    """Percentiles of any number of values: exact for few, and within 0.5% for many."""

    def __init__(self) -> None:
        self.count = 0
        self._total = 0.0
        self._largest = 0.0
        self._first: list[Floats] = []
        self._sketch = DDSketch(_ACCURACY)

    def add(self, values: Floats | Sequence[float]) -> None:
        given = np.asarray(values, dtype=np.float64)
        if not len(given):
            return
        self.count += len(given)
        self._total += float(given.sum())
        self._largest = max(self._largest, float(given.max()))
        if self.count <= _EXACT_UP_TO:
            self._first.append(given)
            return
        given, self._first = np.concatenate([*self._first, given]), []
        # The sketch takes one value at a time, so near-equal values go in together.
        steps = np.round(np.log(np.maximum(given, _SMALLEST)) / _ACCURACY)
        for step, weight in zip(*np.unique(steps, return_counts=True), strict=True):
            self._sketch.add(float(np.exp(step * _ACCURACY)), float(weight))

    def quantile(self, share: float) -> float:
        if self._first:
            self._first = [np.concatenate(self._first)]
            return float(np.quantile(self._first[0], share))
        return min(self._sketch.get_quantile_value(share) or 0.0, self._largest)

    def summary(self) -> dict[str, float | None]:
        if not self.count:
            return dict.fromkeys(("mean", "p50", "p95", "p99", "max"))
        figures = {f"p{percent}": self.quantile(percent / 100) for percent in (50, 95, 99)}
        figures = {"mean": self._total / self.count, **figures, "max": self._largest}
        return {name: round(value, 6) for name, value in figures.items()}
