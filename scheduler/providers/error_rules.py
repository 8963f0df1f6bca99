"""The rules for error replies in `resources/providers.toml`, which docs/providers.md explains."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import msgspec

Means = Literal[
    "billing",
    "quota",
    "bad_key",
    "unauthorized",
    "no_model",
    "no_schema",
    "too_large",
    "failed",
    "throttled",
    "overloaded",
    "retry",
    "retry_if_safe",
]
Status = int | Literal["2xx", "4xx", "5xx"]


class ErrorReply(NamedTuple):
    """What a rule can ask about a reply."""

    status: int
    headers: Mapping[str, str]  # with lower-case names
    codes: set[str]
    message: str
    has_delay: bool
    is_graphql: bool


class ErrorRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a reply `means` if it meets every condition that is stated."""

    means: Means
    statuses: list[Status] = []
    codes: list[str] = []
    message: str = ""
    headers: dict[str, str] = {}
    has_delay: bool | None = None
    is_graphql: bool | None = None
    wait: float | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.message)
        except re.error as error:
            raise ValueError(f"its message is not a regular expression: {error}") from None

    def fits(self, reply: ErrorReply) -> bool:
        codes = (fnmatchcase(code, pattern) for pattern in self.codes for code in reply.codes)
        return (
            (not self.statuses or is_among(reply.status, self.statuses))
            and (not self.codes or any(codes))
            and re.search(self.message, reply.message) is not None
            and all(reply.headers.get(name.lower()) == text for name, text in self.headers.items())
            and self.has_delay in (None, reply.has_delay)
            and self.is_graphql in (None, reply.is_graphql)
        )


def is_among(status: int, statuses: Iterable[Status]) -> bool:
    return any(each in (status, f"{status // 100}xx") for each in statuses)
