"""Counts and pace, put together as the steps, parts and points of a record."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from scheduler.analysis.load.books import SENT_LATE, Books, known
from scheduler.analysis.load.curve import Finding
from scheduler.analysis.load.pace import Pace
from scheduler.analysis.load.strain import Strain
from scheduler.model.load_profile import Profile
from scheduler.model.load_record import Part, Point
from scheduler.model.load_result import LoadStep
from scheduler.model.load_wording import load_in_words

REFUSED = "credentials refused"


class Measured:
    """The full figures of those rows of some books that have begun, and of the first."""

    def __init__(self, books: Books, pace: Pace) -> None:
        self.books, self._pace = books, pace
        self.rows: list[int] = np.flatnonzero((pace.seconds > 0) | (books.offered > 0)).tolist()
        self.within_thresholds = known(books.within_thresholds())
        self.evidence: dict[int, str] = {}  # that this machine was the bottleneck, by row
        rows = self.rows or [0] * len(pace.seconds[:1])
        self._breaches = dict(zip(rows, (why for _, why in books.judged(rows)), strict=True))
        figures = np.array([pace.seconds, pace.rate, pace.throughput]).round(6).T.tolist()
        tokens = known(books.tokens_for_each() * pace.throughput, 3)
        self.steps = {
            row: replace(
                step,
                seconds=round(figures[row][0], 3),
                rate=_rounded(figures[row][1]),
                throughput=_rounded(figures[row][2]),
                output_tokens_per_second=tokens[row],
            )
            for row, step in zip(rows, books.steps(rows), strict=True)
        }

    def weigh(self, strain: Strain, by_stage: bool) -> None:
        late = self.books.counts[SENT_LATE].tolist()
        for row in self.rows:
            if evidence := strain.evidence(row if by_stage else None, self.steps[row], late[row]):
                self.evidence[row] = evidence
                self.steps[row] = replace(self.steps[row], client_bound=True)

    def name_settings(self, loads: Sequence[float]) -> None:
        self.steps = {row: replace(step, setting=loads[row]) for row, step in self.steps.items()}

    def finding(self, row: int, load: float, has_backlog: bool = False) -> Finding:
        step, pace = self.steps[row], self._pace
        is_behind = bool(pace.is_behind[row])
        is_sure = bool(pace.is_sure[row]) and (is_behind or not has_backlog)
        return Finding(
            point_of(step, load, is_sure),
            step.valid,
            self._breaches[row],
            float(pace.shortfall[row]),
            is_behind,
            has_backlog,
        )

    def part(self, row: int, title: str, is_steady: bool) -> Part:
        step, pace, remark = self.steps[row], self._pace, ""
        if not step.valid:
            remark = REFUSED
        elif step.client_bound:
            remark = "this machine was the bottleneck"
        elif pace.is_behind[row]:
            remark = "fell behind"
        elif pace.shortfall[row] < -0.05:
            remark = "worked off a backlog"
        elif is_steady and step.sent and not pace.is_sure[row]:
            remark = "too short to tell"
        return Part(title, step, self.within_thresholds[row], remark)


def point_of(step: LoadStep, load: float, is_sure: bool) -> Point:
    return Point(
        load=load,
        throughput=step.throughput,
        p50=step.latency.p50,
        p95=step.latency.p95,
        error_share=step.error_share,
        requests=step.sent + step.dropped,
        first_token_p95=step.first_token.p95,
        output_tokens_per_second=step.output_tokens_per_second,
        is_sure=is_sure and step.valid,
    )


def endpoint_parts(books: Books, names: Sequence[str], whole: LoadStep) -> list[Part]:
    """Each has its share of the whole test's rates, so that they add up to them."""
    rows = np.flatnonzero(books.offered).tolist()
    within, tokens = known(books.within_thresholds()), known(books.tokens_for_each())
    parts = []
    for row, step in zip(rows, books.steps(rows), strict=True):
        throughput, each = whole.throughput * step.succeeded / max(whole.succeeded, 1), tokens[row]
        figures = replace(
            step,
            seconds=whole.seconds,
            rate=_rounded(whole.rate * step.sent / max(whole.sent, 1)),
            throughput=_rounded(throughput),
            output_tokens_per_second=each and round(each * throughput, 3),
        )
        parts.append(Part(names[row], figures, within[row], "" if step.valid else REFUSED))
    return parts


def stage_titles(profile: Profile) -> list[str]:
    """The last is for the time in which the dial has taken over."""
    verbs = {"hold": "Hold", "ramp": "Ramp to", "spike": "Spike to"}
    titles = []
    for number, stage in enumerate(profile.as_stages(), 1):
        load = load_in_words(stage.load, profile.is_open)
        titles.append(load if profile.sweep else f"{number}. {verbs[stage.curve]} {load}")
    return [*titles, "By the dial"]


def _rounded(rate: float) -> float:
    return round(rate, 3) if rate >= 0.1 else round(rate, 6)
