"""The histogram and the percentile curve of a figure."""

import numpy as np

from scheduler.analysis.load.books import Books
from scheduler.analysis.load.histograms import Histograms
from scheduler.model.load_record import Distribution
from scheduler.model.load_thresholds import METRICS, Metric

_MOST_BARS = 40
_TAIL = [100 - share * 10.0**-nines for nines in range(5) for share in (10, 8, 6, 5, 4, 3, 2, 1.5)]
_PERCENTILES = np.array([*range(0, 90, 5), *_TAIL]).round(6)


def distributions_of(books: Books, row: int) -> dict[Metric, Distribution]:
    measured = (metric for metric in METRICS if books.times[metric].count[row])
    return {metric: _distribution(books.times[metric], row) for metric in measured}


def _distribution(times: Histograms, row: int) -> Distribution:
    count, filled = int(times.count[row]), np.flatnonzero(times.counts[row])
    # Bars are whole buckets, or some would hold one more than their neighbours.
    each = -(-(filled[-1] + 1 - filled[0]) // min(max(round(2 * count**0.5), 5), _MOST_BARS))
    counts = np.bincount((filled - filled[0]) // each, times.counts[row, filled])
    edges = times.lower_edges(filled[0] + each * np.arange(len(counts) + 1))
    # Past this, a percentile would only repeat the slowest request.
    percentiles = _PERCENTILES[: np.searchsorted(_PERCENTILES, max(100 - 100 / count, 99), "right")]
    [values] = times.percentiles(np.array([row]), percentiles)
    return Distribution(
        edges.tolist(), counts.astype(int).tolist(), percentiles.tolist(), values.round(6).tolist()
    )
