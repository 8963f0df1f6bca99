"""Everything that an operator can do to a run. `session.commands` carries each one out."""

from typing import Annotated, Any, Literal

import msgspec

from scheduler.api.control import Command
from scheduler.api.plan import LoadTest, Plan
from scheduler.api.selections import Selection
from scheduler.core.jobs import MAX_PRIORITY as MAX_PRIORITY
from scheduler.core.limits import MAX_SLOTS as MAX_SLOTS
from scheduler.core.limits import parse_duration as parse_duration
from scheduler.model.exporting import Export
from scheduler.model.inputs import Input, ReadOptions, Recipe

MOST_TRIED = 200


class Pause(Command, frozen=True):
    """Start nothing more in a lane, or in the whole run. What is in flight goes on."""

    lane: str | None = None
    until: float | None = None  # when it ends by itself, in seconds since the epoch


class Resume(Command, frozen=True):
    """End the operator's pause, or else the present stretch of a scheduled one, and lift holds.

    Raises MissingSecrets if a key is needed first.
    """

    lane: str | None = None
    even_if_throttled: bool = False  # otherwise a wait that a server asked for is kept
    lift_holds: bool = True  # otherwise only the pause ends


class LiftHolds(Command, frozen=True):
    """Lift holds, throttles and open breakers, and leave pauses. It raises as `Resume` does."""

    lane: str | None = None


class GoAhead(Command, frozen=True):
    """End the trial, so that the other jobs follow."""


class WindDown(Command, frozen=True):
    """Start nothing more, because the run is about to be closed."""

    abort: bool = False  # stop what is in flight too


class KeepWorking(Command, frozen=True):
    """Take back a `WindDown`."""


class ChangeSettings(Command, frozen=True):
    """Change the settings that are named, of a lane or of the run. None clears one.

    It changes what is stated, which a schedule can hide, and ends those fields' temporary values.
    """

    changes: dict[str, Any]
    lane: str | None = None
    may_add_lane: bool = False  # otherwise a name that no lane has is taken for a slip


class SetLimits(Command, frozen=True):
    """Change the limits that are in force now. None clears one.

    With `until`, in seconds since the epoch, they then go back. Without it, a limit that the
    schedule governs changes until that stretch ends, and any other setting changes for good.
    """

    changes: dict[str, Any]
    lane: str | None = None
    until: float | None = None


class EndTemporaryLimits(Command, frozen=True):
    """Go back to the scheduled or stated limits of a lane, or to those of the run itself."""

    lane: str | None = None


class Rename(Command, frozen=True):
    """Give the run another title."""

    title: str


class Adapt(Command, frozen=True):
    """Let the run raise its slots for as long as its servers keep up."""


class FindOut(Command, frozen=True):
    """Vary the slots of a lane, or of the one with most jobs, to see how many are really served."""

    lane: str | None = None


class StopFindingOut(Command, frozen=True):
    """Give the lane its slots back now."""


class KeepFoundLimit(Command, frozen=True):
    """Make the limit that a lane has found one of its settings."""

    lane: str


class SetKeys(Command, frozen=True):
    """Give values to `${NAME}`s. A new key lifts the holds that the old one caused."""

    keys: dict[str, str]
    remember: bool = True  # in the system keyring, if there is one


class Reprioritize(Command, frozen=True):
    """Give unfinished jobs a new priority."""

    jobs: Selection
    priority: int


class Move(Command, frozen=True):
    """Put waiting jobs at one end of the queue, in the order of the selection."""

    jobs: Selection
    to_front: bool


class MoveBefore(Command, frozen=True):
    """Put waiting jobs just ahead of another, with its priority, in the order of the selection.

    If that job is no longer waiting, they go to the front.
    """

    jobs: Selection
    before: int
    after: bool = False  # just behind it instead


class Cancel(Command, frozen=True):
    """Withdraw waiting jobs, stop running ones, and give up unknown ones."""

    jobs: Selection


class Retry(Command, frozen=True):
    """Queue failed, cancelled and unknown jobs again, and cut backoffs short."""

    jobs: Selection


class Undo(Command, frozen=True):
    """Take back the last change of priority, order or limits, or the last cancel.

    The receipt says what could not be taken back.
    """


