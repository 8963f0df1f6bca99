"""The one computation behind every figure and word of a load test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from scheduler.analysis.load.between import with_knee_between
from scheduler.analysis.load.books import FAILED, SUCCEEDED, Batch, Books
from scheduler.analysis.load.checks import Thresholds
from scheduler.analysis.load.curve import Finding, points_of, read_curve
from scheduler.analysis.load.distributions import distributions_of
from scheduler.analysis.load.flow import Clock, Flow, Windows
from scheduler.analysis.load.histograms import COARSE, FINE
from scheduler.analysis.load.levels import Levels
from scheduler.analysis.load.outcomes import Ending, outcomes_of
from scheduler.analysis.load.pace import Meter
from scheduler.analysis.load.parts import Measured, endpoint_parts, stage_titles
from scheduler.analysis.load.strain import Strain
from scheduler.analysis.load.timeline import Moments
from scheduler.analysis.load.verdict import Circumstances, verdict_on
from scheduler.model.load_profile import Profile
from scheduler.model.load_record import Detail, LoadRecord
from scheduler.model.load_result import LoadResult
from scheduler.model.load_samples import WARM_UP, Example, Samples, Span
from scheduler.model.load_wording import load_in_words

_MANY_STAGES = 101  # beyond which each has coarser percentiles, to bound the memory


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
        self._profile, thresholds = profile, Thresholds(profile)
        stages, self._titles = profile.as_stages(), stage_titles(profile)
        self._loads = [stage.load for stage in stages]
        self._is_steady = np.array([stage.curve == "hold" for stage in stages] + [False])
        self._endpoints, self._endpoint_of = endpoints, np.asarray(endpoint_of, np.intp)
        rows = len(self._titles)
        self._by_stage = Books(rows, thresholds, COARSE if rows > _MANY_STAGES else FINE)
        self._by_endpoint = Books(len(endpoints), thresholds)
        self._levels = None if profile.sweep else Levels(profile, thresholds)
        self._clock, self._flow, self._moments = Clock(), Flow(), Moments()
        self._stage_windows, self._test_windows = Windows(), Windows()
        self._strain = Strain(profile, rows)
        self._examples: dict[Ending, Example] = {}
        self._dialled_to: float | None = None

    @property
    def sent(self) -> int:
        return int(self._by_endpoint.counts[SUCCEEDED].sum()) + self.failed

    @property
    def failed(self) -> int:
        return int(self._by_endpoint.counts[FAILED].sum())

    def offer(self, span: Span) -> None:
        """Spans come in order, and before the samples that fell due in them."""
        span = self._clock.own_span(span)
        self._flow.offer(span)
        self._moments.offer(span)
        if span.stage == WARM_UP:
            span = span._replace(load=None)
        if self._levels:
            self._levels.offer(span, self._flow.usual)
        if span.load is None:
            self._stage_windows.close()
            self._test_windows.close()
        elif span.end > span.start:
            self._stage_windows.extend(span.start, span.end, span.stage)
            self._test_windows.extend(span.start, span.end, 0)
            self._strain.offer(span)
            if span.stage == len(self._loads):
                self._dialled_to = span.load[1]

    def add(self, samples: Samples, examples: Sequence[Example]) -> None:
        for example in examples:
            self._examples.setdefault(Ending(example.status, example.cause), example)
        if not len(samples):
            return
        batch = Batch.of(samples, self._by_stage.thresholds)
        due, ended = (self._clock.own_times(batch.due + after) for after in (0, batch.latency))
        self._flow.add(batch, due, ended)
        self._moments.add(batch, ended)
        if not (is_counted := samples["stage"] != WARM_UP).all():
            samples, due = samples[is_counted], due[is_counted]
            batch = Batch.of(samples, self._by_stage.thresholds)
        self._by_stage.add(samples["stage"].astype(np.intp), batch)
        self._by_endpoint.add(self._endpoint_of[samples["request"]], batch)
        if self._levels:
            self._levels.add(batch, due)

    def needs_longer(self, stage: int) -> bool:
        """Whether a step of slots that ended now would leave its throughput in doubt."""
        meter = Meter(self._profile, self._flow, going_on=True)
        return bool(meter.measure(self._by_stage, self._stage_windows.arrays()).needs_longer[stage])

    def breaks_thresholds(self, stage: int) -> bool:
        """A step in which the credentials were refused says nothing either way."""
        [step], [(_, breaches)] = self._by_stage.steps([stage]), self._by_stage.judged([stage])
        return step.valid and bool(breaches)

    def record(self, heading: Heading) -> LoadRecord:
        """Of all that has ended so far."""
        profile, meter = self._profile, Meter(self._profile, self._flow, heading.going_on)
        together = self._by_endpoint.merged([range(len(self._endpoints))])
        whole = Measured(together, meter.measure(together, self._test_windows.arrays()))
        pace = meter.measure(self._by_stage, self._stage_windows.arrays())
        stages = Measured(self._by_stage, pace)
        stages.weigh(self._strain, by_stage=True)
        if profile.sweep:
            stages.name_settings(self._loads)
            findings = stages.findings(self._loads)
        else:
            whole.weigh(self._strain, by_stage=False)
            findings = self._findings_by_level(meter)
        is_cut = profile.sweep and (heading.going_on or heading.stopped or heading.aborted)
        is_last_unsure = is_cut and len(findings) > 1 and not findings[-1].point.is_sure
        sure = findings[:-1] if is_last_unsure else findings
        reading = read_curve(sure, profile)
        chosen = reading.capacity or reading.knee
        reading = with_knee_between(reading, sure, profile)

        source, row, breaches = whole, 0, together.judged([0])[0][1]
        if profile.sweep and stages.rows:
            rows = [row for row in stages.rows if self._loads[row] == chosen]
            source, row = stages, (rows or stages.rows)[-1]
            breaches = [] if reading.capacity else list(findings[0].breaches)
        result = LoadResult(
            **asdict(source.steps[row]),
            title=heading.title,
            lane=heading.lane,
            aborted=heading.aborted,
            profile=replace(profile, timeout=heading.longest_timeout or profile.timeout),
            steps=[stages.steps[row] for row in stages.rows] if profile.sweep else [],
            knee=reading.knee,
            capacity=reading.capacity,
            breaches=breaches,
        )
        detail = Detail(
            curve=points_of(findings, reading),
            stages=stages.parts(self._titles, self._is_steady, heading.going_on),
            endpoints=endpoint_parts(self._by_endpoint, self._endpoints, whole.steps[0]),
            outcomes=outcomes_of(together.endings[0], self._examples),
            distributions=distributions_of(source.books, row),
            timeline=self._moments.timeline(heading.going_on),
            checks=source.books.judged([row])[0][0],
            within_thresholds=source.within_thresholds[row],
        )
        bottleneck = source.evidence.get(row) or self._first_evidence(stages)
        story = Circumstances(
            heading.going_on,
            heading.stopped,
            heading.ended_early,
            bottleneck,
            standstill=self._strain.longest_lag,
            silence=self._flow.longest_silence(),
            last_success=self._flow.last_success(),
            dialled_to=self._dialled_to,
        )
        return LoadRecord(
            number=heading.number,
            name=heading.name,
            notes=heading.notes,
            began=heading.began,
            going_on=heading.going_on,
            set_up=list(heading.set_up),
            result=result,
            verdict=verdict_on(result, detail, findings, reading, story),
            detail=detail,
        )

    def _findings_by_level(self, meter: Meter) -> list[Finding]:
        assert self._levels
        groups, stretches = self._levels.grouped(self._flow.usual)
        books = self._levels.books.merged([group.rows for group in groups])
        loads = [group.rounded_load(self._profile.is_open) for group in groups]
        backlogs = [group.has_backlog for group in groups]
        return Measured(books, meter.measure(books, stretches)).findings(loads, backlogs)

    def _first_evidence(self, stages: Measured) -> str | None:
        for row, evidence in stages.evidence.items():
            if self._profile.sweep:
                load = load_in_words(self._loads[row], self._profile.is_open)
                return f"at {load}, {evidence}"
            return f"in stage {row + 1}, {evidence}"
        return None
