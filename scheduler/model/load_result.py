"""What a load test has found: its progress, its result, and how a sweep is read.

A sweep is read in two ways. Its *knee* is the load past which throughput stops growing in step, and
needs no thresholds. Its *capacity* is the highest load before the first that broke the user's
thresholds. Both pass over steps in which the server refused the credentials, since refusing is much
quicker than working.
"""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from scheduler.model.load_profile import Profile
from scheduler.model.wording import duration

_NEARLY_THE_BEST = 0.92  # of the highest throughput in a sweep


class LatencySummary(msgspec.Struct, frozen=True):
    """Seconds. Every figure is None when no request was measured."""

    mean: float | None = None
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    max: float | None = None


class LoadStep(msgspec.Struct, frozen=True, kw_only=True):
    """The figures of a plain test, or of one step of a sweep. The warm-up is not in them."""

    sent: int
    succeeded: int
    failed: int
    dropped: int  # fell due, but never got a slot
    rate: float  # sent, per second
    throughput: float  # succeeded, per second
    seconds: float
    latency: LatencySummary  # of successes, from when each was due
    service: LatencySummary  # of successes, from when each was sent
    failure_latency: LatencySummary
    statuses: dict[str, int]  # by status code, or by a word such as "timeout"
    client_bound: bool  # this machine could not keep up
    valid: bool  # False if the server refused the credentials, so that it did no real work
    setting: float | None = None  # the slots or the rate, in a sweep
    first_token: LatencySummary = LatencySummary()  # of successes, from when each was sent
    between_tokens: LatencySummary = LatencySummary()  # over the mean of each reply
    output_tokens_per_second: float | None = None  # of all requests together

    @property
    def error_share(self) -> float:
        offered = self.sent + self.dropped
        return (self.failed + self.dropped) / offered if offered else 1.0

    def broken_thresholds(self, profile: Profile) -> list[str]:
        found, p95, errors = [], self.latency.p95, self.error_share
        if profile.p95_under is not None and (p95 is None or p95 > profile.p95_under):
            found.append(f"p95 is {p95 or float('inf'):.3g} s, not under {profile.p95_under:g} s")
        if profile.errors_under is not None and errors > profile.errors_under:
            found.append(f"errors are {errors:.1%}, not under {profile.errors_under:.1%}")
        return found


class LoadResult(LoadStep, frozen=True, kw_only=True):
    """The result of a load test. Its fields are those of `load --json` and of the run file.

    A sweep's own figures are those of its step at the capacity, or else at the knee, or else
    of its last step.
    """

    title: str
    lane: str  # of the first request
    aborted: str | None  # the reason
    profile: Profile  # its timeout is the longest that any request had
    steps: list[LoadStep] = []  # empty unless it is a sweep
    knee: float | None = None
    capacity: float | None = None
    breaches: list[str]

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        if not self.steps:
            del fields["steps"], fields["knee"], fields["capacity"]
        return fields

    def verdict(self) -> str:
        """The result in a few sentences."""
        sentences = self._about_sweep() if self.steps else self._about_plain_test()
        sentences += [f"Out of bounds: {breach}." for breach in self.breaches]
        if self.aborted:
            sentences.append(f"It was aborted: {self.aborted}.")
        if self.client_bound:
            sentences.append("This machine was the bottleneck, so the server may take more.")
        return " ".join(sentences)

    def exit_status(self) -> int:
        """With thresholds they alone decide; without, any failure counts."""
        if self.profile.has_thresholds:
            return int(bool(self.breaches or (self.aborted and not self.profile.sweep)))
        return int(bool(self.failed or self.dropped or self.aborted))

    def suggested_limit(self) -> dict[str, Any] | None:
        """The change to the settings of `lane` that a sweep suggests."""
        value = self.capacity if self.profile.has_thresholds else self.knee
        if not value:
            return None
        if self.profile.sweep == "slots":
            return {"slots": int(value)}
        rate = f"{int(value)}/s" if value % 1 == 0 else f"{max(int(value * 60), 1)}/min"
        return {"rates": [rate], "burst": max(int(value / 20), 1)}

    def _about_sweep(self) -> list[str]:
        unit = "/s" if self.profile.sweep == "rate" else " slots"
        sentences = [
            f"The knee is at {self.knee:g}{unit}." if self.knee else "No knee within these steps."
        ]
        if self.capacity:
            sentences.append(f"The most it takes within the bounds is {self.capacity:g}{unit}.")
        if invalid := sum(not step.valid for step in self.steps):
            sentences.append(f"{invalid} steps are invalid: the server refused the credentials.")
        return sentences

    def _about_plain_test(self) -> list[str]:
        sentences = [
            f"{self.sent:,} sent at {self.rate:,.1f}/s: {self.succeeded:,} succeeded, "
            f"{self.failed:,} failed, {self.dropped:,} dropped."
        ]
        if self.succeeded:
            latency = self.latency
            p50, p95, p99 = (duration(s or 0) for s in (latency.p50, latency.p95, latency.p99))
            sentences.append(f"p50 {p50}, p95 {p95}, p99 {p99}.")
        return sentences


class LoadProgress(msgspec.Struct, frozen=True, kw_only=True):
    """A load test that is under way, at one moment. The counts are of its current step."""

    number: int = 0  # that it will have in the run
    title: str
    notice: str | None  # names the settings that do not apply, if there are any
    profile: Profile
    phase: Literal["warming up", "offering", "draining"]
    paused: bool
    load: float  # what is offered now
    unit: Literal["/s", " slots"]  # of `load`
    sent: int
    failed: int
    steps_done: int
    fraction_done: float


def stored_results(stored: object) -> list[LoadResult]:
    """From a list of what `as_json` gave. Raises ValueError if it is anything else."""
    return msgspec.convert(stored, list[LoadResult])


def find_knee(steps: Sequence[LoadStep]) -> float | None:
    """The first setting that gives nearly the best throughput, if more load then stops paying."""
    valid = [step for step in steps if step.valid and step.throughput]
    if len(valid) < 2:
        return None
    best = max(step.throughput for step in valid)
    bend = next(step for step in valid if step.throughput >= _NEARLY_THE_BEST * best)
    last = valid[-1]
    if bend is last:
        return None
    assert bend.setting and last.setting
    more_throughput = last.throughput / bend.throughput - 1
    more_load = last.setting / bend.setting - 1
    still_scales = more_throughput >= max(0.1, more_load / 2) * 0.9
    return None if still_scales else bend.setting


def find_capacity(steps: Sequence[LoadStep], profile: Profile) -> float | None:
    """The highest setting before the first that broke a threshold. None without thresholds."""
    if not profile.has_thresholds:
        return None
    most = None
    for step in steps:
        if step.valid:
            if step.broken_thresholds(profile):
                break
            most = step.setting
    return most
