"""The counts and times of requests, by stage, by endpoint or by load."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.analysis.load.checks import Thresholds
from scheduler.analysis.load.histograms import FINE, Histograms, Rows
from scheduler.analysis.load.outcomes import Ending, statuses_of
from scheduler.model.arrays import Floats
from scheduler.model.load_record import Check
from scheduler.model.load_result import LatencySummary, LoadStep
from scheduler.model.load_samples import Cause, Samples
from scheduler.model.load_thresholds import METRICS, Metric, Threshold

LATE = 0.05  # seconds from due to sent
_SPOILED_BY_AUTH = 0.05  # of the requests
_UNMEASURED = LatencySummary()

Timed = Metric | Literal["failure"]
_SUMMARISED: list[Timed] = ["latency", "service", "failure", "first_token", "between_tokens"]
SUCCEEDED, FAILED, DROPPED, WITHIN, SENT_LATE, TOKENS, REFUSED, STOPPED = range(8)


class Batch(NamedTuple):
    """Samples, with all that is the same for every way of grouping them worked out."""

    due: Floats
    latency: Floats
    is_good: NDArray[np.bool_]
    is_failed: NDArray[np.bool_]
    is_cut_off: NDArray[np.bool_]  # by a stop or an abort
    endings: NDArray[np.int64]  # the status and the cause, as one number
    counts: dict[int, Floats]  # what each sample adds to a count
    values: dict[Metric, Floats]  # of the successes

    @classmethod
    def of(cls, samples: Samples, thresholds: Thresholds) -> "Batch":
        cause, status = samples["cause"].astype(np.int64), samples["status"].astype(np.int64)
        waited, took = (np.fmax(samples[name], 0, dtype=np.float64) for name in ("waited", "took"))
        is_good, is_dropped, latency = cause == Cause.OK, cause == Cause.DROPPED, waited + took
        is_failed, tokens = ~is_good & ~is_dropped, samples["output_tokens"]
        writing = np.fmax(took - np.nan_to_num(samples["first_token"]), 0.001)
        values: dict[Metric, Floats] = {
            "latency": latency[is_good],
            "service": took[is_good],
            "first_token": samples["first_token"][is_good].astype(np.float64),
            "between_tokens": samples["between_tokens"][is_good].astype(np.float64),
            "tokens_per_second": np.where(tokens < 0, np.nan, tokens / writing)[is_good],
        }
        is_within = is_good.copy()
        is_within[is_good] = thresholds.are_met_by(values)
        counts = {
            SUCCEEDED: is_good,
            FAILED: is_failed,
            DROPPED: is_dropped,
            WITHIN: is_within,
            SENT_LATE: waited > LATE,
            TOKENS: np.maximum(tokens, 0) * is_good,
            STOPPED: cause == Cause.STOPPED,
            REFUSED: is_failed & ((status == 401) | (status == 403)),
        }
        weights = {name: each.astype(np.float64) for name, each in counts.items() if each.any()}
        endings = status.clip(0) << 8 | cause
        due, is_cut_off = samples["due"], counts[STOPPED]
        return cls(due, latency, is_good, is_failed, is_cut_off, endings, weights, values)


class Books:
    """A row for each group of requests. Only the rows that have changed are worked out again."""

    def __init__(self, rows: int, thresholds: Thresholds, width: float = FINE) -> None:
        names: list[Timed] = [*METRICS, "failure"]
        self.times = {name: Histograms(rows, width) for name in names}
        self.counts = np.zeros((STOPPED + 1, rows), np.int64)
        self.endings = [Counter[Ending]() for _ in range(rows)]
        self.thresholds = thresholds
        self._steps: dict[int, LoadStep] = {}
        self._judged: dict[int, tuple[list[Check], list[str]]] = {}

    def add(self, rows: Rows, batch: Batch) -> None:
        for name, weights in batch.counts.items():
            self.counts[name] += np.bincount(rows, weights, len(self.endings)).astype(np.int64)
        good = rows[batch.is_good]
        for metric, values in batch.values.items():
            self.times[metric].add(good, values)
        self.times["failure"].add(rows[batch.is_failed], batch.latency[batch.is_failed])
        kinds, counts = np.unique(rows << 24 | batch.endings, return_counts=True)
        for kind, count in zip(kinds.tolist(), counts.tolist(), strict=True):
            row = kind >> 24
            self.endings[row][Ending(kind >> 8 & 0xFFFF, Cause(kind & 0xFF))] += count
            self._steps.pop(row, None)
            self._judged.pop(row, None)

    def add_rows(self, rows: int) -> None:
        for times in self.times.values():
            times.add_rows(rows)
        self.counts = np.pad(self.counts, [(0, 0), (0, rows)])
        self.endings += [Counter() for _ in range(rows)]

    def merged(self, groups: Sequence[Sequence[int]]) -> "Books":
        """With a row for each group of these rows."""
        merged = Books(len(groups), self.thresholds)
        merged.times = {name: times.merged(groups) for name, times in self.times.items()}
        for number, group in enumerate(groups):
            merged.counts[:, number] = self.counts[:, group].sum(axis=1)
            for row in group:
                merged.endings[number].update(self.endings[row])
        return merged

    @property
    def offered(self) -> NDArray[np.int64]:
        """How many requests of each row have ended, the dropped ones too."""
        offered: NDArray[np.int64] = self.counts[[SUCCEEDED, FAILED, DROPPED]].sum(axis=0)
        return offered

    def steps(self, rows: Sequence[int]) -> list[LoadStep]:
        """Without the figures that depend on time, which books do not know."""
        stale = np.array([row for row in rows if row not in self._steps], np.intp)
        summaries = (_summaries(self.times[name], stale) for name in _SUMMARISED)
        counted = self.counts[:, stale].T.tolist()
        for row, counts, *times in zip(stale.tolist(), counted, *summaries, strict=True):
            sent = counts[SUCCEEDED] + counts[FAILED]
            self._steps[row] = LoadStep(
                sent=sent,
                succeeded=counts[SUCCEEDED],
                failed=counts[FAILED],
                dropped=counts[DROPPED],
                rate=0.0,
                throughput=0.0,
                seconds=0.0,
                latency=times[0],
                service=times[1],
                failure_latency=times[2],
                first_token=times[3],
                between_tokens=times[4],
                statuses=statuses_of(self.endings[row]),
                client_bound=False,
                valid=counts[REFUSED] <= _SPOILED_BY_AUTH * sent,
            )
        return [self._steps[row] for row in rows]

    def tokens_for_each(self) -> Floats:
        """The output tokens of the mean success of each row, or NaN where none were counted."""
        has_tokens = self.counts[TOKENS] > 0
        each: Floats = self.counts[TOKENS] / np.where(has_tokens, self.counts[SUCCEEDED], np.nan)
        return each

    def within_thresholds(self) -> Floats:
        """The share of each row that succeeded within every limit, or NaN if there are none."""
        is_judged = (self.offered > 0) & bool(self.thresholds.percentiles)
        shares: Floats = self.counts[WITHIN] / np.where(is_judged, self.offered, np.nan)
        return shares

    def judged(self, rows: Sequence[int]) -> list[tuple[list[Check], list[str]]]:
        """As `Thresholds.judge` gives them, for each row."""
        if not self.thresholds.are_stated:
            return [([], [])] * len(rows)
        stale = np.array([row for row in rows if row not in self._judged], np.intp)
        measured: dict[Threshold, list[float | None]] = {}
        for metric, times in self.times.items():
            if wanted := [each for each in self.thresholds.percentiles if each.metric == metric]:
                found = times.percentiles(stale, [each.percentile for each in wanted])
                measured |= zip(wanted, map(known, found.T), strict=True)
        offered = np.where(self.offered, self.offered, np.nan)
        errors = known(((self.counts[FAILED] + self.counts[DROPPED]) / offered)[stale], 15)
        for n, row in enumerate(stale.tolist()):
            own = {threshold: values[n] for threshold, values in measured.items()}
            self._judged[row] = self.thresholds.judge(own.get, errors[n])
        return [self._judged[row] for row in rows]


def known(values: Floats, digits: int = 6) -> list[float | None]:
    """Rounded, with None for NaN."""
    return [None if value != value else value for value in values.round(digits).tolist()]


def _summaries(times: Histograms, rows: Rows) -> list[LatencySummary]:
    if not times.count[rows].any():
        return [_UNMEASURED] * len(rows)
    figures = np.column_stack([times.mean[rows], times.percentiles(rows, (50, 95, 99, 100))])
    lines = figures.round(6).tolist()
    return [_UNMEASURED if line[0] != line[0] else LatencySummary(*line) for line in lines]
