"""The single values that a run file keeps beside its tables, each with its name and type.

Read one with `RunFile.meta` and write it with `Writer.set_meta`. A file that lacks a key gives
its default, and older versions pass over keys that they do not know, so a new key needs no new
format. The names are stored, and must not change.
"""

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import msgspec

from scheduler.core.budget import NO_CHARGE, Charge
from scheduler.core.found_limit import FoundLimit
from scheduler.model.settings import Temporary
from scheduler.model.tallies import Tallies

T = TypeVar("T")


@dataclass(frozen=True)
class Key(Generic[T]):
    """One row of the `meta` table. Bytes are stored as they are, and anything else as JSON."""

    name: str
    shape: object  # T, as msgspec needs it at run time
    default: T

    def encode(self, value: T) -> str | bytes:
        return value if isinstance(value, bytes) else json.dumps(msgspec.to_builtins(value))

    def decode(self, stored: object) -> T:
        """None gives a fresh copy of the default. Raises ValueError for the wrong shape."""
        if stored is None:
            stored = self.encode(self.default)
        value = json.loads(stored) if isinstance(stored, str) else stored
        return cast(T, msgspec.convert(value, self.shape))


class SavedExport(msgspec.Struct, frozen=True):
    """Where the run's results were asked for, so that `resume` writes them there again."""

    out: str
    out_format: str = ""
    picks: list[str] = []


class SavedTrial(msgspec.Struct, frozen=True):
    """A trial that awaits the go-ahead, and the jobs that it has let in."""

    size: int
    jobs: list[int]


class Summary(msgspec.Struct, frozen=True):
    """Counts for a list of runs, which cannot afford to scan each. A crash leaves them behind."""

    total: int = 0
    left: int = 0  # waiting, in flight or unknown
    failed: int = 0


# What the run is.
RUN_ID = Key[str]("run_id", str, "")
TITLE = Key[str]("title", str, "")
CREATED = Key[float]("created", float, 0.0)
FINGERPRINT = Key[str | None]("fingerprint", str | None, None)  # of the first input
SKIPPED_ROWS = Key[int]("skipped_rows", int, 0)
SETTINGS = Key[dict[str, Any]]("settings", dict[str, Any], {})  # as in a settings file
PINS = Key[dict[str, str]]("pins", dict[str, str], {})  # the origin of each owner's credentials
EXPORT = Key[SavedExport | None]("export", SavedExport | None, None)
PICKS = Key[list[str]]("picks", list[str], [])  # the last given, even for standard output

# How it was left.
OWES_EXPORT = Key[bool]("owes_export", bool, False)  # until its owner has closed the run
SCRIPT_IS_UNFINISHED = Key[bool]("script_is_unfinished", bool, False)
PAUSED = Key[bool]("paused", bool, False)
PAUSED_LANES = Key[list[str]]("paused_lanes", list[str], [])
# When the timed ones among those pauses end. None stands for the run.
PAUSE_ENDS = Key[list[tuple[str | None, float]]]("pause_ends", list[tuple[str | None, float]], [])
TEMPORARIES = Key[list[Temporary]]("temporaries", list[Temporary], [])
MOVED = Key[bytes]("moved", bytes, b"")  # a signed byte for each job, compressed with zlib
HOLD = Key[str | None]("hold", str | None, None)  # why the whole run waited for the operator
LANE_HOLDS = Key[dict[str, str]]("lane_holds", dict[str, str], {})
THROTTLES = Key[dict[str, float]]("throttles", dict[str, float], {})  # when each lane's ends
# What each lane's refusals have shown. The edge of a fixed window is in seconds since the epoch.
FOUND = Key[dict[str, list[FoundLimit]]]("found", dict[str, list[FoundLimit]], {})
# The lanes whose limits were lowered during the run. None stands for the run's own.
LOWERED = Key[list[str | None]]("lowered", list[str | None], [])
OVERRUNS = Key[dict[str, float]]("overruns", dict[str, float], {})  # in dollars, by lane
TRIAL = Key[SavedTrial | None]("trial", SavedTrial | None, None)
TRIED = Key[Charge]("tried", Charge, NO_CHARGE)  # by jobs that earlier versions tried outside it
SUMMARY = Key[Summary]("summary", Summary, Summary())

# What was observed.
HISTORY = Key[bytes]("history", bytes, b"")
TALLIES = Key[Tallies]("tallies", Tallies, Tallies())
# The results of the load tests from before format 4. One that was deleted leaves an empty table.
EXPERIMENTS = Key[list[dict[str, Any]]]("experiments", list[dict[str, Any]], [])
# Their numbers are not given out again, since keys and exported rows go by them.
DELETED_LOAD_TESTS = Key[list[int]]("deleted_load_tests", list[int], [])

# The write-ahead log. `owner` explains the first.
NEEDS_LOG = Key[bool]("needs_log", bool, False)
LOST_LOG = Key[bool]("lost_log", bool, False)


def experiment_history(number: int) -> Key[bytes]:
    """The plots of a load test. The first is number 1."""
    return Key(f"experiment_history_{number}", bytes, b"")
