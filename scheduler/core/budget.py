"""Money: what attempts cost, and a cap that no start may put at risk.

What an attempt costs is known only when it ends, and by then others have started. So each start
reserves the most that it can cost, and is allowed only if the charges, the reservations and its
own bound fit under the cap together. When it ends, the reservation becomes a charge: what the
reply shows was used, plus an estimate for whatever else the server may have billed.

That needs a bound for every job. Input is bounded by the bytes of its text and what attachments and
the server add, output by the request's own cap, and time by the lane's timeout. Under a cap, a job
with no bound does not start. If a bill passes its bound all the same, the lane reserves that much
more from then on. `spending` applies these rules to an attempt.
"""

from enum import Enum, auto
from math import inf
from typing import NamedTuple

from scheduler.core.tokens import NOT_STATED, JobSize, Usage

ROUNDING = 1e-9  # dollars
_SAY_HOW_MANY = "give the job its tokens, or set max_job_tokens"


class Billing(Enum):
    """What the far side can have billed for an attempt."""

    UNSENT = auto()
    REFUSED = auto()  # turned away at the door, which is free
    REQUEST = auto()  # perhaps the request, but no work was done
    ANYTHING = auto()  # perhaps all of it
    SERVED = auto()  # surely the request, and the tokens that it used


class Charge(NamedTuple):
    """Dollars that count against the budget."""

    total: float = 0.0
    estimated: float = 0.0  # the part of it that nothing confirms

    @property
    def confirmed(self) -> float:
        rest = self.total - self.estimated
        return rest if rest > ROUNDING else 0.0

    def plus(self, other: "Charge") -> "Charge":
        return Charge(self.total + other.total, self.estimated + other.estimated)


NO_CHARGE = Charge()


class Pricing(NamedTuple):
    """A lane's prices, in dollars."""

    per_input_token: float = 0.0
    per_output_token: float = 0.0
    per_request: float = 0.0
    per_second: float = 0.0
    longest: float = 0.0  # the deadline of an attempt
    max_job_tokens: int = NOT_STATED

    def bound(self, job_size: JobSize) -> float:
        """The most that one attempt can cost. It is infinite if `why_unbounded`."""
        return self.fixed(job_size) + self.token_bound(job_size)

    def fixed(self, job_size: JobSize) -> float:
        """The part of the bound that does not depend on tokens."""
        return job_size.requests * self.per_request + self.longest * self.per_second

    def token_bound(self, job_size: JobSize) -> float:
        if self.why_unbounded(job_size):
            return inf
        stated = max(self._stated(job_size), 0)
        dearest = max(self.per_input_token, self.per_output_token)
        # A token is never shorter than a byte.
        in_body = job_size.text_bytes + max(job_size.hidden_input, 0)
        if job_size.output_cap == NOT_STATED:
            output = max(stated, self.max_job_tokens) if job_size.text_bytes else stated
            return in_body * self.per_input_token + output * dearest
        return self.of_tokens(Usage(max(in_body, stated), job_size.output_cap))

    def why_unbounded(self, job_size: JobSize) -> str | None:
        """Why the cost has no bound, and how to give it one. None if it has one."""
        is_stated = self._stated(job_size) != NOT_STATED
        if not job_size.text_bytes:
            if not is_stated and (self.per_input_token or self.per_output_token):
                return f"nothing says how many tokens this job can use: {_SAY_HOW_MANY}"
        elif self.per_output_token and job_size.output_cap == self.max_job_tokens == NOT_STATED:
            return "a budget needs an output cap: add max_tokens to the body, or set max_job_tokens"
        elif self.per_input_token and job_size.hidden_input == NOT_STATED and not is_stated:
            outside = "a file, a search or a stored conversation"
            return f"this request brings in tokens from {outside}: {_SAY_HOW_MANY}"
        return None

    def of_tokens(self, usage: Usage) -> float:
        input_tokens = usage.input + usage.surcharge
        return input_tokens * self.per_input_token + usage.output * self.per_output_token

    def _stated(self, job_size: JobSize) -> int:
        return self.max_job_tokens if job_size.tokens == NOT_STATED else job_size.tokens


class Budget:
    """What a run has been charged, what its attempts in flight may add, and the cap on the sum."""

    def __init__(self) -> None:
        self.cap: float | None = None
        self.charged = NO_CHARGE
        self.reserved = 0.0

    def has_room(self, bound: float) -> bool:
        return self.cap is None or self.charged.total + self.reserved + bound <= self.cap + ROUNDING

    def settle(self, reserved: float, charge: Charge) -> None:
        """Give back a reservation, and add the charge that takes its place."""
        self.reserved = max(self.reserved - reserved, 0.0)
        self.charged = self.charged.plus(charge)
