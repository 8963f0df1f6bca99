"""A test over time, as a few hundred moments."""

from math import ceil

import numpy as np

from scheduler.analysis.load.books import TOKENS, Batch, known
from scheduler.analysis.load.flow import in_pairs, overlaps
from scheduler.analysis.load.histograms import COARSE, Histograms
from scheduler.model.arrays import Floats
from scheduler.model.load_record import Timeline
from scheduler.model.load_samples import Span
from scheduler.model.load_thresholds import Metric

_MOST, _FEW = 256, 40  # moments
_FIRST_WIDTH = 0.25  # seconds
_SPARSE = 4  # requests in a moment, below which a plot is all spikes
_SMOOTH = 20  # requests behind each rate that is plotted, if the moments nearby have them
_FURTHEST = 3  # moments to each side
_PLOTTED: list[Metric] = ["latency", "first_token", "between_tokens"]
_OFFERING, _LOAD, _ACTIVE, _SUCCEEDED, _FAILED, _TOKENS = range(6)


class Moments:
    """Requests count in the moment in which they ended. Moments widen as the test goes on."""

    def __init__(self) -> None:
        self._width, self._latest = _FIRST_WIDTH, 0.0
        self._sums = np.zeros((_TOKENS + 1, _MOST))
        self._times = {metric: Histograms(_MOST, COARSE) for metric in _PLOTTED}

    def offer(self, span: Span) -> None:
        self._reach(span.end)
        first, seconds = overlaps(span, self._width)
        sums = self._sums[:, first : first + len(seconds)]
        sums[_ACTIVE] += seconds * span.active
        if span.load:
            middles = span.start + seconds.cumsum() - seconds / 2
            sums[_OFFERING] += seconds
            sums[_LOAD] += seconds * np.interp(middles, (span.start, span.end), span.load)

    def add(self, batch: Batch, ended: Floats) -> None:
        self._reach(float(ended.max()))
        rows = (ended / self._width).astype(np.intp)
        good = rows[batch.is_good]
        self._sums[_SUCCEEDED] += np.bincount(good, minlength=_MOST)
        self._sums[_FAILED] += np.bincount(rows[~batch.is_good], minlength=_MOST)
        if TOKENS in batch.counts:
            self._sums[_TOKENS] += np.bincount(rows, batch.counts[TOKENS], _MOST)
        for metric, times in self._times.items():
            times.add(good, batch.values[metric])
        count = self._latest / self._width
        if count >= _FEW and self._sums[[_SUCCEEDED, _FAILED]].sum() < _SPARSE * count:
            self._widen()

    def timeline(self, going_on: bool) -> Timeline:
        """The last moment is left out while it is still filling, or if it is a sliver."""
        length = self._latest / self._width
        count = int(length) if going_on else max(round(length), min(ceil(length), 1))
        rows, sums = np.arange(count), self._sums[:, :count]
        seconds = np.minimum(self._latest - rows * self._width, self._width)
        p50, p95 = self._times["latency"].percentiles(rows, (50, 95)).T
        pieces = (_rates(sums[_SUCCEEDED:, part], seconds[part]) for part in _unbroken(sums))
        succeeded, failed, tokens = np.hstack(list(pieces))
        return Timeline(
            seconds=(rows * self._width + seconds / 2).round(3).tolist(),
            offered=known(sums[_LOAD] / np.where(sums[_OFFERING], sums[_OFFERING], np.nan), 3),
            throughput=succeeded.round(3).tolist(),
            failures=failed.round(3).tolist(),
            active=(sums[_ACTIVE] / seconds).round(2).tolist(),
            p50=known(p50),
            p95=known(p95),
            first_token_p95=known(self._times["first_token"].percentiles(rows, [95])[:, 0]),
            between_tokens_p50=known(self._times["between_tokens"].percentiles(rows, [50])[:, 0]),
            output_tokens_per_second=known(tokens, 3) if tokens.any() else [None] * count,
        )

    def _reach(self, time: float) -> None:
        self._latest = max(self._latest, time)
        while self._latest >= self._width * (_MOST - 1):
            self._widen()

    def _widen(self) -> None:
        pairs = [[n, n + 1] if n < _MOST else [] for n in range(0, 2 * _MOST, 2)]
        self._times = {metric: times.merged(pairs) for metric, times in self._times.items()}
        self._sums, self._width = in_pairs(self._sums), self._width * 2


def _unbroken(sums: Floats) -> list[slice]:
    """Smoothing would draw a server's sudden death as a slow fade."""
    last = int(np.flatnonzero(sums[_SUCCEEDED]).max(initial=0))
    if sums[_FAILED, last + 1 :].sum() < _SPARSE:
        return [slice(None)]
    return [slice(last), slice(last, last + 1), slice(last + 1, None)]


def _rates(counts: Floats, seconds: Floats) -> list[Floats]:
    """With few requests in a moment, its own rate would saw about the true one."""
    if not (ended := counts[:2].sum()):
        return list(counts)
    reach = min(int(_SMOOTH * len(seconds) / ended), _FURTHEST, len(seconds) // 8)
    weights = np.bartlett(2 * reach + 3)[1:-1]
    return [
        np.convolve(each, weights, "same") / np.convolve(seconds, weights, "same")
        for each in counts
    ]
