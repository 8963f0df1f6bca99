"""What the plots show: fine for the last ten minutes, and ever coarser for the whole run.

Samples come four times a second. When the recent ones fill their buffer, the earlier half is merged
in groups and joins the older ones. When those are too many they are merged in pairs, and later
groups are twice as large. So memory is bounded however long the run is.

Merging loses no work, because counts are running totals. Rates are worked out from them only when a
plot asks.
"""

import zlib
from typing import NamedTuple, Self

import numpy as np

from scheduler.model.arrays import Floats

SAMPLE_EVERY = 0.25
_KEPT = 2400
# Stored by position, so new ones go at the end.
BINDINGS = ("none", "slots", "rate", "tokens", "throttled", "retries", "paused", "held")


class Sample(NamedTuple):
    """A run at one moment.

    Counts are running totals, so that samples can be dropped. It is stored by position, so new
    fields go at the end.
    """

    time: float
    active: float = 0
    limit: float = np.nan
    urgent: float = 0  # this and the next two are waiting jobs, by priority
    normal: float = 0
    low: float = 0
    succeeded: float = 0
    failed: float = 0
    throttled: float = 0
    p50: float = np.nan
    p95: float = np.nan
    tokens: float = 0
    spend: float = 0
    binding: float = 0  # an index into BINDINGS


COLUMN = {name: index for index, name in enumerate(Sample._fields)}
_PEAKS = [COLUMN["active"], COLUMN["p95"]]


class History:
    """The samples of a run, in bounded memory.

    Recent ones are kept as they are. Older ones are merged, in a way that keeps the peaks of
    active slots and of p95. `version` rises with each new sample, so that a plot can tell when to
    redraw.
    """

    def __init__(self) -> None:
        self.version = 0
        self._recent = np.empty((2 * _KEPT, len(COLUMN)))
        self._count = 0
        self._older = np.empty((0, len(COLUMN)))
        self._stride = 2

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        history = cls()
        stride, width, *_ = values = np.frombuffer(zlib.decompress(data), "<f8")
        rows = values[2:].reshape(-1, int(width))
        history._stride, history._count = int(stride), min(len(rows), _KEPT)
        history._older = rows[: len(rows) - history._count].copy()
        history._recent[: history._count] = rows[len(rows) - history._count :]
        return history

    def to_bytes(self) -> bytes:
        values = np.concatenate([[self._stride, len(COLUMN)], self.rows().ravel()])
        return zlib.compress(values.astype("<f8").tobytes(), 1)

    def last(self) -> Sample | None:
        return Sample(*self._recent[self._count - 1].tolist()) if self._count else None

    def append(self, sample: Sample) -> None:
        if self._count == len(self._recent):
            leaving = _merge(self._recent[:_KEPT], min(self._stride, _KEPT))
            self._older = np.concatenate([self._older, leaving])
            if len(self._older) > _KEPT:
                self._older, self._stride = _merge(self._older, 2), self._stride * 2
            self._recent[:_KEPT], self._count = self._recent[_KEPT:], _KEPT
        self._recent[self._count] = sample
        if self._count:  # The wall clock can be set back.
            self._recent[self._count, 0] = max(sample.time, self._recent[self._count - 1, 0] + 1e-3)
        self._count += 1
        self.version += 1

    def rows(self) -> Floats:
        return np.concatenate([self._older, self._recent[: self._count]])

    def series(self, span: float | None, points: int = 600) -> dict[str, Floats]:
        """The last `span` seconds by field, with totals turned into rates per second."""
        every = self.rows()
        rows = every
        if span is not None and len(rows):
            rows = rows[max(int(np.searchsorted(rows[:, 0], rows[-1, 0] - span)) - 1, 0) :]
        if len(rows) > points:
            rows = _merge(rows, -(-len(rows) // points))
        series = {name: rows[:, index] for name, index in COLUMN.items()}
        if len(rows):
            times = series["time"]
            over = max(2.0, 3 * (times[-1] - times[0]) / points)
            for name in ("succeeded", "failed", "throttled", "tokens"):
                before = np.interp(times - over, every[:, 0], every[:, COLUMN[name]])
                elapsed = np.clip(times - every[0, 0], 1.0, over)
                series[name] = np.maximum(series[name] - before, 0) / elapsed
        return series


def _merge(rows: Floats, size: int) -> Floats:
    """Each group becomes its last sample, with the group's peaks."""
    starts = np.arange(0, len(rows), size)
    merged: Floats = rows[np.minimum(starts + size, len(rows)) - 1].copy()
    merged[:, _PEAKS] = np.fmax.reduceat(rows[:, _PEAKS], starts)
    merged[:, COLUMN["p50"]] = np.where(
        np.isnan(merged[:, COLUMN["p50"]]),
        np.fmax.reduceat(rows[:, COLUMN["p50"]], starts),
        merged[:, COLUMN["p50"]],
    )
    return merged
