"""Where a load test that is under way stands."""

from typing import Literal

import msgspec

from scheduler.model.load_profile import Profile


class LoadProgress(msgspec.Struct, frozen=True, kw_only=True):
    """A load test at one moment. The counts are of the whole test, without its warm-up."""

    number: int  # in the run
    title: str
    profile: Profile
    phase: Literal["starting", "warming up", "offering", "draining"]
    paused: bool
    is_stopping: bool
    load: float  # what is offered now
    unit: Literal["/s", " slots"]  # of `load`
    throughput: float  # successes in the last second
    sent: int
    failed: int
    stage: int  # an index into `Profile.as_stages()`, or one past it for the dial
    steps_done: int
    fraction_done: float
    seconds_left: float  # of offering
