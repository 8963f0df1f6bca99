"""One try at a job, and what came of it."""

from dataclasses import dataclass
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from scheduler.core.advertised_limit import Advertised, Mark
from scheduler.core.budget import Billing, Charge, Pricing
from scheduler.core.lane import Lane
from scheduler.core.limiter import Limiter
from scheduler.core.limits import Cost, Unit
from scheduler.core.margins import Margin
from scheduler.core.states import State
from scheduler.core.tokens import Usage

NO_MODEL = "no_model"  # the kind of a failure that every job for the same model will share
NOT_SAVED = "not_saved"  # likewise, of a reply that the disk did not take


class Verdict(Enum):
    """How an attempt went, as far as that can be told from the attempt alone."""

    SUCCEEDED = auto()
    FAILED = auto()  # trying again cannot help
    RETRY = auto()  # it surely had no effect
    RETRY_IF_SAFE = auto()  # it failed, perhaps after having an effect
    CUT_OFF = auto()  # nobody knows whether it had an effect
    THROTTLED = auto()
    UNAUTHORIZED = auto()
    BLOCKED = auto()  # nothing will work until a person acts: no credit, a bad key
    REDIRECTED = auto()
    CANCELLED = auto()
    WITHDRAWN = auto()  # stopped before anything was sent
    ABORTED = auto()  # stopped in flight, because the program is closing


class Health(Enum):
    """What an attempt shows about the far side."""

    NO_EVIDENCE = auto()
    ALIVE = auto()
    ERRORING = auto()  # a 500: the server or just this job
    DOWN = auto()  # a gateway error, a timeout, a reset
    UNREACHABLE = auto()


@dataclass(slots=True)
class Finding:
    """The part of an attempt's outcome that scheduling depends on."""

    verdict: Verdict
    health: Health = Health.NO_EVIDENCE
    message: str = ""
    retry_after: float | None = None
    usage: Usage | None = None
    advertised: list[Advertised] | None = None  # None when there was no reply
    spends_retry: bool = True  # false if it was not sent, through no fault of the job or the host
    billing: Billing = Billing.SERVED
    kind: str = ""  # of the error


class Decision(NamedTuple):
    """What is to become of a job after an attempt. The note is for the user."""

    state: State
    until: float = 0.0  # the end of the backoff
    note: str = ""


@dataclass(slots=True, eq=False)
class Attempt:
    """One try at a job, from its start until its slot is released.

    It holds what it was charged and by which limiters, so that the same is given back even if the
    settings change meanwhile.
    """

    serial: int  # counts the starts of the whole run
    job: int
    lane: Lane
    limiters: tuple[Limiter, ...]
    cost: Cost
    slot: int
    started: float
    repeatable: bool = False
    left: float = 0.0  # its start, or its sending if that was noticeably later
    deadline: float = inf
    arrives_by: float = -inf  # once it has been sent
    margin: float = 0.0  # by which that follows its sending
    period: float = 0.0  # of the window that its margin is for, if it is ours to widen
    head_start: float = 0.0  # by which it ages earlier than its first byte or `arrives_by`
    first_byte: float | None = None
    arrived: float | None = None  # when its charge began to age
    marks: dict[Unit, Mark] | None = None
    pricing: Pricing | None = None  # as it was at the start
    reserved: float = 0.0  # dollars
    charge: Charge | None = None  # once its outcome is known
    is_probe: bool = False  # of an open breaker
    went_alone: bool = False  # as the first start after a refusal

    def allow(self, margin: Margin | float, now: float) -> None:
        """Give it time to arrive. A margin in plain seconds is the user's, and is never widened."""
        if isinstance(margin, Margin):
            period = min(limiter.shortest_period for limiter in self.limiters)
            self.period = period if period < inf else 0.0
            margin = margin.seconds(self.period or 1.0)
            if self.period:
                widening = self.lane.widening()
                margin = max(margin, widening.seconds(period, now))
                self.head_start = widening.head_start()
        self.margin, self.arrives_by = margin, now + margin + self.head_start
