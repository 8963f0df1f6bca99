"""Looking at the first jobs of an input before they join a run."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from scheduler.config.job_checks import CheckedJob, JobChecker, Problems
from scheduler.config.job_ids import UsedIds
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core.tokens import JobSize
from scheduler.formats.escapes import as_text
from scheduler.formats.reading import open_source
from scheduler.formats.source import Source
from scheduler.formats.tables import request_of_row
from scheduler.formats.template import Template
from scheduler.formats.text import named_errors
from scheduler.model.credentials import is_credential_column
from scheduler.model.errors import InputError, NeedsConsent, WhichSheet
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import Masker
from scheduler.model.settings import Settings
from scheduler.model.spec import JobSpec
from scheduler.session.details import request_text
from scheduler.session.first_look import AS_DATA, FIRST_ROWS
from scheduler.system.clock import monotonic
from scheduler.system.taking_turns import give_way

_JOBS_SHOWN = 5
_MOST_REQUESTS_READ = 2000  # of an input that needs no recipe, and so is not typed at
_LONGEST_LOOK = 0.25  # seconds, for rows that each bring in a file
_LONGEST_PROMPT = 20_000
# The terminal adds an option to each of these.
_FOR_A_FORM = {
    "For its rows, give a URL or give a command; or choose another format": "Choose what to do "
    "with each row",
    "for plain data or request bodies, give a URL": "choose what to do with each row",
    "so give a URL": "so they need an address to be sent to",
    "it takes no URL, template, command or handler; a base URL supplies a missing host": "they "
    "can only be sent as they are",
}


class PreviewedJob(NamedTuple):
    """One of the first jobs, with its request in words and masked."""

    spec: JobSpec
    lane: str
    text: str
    line: int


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
    recipe: Recipe = field(default_factory=Recipe)
    sizes: list[tuple[str, JobSize]] = field(default_factory=list)  # of each good job, by lane


def preview(origin: Input, options: ReadOptions, settings: Settings) -> Preview:
    """May block. It runs nothing, so it needs no consent to show commands."""
    found, options = Preview(recipe=options.recipe), replace(options, allow_commands=True)
    router = _router(settings)
    masker = router.secrets.masker
    checker = JobChecker([origin], options, router, UsedIds())
    found.problems = checker.problems
    try:
        with (
            contextlib.closing(open_source(origin, options, glance=True)) as source,
            named_errors(origin),
        ):
            _describe(found, source)
            most = FIRST_ROWS if source.rows else _MOST_REQUESTS_READ
            ends = monotonic() + _LONGEST_LOOK
            for number, job in enumerate(islice(checker.jobs(source, 1, origin), most), 1):
                give_way()
                if job is not None:
                    _add(found, job, masker)
                if number == most or (source.rows and number > _JOBS_SHOWN and monotonic() > ends):
                    break
            else:
                found.is_whole = not source.is_cut
    except WhichSheet as error:
        found.error, found.sheets = str(error), error.sheets
    except NeedsConsent as error:
        found.error = f"{error}. You will be asked whether to allow that."
    except InputError as error:
        found.error = _for_a_form(str(error))
    if not found.columns and not found.good:
        as_data = replace(options, recipe=AS_DATA)
        with (
            contextlib.suppress(InputError),
            contextlib.closing(open_source(origin, as_data, glance=True)) as data,
        ):
            _describe(found, data)
    found.problems.shown = list(map(_for_a_form, found.problems.shown))
    missing = (_missing_program(job.spec, job.lane, router) for job in found.jobs)
    notes = [*list(filter(None, missing))[:1], *found.notes]
    found.notes = list(map(masker.credentials, notes))
    return found


def request_for(
    cells: Mapping[str, Any], options: ReadOptions, settings: Settings, origin: Input
) -> tuple[str, str]:
    """One row's prompt, if it has one, and its whole request. Both are masked.

    Raises ValueError if the row makes no job.
    """
    router, recipe = _router(settings), options.recipe
    masker = router.secrets.masker
    if recipe.is_set:
        spec = Template(recipe, origin, options).apply(cells)
    else:
        spec = request_of_row({name: as_text(cell) for name, cell in cells.items()})
    lane = spec.lane if spec.holds_a_mask() else router.admit(spec)[0]  # A run's rows are masked.
    for name in filter(is_credential_column, cells):
        masker.learn(as_text(cells[name]))
    prompt = _prompt_in(spec) if recipe.model else ""
    prompt = masker.credentials(prompt[: 2 * _LONGEST_PROMPT])
    if len(prompt) > _LONGEST_PROMPT:
        prompt = f"{prompt[:_LONGEST_PROMPT]}\n… and more, which is sent too."
    return prompt, _in_words(spec, masker) + (f"\n\nIn the lane {lane}" if lane else "")


def needs_an_encoding(origin: Input) -> bool:
    """Whether it is a file for which one would have to be assumed. May block."""
    with contextlib.suppress(InputError, OSError):
        if origin.path and origin.path.is_file() and origin.path.suffix.lower() != ".xlsx":
            with contextlib.closing(open_source(origin, ReadOptions(), glance=True)) as source:
                return not (source.encoding or "utf").startswith("utf")
    return False


def _router(settings: Settings) -> Router:
    secrets = Secrets()
    return Router(secrets.take_from(settings), secrets, {})


def _add(found: Preview, job: CheckedJob, masker: Masker) -> None:
    found.good += 1
    found.sizes.append((job.lane, job.job_size))
    if len(found.jobs) < _JOBS_SHOWN:
        found.jobs.append(PreviewedJob(job.spec, job.lane, _in_words(job.spec, masker), job.line))


def _in_words(spec: JobSpec, masker: Masker) -> str:
    """A command is quoted, to show where each of its words ends."""
    text = request_text(spec, masker)
    if spec.command is None:
        return text
    words = spec.masked(masker).command or []
    return text.replace(" ".join(words), shlex.join(words), 1)


def _missing_program(spec: JobSpec, lane: str, router: Router) -> str:
    if not spec.command or (spec.cwd and os.path.dirname(spec.command[0])):
        return ""
    path = (router.config(lane).options.env | (spec.env or {})).get("PATH")
    if router.settings.workers or shutil.which(spec.command[0], path=path):
        return ""
    return f"there is no program named {spec.command[0][:80]!r} on this machine."


def _prompt_in(spec: JobSpec) -> str:
    body = json_or_none(spec.content()) or {}
    said = [("system", body.get("system"))]
    said += [(each.get("role"), each.get("content")) for each in body.get("messages", ())]
    texts = [(role, _text_of(content)) for role, content in said if content]
    if len(texts) == 1:
        return texts[0][1]
    return "\n\n".join(f"{'System' if r == 'system' else 'Prompt'}:\n{text}" for r, text in texts)


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text", "(a picture)") for part in content)
    return as_text(content)


def _for_a_form(message: str) -> str:
    for advice, plain in _FOR_A_FORM.items():
        message = message.replace(advice, plain)
    return message


def _describe(found: Preview, source: Source) -> None:
    found.format, found.columns, found.sheets = source.format, source.columns, source.sheets
    found.encoding, found.example, found.notes = source.encoding, source.example, source.notes
