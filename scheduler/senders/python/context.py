"""What Python work can know about its job, and tell the dispatcher."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from scheduler.core.tokens import Usage
from scheduler.model.work import Phase
from scheduler.providers import delays
from scheduler.system.clock import monotonic

_MOST_PHASES = 1000


class Retry(Exception):
    """Raise it to have the job tried again after a backoff. It spends a retry."""


class Throttled(Exception):
    """Raise it to hold the lane, for `retry_after` seconds if given. It spends no retry."""

    def __init__(self, message: str = "throttled", retry_after: float | str | None = None) -> None:
        if isinstance(message, int | float):
            message, retry_after = "throttled", message
        if isinstance(retry_after, str):  # a Retry-After header, in any of its forms
            retry_after = delays.retry_after({"retry-after": retry_after}, time.time())
        super().__init__(message, retry_after)
        self.retry_after = retry_after

    def __str__(self) -> str:
        return str(self.args[0])


class Report(Protocol):
    """The part of an attempt's `Progress` that the work fills in. A Dask worker has its own."""

    usage: Usage | None
    phases: tuple[Phase, ...]


class JobContext:
    """The job that the calling code is running for."""

    __slots__ = ("_follow_up", "_report", "attempt", "correlation_id", "id", "slot")

    def __init__(
        self,
        id: str,
        correlation_id: str,
        slot: int,
        attempt: int,
        report: Report,
        follow_up: Callable[[dict[str, Any]], None],
    ) -> None:
        self.id = id
        self.correlation_id = correlation_id
        self.slot = slot
        self.attempt = attempt
        self._report = report
        self._follow_up = follow_up

    def report_tokens(self, input: int = 0, output: int = 0) -> None:
        """Add to the tokens that this attempt has used."""
        if min(input, output) < 0:
            raise ValueError("tokens cannot be negative")
        before = self._report.usage or Usage(0, 0)
        self._report.usage = Usage(before.input + int(input), before.output + int(output))

    def submit(self, job: Mapping[str, Any]) -> None:
        """Add a follow-up job: a job line, with `input` in place of `url` for a handler."""
        self._follow_up(dict(job))


running: ContextVar[Callable[[], JobContext] | None] = ContextVar("sluiceway_job", default=None)


def current_job() -> JobContext:
    make = running.get()
    if make is None:
        raise RuntimeError("current_job() works only inside a job")
    return make()


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Mark a part of the job for the timeline. Outside a job it does nothing."""
    make, start = running.get(), monotonic()
    try:
        yield
    finally:
        if make is not None and len((report := make()._report).phases) < _MOST_PHASES:
            report.phases += (Phase(str(name)[:80], start, monotonic()),)
