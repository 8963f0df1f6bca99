"""All that is kept of a load test. The window, the terminal and the report only lay it out.

`LoadResult` is the part that scripts see. Times are in seconds, and a load is a rate or a number
of slots, as `Profile.is_open` says. A figure that was not measured is None.
"""

from typing import Literal

import msgspec

from scheduler.model.load_result import LoadResult, LoadStep
from scheduler.model.load_samples import Example
from scheduler.model.load_thresholds import Metric
from scheduler.model.load_wording import numbered

Look = Literal["good", "doubtful", "bad"]


class Verdict(msgspec.Struct, frozen=True):
    """The result in plain words."""

    look: Look
    headline: str  # as in "It keeps up to 40 a second, at p95 180 ms."
    sentences: list[str] = []
    load: float | None = None  # the point of the curve that it names
    ceiling: float | None = None  # the throughput that it names, at a knee above that point

    def __str__(self) -> str:
        return " ".join([self.headline, *self.sentences])


class Part(msgspec.Struct, frozen=True):
    """The figures of one stage, or of one endpoint."""

    title: str
    figures: LoadStep
    within_thresholds: float | None = None  # the share of requests that met them all
    remark: str = ""  # as in "too short to tell"


class Point(msgspec.Struct, frozen=True, kw_only=True):
    """What the server did at one load."""

    load: float
    throughput: float  # succeeded, per second
    p50: float | None
    p95: float | None
    error_share: float
    requests: int
    first_token_p95: float | None = None
    output_tokens_per_second: float | None = None
    is_sure: bool = True  # otherwise it was too short to tell, or the credentials were refused
    p99: float | None = None
    first_token_p50: float | None = None
    between_tokens_p50: float | None = None
    within_thresholds: float | None = None

    @classmethod
    def of(
        cls, step: LoadStep, load: float, is_sure: bool = True, within: float | None = None
    ) -> "Point":
        return cls(
            load=load,
            throughput=step.throughput,
            p50=step.latency.p50,
            p95=step.latency.p95,
            p99=step.latency.p99,
            error_share=step.error_share,
            requests=step.sent + step.dropped,
            first_token_p50=step.first_token.p50,
            first_token_p95=step.first_token.p95,
            between_tokens_p50=step.between_tokens.p50,
            output_tokens_per_second=step.output_tokens_per_second,
            is_sure=is_sure and step.valid,
            within_thresholds=within,
        )


class Timeline(msgspec.Struct, frozen=True, kw_only=True):
    """The test over time, as at most a few hundred moments. The lists are of one length."""

    seconds: list[float] = []  # since it began
    offered: list[float | None] = []
    throughput: list[float] = []
    failures: list[float] = []  # per second
    active: list[float] = []
    p50: list[float | None] = []
    p95: list[float | None] = []
    first_token_p95: list[float | None] = []
    between_tokens_p50: list[float | None] = []
    output_tokens_per_second: list[float | None] = []


class Distribution(msgspec.Struct, frozen=True):
    """One figure of the successes, as a histogram and as a percentile curve."""

    edges: list[float]  # one more than `counts`, evenly spaced on a log scale
    counts: list[int]
    percentiles: list[float]  # from 0 towards 100, closer together at the top
    values: list[float]


class Outcome(msgspec.Struct, frozen=True):
    """The requests that ended with one status and cause."""

    title: str  # as in "503 Service Unavailable" or "Could not connect"
    count: int
    is_success: bool
    example: Example | None = None


class Check(msgspec.Struct, frozen=True):
    """One threshold, in words, beside what was measured."""

    title: str
    measured: str
    is_met: bool


class Detail(msgspec.Struct, frozen=True, kw_only=True):
    """What is known of a load test beyond its result."""

    curve: list[Point] = []  # by ascending load
    stages: list[Part] = []
    endpoints: list[Part] = []
    outcomes: list[Outcome] = []  # the commonest first
    distributions: dict[Metric, Distribution] = {}
    timeline: Timeline = Timeline()
    checks: list[Check] = []
    within_thresholds: float | None = None


class LoadRecord(msgspec.Struct, frozen=True, kw_only=True):
    """One load test of a run. Every text in it is masked."""

    number: int  # from 1
    name: str = ""
    notes: str = ""
    began: float | None = None  # seconds since the epoch
    going_on: bool = False
    set_up: list[tuple[str, str]] = []  # a label and a text for each part of it
    result: LoadResult
    verdict: Verdict
    detail: Detail = Detail()

    @property
    def title(self) -> str:
        return self.name or self.result.title

    @property
    def label(self) -> str:
        return numbered(self.number, self.title)

    @property
    def named_point(self) -> Point:
        """The figures to show beside the verdict. Those of the whole test have a load of 0."""
        named = (point for point in self.detail.curve if point.load == self.verdict.load)
        own = Point.of(self.result, self.result.setting or 0, within=self.detail.within_thresholds)
        return next(named, own)


class ListedTest(msgspec.Struct, frozen=True, kw_only=True):
    """A line in the list of a run's load tests."""

    number: int
    title: str
    began: float | None
    going_on: bool
    verdict: Verdict
    throughput: float
    p95: float | None
    failed: int

    @classmethod
    def of(cls, record: LoadRecord) -> "ListedTest":
        result, point = record.result, record.named_point
        return cls(
            number=record.number,
            title=record.title,
            began=record.began,
            going_on=record.going_on,
            verdict=record.verdict,
            throughput=record.verdict.ceiling or point.throughput,
            p95=point.p95,
            failed=sum(step.failed for step in result.steps or [result]),
        )
