"""Checking the jobs that files hold. `check` and a real run both do it here, and so agree."""

import contextlib
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain

import msgspec

from scheduler.config.job_ids import RepeatedId, UsedIds
from scheduler.config.routing import Router
from scheduler.core.tokens import JobSize
from scheduler.formats.cells import cells_of
from scheduler.formats.neighbours import find_uploads
from scheduler.formats.source import BadRow, ParsedJob, Source
from scheduler.formats.template import Template
from scheduler.model.errors import PROBLEMS_SHOWN, BadRows, InputError, NeedsConsent
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.spec import JobSpec
from scheduler.store.parts import Identity, identity

MAX_JOBS = 20_000_000
MOST_PUT_OFF = 20_000  # rows, which wait in memory
_COMMANDS_SHOWN = 20


class CheckedJob(msgspec.Struct, gc=False):
    """A job that can run. Its spec is complete, and it has its lane and its size."""

    line: int
    spec: JobSpec
    lane: str
    job_size: JobSize
    cells: str  # its row as a JSON object, if it came from a table
    job: int = -1  # the one that the run already has for it, if any


class Problems:
    """The bad rows of an import: the first few in words, and how many there are."""

    def __init__(self) -> None:
        self.shown: list[str] = []
        self.count = 0

    def add(self, place: str, cause: str) -> None:
        self.count += 1
        if len(self.shown) < PROBLEMS_SHOWN:
            self.shown.append(f"{place}: {cause}")


class JobChecker:
    """Checks files that are to join a run together: `jobs` for each of them, and then `conclude`.

    `ids` are those that the run already has. The good jobs' ids join them as they are read.
    With None, as for the requests of a load test, ids are neither checked nor generated.
    """

    def __init__(
        self, inputs: Sequence[Input], options: ReadOptions, router: Router, ids: UsedIds | None
    ) -> None:
        _refuse_repeated_files(inputs)
        self.problems = Problems()
        self.good = 0
        self.notes: list[str] = []  # on each file that has been read to its end
        self._inputs, self._options, self._router, self._ids = inputs, options, router, ids
        self._origins: list[int] = []

    def jobs(
        self,
        source: Source,
        number: int,
        origin: Input,
        match: Callable[[ParsedJob, bool], int | None] | None = None,
        lines: Collection[int] | None = None,
    ) -> Iterator[CheckedJob | None]:
        """None stands for a bad row, so that a caller can give way even in a file of nothing else.

        `number` is the file's among all the run's, counted from 1. Generated ids begin with it.
        Raises NeedsConsent if there are commands that the user has not allowed.

        `match` gives the job that the run has for a row, or -1, and may mend the row. If it is
        told that it may, it can give None to be asked again at the end of the file. With `lines`,
        other rows are passed over, and no more are taken than there are lines.
        """
        router, ids, recipe = self._router, self._ids, self._options.recipe
        masker = router.secrets.masker
        may_run_commands = self._options.allow_commands or bool(recipe.command)
        headers = None if source.templated else recipe.headers
        commands: list[str] = []
        if ids is not None:
            self._origins.append(ids.new_origin(origin.name))
        lane_template = Template(Recipe(lane=recipe.lane))
        last_line, room = max(lines or [0]), len(lines or ())
        put_off: list[tuple[int, ParsedJob]] = []
        latest = 0
        for row, item in chain(enumerate(source.items, 1), put_off):
            line, job = item.line, -1
            if lines is not None:
                if line > last_line or not room:
                    break
                if line not in lines:
                    yield None
                    continue
                room -= 1
            if row > MAX_JOBS:
                raise InputError(f"{origin.name}:{line}: a file can hold at most {MAX_JOBS:,} jobs")
            try:
                if isinstance(item, BadRow):
                    raise ValueError(item.cause)
                spec = item.spec
                if headers and spec.url:
                    spec.headers = headers | (spec.headers or {})
                if spec.is_upload:
                    find_uploads(origin, spec, self._options)
                if recipe.lane and not spec.lane and not source.templated:
                    spec.lane = (
                        _lane_of(item, lane_template) if lane_template.columns else recipe.lane
                    )
                if match is not None:
                    may_wait = lines is None and row > latest and len(put_off) < MOST_PUT_OFF
                    latest = max(row, latest)
                    if (found := match(item, may_wait)) is None:
                        put_off.append((row, item))
                        yield None
                        continue
                    job, spec = found, item.spec
                lane, job_size = router.admit(spec)
                if ids is not None and job < 0:
                    id = f"{number}:{row}" if spec.id is None else str(spec.id)
                    if not ids.add(id, self._origins[-1], line):
                        id = ids.choose(spec.id, id)
                        ids.add(id, self._origins[-1], line)
                    spec.id = id
            except NeedsConsent:
                raise
            except RepeatedId as error:  # An id is shown whole, even if it is an email address.
                self.problems.add(f"{origin.name}:{line}", masker.credentials(str(error)))
                yield None
                continue
            except ValueError as error:
                self.problems.add(f"{origin.name}:{line}", masker.everything(str(error)))
                yield None
                continue
            if spec.command is not None and not may_run_commands:
                commands.append(shlex.join(spec.masked(masker).command or ()))
                if len(commands) == _COMMANDS_SHOWN:
                    break
            else:
                self.good += 1
                yield CheckedJob(line, spec, lane, job_size, item.cells, job)
        self.notes += [masker.credentials(f"{origin.name}: {note}") for note in source.notes]
        if commands:
            message = f"{origin.name} holds commands, which would run on this machine"
            raise NeedsConsent(message, "--allow-commands", commands)

    def conclude(self) -> None:
        """Raises InputError unless there are good jobs, and any bad ones may be skipped."""
        if self.problems.count and not (self._options.skip_bad_rows and self.good):
            raise BadRows(self.problems.shown, self.problems.count, self.good)
        if not self.good:
            names = ", ".join(origin.name for origin in self._inputs)
            raise InputError(f"{names}: it holds no jobs")

    def abandon(self) -> None:
        """The jobs are not joining the run after all, so their ids are free again."""
        if self._ids is not None:
            self._ids.forget(self._origins)


def _lane_of(item: ParsedJob, template: Template) -> str | None:
    return template.apply(cells_of(item.spec, item.cells)).lane


def _refuse_repeated_files(inputs: Sequence[Input]) -> None:
    """Generated ids differ from one reading to the next, so the check of ids would not notice."""
    names: dict[Identity | None, str] = {}
    for origin in inputs:
        with contextlib.suppress(OSError):  # Reading it will say what is wrong.
            if origin.path is None or not (stat := origin.path.stat()).st_ino:
                continue  # Some network drives number no files.
            if first := names.get(identity(stat)):
                what = "it is given twice" if first == origin.name else f"it is also {first}"
                raise InputError(f"{origin.name}: {what}, so each of its jobs would be sent twice")
            names[identity(stat)] = origin.name
