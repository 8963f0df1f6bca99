"""A queue with its own limits, retry policy and breaker."""

from dataclasses import dataclass
from math import inf

from scheduler.core.breaker import Breaker
from scheduler.core.jobs import JOB_MASK
from scheduler.core.limit_finder import LimitFinder
from scheduler.core.limiter import Limiter
from scheduler.core.margins import Widening
from scheduler.core.queue import RankedQueue
from scheduler.core.retry import Policy, RetryBudget
from scheduler.core.tokens import Estimator
from scheduler.core.waits import Cause, Wait

_MOST_PASSED = 200


@dataclass(slots=True)
class Refusals:
    """Those of one job."""

    count: int = 0
    overtakes: int = 0
    last_serial: int = -1
    last_refused: float = 0.0
    is_excused: bool = False  # the job that came straight after it was refused too


class Lane:
    """One lane's queue, its limiters, and what it has learned about the far side.

    `Backlog` keeps the queue and the listing up to date, and `OutcomePolicy` the record of health
    and refusals. `throttles` explains rounds and overtakes.
    """

    __slots__ = (
        "_widening",
        "breaker",
        "denials",
        "estimator",
        "finder",
        "has_bad_jobs",
        "key_from",
        "last_refusals",
        "last_sign_of_life",
        "last_success",
        "limiter",
        "limiters",
        "listed_as",
        "name",
        "number",
        "overrun",
        "overtaken",
        "parked_for",
        "parked_on",
        "place_to_try",
        "policy",
        "queue",
        "refused",
        "retry_budget",
        "throttle_rounds",
        "throttled_at",
        "throttled_since",
        "tried_further_at",
        "worked",
        "worst_rank_served",
    )

    def __init__(self, name: str, number: int, policy: Policy, epoch: float) -> None:
        self.name = name
        self.number = number
        self.policy = policy
        self.limiter = Limiter(name)
        self.limiters: tuple[Limiter, ...] = (self.limiter,)  # its own, then those it shares
        self.queue = RankedQueue()
        self.estimator = Estimator()
        self.overrun = 0.0  # the most, in dollars, by which a bill has passed its bound
        self.listed_as: int | None = None  # the rank under which it is ready to be chosen
        self.parked_on: Limiter | None = None
        self.parked_for = Cause.SLOTS  # it means nothing unless the lane is parked

        self.breaker = Breaker()
        self.retry_budget = RetryBudget()
        self.worked = False  # whether the far side has ever shown a sign of life
        self.last_sign_of_life = -inf
        self.denials = 0  # of its key or its model, since the last success
        self.key_from = 0  # the serial number of the first attempt with the present key

        self.last_success = -1  # the serial number of the latest attempt that succeeded
        self.worst_rank_served: int | None = None  # since the latest round began
        self.overtaken: set[int] = set()  # throttled jobs that others got past
        self.throttle_rounds = 0  # in a row
        self.throttled_at = -inf  # when the latest round began
        self.throttled_since: float | None = None  # the first refusal since the last success
        self.refused: set[int] = set()  # unfinished jobs that have been
        self.has_bad_jobs = False  # whether some job has been refused for what it is
        self.place_to_try = 0  # in the queue, for the next start, if the best job is one of those
        self.tried_further_at = -inf  # when that was last not the head
        self.last_refusals: Refusals | None = None  # of the job that was refused last
        self.finder = LimitFinder(epoch)
        self._widening: Widening | None = None

    def widening(self) -> Widening:
        if self._widening is None:
            self._widening = Widening()
        return self._widening

    def next_rank(self) -> int:
        """Of the job to start next: a breaker's probe, or the best unless it has stepped aside."""
        if self.breaker.opened_at is not None:
            return self.queue.at(self.breaker.probe_position(self.queue.size))
        best = self.queue.first()
        if not self.place_to_try or best & JOB_MASK not in self.refused:
            return best
        size = self.queue.size
        first = self.place_to_try if self.place_to_try < size else size // 2
        ranks = map(self.queue.at, range(first, min(first + _MOST_PASSED, size)))
        return next((rank for rank in ranks if rank & JOB_MASK not in self.refused), best)

    def wait(self, now: float) -> Wait | None:
        """What the far side's own conduct calls for: an outage, or else a limit that is found."""
        breaker, finder = self.breaker, self.finder
        if breaker.opened_at is None:
            return (
                finder.shortage(self.name, self.limiter.active, now) if finder.is_pacing else None
            )
        if now >= breaker.next_probe and not breaker.probing:
            return None
        until = inf if breaker.probing else breaker.next_probe
        return Wait(Cause.BREAKER, self.name, until, breaker.reason)
