"""What can be told of a collection's scripts without running them."""

import re
from collections.abc import Iterable

from scheduler.formats.postman.schema import Event, Script

_SETS = re.compile(
    r"(?:\.(?:environment|collectionVariables|globals|variables)\s*+\.set"
    r"|\.set(?:Environment|Global)Variable)\s*+\(\s*+[\"'`]([^\"'`\n]{1,200})[\"'`]"
)
_STEERS = re.compile(r"\.(?:setNextRequest|skipRequest)\b")


class Scripts:
    """Who has scripts, and what those seem to do. Owners are named by their titles."""

    def __init__(self, events: Iterable[tuple[str, Event]]) -> None:
        self.before: list[str] = []
        self.after: list[str] = []
        self.steering: list[str] = []  # those that choose which request is sent
        self.setters: dict[str, str] = {}  # for each variable, the first owner that sets it
        for owner, event in events:
            if code := _code_of(event):
                (self.before if event.listen == "prerequest" else self.after).append(owner)
                if _STEERS.search(code):
                    self.steering.append(owner)
                for name in _SETS.findall(code):
                    self.setters.setdefault(name, owner)


def _code_of(event: Event) -> str:
    """Postman saves an empty script for each tab that was opened."""
    code = event.script.exec if isinstance(event.script, Script) else event.script
    lines = code.split("\n") if isinstance(code, str) else filter(None, code or ())
    return "\n".join(line for line in lines if not line.lstrip().startswith("//")).strip()
