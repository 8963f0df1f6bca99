"""Everything that a face can ask about a run. `session.queries` answers each one."""

from typing import Annotated, Any

import msgspec

from scheduler.api import answers
from scheduler.api.commands import AddJobs
from scheduler.api.control import Query
from scheduler.api.plan import LoadTest
from scheduler.api.plots import Series
from scheduler.api.selections import DataColumn, Filter, Jobs, Selection, Show
from scheduler.api.snapshots import LanePage, RunSnapshot
from scheduler.model.columns import AnswerColumn
from scheduler.model.diagnosis import Diagnosis
from scheduler.model.load_record import ListedTest, LoadRecord
from scheduler.model.load_samples import Example
from scheduler.model.settings import Settings

PAGE_SIZE = 200


class Snapshot(Query[RunSnapshot], frozen=True):
    """The run as it is now, with no events."""


class Stopped(Query[RunSnapshot], frozen=True):
    """It is answered once the run has jobs, and none will move without the operator.

    A pause does not count, since whoever paused the run means to come back to it.
    """


class Drained(Query[RunSnapshot], frozen=True):
    """It is answered once nothing is in flight."""


class Report(Query[answers.StatusReport], frozen=True):
    """Where the run and each of its lanes stand, with a forecast made now."""


class Summary(Query[answers.RunSummary], frozen=True):
    """What is worth saying when a run ends."""


class FirstAnswers(Query[list[str]], frozen=True):
    """A line on each of the first jobs that have ended, by which to judge a trial."""

    count: int


class TrialSummary(Query[answers.Trial], frozen=True):
    """What the trial says of the whole run's cost and time."""


class FindJobs(Query[Jobs], frozen=True):
    """The numbers of the jobs that match, in the filter's order."""

    filter: Filter


class JobPage(Query[list[answers.JobLine]], frozen=True):
    """The table's lines for these jobs."""

    jobs: Annotated[list[int], msgspec.Meta(max_length=PAGE_SIZE)]
    whole: bool = False  # with cells uncut, as for copying
    columns: list[DataColumn] | None = None  # with `whole`, the only inputs that are wanted


class JobDetail(Query[answers.Detail], frozen=True):
    """One job's request, attempts and reply, with credentials masked and long texts cut."""

    job: int


class WhyWaiting(Query[str], frozen=True):
    """What holds one job back, and when it should start. Empty unless it is waiting."""

    job: int


class InDoubt(Query[int], frozen=True):
    """How many of these jobs may have taken effect, so that a `Retry` could repeat it."""

    jobs: Selection


class JobText(Query[str], frozen=True):
    """A job as indented JSON, with its credentials masked, for `EditJob`."""

    job: int


class Batches(Query[list[answers.Batch]], frozen=True):
    """The run's batches, in the order in which they were added."""


class BatchRows(Query[list[answers.BatchRow]], frozen=True):
    """Rows of a batch with their answers: these jobs, those on these lines, or its first page."""

    batch: int
    jobs: Annotated[list[int], msgspec.Meta(max_length=PAGE_SIZE)] = []
    lines: Annotated[list[int], msgspec.Meta(max_length=PAGE_SIZE)] = []
    columns: list[AnswerColumn] | None = None  # to read good replies into, in place of their own


class CompareRows(Query[answers.Comparison], frozen=True):
    """How the first input's rows compare with the batch that it `updates`, or the most alike.

    It reads the whole input, and raises as `AddJobs` does, but passes over bad rows.
    """

    batch: AddJobs


class CostOf(Query[answers.Outlay], frozen=True):
    """How many of these jobs have succeeded, and what that cost: about what `SendAgain` would."""

    jobs: Selection


class Models(Query[list[str]], frozen=True):
    """The models that a server lists, asked with these settings of a lane, which are not kept."""

    settings: dict[str, Any]
    lane: str | None = None
    keys: dict[str, str] = {}


class Failures(Query[list[answers.FailureCount]], frozen=True):
    """The failed and unknown jobs by cause, the commonest first."""


class Lanes(Query[LanePage], frozen=True):
    """The lanes whose names hold `search`, with those that need attention first."""

    start: Annotated[int, msgspec.Meta(ge=0)] = 0
    count: Annotated[int, msgspec.Meta(ge=0, le=PAGE_SIZE)] = PAGE_SIZE
    search: str = ""
    chosen: str | None = None  # a lane to describe as well, wherever it is in the list


class Plotted(Query[Series], frozen=True):
    """The curves of `span` seconds, or of the whole run, or of one load test."""

    span: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    end: Annotated[float, msgspec.Meta(ge=0, le=1e11)] | None = None  # by default, the latest
    points: Annotated[int, msgspec.Meta(ge=2, le=10_000)] = 600  # at most
    lane: str | None = None
    load_test: int | None = None  # counted from 0; one past the last is the test going on


class CountJobs(Query[dict[Show, int]], frozen=True):
    """How many of these jobs each of the table's filters would show."""

    jobs: Selection


class Timeline(Query[answers.NewAttempts], frozen=True):
    """The attempts in flight, and those that have ended since the asker had seen `seen`."""

    seen: int = 0


class AttemptLabel(Query[answers.AttemptNames], frozen=True):
    """Whose attempt it is, and which worker made it."""

    job: int
    serial: int


class Diagnose(Query[Diagnosis], frozen=True):
    """What limits the run so far."""


class CurrentSettings(Query[Settings], frozen=True):
    """A typed credential appears only as the `${NAME}` that stands for it."""


class EffectOf(Query[str], frozen=True):
    """What a `ChangeSettings` would do to the finish. Raises SettingError as that would."""

    changes: dict[str, Any]
    lane: str | None = None


class WithoutKeys(Query[Settings], frozen=True):
    """These settings with a `${NAME}` for each typed credential, so that they can be saved."""

    settings: Settings


class KeysNeeded(Query[list[answers.Key]], frozen=True):
    """The keys of these names, or by default those that the run's lanes refer to."""

    names: list[str] | None = None


class Sources(Query[list[answers.Source]], frozen=True):
    """The inputs that the run's jobs came from."""


class RemoteHosts(Query[list[str]], frozen=True):
    """The hosts beyond this machine that a load test would reach."""

    test: LoadTest
    keys: dict[str, str] = {}


class TryLoadRequest(Query[Example], frozen=True):
    """Send the first request of a load test once, and judge its reply. Nothing is recorded."""

    test: LoadTest
    keys: dict[str, str] = {}


class LoadTestList(Query[list[ListedTest]], frozen=True):
    """The run's load tests in order, and last the one that is going on."""


class LoadTestRecord(Query[LoadRecord], frozen=True):
    """All the figures of one load test. Of the one that is going on, they are those so far."""

    number: int


class LoadTestSetUp(Query[LoadTest], frozen=True):
    """How one was set up, to edit it or run it again. A `${NAME}` stands for each key."""

    number: int


class FinishedLoadTest(Query[LoadRecord], frozen=True):
    """It is answered once the latest load test has ended."""
