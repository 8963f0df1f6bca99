"""Looking at the first jobs of an input before they join a run."""

import contextlib
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from scheduler.config.job_checks import JobChecker, Problems
from scheduler.config.job_ids import UsedIds
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.formats.reading import open_source
from scheduler.formats.source import Source
from scheduler.formats.text import named_errors
from scheduler.model.errors import InputError, NeedsConsent, WhichSheet
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.settings import Settings
from scheduler.model.spec import JobSpec
from scheduler.session.details import request_text

_ROWS_READ = 2000
_JOBS_SHOWN = 5


class PreviewedJob(NamedTuple):
    """One of the first jobs, with its request in words and masked."""

    spec: JobSpec
    lane: str
    text: str


@dataclass(slots=True)
class Preview:
    """What the first rows of an input come to. With an `error`, what was learned before it."""

    format: str = ""
    columns: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    jobs: list[PreviewedJob] = field(default_factory=list)
    good: int = 0
    is_whole: bool = False
    problems: Problems = field(default_factory=Problems)
    error: str | None = None
    encoding: str | None = None  # if it is text
    example: str = ""  # a word that shows whether the encoding is right
    notes: list[str] = field(default_factory=list)


def preview(origin: Input, options: ReadOptions, settings: Settings) -> Preview:
    """May block. It runs nothing, so it needs no consent to show commands."""
    found, options = Preview(), replace(options, allow_commands=True)
    secrets = Secrets()
    router = Router(secrets.take_from(settings), secrets, {})
    checker = JobChecker([origin], options, router, UsedIds())
    found.problems = checker.problems
    try:
        with contextlib.closing(open_source(origin, options)) as source, named_errors(origin):
            _describe(found, source)
            items = checker.jobs(source, 1, origin)
            for job in filter(None, islice(items, _ROWS_READ)):
                found.good += 1
                if len(found.jobs) < _JOBS_SHOWN:
                    text = request_text(job.spec, secrets.masker)
                    found.jobs.append(PreviewedJob(job.spec, job.lane, text))
            found.is_whole = found.good + found.problems.count < _ROWS_READ
    except WhichSheet as error:
        found.error, found.sheets = str(error), error.sheets
    except NeedsConsent as error:
        found.error = f"{error}. You will be asked whether to allow that."
    except InputError as error:
        found.error = str(error)
    if not found.columns and not found.good:
        as_data = replace(options, recipe=Recipe(handler=True))
        with (
            contextlib.suppress(InputError),
            contextlib.closing(open_source(origin, as_data)) as data,
        ):
            _describe(found, data)
    found.notes = list(map(secrets.masker.credentials, found.notes))
    return found


def needs_an_encoding(origin: Input) -> bool:
    """Whether it is a file for which one would have to be assumed. May block."""
    with contextlib.suppress(InputError, OSError):
        if origin.path and origin.path.is_file() and origin.path.suffix.lower() != ".xlsx":
            with contextlib.closing(open_source(origin, ReadOptions())) as source:
                return not (source.encoding or "utf").startswith("utf")
    return False


def _describe(found: Preview, source: Source) -> None:
    found.format, found.columns, found.sheets = source.format, source.columns, source.sheets
    found.encoding, found.example, found.notes = source.encoding, source.example, source.notes
