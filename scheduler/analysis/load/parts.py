"""Counts and pace, put together as the steps, parts and points of a record."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from scheduler.analysis.load.books import FAILED, SENT_LATE, STOPPED, SUCCEEDED, Books, known
from scheduler.analysis.load.curve import Finding
from scheduler.analysis.load.pace import Flags, Pace
from scheduler.analysis.load.strain import Strain
from scheduler.model.arrays import Floats
from scheduler.model.load_profile import Profile
from scheduler.model.load_record import Part, Point
from scheduler.model.load_result import LoadStep
from scheduler.model.load_wording import load_in_words

REFUSED = "credentials refused"
_OUR_LIMIT = "this machine was the bottleneck"
_REMARKS = ["", "fell behind", "worked off a backlog", "too short to tell"]


class Measured:
    """The full figures of those rows of some books that have begun, or else of the first."""

    def __init__(self, books: Books, pace: Pace) -> None:
        self.books, self._pace = books, pace
        self.rows: list[int] = np.flatnonzero((pace.seconds > 0) | (books.offered > 0)).tolist()
        self.within_thresholds = known(books.within_thresholds())
        self.evidence: dict[int, str] = {}  # that this machine was the bottleneck, by row
        rows, seconds = self.rows or [0] * len(pace.seconds[:1]), pace.seconds.round(3).tolist()
        rate, throughput = _rounded(pace.rate), _rounded(pace.throughput)
        tokens = known(books.tokens_for_each() * pace.throughput, 3)
        self.steps = {
            row: replace(
                step,
                seconds=seconds[row],
                rate=rate[row],
                throughput=throughput[row],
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

    def findings(self, loads: Sequence[float], backlogs: Sequence[bool] = ()) -> list[Finding]:
        """Both are by row. `backlogs` says where a higher load had left one."""
        found, pace = [], self._pace
        for row, (_, breaches) in zip(self.rows, self.books.judged(self.rows), strict=True):
            step, is_behind = self.steps[row], bool(pace.is_behind[row])
            ended, cut_off = step.sent + step.dropped, int(self.books.counts[STOPPED, row])
            has_backlog = bool(backlogs) and backlogs[row]
            is_sure = bool(pace.is_sure[row]) and (is_behind or not has_backlog)
            found.append(
                Finding(
                    point=Point.of(step, loads[row], is_sure, self.within_thresholds[row]),
                    errors=(step.failed + step.dropped - cut_off) / max(ended - cut_off, 1),
                    is_valid=step.valid,
                    breaches=breaches,
                    shortfall=float(pace.shortfall[row]),
                    is_behind=is_behind,
                    has_backlog=has_backlog,
                    doubt=float(pace.doubt[row]),
                )
            )
        return found

    def parts(self, titles: Sequence[str], is_steady: Flags, going_on: bool) -> list[Part]:
        pace, within, parts = self._pace, self.within_thresholds, []
        is_unsure = is_steady & ~pace.is_sure & (self.books.offered > 0)
        is_unsure[self.rows[-1:]] &= not going_on
        kinds = np.select([pace.is_behind, pace.shortfall < -0.05, is_unsure], [1, 2, 3]).tolist()
        for row in self.rows:
            step = self.steps[row]
            remark = _OUR_LIMIT if step.client_bound else _REMARKS[kinds[row]]
            parts.append(Part(titles[row], step, within[row], remark if step.valid else REFUSED))
        return parts


def endpoint_parts(books: Books, names: Sequence[str], whole: LoadStep) -> list[Part]:
    """Each has its share of the whole test's rates, so that they add up to them."""
    rows, parts = np.flatnonzero(books.offered).tolist(), []
    succeeded, failed = books.counts[[SUCCEEDED, FAILED]]
    served = succeeded * whole.throughput / max(whole.succeeded, 1)
    rate, throughput = (
        _rounded((succeeded + failed) * whole.rate / max(whole.sent, 1)),
        _rounded(served),
    )
    within, tokens = known(books.within_thresholds()), known(books.tokens_for_each() * served, 3)
    for row, step in zip(rows, books.steps(rows), strict=True):
        figures = replace(
            step,
            seconds=whole.seconds,
            rate=rate[row],
            throughput=throughput[row],
            output_tokens_per_second=tokens[row],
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


def _rounded(rates: Floats) -> list[float]:
    rounded: list[float] = np.where(rates >= 0.1, rates.round(3), rates.round(6)).tolist()
    return rounded
