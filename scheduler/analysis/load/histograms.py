"""The percentiles of many groups at once, in constant memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scheduler.model.arrays import Floats

Rows = NDArray[np.intp]

FINE = 0.005  # the width of a bucket, as a share of its values
COARSE = 0.02
_SMALLEST, _LARGEST = 1e-6, 1e9
_SPARE = 0.25  # on a log scale, so that the buckets seldom have to be extended


class Histograms:
    """A row of buckets for each group, on a log scale over the range of the values so far.

    A bucket stands for the mean of its values, so percentiles of a few values are exact.
    """

    def __init__(self, rows: int, width: float = FINE) -> None:
        self.width = width
        self.count = np.zeros(rows, np.int64)
        self.total = np.zeros(rows)
        self.least = np.full(rows, np.inf)
        self.most = np.zeros(rows)
        self.counts = np.zeros((rows, 0), np.int64)
        self.sums = np.zeros((rows, 0))
        self._first = 0  # the bucket of the first column

    def add(self, rows: Rows, values: Floats) -> None:
        """NaN is passed over."""
        if not (is_known := np.isfinite(values)).all():
            rows, values = rows[is_known], values[is_known]
        if not len(values):
            return
        values = np.maximum(values, 0, dtype=np.float64)
        buckets = np.floor(np.log(values.clip(_SMALLEST, _LARGEST)) / self.width).astype(np.intp)
        self._cover(int(buckets.min()), int(buckets.max()))
        cells = rows * self.counts.shape[1] + buckets - self._first
        np.add.at(self.counts.reshape(-1), cells, 1)
        np.add.at(self.sums.reshape(-1), cells, values)
        self.count += np.bincount(rows, minlength=len(self.count))
        self.total += np.bincount(rows, values, len(self.count))
        np.minimum.at(self.least, rows, values)
        np.maximum.at(self.most, rows, values)

    def add_rows(self, rows: int) -> None:
        self.count, self.total = np.pad(self.count, (0, rows)), np.pad(self.total, (0, rows))
        self.least = np.pad(self.least, (0, rows), constant_values=np.inf)
        self.most = np.pad(self.most, (0, rows))
        self._pad((0, rows), (0, 0))

    def lower_edges(self, columns: Rows) -> Floats:
        edges: Floats = np.exp((self._first + columns) * self.width)
        return edges

    @property
    def mean(self) -> Floats:
        mean: Floats = self.total / np.where(self.count, self.count, np.nan)
        return mean

    def percentiles(self, rows: Rows, percents: Sequence[float] | Floats) -> Floats:
        """A line for each row, as `np.percentile` would give it, or of NaN if the row is empty."""
        found = np.full((len(rows), len(percents)), np.nan)
        filled = rows[has_values := self.count[rows] > 0]
        if not len(filled):
            return found
        count = self.count[filled, None]
        ranks = (count - 1) * np.asarray(percents) / 100
        whole = np.array([np.floor(ranks), np.ceil(ranks)], np.int64)
        running, before = self.counts[filled].cumsum(), count.cumsum()[:, None] - count
        columns = np.searchsorted(running, before + whole, "right") % self.counts.shape[1]
        values = self.sums[filled[:, None], columns] / self.counts[filled[:, None], columns]
        values = np.where(whole == 0, self.least[filled, None], values)
        lower, upper = np.where(whole == count - 1, self.most[filled, None], values)
        found[has_values] = lower + (upper - lower) * (ranks % 1)
        return found

    def merged(self, groups: Sequence[Sequence[int]]) -> "Histograms":
        """With a row for each group of these rows."""
        merged = Histograms(len(groups), self.width)
        if not self.counts.size:
            return merged
        merged._first = self._first
        merged.counts = np.zeros((len(groups), self.counts.shape[1]), np.int64)
        merged.sums = np.zeros(merged.counts.shape)
        rows = np.array([row for group in groups for row in group], np.intp)
        into = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        for row, group in zip(rows.tolist(), into.tolist(), strict=True):
            if self.count[row]:
                merged.counts[group] += self.counts[row]
                merged.sums[group] += self.sums[row]
        np.add.at(merged.count, into, self.count[rows])
        np.add.at(merged.total, into, self.total[rows])
        np.minimum.at(merged.least, into, self.least[rows])
        np.maximum.at(merged.most, into, self.most[rows])
        return merged

    def _cover(self, low: int, high: int) -> None:
        spare, columns = round(_SPARE / self.width), self.counts.shape[1]
        if not columns:
            self._first = low
        before, after = self._first - low, high + 1 - self._first - columns
        if before > 0 or after > 0:
            more = (before + spare) * (before > 0), (after + spare) * (after > 0)
            self._pad((0, 0), more)

    def _pad(self, rows: tuple[int, int], columns: tuple[int, int]) -> None:
        self.counts = np.pad(self.counts, [rows, columns])
        self.sums = np.pad(self.sums, [rows, columns])
        self._first -= columns[0]
