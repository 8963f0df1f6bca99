"""Checking each job that a reader gives, and gathering what is wrong."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.config.routing import Router
from scheduler.core.tokens import JobSize
from scheduler.formats.source import Source
from scheduler.model.errors import PROBLEMS_SHOWN, InputError, NeedsConsent
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import JobSpec

MAX_JOBS = 20_000_000
_COMMANDS_SHOWN = 20


class Admitted(NamedTuple):
    """A job that has passed every check, with its lane and its size."""

    line: int
    spec: JobSpec
    lane: str
    job_size: JobSize
    cells: str  # the row that it was made from


class Problems:
    """The bad rows of some input: how many there are, and the first few in words."""

    def __init__(self) -> None:
        self.shown: list[str] = []
        self.count = 0

    def add(self, place: str, cause: str) -> None:
        self.count += 1
        if len(self.shown) < PROBLEMS_SHOWN:
            self.shown.append(f"{place}: {cause}")


def admitted(
    source: Source,
    number: int,
    origin: Input,
    options: ReadOptions,
    router: Router,
    problems: Problems,
) -> Iterator[Admitted | None]:
    """The jobs of one input that can run. The others are added to `problems`.

    None stands for a bad row, so that a caller can give way even in a file of nothing else.
    `number` counts the input among those of the run, and goes into default ids. Raises
    NeedsConsent if there are commands that the user has not allowed.
    """
    commands: list[str] = []
    may_run_commands = options.allow_commands or bool(options.recipe.command)
    headers = options.recipe.headers if not source.templated else None
    lane_for_all = options.recipe.lane
    for row, (line, spec, cells) in enumerate(source.items, 1):
        if row > MAX_JOBS:
            raise InputError(f"{origin.name}:{line}: a file can hold at most {MAX_JOBS:,} jobs")
        try:
            if isinstance(spec, str):
                raise ValueError(spec)
            if headers and spec.url:
                spec.headers = headers | (spec.headers or {})
            if lane_for_all and not spec.lane:
                spec.lane = lane_for_all
            lane, job_size = router.admit(spec)
        except ValueError as error:
            problems.add(f"{origin.name}:{line}", router.secrets.masker.everything(str(error)))
            yield None
            continue
        if spec.id is None:
            spec.id = f"{number}:{row}"
        if spec.command is not None and not may_run_commands:
            commands.append(spec.masked(router.secrets.masker).summary())
            if len(commands) == _COMMANDS_SHOWN:
                break
        else:
            yield Admitted(line, spec, lane, job_size, cells)
    if commands:
        message = f"{origin.name} holds commands, which would run on this machine"
        raise NeedsConsent(message, "--allow-commands", commands)
