"""A load test's result in plain words."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from scheduler.analysis.load.curve import Finding, Reading
from scheduler.analysis.load.outcomes import causes_in_words, is_own_doing
from scheduler.model.load_record import Detail, Look, Verdict
from scheduler.model.load_result import LoadResult
from scheduler.model.load_wording import (
    amount,
    load_in_words,
    rate_in_words,
    share_in_words,
    time_in_words,
)
from scheduler.model.wording import counted, duration

_LOOKS: list[Look] = ["good", "doubtful", "bad"]


class Circumstances(NamedTuple):
    """What bears on a verdict, apart from the figures."""

    going_on: bool = False
    stopped: bool = False
    ended_early: str | None = None
    bottleneck: str | None = None  # the evidence that it was this machine


def verdict_on(
    result: LoadResult,
    detail: Detail,
    findings: Sequence[Finding],
    reading: Reading,
    circumstances: Circumstances,
) -> Verdict:
    return _Writer(result, detail, findings, reading, circumstances).write()


class _Writer:
    """Says one thing after another. The first is the headline, and the worst gives the look."""

    def __init__(
        self,
        result: LoadResult,
        detail: Detail,
        findings: Sequence[Finding],
        reading: Reading,
        circumstances: Circumstances,
    ) -> None:
        self._result, self._detail, self._findings = result, detail, findings
        self._reading, self._circumstances = reading, circumstances
        self._is_open = result.profile.is_open
        self._failures = [each for each in detail.outcomes if not each.is_success]
        self._failed = sum(each.count for each in self._failures)
        self._ended = sum(each.count for each in detail.outcomes)
        self._said: list[tuple[Look, str]] = []

    def write(self) -> Verdict:
        going_on, failures_lead = self._circumstances.going_on, self._do_failures_lead()
        if not self._ended:
            self._say("No request has ended yet" if going_on else "Nothing was sent", "doubtful")
        if failures_lead:
            self._of_failures()
        if self._ended > self._failed:
            if self._reading.kept or self._reading.beyond:
                self._of_curve()
            else:
                self._of_one_load()
            self._of_tokens()
        if self._failed and not failures_lead:
            self._of_failures()
        if self._ended or not going_on:
            self._of_thresholds()
        self._of_circumstances()
        (_, headline), *rest = self._said
        if going_on and self._ended:
            headline = f"So far, {headline[0].lower()}{headline[1:]}"
        look = max((look for look, _ in self._said), key=_LOOKS.index)
        return Verdict(look, headline, [sentence for _, sentence in rest])

    def _say(self, sentence: str, look: Look = "good") -> None:
        self._said.append((look, f"{sentence[0].upper()}{sentence[1:].rstrip('.')}."))

    def _load(self, finding: Finding) -> str:
        return load_in_words(finding.point.load, self._is_open)

    def _figures(self, finding: Finding) -> str:
        return rate_in_words(finding.point.throughput) + _at_p95(finding)

    def _failures_look(self) -> Look:
        """Failures that the user allowed for, or went looking for, are no alarm."""
        allowed, reading = self._result.profile.errors_under, self._reading
        if all(map(is_own_doing, self._failures)) and not self._result.aborted:
            return "doubtful"
        if allowed is not None and self._failed <= allowed * self._ended:
            return "doubtful"
        if not (reading.kept and reading.beyond):
            return "bad"
        below = [each.point for each in self._findings if each not in reading.beyond]
        failed = sum(point.error_share * point.requests for point in below)
        is_clean = failed <= max(allowed or 0, 0.01) * sum(point.requests for point in below)
        return "doubtful" if is_clean else "bad"

    def _do_failures_lead(self) -> bool:
        is_all = self._failed == self._ended
        return bool(self._failed) and (is_all or self._failures_look() == "bad")

    def _of_failures(self) -> None:
        failed, ended, causes = self._failed, self._ended, causes_in_words(self._failures)
        if failed < ended:
            how_many = f"{failed:,} of {ended:,} requests failed ({share_in_words(failed / ended)})"
        else:
            how_many = f"all {ended:,} requests failed" if ended > 1 else "the one request failed"
        self._say(f"{how_many}: {causes}", self._failures_look())
        commonest = self._failures[0]
        if commonest.example and commonest.example.message and not commonest.title[0].isdigit():
            if not is_own_doing(commonest):
                self._say(f"The first said: {' '.join(commonest.example.message.split())[:200]}")
        elif commonest.title.startswith("429"):
            self._say("A 429 comes from a rate limit, so the server itself may take more")
        invalid = sum(not step.valid for step in self._result.steps)
        if 0 < invalid < len(self._result.steps):
            left_out = f"{counted(invalid, 'step')} {'is' if invalid == 1 else 'are'} left out"
            self._say(f"{left_out}, because the server refused the credentials", "bad")
        elif invalid or not self._result.valid:
            why = "The server refused the credentials"
            self._say(f"{why}, so these figures do not show what it can do", "bad")

    def _of_one_load(self) -> None:
        result, served = self._result, rate_in_words(self._result.throughput)
        at_p95 = f", at p95 {time_in_words(result.latency.p95)}"
        if len(self._findings) != 1:
            self._say(f"It served {served}{at_p95}")
            return
        [only] = self._findings
        if not self._is_open:
            self._say(f"With {self._load(only)} it served {served}{at_p95}")
        elif only.is_behind and not self._circumstances.bottleneck:
            self._say(f"It did not keep up with {self._load(only)}: it served {served}", "bad")
            self._say(f"The backlog grew, and p95 reached {time_in_words(result.latency.p95)}")
        elif only.is_behind or self._do_failures_lead() or not only.point.is_sure:
            self._say(f"Offered {self._load(only)}, it served {served}{at_p95}")
        else:
            self._say(f"It kept up with {self._load(only)}{at_p95}")
        if not (only.point.is_sure or self._circumstances.going_on or self._do_failures_lead()):
            what = "whether it keeps up" if self._is_open else "its throughput closely"
            self._say(f"The test was too short to tell {what}", "doubtful")

    def _of_curve(self) -> None:
        kept, beyond, within, broke, knee = self._reading
        if within and broke:
            self._say(f"It keeps within the thresholds up to {self._limit(within)}")
            self._say(f"At {self._load(broke)}, {' and '.join(broke.breaches)}")
        if kept is None:
            lowest, served = f"the lowest load, {self._load(beyond[0])}", self._figures(beyond[0])
            look: Look = "doubtful" if self._circumstances.bottleneck else "bad"
            self._say(f"It did not keep up even with {lowest}: it served {served}", look)
        elif not beyond:
            self._of_no_limit(kept)
        else:
            if self._do_failures_lead():
                self._say(f"Its throughput stops growing after {self._limit(kept)}")
            elif not (broke and within is kept):
                self._say(f"It keeps up to {self._limit(kept)}")
            self._of_overload(kept, beyond)
        if knee and kept and knee != kept.point.load:
            self._say(f"Throughput levels off at the knee, {load_in_words(knee, self._is_open)}")
        self._of_unsure_loads()

    def _limit(self, finding: Finding) -> str:
        if self._is_open:
            return self._load(finding) + _at_p95(finding)
        return f"{self._load(finding)}, serving {self._figures(finding)}"

    def _of_no_limit(self, top: Finding) -> None:
        if not self._is_open:
            self._say(
                f"No knee was found up to {self._load(top)}, where it served {self._figures(top)}"
            )
        elif self._do_failures_lead() or not top.point.is_sure:
            self._say(f"Offered {self._load(top)}, it served {self._figures(top)}")
        else:
            self._say(f"It kept up with every load, up to {self._load(top)}{_at_p95(top)}")
            if not (self._circumstances.going_on or self._reading.broke):
                self._say("Offer more to find its limit")

    def _of_overload(self, kept: Finding, beyond: Sequence[Finding]) -> None:
        rates, last = [each.point.throughput for each in beyond], beyond[-1]
        only = "only " if rates[-1] < 0.8 * kept.point.throughput else ""
        served = f"{only}{rate_in_words(rates[-1])}" if rates[-1] else "nothing"
        if not self._is_open:
            self._say(
                f"More slots do not pay: with {self._load(last)} it serves {served}{_at_p95(last)}"
            )
        elif len(beyond) > 2 and median(rates[-3:]) >= 0.8 * median(rates[:3]) > 0:
            self._say(f"Offered more, it serves about {rate_in_words(median(rates))}")
        else:
            self._say(f"Offered {self._load(last)}, it serves {served}")
        if self._is_open and beyond[0].point.load > 1.5 * kept.point.load < 1.2 * rates[0]:
            between = f"{amount(kept.point.load)} and {self._load(beyond[0])}"
            self._say(f"Its limit lies between {between}, where no load was measured")
        if kept.has_backlog:
            self._say("A backlog from a higher load hid its latency there: ramp up to see it")

    def _of_unsure_loads(self) -> None:
        if self._circumstances.going_on or self._do_failures_lead():
            return
        kept, beyond = self._reading.kept, self._reading.beyond
        deciding = self._findings if self._result.steps else [kept] if kept else beyond[:1]
        unsure = [f for f in deciding if f.is_valid and not (f.point.is_sure or f.has_backlog)]
        if len(unsure) == 1:
            self._say(
                f"The time at {self._load(unsure[0])} was too short to tell closely", "doubtful"
            )
        elif unsure:
            self._say(f"{len(unsure)} steps were too short to tell closely", "doubtful")

    def _of_tokens(self) -> None:
        result, parts = self._result, []
        if result.first_token.p95 is not None:
            parts.append(f"the first token takes {time_in_words(result.first_token.p95)} at p95")
        if result.output_tokens_per_second:
            parts.append(f"it writes {amount(result.output_tokens_per_second)} tokens a second")
        if parts:
            step = result.setting and f"at {load_in_words(result.setting, self._is_open)}, "
            self._say(f"{step or ''}{', and '.join(parts)}")

    def _of_thresholds(self) -> None:
        result, reading, checks = self._result, self._reading, self._detail.checks
        if result.breaches:
            where = " over the whole test" if reading.within else ""
            where = " from the first step" if result.steps else where
            self._say(f"Out of bounds{where}: {'; '.join(result.breaches)}", "bad")
            if not (self._do_failures_lead() or reading.within) and self._ended:
                self._said.insert(0, self._said.pop())
        elif (
            checks
            and all(each.is_met for each in checks)
            and not (reading.within and reading.broke)
        ):
            self._say(f"Every threshold is met{' over the whole test' * bool(reading.broke)}")

    def _of_circumstances(self) -> None:
        result, (going_on, stopped, ended_early, bottleneck) = self._result, self._circumstances
        steps = f"{len(result.steps)} of {len(result.profile.sweep_values)} steps"
        if bottleneck:
            self._say(f"This machine was the bottleneck: {bottleneck}", "doubtful")
            self._say("The server may take more")
        if result.aborted:
            has_answer = self._reading.kept and self._reading.beyond
            when = f" in step {steps.removesuffix(' steps')}" if result.steps else ""
            self._say(
                f"It was aborted{when}: {result.aborted}", "doubtful" if has_answer else "bad"
            )
        elif ended_early:
            self._say(f"The sweep ended after {steps}, because {ended_early}")
        elif stopped and not going_on:
            after = f" after {steps if result.steps else duration(result.seconds)}"
            self._say(f"It was stopped{after if self._ended else ''}", "doubtful")


def _at_p95(finding: Finding) -> str:
    p95 = finding.point.p95
    return "" if p95 is None or finding.has_backlog else f", at p95 {time_in_words(p95)}"
