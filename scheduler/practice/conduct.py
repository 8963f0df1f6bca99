"""How the practice server behaves, and its own count of what it has admitted."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from scheduler.core.limits import Rate, Unit, parse_duration, parse_rate
from scheduler.model.errors import InputError
from scheduler.practice.routes import Route


@dataclass(slots=True)
class Conduct:
    """The practice server's speed, limits and faults. A limit that is None does not apply."""

    latency: tuple[float, float] = (0.05, 0.15)  # the least and the most
    first_token: float | None = None  # of a model's answer, in place of `latency`
    between_tokens: float | None = None
    rate: Rate | None = None
    tokens: Rate | None = None
    capacity: int | None = None  # workers; further requests wait
    max_open: int | None = None  # further requests are refused
    failures: float = 0.0  # the share of requests that get a 503
    advertise: bool = True
    key: str | None = None
    seed: int = 1
    routes: tuple[Route, ...] = ()

    def token_times(self, tokens: int, latency: float) -> list[float]:
        """When each is due. Unless they are set, the times are spread over the latency."""
        first = latency / 4 if self.first_token is None else self.first_token
        gap = latency * 0.75 / tokens if self.between_tokens is None else self.between_tokens
        return [first + gap * number for number in range(tokens)]

    @property
    def paces_tokens(self) -> bool:
        return self.first_token is not None or self.between_tokens is not None


@dataclass(slots=True)
class WindowEntry:
    """One charge. Its amount can be corrected once the answer is known."""

    time: float
    amount: int


class Window:
    """At most `amount` in any `period`. It shares no code with the limits that it judges."""

    def __init__(self, rate: Rate) -> None:
        self.rate = rate
        self._charges: deque[WindowEntry] = deque()

    def used(self, now: float) -> float:
        while self._charges and self._charges[0].time <= now - self.rate.period:
            self._charges.popleft()
        return sum(entry.amount for entry in self._charges)

    def wait_for(self, amount: int, now: float) -> float:
        excess, wait = self.used(now) + amount - self.rate.amount, 0.0
        for entry in self._charges:
            if excess <= 0:
                break
            excess, wait = excess - entry.amount, entry.time + self.rate.period - now
        return wait

    def charge(self, amount: int, now: float) -> WindowEntry:
        self._charges.append(WindowEntry(now, amount))
        return self._charges[-1]

    def headers(self, unit: str, anthropic: bool, now: float) -> dict[str, str]:
        remaining = max(int(self.rate.amount - self.used(now)), 0)
        reset = self._charges[-1].time + self.rate.period - now if self._charges else 0
        figures = {
            "limit": self.rate.amount,
            "remaining": remaining,
            "reset": f"{reset * 1000:.0f}ms",
        }
        if not anthropic:
            return {f"x-ratelimit-{name}-{unit}": str(value) for name, value in figures.items()}
        moment = datetime.now(UTC) + timedelta(seconds=reset)
        figures["reset"] = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return {f"anthropic-ratelimit-{unit}-{name}": str(value) for name, value in figures.items()}


def _seconds(text: str) -> float:
    return parse_duration(text) if text.strip("0ms") else 0.0


def conduct_from(given: Mapping[str, Any]) -> Conduct:
    """From the options of `practice-server`. Raises InputError."""
    conduct = Conduct(max_open=given["max_open"], key=given["key"], seed=given["seed"])
    conduct.capacity = 1 if given["one_at_a_time"] else given["capacity"]
    conduct.advertise = not given["silent"]
    try:
        ends = list(map(_seconds, given["latency"].split("-")))
        conduct.latency = (ends[0], ends[-1])
        conduct.first_token, conduct.between_tokens = (
            _seconds(text) if (text := given.get(name)) else None
            for name in ("first_token", "between_tokens")
        )
        conduct.rate = given["rate"] and parse_rate(given["rate"], Unit.REQUESTS)
        conduct.tokens = given["tokens"] and parse_rate(given["tokens"], Unit.TOKENS)
        failures = given["failures"]
        conduct.failures = float(failures.removesuffix("%")) / (100 if "%" in failures else 1)
    except ValueError as error:
        raise InputError(str(error)) from None
    return conduct
