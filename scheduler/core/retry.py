"""A lane's policy, and when a failed attempt is tried again."""

from dataclasses import dataclass
from math import inf
from random import Random

from scheduler.core.budget import Pricing
from scheduler.core.tokens import Accounting


@dataclass(frozen=True, slots=True)
class Policy:
    """How a lane treats failures, tokens and prices: its settings, other than its limits."""

    retries: int = 2
    backoff: float = 0.5  # before the first retry; it doubles with each
    max_backoff: float = 30.0
    breaker: bool = True
    give_up_after: float = 300.0
    search_for: float = 3900.0  # as the above, while a limit is sought. An hour's takes that long.
    has_credentials: bool = False
    accounting: Accounting = "used"
    pricing: Pricing | None = None
    learned_share: float | None = None  # how much of a server's limit to use; None to learn nothing
    adaptive: bool = False
    judged_over: tuple[float, ...] = ()  # the seconds over which the server judges a minute's rate

    def delay(self, failures: int, random: Random) -> float:
        """Jitter comes after the cap, so that retries which reach the cap still spread out."""
        ceiling = min(self.backoff * 2.0 ** min(failures - 1, 30), self.max_backoff)
        return ceiling * random.uniform(0.5, 1.0)


class RetryBudget:
    """Keeps a lane's retries from piling onto a server that is failing.

    A retry costs one. Each success earns one, and time earns a few a second. With the balance
    spent, retries wait their turn.
    """

    __slots__ = ("_balance", "_updated")

    CAPACITY = 100.0
    PER_SECOND = 5.0

    def __init__(self) -> None:
        self._balance = self.CAPACITY
        self._updated = -inf

    def earn(self) -> None:
        if self._balance < self.CAPACITY:
            self._balance += 1

    def is_spent(self, now: float) -> bool:
        earned = (now - self._updated) * self.PER_SECOND
        self._balance = min(self.CAPACITY, self._balance + earned)
        self._updated = now
        return self._balance < 1

    def spend(self, now: float) -> float:
        """Pay for one retry, and return how long it must wait for that."""
        spent = self.is_spent(now)
        self._balance -= 1
        return -self._balance / self.PER_SECOND if spent else 0.0
