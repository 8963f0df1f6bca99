"""What is watched while a load test goes on: the console's plots, and how busy this machine is."""

from collections import deque
from math import nan

import numpy as np
import psutil

from scheduler.analysis.percentiles import p50_and_p95
from scheduler.model.arrays import Floats
from scheduler.model.history import History
from scheduler.model.load_samples import Cause, Samples
from scheduler.model.samples import SAMPLE_EVERY, Sample
from scheduler.senders.load.protocol import Report

_RECENT = 1.0  # seconds, for percentiles and the throughput now


class LivePlots:
    """Turns a sender's reports into a `History`. It sees the warm-up too."""

    def __init__(self, is_open: bool, most_slots: int | None) -> None:
        self.history = History()
        self.throughput = 0.0  # of late
        self._is_open, self._most_slots = is_open, most_slots
        self._succeeded = self._failed = self._throttled = self._tokens = 0
        self._recent: deque[tuple[float, Samples]] = deque()  # successes, by when they came
        self._recent_since = self._plotted_at = self._reported_at = self._slot_seconds = 0.0

    def begin(self, now: float) -> None:
        self._recent_since = self._plotted_at = self._reported_at = now
        self.history.append(Sample(now))

    def add(self, report: Report, load: float, now: float) -> None:
        samples = report.samples
        is_good = samples["cause"] == Cause.OK
        good, throttled = samples[is_good], int((samples["status"][~is_good] == 429).sum())
        self._succeeded += len(good)
        self._throttled += throttled
        self._failed += len(samples) - len(good) - throttled
        self._tokens += int(np.maximum(good["output_tokens"], 0).sum())
        self._slot_seconds += report.active * (now - self._reported_at)
        self._reported_at = now
        self._recent.append((now, good))
        while now - self._recent[0][0] >= _RECENT:
            self._recent_since, _ = self._recent.popleft()
        is_last = not (load or report.open)
        if now - self._plotted_at >= 0.9 * SAMPLE_EVERY or (is_last and len(samples)):
            self._plot(report, load, now)

    def _plot(self, report: Report, load: float, now: float) -> None:
        latency = self._recent_values("waited") + self._recent_values("took")
        self.throughput = len(latency) / max(now - self._recent_since, _RECENT)
        p50, p95 = p50_and_p95(latency)
        first_token, first_token_p95 = p50_and_p95(self._recent_values("first_token"))
        between_tokens, _ = p50_and_p95(self._recent_values("between_tokens"))
        sample = Sample(
            now,
            active=self._slot_seconds / max(now - self._plotted_at, 1e-6),
            limit=(self._most_slots or nan) if self._is_open else load,
            normal=report.waiting,
            succeeded=self._succeeded,
            failed=self._failed,
            throttled=self._throttled,
            p50=p50,
            p95=p95,
            rate=load if self._is_open else nan,
            first_token=first_token,
            first_token_p95=first_token_p95,
            between_tokens=between_tokens,
            output_tokens=self._tokens,
        )
        self.history.append(sample)
        self._plotted_at, self._slot_seconds = now, 0.0

    def _recent_values(self, field: str) -> Floats:
        values = np.concatenate([good[field] for _, good in self._recent], dtype=np.float64)
        return values[~np.isnan(values)]


class MachineLoad:
    """How busy all the cores are, which is evidence of whether this machine held a test back."""

    def __init__(self) -> None:
        psutil.cpu_percent()

    def share_in_use(self) -> float:
        """Since the call before."""
        return psutil.cpu_percent() / 100
