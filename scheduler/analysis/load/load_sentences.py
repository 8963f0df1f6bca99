"""The sentences of a verdict that say how much load the server takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from scheduler.analysis.load.curve import Finding, Reading
from scheduler.model.load_record import Look
from scheduler.model.load_result import LoadResult
from scheduler.model.load_wording import amount, load_in_words, rate_in_words, time_in_words

Said = Iterator[tuple[Look, str]]  # with no capital and no full stop

_FEW_ERRORS = 0.01
_NEAR = 0.1  # of a load, within which the curve joins it to another
_AT_ONCE = " (requests at once)"


@dataclass
class LoadSentences:
    """Of a test in which something succeeded. The first of them can be a headline."""

    result: LoadResult
    findings: Sequence[Finding]
    reading: Reading
    going_on: bool
    has_failed: bool  # so that the failures are the news
    is_held_back: bool  # by this machine

    def __iter__(self) -> Said:
        if self.reading.kept or self.reading.beyond:
            yield from self._of_curve()
        elif len(self.findings) == 1:
            yield from self._of_one_load(self.findings[0])
        else:
            served, p95 = rate_in_words(self.result.throughput), self.result.latency.p95
            yield "good", f"it served {served}, at p95 {time_in_words(p95)}"
        if not (self.going_on or self.has_failed):
            yield from self._of_doubts()

    @property
    def _is_open(self) -> bool:
        return self.result.profile.is_open

    def _of_one_load(self, only: Finding) -> Said:
        load = self._load(only)
        if not self._is_open:
            yield "good", f"with {load} it served {_served(only)}"
        elif only.is_behind and not self.is_held_back:
            served = rate_in_words(only.point.throughput)
            yield "bad", f"it did not keep up with {load}: it served {served}"
            if not self.has_failed:  # Otherwise those that waited longest are not in it.
                yield "bad", f"the backlog grew, and p95 reached {time_in_words(only.point.p95)}"
        elif self._surely_kept_up(only):
            yield "good", f"it kept up with {load}{_at_p95(only)}"
        else:
            yield "good", f"offered {load}, it served {_served(only)}"

    def _of_curve(self) -> Said:
        kept, beyond, within, broke, knee, ceiling = self.reading
        if within and broke:
            only = "only " * bool(self.result.breaches)
            yield "good", f"it keeps within the thresholds {only}up to {self._limit(within)}"
            yield "good", f"at {self._load(broke)}, {' and '.join(broke.breaches)}"
        if kept is None:
            lowest = f"the lowest load, {self._load(beyond[0])}: it served {_served(beyond[0])}"
            yield (
                "doubtful" if self.is_held_back else "bad",
                f"it did not keep up even with {lowest}",
            )
        elif not beyond:
            yield from self._of_no_limit(kept)
        elif knee and ceiling:
            yield from self._of_knee_between(knee, ceiling, kept, beyond[0])
            if not self._is_open or beyond[-1].point.throughput < 0.8 * ceiling:
                yield from self._of_overload(kept, beyond)
        else:
            if self.has_failed or not (broke and within is kept):
                keeps_up = self._is_open and not self.has_failed  # Slots cannot be fallen behind.
                verb = "it keeps up to" if keeps_up else "its throughput stops growing after"
                yield "good", f"{verb} {self._limit(kept, _AT_ONCE)}"
            yield from self._of_overload(kept, beyond)
        if knee and kept and knee != kept.point.load and not ceiling:
            yield "good", f"throughput levels off at the knee, {load_in_words(knee, self._is_open)}"

    def _of_knee_between(self, knee: float, ceiling: float, lower: Finding, upper: Finding) -> Said:
        about = f"about {load_in_words(knee, self._is_open)}"
        serving = "" if self._is_open else f"{_AT_ONCE}, serving {rate_in_words(ceiling)}"
        yield "good", f"its throughput stops growing at {about}{serving}"
        tried = (f"{self._load(each)}{_at_p95(each)}" for each in (lower, upper))
        yield "good", f"that knee is an estimate: it lies between {', and '.join(tried)}"

    def _of_no_limit(self, top: Finding) -> Said:
        load = self._load(top)
        if not self._is_open:
            yield "good", f"no knee was found up to {load}, where it served {_served(top)}"
            first = self.findings[0].point
            in_step = first.throughput * top.point.load / first.load
            if top.point.is_sure and top.point.throughput < 0.85 * in_step and not self.going_on:
                yield "good", "requests already slow each other there: try more slots to place it"
        elif not self._surely_kept_up(top):
            yield "good", f"offered {load}, it served {_served(top)}"
        elif any(each.is_behind for each in self.findings):
            yield "good", f"it kept up with the highest load, {load}{_at_p95(top)}"
            behind = next(each for each in self.findings if each.is_behind)
            yield "doubtful", f"for a while it fell behind, at {self._load(behind)}"
        else:
            yield "good", f"it kept up with every load, up to {load}{_at_p95(top)}"
            if not (self.going_on or self.reading.broke or self.is_held_back):
                yield "good", "offer more to find its limit"

    def _of_overload(self, kept: Finding, beyond: Sequence[Finding]) -> Said:
        rates, last = [each.point.throughput for each in beyond], beyond[-1]
        only = "only " if rates[-1] < 0.8 * kept.point.throughput else ""
        served = f"{only}{rate_in_words(rates[-1])}" if rates[-1] else "nothing"
        if not self._is_open:
            more = f"with {self._load(last)} it serves {served}{_at_p95(last)}"
            yield "good", f"more slots do not pay: {more}"
        elif len(beyond) > 2 and median(rates[-3:]) >= 0.8 * median(rates[:3]) > 0:
            yield "good", f"offered more, it serves about {rate_in_words(median(rates))}"
        elif not rates[-1] and last.point.p95:  # It did answer, but only afterwards.
            waited = time_in_words(last.point.p95)
            yield "good", f"offered {self._load(last)}, it stalls, and p95 reaches {waited}"
        else:
            yield "good", f"offered {self._load(last)}, it serves {served}"
            if min(beyond[0].point.load / 1.2, rates[0]) > 1.25 * kept.point.load:
                between = f"{amount(kept.point.load)} and {self._load(beyond[0])}"
                yield "good", f"its limit lies between {between}"
        if kept.has_backlog:
            yield "good", "a backlog from a higher load hid its latency there: ramp up to see it"

    def _of_doubts(self) -> Said:
        """Of a ramp's many points, only the one that the headline names matters."""
        kept, is_one = self.reading.kept, len(self.findings) == 1
        named = self.findings if self.result.steps or is_one else [kept] if kept else []
        unsure = [f for f in named if f.is_valid and not (f.point.is_sure or f.has_backlog)]
        if len(unsure) > 1:
            yield "doubtful", f"{len(unsure)} steps were too short to tell closely"
        elif unsure and is_one:
            what = "whether it keeps up" if self._is_open else "its throughput closely"
            yield "doubtful", f"the test was too short to tell {what}"
        elif unsure:
            yield "doubtful", f"the time at {self._load(unsure[0])} was too short to tell closely"

    def _surely_kept_up(self, finding: Finding) -> bool:
        is_clean = not self.has_failed and finding.errors <= _FEW_ERRORS
        return is_clean and finding.point.is_sure and not finding.is_behind

    def _load(self, finding: Finding) -> str:
        return load_in_words(finding.point.load, self._is_open)

    def _limit(self, finding: Finding, gloss: str = "") -> str:
        if self._is_open:
            return self._load(finding) + _at_p95(finding)
        return f"{self._load(finding)}{gloss}, serving {_served(finding)}"


def overloaded_at(
    load: float | None, findings: Sequence[Finding], beyond: Sequence[Finding]
) -> Finding | None:
    """The finding for the present load, if that is more than the server takes."""
    if not (load and findings):
        return None
    near = min(findings, key=lambda each: abs(each.point.load - load))
    is_over = near.is_behind or (near in beyond and not near.has_backlog and not near.errors)
    return near if is_over and abs(near.point.load - load) <= _NEAR * load else None


def of_present_overload(present: Finding, is_open: bool) -> Said:
    what = "it is falling behind" if is_open else "requests are queueing"
    load = load_in_words(present.point.load, is_open)
    yield "doubtful", f"at {load} {what}: it serves {_served(present)}"


def _served(finding: Finding) -> str:
    return rate_in_words(finding.point.throughput) + _at_p95(finding)


def _at_p95(finding: Finding) -> str:
    p95 = finding.point.p95
    return "" if p95 is None or finding.has_backlog else f", at p95 {time_in_words(p95)}"
