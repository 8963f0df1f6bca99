"""Format 4 of the run file. A change needs a new number, a migration and a new fixture.

A job's row says what was asked for. Its row in `states` says where it stands and names its latest
attempt, and each attempt names the one before. So a job's history is a chain of primary keys, and
no table needs another index. A job that has not been touched has only its own row.

A batch is the rows of one input. Each reading of that input, and each change of its recipe, is a
row of `sources`, and a job names the one that last made its request.

An attempt can be written when it starts and again when it ends. One without an end is how a
reopened run knows what a crash cut off. The fields of each row type are in the order of its table's
columns.

A load test has a row of `load_set_ups`, a row of `load_tests` that each new record replaces, and
chunks in `load_samples`: see `load_rows`. Those from before format 4 stay as they were, in `meta`
and `samples`.
"""

from typing import NamedTuple

import msgspec

from scheduler.core.tokens import PLAIN, JobSize
from scheduler.model.inputs import Recipe
from scheduler.model.json_fields import json_or_none

FORMAT = 4
APPLICATION_ID = 0x534C5545
SCRIPT_FUNCTION = 1  # marks a job of which the file has only the name

# The part of an ended attempt's `spend` that is an upper bound, where there is such a part.
ESTIMATES = "CREATE TABLE estimates (serial INTEGER PRIMARY KEY, dollars REAL)"
ANSWERS = "TABLE answers (serial INTEGER PRIMARY KEY, version INTEGER, cells TEXT, problem TEXT)"
EDITS = "TABLE edits (job INTEGER PRIMARY KEY, originals TEXT, overruled TEXT)"
# What jobs are yet to become. See `batches.change_numbers`.
CHANGES = "TABLE changes (number INTEGER PRIMARY KEY, change TEXT)"
# Of an attempt whose answer was streamed: the rest of its `TokenTimes`.
STREAMS = "TABLE streams (serial INTEGER PRIMARY KEY, last_token REAL, pieces INTEGER)"
LOAD_TABLES = (
    # `owner` is that of `meta` when the record was written.
    "TABLE load_tests (number INTEGER PRIMARY KEY, owner TEXT, record TEXT)",
    "TABLE load_set_ups (number INTEGER PRIMARY KEY, test TEXT, endpoints TEXT, requests BLOB)",
    # With no data, it counts samples that were lost.
    "TABLE load_samples (number INTEGER PRIMARY KEY, test INTEGER, count INTEGER, data BLOB)",
)
# A job's row never changes as it runs. Its state and its place have tables of their own, so
# that the dispatcher and the operator never overwrite each other.
TABLES = f"""
CREATE TABLE meta (key TEXT PRIMARY KEY, value);
CREATE TABLE sources (
    number INTEGER PRIMARY KEY, name TEXT, path TEXT, format TEXT, columns TEXT, recipe TEXT,
    batch INTEGER, version INTEGER, sheet TEXT, digest TEXT, rows INTEGER, trial INTEGER,
    more TEXT);
CREATE TABLE jobs (
    job INTEGER PRIMARY KEY, id TEXT, source INTEGER, line INTEGER, lane TEXT,
    priority INTEGER, position INTEGER, demand TEXT, spec TEXT, cells TEXT);
CREATE TABLE states (
    job INTEGER PRIMARY KEY, state INTEGER, tries INTEGER, attempt INTEGER, note TEXT, hop TEXT);
CREATE TABLE places (job INTEGER PRIMARY KEY, priority INTEGER, position INTEGER);
CREATE TABLE attempts (
    serial INTEGER PRIMARY KEY, job INTEGER, previous INTEGER, lane TEXT, slot INTEGER,
    queued REAL, started REAL, arrived REAL, requests INTEGER, charged_input INTEGER,
    charged_output INTEGER, spend REAL, first_byte REAL, first_token REAL, ended REAL,
    verdict TEXT, backoff REAL, status INTEGER, kind TEXT, message TEXT, flag TEXT,
    input_tokens INTEGER, output_tokens INTEGER, worker TEXT, phases TEXT, headers TEXT,
    stderr BLOB, body BLOB);
CREATE TABLE events (number INTEGER PRIMARY KEY, time REAL, kind TEXT, text TEXT);
CREATE TABLE limits (time REAL PRIMARY KEY, settings TEXT);
CREATE TABLE samples (number INTEGER PRIMARY KEY, experiment INTEGER, data BLOB);
{ESTIMATES};
CREATE {ANSWERS};
CREATE {EDITS};
CREATE {CHANGES};
CREATE {STREAMS};
{"".join(f"CREATE {table};" for table in LOAD_TABLES)}
"""
# Whether the job `j` counts. Those of an import do once the row of their source is written.
COMMITTED = "(j.source = 0 OR j.source IN (SELECT number FROM sources))"
# An attempt that a redirect led somewhere keeps that URL, masked, among its reply's headers. No
# real header has such a name, and older versions take it for one more, so the format is the same.
FINAL_URL = ":final-url"
SAVED_AS = ":saved-as"  # likewise, the file that holds the reply


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def storable(text: str) -> str:
    """As it comes back from a run file. File names can hold bytes that are not text."""
    return text.encode(errors="replace").decode()


