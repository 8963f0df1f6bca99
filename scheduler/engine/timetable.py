"""What the clock on the wall changes: schedules, temporary limits, and pauses that end.

All of these are kept as times since the epoch, since a restart or a sleep leaves no other time
meaningful. A timer alone cannot keep them: it runs on the monotonic clock, which may stand still
in sleep and knows nothing of the wall clock being set. So the timer never waits long, and the
engine also calls `catch_up` before every start. Between changes, that only compares two numbers.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextvars import Context
from math import inf
from typing import Any

from scheduler.config.overrides import PAUSED, InForce, Override, Temporaries
from scheduler.core import steering
from scheduler.core.limiter import Limiter
from scheduler.core.scheduler import Scheduler
from scheduler.engine.clock import Clock
from scheduler.model.local_time import time_in_words
from scheduler.model.settings import EVERY_LANE, Rules, ScheduleEntry, Settings, Temporary
from scheduler.model.wording import counted

_LOOK_EVERY = 2.0


class Timetable:
    """The limits and pauses that are in force now, and why. Lane None is the whole run.

    `on_change` is to put the limits in force in the core, and `tell` takes the text of an event.
    """

    def __init__(
        self,
        core: Scheduler,
        clock: Clock,
        on_change: Callable[[], None],
        tell: Callable[[str], None],
    ) -> None:
        self.in_force = InForce(Settings(), {}, clock.wall_now())
        self.pause_ends: dict[str | None, float] = {}  # of the operator's timed pauses
        self._loop = asyncio.get_running_loop()
        self._core, self._clock = core, clock
        self._on_change, self._tell = on_change, tell
        self._due = inf
        self._timer: asyncio.Handle | None = None
        self._is_stopped = False

    def limits_of(self, lane: str | None) -> Rules:
        """The level's table of settings, with the limits that are in force."""
        return self.in_force.level(lane).rules

    def overrides(self, lane: str | None) -> dict[str, Override]:
        """By field, for the limits in force that are not the stated ones."""
        return dict(self.in_force.level(lane).overrides)

    def pause_of(self, lane: str | None) -> Override | None:
        """When the level's own pause ends. None if it has none, or only the operator can end it."""
        scheduled, limiter = self.in_force.level(lane).paused_until, self._limiter(lane)
        if limiter is not None and limiter.paused_by_operator:
            if (until := self.pause_ends.get(lane)) is None:
                return None
            if scheduled is None or scheduled <= until:
                return Override("operator", until)
        return None if scheduled is None else Override("schedule", scheduled)

    def next_start(self) -> tuple[float, ScheduleEntry] | None:
        """The entry of the schedule that begins next, and when."""
        return self.in_force.next_start()

    def in_words(self, moment: float) -> str:
        return time_in_words(moment, self._clock.wall_now())

    def describe_pause(self, lane: str | None, pause: Override) -> str:
        cause = "The schedule pauses" if pause.by == "schedule" else "A timed pause stops"
        return f"{cause} {subject(lane)} until {self.in_words(pause.until)}"

    def describe_limit(self, lane: str | None, field: str) -> str:
        """Of a field that is overridden."""
        rules, overrides, _ = self.in_force.level(lane)
        by, until = overrides[field]
        cause = "The schedule" if by == "schedule" else "A temporary limit"
        limit = _limit_in_words(field, getattr(rules, field))
        return f"{cause} keeps {subject(lane)} at {limit} until {self.in_words(until)}"

    def use(self, settings: Settings, temporaries: Temporaries | None = None) -> None:
        """For the engine, which then puts them in force."""
        kept = self.in_force.temporaries if temporaries is None else temporaries
        self.in_force = InForce(settings, kept, self._clock.wall_now())
        self._set_timer()

    def set_paused(self, lane: str | None, paused: bool, until: float | None = None) -> None:
        """The operator's pause, in place of any earlier one. A scheduled one is apart from it."""
        core = self._core
        steering.set_paused(
            core, None if lane is None else core.lane(lane, self._clock.now()), paused
        )
        self.pause_ends.pop(lane, None)
        if paused and until is not None:
            self.pause_ends[lane] = until
        self._set_timer()

    def waive_pause(self, lane: str | None) -> None:
        """Work on through the present stretch of a scheduled pause."""
        in_force = self.in_force
        if (until := in_force.level(lane).paused_until) is not None:
            waiver = Temporary(lane, PAUSED, False, until, hides=True)
            self.use(in_force.settings, {**in_force.temporaries, (lane, PAUSED): waiver})
            self._on_change()

    def stop(self) -> None:
        """Let time change nothing, for good or until `restore`."""
        self._is_stopped = True
        self._set_timer()

    def restore(self, temporaries: list[Temporary], pause_ends: Mapping[str | None, float]) -> None:
        """As a run was left. What has run out since then is dropped without a word."""
        self._is_stopped = False
        for lane, until in pause_ends.items():
            self.set_paused(lane, until > self._clock.wall_now(), until)
        self.use(self.in_force.settings, {(each.lane, each.field): each for each in temporaries})
        if temporaries or self.in_force.named:
            self._on_change()

    def catch_up(self) -> None:
        """Make the changes that have fallen due."""
        if self._due == inf:
            return
        before, now = self.in_force, self._clock.wall_now()
        if before.since <= now < self._due:
            return
        self._clock.follow_wall_clock()
        ended = [lane for lane, until in self.pause_ends.items() if until <= now]
        for lane in ended:
            self.set_paused(lane, False)
        news = [f"The pause of {subject(lane)} has ended" for lane in ended]
        if not before.since <= now < before.until:
            self.use(before.settings)
            news += self._news(before, self.in_force)
            self._on_change()
        for text in news:
            self._tell(text)

    def _limiter(self, lane: str | None) -> Limiter | None:
        if lane is None:
            return self._core.limiter
        found = self._core.lane_named.get(lane)
        return found.limiter if found else None

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        ends = [self.in_force.until, *self.pause_ends.values()]
        self._timer, self._due = None, inf if self._is_stopped else min(ends)
        if self._due < inf:
            delay = min(self._due - self._clock.wall_now(), _LOOK_EVERY)
            self._timer = self._loop.call_later(max(delay, 0.001), self._look, context=Context())

    def _look(self) -> None:
        try:
            self.catch_up()
        finally:
            self._set_timer()

    def _news(self, before: InForce, after: InForce) -> Iterator[str]:
        for lane in before.named | after.named:
            old, new, who = before.level(lane), after.level(lane), subject(lane)
            if new.paused_until is not None and old.paused_until is None:
                yield f"Schedule: {who} paused until {self.in_words(new.paused_until)}"
            elif old.paused_until is not None and new.paused_until is None:
                yield f"Schedule: the pause of {who} has ended"
            changed: dict[tuple[bool, float | None], list[str]] = {}
            for field in old.overrides | new.overrides:
                was, now = old.overrides.get(field), new.overrides.get(field)
                value = getattr(new.rules, field)
                if value != getattr(old.rules, field) or (was and was.by) != (now and now.by):
                    key = (was is not None and was.by == "operator", now.until if now else None)
                    changed.setdefault(key, []).append(_limit_in_words(field, value))
            for (was_temporary, until), limits in changed.items():
                start = "The temporary limit has ended" if was_temporary else "Schedule"
                at = f"at {', '.join(limits)}"
                if until is None:
                    yield f"{start}: {who} back {at}"
                else:
                    yield f"{start}: {who} {at} until {self.in_words(until)}"


def subject(lane: str | None) -> str:
    return "every lane" if lane == EVERY_LANE else lane or "the run"


def _limit_in_words(field: str, value: Any) -> str:
    noun = field.replace("_", " ")
    if not value:
        return {"rates": "any rate", "burst": "any burst"}.get(field, f"any number of {noun}")
    if isinstance(value, list):
        texts = " and ".join(value)
        return texts if field == "rates" else f"{texts} in {noun}"
    return f"a burst of {value}" if field == "burst" else counted(value, "slot")
