"""The set-up of a load test."""

from dataclasses import dataclass, field
from typing import Any

from scheduler.model.inputs import ReadOptions
from scheduler.model.load_profile import Profile

LONGEST_NAME = 200
LONGEST_NOTES = 10_000


@dataclass(slots=True)
class LoadTest:
    """What to send, and how much of it. Its settings are its own, and leave the run's as they are.

    With no `target`, the recipe of `options` is the one request.
    """

    target: str  # a URL, or a file of jobs or of rows for the recipe
    profile: Profile
    options: ReadOptions = field(default_factory=ReadOptions)
    settings: dict[str, Any] = field(default_factory=dict)  # as `SavedRecipe.settings`
    name: str = ""
    notes: str = ""
