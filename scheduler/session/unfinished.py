"""Recognising an input whose run was left unfinished, before its jobs are sent a second time."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from scheduler.api.plan import Plan
from scheduler.model.credentials import is_credential
from scheduler.model.errors import InputError, RunInUse, describe_os_error
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.settings import Settings, lane_settings, settings_from
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.lock import RunLock, is_owned
from scheduler.store.parts import LOG, has_log, refuse_if_owned
from scheduler.store.schema import storable
from scheduler.store.status import count_jobs
from scheduler.system.folders import runs_folder, runs_like


class Batch(NamedTuple):
    """All that decides which jobs a run begins with, and where they go."""

    inputs: Sequence[Input]
    options: ReadOptions
    settings: Settings


class EarlierRun(NamedTuple):
    """A run of the same files. `is_same` is false if they, or how they are read, have changed."""

    path: Path
    created: float
    is_same: bool
    total: int
    left: int  # waiting, in flight or unknown
    is_live: bool

    def describe(self) -> str:
        of = "this input" if self.is_same else "an earlier version of this input"
        how = "going on in another process" if self.is_live else "unfinished"
        return f"A run of {of} is {how}, with {self.left:,} of {self.total:,} jobs left"


def batch_of(plan: Plan) -> Batch:
    return Batch(plan.inputs, plan.options, settings_from(plan.settings))


def title_of(inputs: Sequence[Input]) -> str:
    return ", ".join(origin.path.name if origin.path else origin.name for origin in inputs)


def fingerprint(batch: Batch) -> str | None:
    """None for a pipe, which can be read only once. May block."""
    inputs, options, settings = batch
    beside = [Input(str(path), path) for path in (options.environment, options.data) if path]
    digests = [digest_of(origin) for origin in (*inputs, *beside)]
    if not all(digests):
        return None
    recipe = msgspec.to_builtins(_as_typed(options.recipe))
    reading = (recipe, options.format, options.encoding, options.sheet, options.variables)
    folder = os.getcwd() if options.recipe.command else None
    return hashlib.sha256(
        ascii((digests, reading, folder, _destinations(settings))).encode()
    ).hexdigest()


def digest_of(origin: Input) -> str:
    """Of its content, or empty for a pipe. May block."""
    if origin.data is not None:
        return hashlib.sha256(origin.data).hexdigest()
    with contextlib.suppress(OSError):  # Reading it will say what is wrong.
        if origin.path is not None and origin.path.is_file():
            stat = origin.path.stat()
            return _digest(origin.path.resolve(), stat.st_size, stat.st_ctime_ns)
    return ""


def destination_of(settings: Settings, lane: str | None) -> str:
    """A digest of what goes with a lane's jobs and can change their answers. May block."""
    own = settings if lane is None else lane_settings(settings, lane)
    pairs = (*settings.headers.items(), *own.headers.items())
    plain = {name.lower(): value for name, value in pairs if not is_credential(name, value)}
    handler = own.handler or settings.handler
    code = handler and digest_of(Input.of(handler.rpartition(":")[0]))
    address = (own.base_url or settings.base_url or "").rstrip("/")
    stated = (sorted(plain.items()), handler, code, own.save_to or settings.save_to, address)
    return hashlib.sha256(ascii(stated).encode()).hexdigest()[:16]


def find_unfinished(batch: Batch) -> EarlierRun | None:
    """Among the user's runs. A later run of the input that did finish settles it. May block."""
    looked_at = (earlier_run(path, batch) for path in runs_like(title_of(batch.inputs)))
    latest = max(filter(None, looked_at), key=lambda run: (run.is_same, run.created), default=None)
    return latest if latest and latest.left else None


def earlier_run(path: Path, batch: Batch) -> EarlierRun | None:
    """The run at `path`, if it began with these files. May block."""
    inputs, options, settings = batch
    paths = [storable(str(origin.path.resolve())) if origin.path else None for origin in inputs]
    with (
        contextlib.suppress(InputError, OSError, ValueError),
        contextlib.closing(RunFile.read(path, check=False, even_in_part=True)) as file,
    ):
        firsts = [source for source in file.sources() if source.number == source.batch]
        sources, created = firsts[: len(inputs)], file.meta(meta.CREATED)
        has_same_paths = [source.path for source in sources] == paths
        if saved := file.meta(meta.FINGERPRINT):
            is_same = saved == fingerprint(batch)
        else:  # Format 1 kept none.
            recipe = msgspec.json.encode(_as_typed(options.recipe)).decode()
            then = settings_from(file.meta(meta.SETTINGS))
            is_same = (
                has_same_paths
                and _destinations(then) == _destinations(settings)
                and all(
                    source.recipe in ("", recipe) and Path(source.path).stat().st_mtime < created
                    for source in sources
                )
            )
        if sources and (is_same or has_same_paths):
            return EarlierRun(path, created, is_same, *count_jobs(file), is_owned(path))
    return None


@contextlib.contextmanager
def resuming(plan: Plan) -> Iterator[str | None]:
    """`--resume`: it makes the plan reopen the input's run, and may give a note for the user.

    Only one such command has an input at a time, even before its run can be seen.
    """
    plan.inputs = [_readable_twice(origin) for origin in plan.inputs]
    with contextlib.ExitStack() as stack:
        if digest := fingerprint(batch_of(plan)):
            try:
                stack.callback(RunLock(runs_folder() / f"input-{digest[:32]}").release)
            except RunInUse:
                raise InputError("another command is running this input now") from None
        yield _reopen_if_unfinished(plan)


def _reopen_if_unfinished(plan: Plan) -> str | None:
    """A named run file that has finished is reopened too, and sends nothing."""
    named = plan.run_file if plan.run_file and plan.run_file.exists() else None
    if plan.run_file and not named and has_log(plan.run_file):
        raise InputError(
            f"{plan.run_file}: it is gone, but {plan.run_file}{LOG} still has its latest "
            f"records. Put the run file back, or remove the {LOG} file to start again"
        )
    earlier = earlier_run(named, batch_of(plan)) if named else find_unfinished(batch_of(plan))
    if earlier is None:
        return None
    if earlier.is_same:
        plan.reopen_instead(earlier.path)
        return None
    if named is not None:
        raise InputError(
            f"{plan.run_file}: the input, or how it is read, has changed since that run began. "
            f"Carry on as it was with `resume {plan.run_file}`, or name another run file"
        )
    return f"{earlier.describe()}: {earlier.path}\nThe input has changed, so this is a new run."


def _readable_twice(origin: Input) -> Input:
    if origin.path is None:
        return replace(origin, data=sys.stdin.buffer.read())
    try:
        return replace(origin, data=origin.path.read_bytes()) if origin.path.is_fifo() else origin
    except OSError as error:
        raise InputError(f"{origin.name}: {describe_os_error(error)}") from None


def _as_typed(recipe: Recipe) -> Recipe:
    """Its content type comes from the headers, and runs of earlier versions did not keep it."""
    return msgspec.structs.replace(recipe, content_type=None)


def _destinations(settings: Settings) -> list[object]:
    """The settings that make a job another job. Limits and keys can change within one run."""
    found: list[object] = []
    for name, rules in [("", settings), *sorted(settings.lanes.items())]:
        pairs = (*rules.headers.items(), *rules.env.items())
        plain = sorted(pair for pair in pairs if not is_credential(*pair))
        if any(stated := (rules.base_url, rules.provider, rules.handler, plain)):
            found.append((name, stated))
    return found


@lru_cache(maxsize=16)
def _digest(path: Path, size: int, changed: int) -> str:
    refuse_if_owned(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