class Redo(Command, frozen=True):
    """Take back the last `Undo`."""


class EditJob(Command, frozen=True):
    """Replace a job with the line `text`, and queue it again. A masked credential is kept."""

    job: int
    text: str


class EditCells(Command, frozen=True):
    """Change cells of a job's row, and make its request anew. A `Retry` then sends it.

    The job must be waiting, have ended badly, or be flagged. A flagged one becomes cancelled.
    """

    job: int
    cells: dict[str, str]


class SendAgain(Command, frozen=True):
    """Queue jobs that have succeeded, by their batch's present recipe. They are paid for again."""

    jobs: Selection


class ChangeRecipe(Command, frozen=True):
    """Make a batch's unfinished and failed jobs anew from a changed recipe.

    With `only`, it is tried on those jobs, which go at once as for `TryRows`. Otherwise `redo`
    says which ended ones go again: those that failed or are flagged, or also every other whose
    request would change. It raises as `AddJobs` does.
    """

    batch: int
    recipe: Recipe
    settings: dict[str, Any] = {}  # for the recipe's lane
    keys: dict[str, str] = {}
    limits: dict[str, Any] = {}  # for the run
    redo: Literal["none", "bad", "all"] = "none"
    only: Annotated[list[int], msgspec.Meta(max_length=MOST_TRIED)] = []
    allow_outside_files: bool = False


class AddJobs(Command, frozen=True):
    """Add every job of the inputs, with the settings and the keys that they need, or none.

    It raises BadRows, NeedsConsent or MissingSecrets where the operator can supply what lacks.

    With `updates`, the first input is another reading of that batch. Its rows are matched with
    the batch's jobs, and only the new and the changed are sent.
    """

    inputs: list[Input]
    options: ReadOptions = msgspec.field(default_factory=ReadOptions)
    settings: dict[str, Any] = {}  # for the recipe's lane, or for the run if it names none
    keys: dict[str, str] = {}
    trial: Annotated[int, msgspec.Meta(ge=1)] | None = None
    pause: bool = False
    limits: dict[str, Any] = {}  # for the run
    updates: int | None = None
    resend_unchanged: bool = False


class TryRows(Command, frozen=True):
    """Add the rows on these lines of the first input, and send them ahead of the others.

    They go even if the run is paused, within its limits. One that has already succeeded with the
    same request is left. Give the receipt's `batch` as `updates` in later tries, and in the
    `AddJobs` that adds the rest. It returns at once: follow the rows with `BatchRows`.
    """

    batch: AddJobs
    lines: Annotated[list[int], msgspec.Meta(min_length=1, max_length=MOST_TRIED)]


class CarryOut(Command, frozen=True):
    """Do what a command line asks: add its jobs or carry on, and see to its results.

    It raises as `AddJobs` does, and can then be tried again. Nothing starts before `Begin`.
    """

    plan: Plan


class Begin(Command, frozen=True):
    """Let the jobs of a plan that says `start` go, now that its face is ready to follow them."""


class ExportResults(Command, frozen=True):
    """Write the results so far, or a report, to a file."""

    export: Export
    jobs: Selection | None = None  # in this order; by default all, in the order of their files


class StartLoadTest(Command, frozen=True):
    """Begin a load test. The query `FinishedLoadTest` waits for its result."""

    test: LoadTest
    keys: dict[str, str] = {}  # as `AddJobs` takes them


class RenameLoadTest(Command, frozen=True):
    """Give one of the run's load tests another name and other notes."""

    number: int
    name: str
    notes: str


class DeleteLoadTests(Command, frozen=True):
    """Remove finished load tests for good. No other test gets their numbers."""

    numbers: list[int]


class PauseLoadTest(Command, frozen=True):
    """Stop offering load for now, or offer it again."""

    paused: bool


class TurnLoad(Command, frozen=True):
    """Take the load test over: from now on it keeps to this rate, or this many slots."""

    load: Annotated[float, msgspec.Meta(ge=0, le=10**6)]


class StopLoadTest(Command, frozen=True):
    """The first lets open requests finish, and the second does not."""
