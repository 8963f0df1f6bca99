"""What limits a run, with the evidence."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Point:
    """The jobs a second that were measured with so many slots, give or take `error`."""

    slots: int
    per_second: float
    error: float
    attempts: int


@dataclass(slots=True)
class Diagnosis:
    """What limited a run, in words and in figures. Its fields are those of `explain --json`."""

    limited_by: str = "unknown"
    summary: str = "Too few attempts have ended to say what limits this run."
    advice: str = "Let it run a little longer."
    effective_parallelism: float = 0.0
    mean_open: float = 0.0
    most_open: int = 0
    attempts: int = 0
    seconds: float = 0.0
    served_at_once: int | None = None
    slots_enough: int | None = None
    can_find_out: bool = False  # whether varying the slots would say more
    phase: str | None = None
    blocking_line: str | None = None
    held_back_by: dict[str, float] = field(default_factory=dict)  # seconds of the run
    time_in_phases: dict[str, float] = field(default_factory=dict)  # seconds of all attempts
    found_limits: dict[str, str] = field(default_factory=dict)  # by lane
    probed_lane: str | None = None
    probe: list[Point] = field(default_factory=list)

    def say(self, cause: str, summary: str, advice: str) -> "Diagnosis":
        self.limited_by, self.summary, self.advice = cause, summary, advice
        return self
