"""The one computation behind every figure and word of a load test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from scheduler.analysis.load.books import FAILED, SUCCEEDED, Batch, Books
from scheduler.analysis.load.checks import Thresholds
from scheduler.analysis.load.outcomes import Ending, outcomes_of
from scheduler.model.load_profile import Profile
from scheduler.model.load_record import Detail, LoadRecord, Part, Point, Verdict
from scheduler.model.load_result import LoadResult, find_capacity, find_knee
from scheduler.model.load_samples import WARM_UP, Example, Samples, Span
from scheduler.model.load_wording import load_in_words


class Heading(NamedTuple):
    """What a record says that no sample does."""

    number: int
    name: str = ""
    notes: str = ""
    began: float | None = None
    going_on: bool = False
    set_up: Sequence[tuple[str, str]] = ()
    title: str = ""
    lane: str = ""
    aborted: str | None = None  # the reason
    stopped: bool = False  # by the operator, before its end
    ended_early: str | None = None  # why a sweep left out its last steps
    longest_timeout: float | None = None


class Tally:
    """All that is known of one load test, in constant memory."""

    def __init__(
        self, profile: Profile, endpoints: list[str], endpoint_of: NDArray[np.intp]
    ) -> None:
        self._profile, self._thresholds = profile, Thresholds(profile)
        self._stages = profile.as_stages()
        self._books = Books(len(self._stages) + 1, self._thresholds)
        self._seconds = np.zeros(len(self._stages) + 1)
        self._examples: dict[Ending, Example] = {}

    @property
    def sent(self) -> int:
        return int(self._books.counts[SUCCEEDED].sum()) + self.failed

    @property
    def failed(self) -> int:
        return int(self._books.counts[FAILED].sum())

    def offer(self, span: Span) -> None:
        if span.load and span.stage != WARM_UP:
            self._seconds[span.stage] += span.end - span.start

    def add(self, samples: Samples, examples: Sequence[Example]) -> None:
        self._examples |= {Ending(each.status, each.cause): each for each in examples}
        samples = samples[samples["stage"] != WARM_UP]
        self._books.add(samples["stage"].astype(np.intp), Batch.of(samples, self._thresholds))

    def needs_longer(self, stage: int) -> bool:
        return False

    def breaks_thresholds(self, stage: int) -> bool:
        return bool(self._books.judged([stage])[0][1])

    def record(self, heading: Heading) -> LoadRecord:
        profile, rows = self._profile, np.flatnonzero(self._seconds[:-1]).tolist()
        whole = self._books.merged([range(len(self._seconds))])
        lengths = [max(float(self._seconds.sum()), 1e-6), *self._seconds[rows].tolist()]
        shown, *steps = (
            replace(s, seconds=t, rate=s.sent / t, throughput=s.succeeded / t)
            for s, t in zip(whole.steps([0]) + self._books.steps(rows), lengths, strict=True)
        )
        steps = [replace(s, setting=self._stages[r].load) for r, s in zip(rows, steps, strict=True)]
        [(checks, breaches)] = whole.judged([0])
        result = LoadResult(
            **asdict(shown),
            title=heading.title,
            lane=heading.lane,
            aborted=heading.aborted,
            profile=replace(profile, timeout=heading.longest_timeout),
            steps=steps if profile.sweep else [],
            knee=find_knee(steps),
            capacity=find_capacity(steps, profile),
            breaches=breaches,
        )
        detail = Detail(
            curve=[
                Point(
                    load=s.setting or 0,
                    throughput=s.throughput,
                    p50=s.latency.p50,
                    p95=s.latency.p95,
                    error_share=s.error_share,
                    requests=s.sent,
                )
                for s in steps
            ],
            stages=[Part(load_in_words(s.setting or 0, profile.is_open), s) for s in steps],
            outcomes=outcomes_of(whole.endings[0], self._examples),
            checks=checks,
        )
        return LoadRecord(
            number=heading.number,
            name=heading.name,
            notes=heading.notes,
            began=heading.began,
            going_on=heading.going_on,
            set_up=list(heading.set_up),
            result=result,
            verdict=Verdict("bad" if result.exit_status() else "good", result.verdict()),
            detail=detail,
        )
