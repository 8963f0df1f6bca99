"""Grouping failures by cause."""

import re
from dataclasses import dataclass

_MOST_GROUPS = 500
_VARYING = re.compile(r"https?://\S+|'[^']*'|\b[\w-]*\d[\w.:-]*")


@dataclass(slots=True)
class FailureGroup:
    kind: str
    example: str


class FailureGroups:
    """Group 0 means no failure."""

    def __init__(self) -> None:
        self.groups = [FailureGroup("", "")]
        self._numbers: dict[tuple[str, int | None, str], int] = {}

    def number_of(self, kind: str, status: int | None, message: str) -> int:
        key = (kind, status, _VARYING.sub("#", message[:200])[:80])
        if key not in self._numbers and len(self.groups) > _MOST_GROUPS:
            key = (kind, status, "")
        if key not in self._numbers:
            self._numbers[key] = len(self.groups)
            self.groups.append(FailureGroup(kind, message))
        return self._numbers[key]
