"""A job's work, and what came of one attempt at it."""

from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, NamedTuple

from scheduler.core.attempt import Finding, Verdict
from scheduler.model.spec import JobSpec


class Hop(NamedTuple):
    """Where redirects have led a job. Run files store it as a list, in this order."""

    url: str
    method: str
    keeps_body: bool  # false once a redirect has made it a GET
    hops: int  # how many redirects led here
    left_origin: bool  # at any hop so far, after which it is sent no credential
    home_lane: str  # the lane in which the job began
    seconds_left: float  # of the timeout, which all its hops share


class Phase(NamedTuple):
    """A stretch of an attempt that Python work has named, for the timeline."""

    name: str
    start: float
    end: float


@dataclass(slots=True)
class Work:
    """What a job does: a job line in `spec`, or else one of the library's callables in `call`."""

    id: str
    spec: JobSpec | None = None
    call: Callable[[], Any] | None = None
    context: Context | None = None
    timeout: float | None = None
    repeatable: bool | None = None
    answered: int | None = None  # the serial of its last attempt to succeed, if it goes again


@dataclass(slots=True)
class Outcome(Finding):
    """What came of one attempt: the finding that the core needs, and the result for the user."""

    status: int | None = None  # of HTTP, or an exit code
    body: bytes = b""
    stderr: bytes | None = None
    headers: dict[str, str] | None = None  # with lower-case names, and no `set-cookie`
    flag: str | None = None  # what is doubtful about a model's answer
    hop: Hop | None = None  # where a redirect sends the job next
    url: str | None = None  # the address that finally answered, only after a redirect
    file: str | None = None  # where the reply was saved
    value: Any = None
    exception: BaseException | None = None


def correlation_id(run_id: str, serial: int) -> str:
    return f"{run_id[:12]}-{serial}"


def failure(kind: str, message: str, verdict: Verdict = Verdict.FAILED) -> Outcome:
    return Outcome(verdict, message=message, kind=kind)


def work_for(spec: JobSpec, id: str) -> Work:
    """For a job that has been admitted."""
    return Work(id, spec, timeout=float(spec.timeout) if spec.timeout else None)
