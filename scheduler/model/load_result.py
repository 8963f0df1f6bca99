"""The part of a load test's record that scripts see."""

from typing import Any

import msgspec

from scheduler.model.load_profile import Profile

_KEPT_UP = 0.95  # of the offered rate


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


class LoadResult(LoadStep, frozen=True, kw_only=True):
    """The result of a load test. Its fields are those of `load --json` and of the run file.

    A sweep's own figures are those of its step at the capacity, or else at the knee, or else
    of its last step. For a knee between two steps, they are those of the higher.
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
        """A test that is not a sweep has a knee and a capacity only where they were found."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        if not self.profile.sweep:
            for name in ("steps", "knee", "capacity"):
                if not fields[name]:
                    del fields[name]
        elif knee := self.knee:
            # Scripts look a sweep's knee up among its steps.
            loads = (step.setting or 0 for step in self.steps)
            if (above := next((load for load in loads if load >= knee), knee)) != knee:
                fields |= {"knee": above, "knee_estimate": knee}
        return fields

    def exit_status(self) -> int:
        """With thresholds they alone decide; without, any failure counts."""
        if self.profile.has_thresholds:
            return int(bool(self.breaches or (self.aborted and not self.profile.sweep)))
        has_failures = any(step.failed or step.dropped for step in self.steps or [self])
        return int(has_failures or bool(self.aborted))

    def suggested_limit(self) -> dict[str, Any] | None:
        """The change to the settings of `lane` that the curve suggests."""
        value = self.capacity if self.profile.has_thresholds else self.knee
        if not value:
            return None
        if not self.profile.is_open:
            return {"slots": int(value)}
        if self.steps and 0 < self.throughput < _KEPT_UP * value:
            # Thresholds, or an earlier release's knee, can name a step that it fell behind.
            value = int(self.throughput) if self.throughput >= 10 else self.throughput
        rate = f"{int(value)}/s" if value % 1 == 0 else f"{max(int(value * 60), 1)}/min"
        return {"rates": [rate], "burst": max(int(value / 20), 1)}


def stored_results(stored: object) -> list[LoadResult]:
    """From a list of what `as_json` gave. Raises ValueError if it is anything else."""
    return msgspec.convert(stored, list[LoadResult])
