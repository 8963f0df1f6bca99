"""Money: what attempts cost, and a cap that no start may put at risk."""

from math import inf
from typing import NamedTuple

from scheduler.core.tokens import NOT_STATED, Demand, Usage

_ROUNDING = 1e-9  # dollars


class Tariff(NamedTuple):
    per_input_token: float = 0.0
    per_output_token: float = 0.0
    per_request: float = 0.0
    per_second: float = 0.0
    longest: float = 0.0  # the deadline of an attempt

    def bound(self, demand: Demand) -> float:
        """The most that one attempt can cost. A token is never shorter than a byte."""
        stated = max(demand.tokens, 0)
        if demand.output_cap != NOT_STATED:
            tokens = self.of_tokens(Usage(max(demand.text_bytes, stated), demand.output_cap))
        elif demand.text_bytes and self.per_output_token:
            return inf
        else:
            dearest = max(self.per_input_token, self.per_output_token)
            tokens = max(demand.text_bytes, stated) * dearest
        return tokens + demand.requests * self.per_request + self.longest * self.per_second

    def of_tokens(self, usage: Usage) -> float:
        return usage.input * self.per_input_token + usage.output * self.per_output_token


class Budget:
    def __init__(self) -> None:
        self.cap: float | None = None
        self.spent = 0.0
        self.reserved = 0.0

    def has_room(self, bound: float) -> bool:
        return self.cap is None or self.spent + self.reserved + bound <= self.cap + _ROUNDING

    def settle(self, reserved: float, cost: float) -> None:
        self.reserved = max(self.reserved - reserved, 0.0)
        self.spent += cost