def stored_headers(text: str) -> dict[str, str]:
    return json_or_none(text.encode()) or {}


def job_size_text(job_size: JobSize) -> str:
    return "" if job_size == PLAIN else as_json(job_size)


class JobRow(NamedTuple):
    """A job as it was added, or last edited."""

    job: int
    id: str
    source: int  # 0 for one that came from no file
    line: int  # with no file, SCRIPT_FUNCTION or 0
    lane: str
    priority: int
    position: int
    job_size: str  # JSON, or empty for one plain request
    spec: str  # JSON
    cells: str  # its row as a JSON object, if it came from a table


class StateRow(NamedTuple):
    """Where a job stands. One that has no such row is queued, and has not been tried."""

    job: int
    state: int
    tries: int
    attempt: int  # the serial of its latest, or -1
    note: str  # why it ended, if no attempt says so
    hop: str  # where redirects have led it, as JSON, or empty


class PlaceRow(NamedTuple):
    """Where the operator has put a job in the queue. It overrides the job's own row."""

    job: int
    priority: int
    position: int


class SourceDetails(msgspec.Struct, omit_defaults=True):
    """What else is needed to read a corrected file as the first was read."""

    encoding: str | None = None  # if the user stated one
    defaults: Recipe | None = None  # such as a lane, for jobs that needed no template
    destination: str = ""  # a digest of the headers or the handler with which its jobs go


class SourceRow(NamedTuple):
    """One reading of a file, or one change of its recipe. They are numbered from 1."""

    number: int
    name: str
    path: str  # empty for a pipe or pasted text
    format: str
    columns: str  # a JSON list
    recipe: str  # JSON, or empty if its rows needed none
    batch: int  # the number of its batch's first source
    version: int  # of the recipe, counted from 1 in each batch
    sheet: str
    digest: str  # of the file's content, where that is known
    rows: int  # that made jobs, or 0 if that is not known
    trial: bool  # it was applied to a few rows only, to try it
    more: str = ""  # `SourceDetails` as JSON, or empty

    @property
    def details(self) -> SourceDetails:
        return msgspec.json.decode(self.more or "{}", type=SourceDetails)


class AnswerRow(NamedTuple):
    """What an attempt put in its recipe's columns. An attempt without one is of version 1."""

    serial: int
    version: int
    cells: str  # a JSON object, or empty if it did not succeed or there are no columns
    problem: str  # why they do not fit, or empty


class EditRow(NamedTuple):
    """The cells of a job's row that have been changed, as the first file had them."""

    job: int
    originals: str  # a JSON object
    overruled: str  # likewise, what the latest file had in the cells that the operator has typed


class AttemptRow(NamedTuple):
    """One try at a job. Times are seconds since the epoch.

    `ended` is None while it is in flight, and for good if a crash cut it off.
    """

    serial: int
    job: int
    previous: int  # the job's attempt before this one, or -1
    lane: str
    slot: int
    queued: float
    started: float
    arrived: float | None
    requests: int
    charged_input: int
    charged_output: int
    spend: float
    first_byte: float | None = None
    first_token: float | None = None
    ended: float | None = None
    verdict: str = ""
    backoff: float = 0.0
    status: int | None = None
    kind: str = ""
    message: str = ""
    flag: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    worker: str = ""
    phases: str = ""
    headers: str = ""  # JSON, or empty
    stderr: bytes | None = None
    body: bytes = b""

    @property
    def reply_headers(self) -> dict[str, str]:
        headers = stored_headers(self.headers)
        headers.pop(FINAL_URL, None)
        headers.pop(SAVED_AS, None)
        return headers

    @property
    def final_url(self) -> str | None:
        """What it requested, masked, if a redirect had led it there."""
        return stored_headers(self.headers).get(FINAL_URL)
