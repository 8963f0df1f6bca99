"""A job's work, one attempt at it while it is under way, and what came of that."""

from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, NamedTuple

from scheduler.core.attempt import Finding, Verdict
from scheduler.model.spec import JobSpec


class Hop(NamedTuple):
    """Where redirects have led a job."""

    url: str
    method: str
    keeps_body: bool
    hops: int
    left_origin: bool
    home_lane: str
    seconds_left: float


class Phase(NamedTuple):
    name: str
    start: float
    end: float


@dataclass(slots=True)
class Work:
    """Either `spec` or `call` is set."""

    id: str
    spec: JobSpec | None = None
    call: Callable[[], Any] | None = None
    context: Context | None = None
    timeout: float | None = None
    repeatable: bool | None = None


@dataclass(slots=True)
class Outcome(Finding):
    kind: str = ""  # of the error
    status: int | None = None
    body: bytes = b""
    stderr: bytes | None = None
    headers: dict[str, str] | None = None
    flag: str | None = None
    hop: Hop | None = None
    url: str | None = None  # the address that finally answered, only after a redirect
    value: Any = None
    exception: BaseException | None = None


def correlation_id(run_id: str, serial: int) -> str:
    return f"{run_id[:12]}-{serial}"


def failure(kind: str, message: str, verdict: Verdict = Verdict.FAILED) -> Outcome:
    return Outcome(verdict, message=message, kind=kind)
