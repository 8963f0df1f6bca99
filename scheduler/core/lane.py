"""A queue with its own limits, retry policy and breaker."""

from math import inf

from scheduler.core.breaker import Breaker
from scheduler.core.limiter import Limiter
from scheduler.core.queue import RankedQueue
from scheduler.core.retry import Policy, RetryBudget
from scheduler.core.tokens import Estimator
from scheduler.core.waits import Cause, Wait


class Lane:
    __slots__ = (
        "breaker",
        "estimator",
        "last_success",
        "limiter",
        "limiters",
        "listed_as",
        "name",
        "number",
        "overrun",
        "overtaken",
        "parked_on",
        "passed_rank",
        "policy",
        "queue",
        "refusals",
        "retry_budget",
        "sign_of_life",
        "throttle_rounds",
        "throttled_at",
        "throttled_since",
        "wants_leader",
        "worked",
    )

    def __init__(self, name: str, number: int, policy: Policy) -> None:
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

        self.breaker = Breaker()
        self.retry_budget = RetryBudget()
        self.worked = False
        self.sign_of_life = -inf
        self.refusals = 0

        self.last_success = -1  # the serial number of the latest attempt that succeeded
        self.passed_rank: int | None = None  # the lowest-ranked success since the last throttle
        self.overtaken: set[int] = set()  # throttled jobs that others got past
        self.throttle_rounds = 0
        self.throttled_at = -inf
        self.throttled_since: float | None = None
        self.wants_leader = False

    def next_rank(self) -> int:
        if self.breaker.opened_at is None:
            return self.queue.first()
        return self.queue.at(self.breaker.probe_position(self.queue.size))

    def breaker_wait(self, now: float) -> Wait | None:
        breaker = self.breaker
        if breaker.opened_at is None or (now >= breaker.next_probe and not breaker.probing):
            return None
        until = inf if breaker.probing else breaker.next_probe
        return Wait(Cause.BREAKER, self.name, until, breaker.reason)
