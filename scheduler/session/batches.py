"""Adding a batch of jobs to a run, with the settings and the keys that it needs."""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import msgspec

from scheduler.api.commands import AddJobs
from scheduler.api.control import Receipt
from scheduler.api.snapshots import Reading
from scheduler.config.routing import Router
from scheduler.config.secrets import OUR_PREFIX
from scheduler.model.wording import counted
from scheduler.providers.presets import provider_presets
from scheduler.session.actions import Operator
from scheduler.session.checking import skipped_rows
from scheduler.session.intake import Added
from scheduler.session.session import Session


class Batches:
    """Adds one batch at a time. Its settings, keys, pause and trial wait until it is all read."""

    def __init__(self, run: Session) -> None:
        self.reading: Reading | None = None
        self._run, self._operator = run, Operator(run.engine)

    async def add(self, batch: AddJobs) -> Receipt:
        run, engine = self._run, self._run.engine
        try:
            async with run.adding:
                batch = with_keys_apart(run, batch)
                added = await self._add(batch)
        finally:
            engine.pump_soon()
        if (task := asyncio.current_task()) and task.cancelling():
            engine.note("system", "It was too late to cancel: all the jobs had been added")
        with contextlib.suppress(asyncio.CancelledError):  # The caller must hear of the jobs.
            await save_keys(run, batch.keys)
        text = f"Added {counted(added.jobs, 'job')}"
        for note in added.notes:
            engine.note("system", note)
        return Receipt(text, added.jobs, notes=[*added.notes, *skipped_rows(added.skipped)])

    async def _add(self, batch: AddJobs) -> Added:
        run = self._run
        router = await router_with(run, batch.settings, batch.options.recipe.lane, batch.keys)
        if batch.settings:
            run.check_batch(router.settings, router.secrets)
        await run.load_handlers(router.settings)
        try:
            return await run.add(
                batch.inputs,
                batch.options,
                self._read_so_far,
                router=router,
                before_commit=partial(self._put_in_force, batch),
            )
        finally:
            self.reading = None

    def _put_in_force(self, batch: AddJobs) -> None:
        engine = self._run.engine
        self._operator.change(batch.settings, batch.options.recipe.lane)
        self._operator.set_keys(batch.keys)
        would_start = (
            not engine.core.limiter.paused_by_operator or None in engine.timetable.pause_ends
        )
        if batch.pause and would_start:
            self._operator.pause()
        if batch.trial:
            self._operator.begin_trial(batch.trial)

    def _read_so_far(self, jobs: int, fraction: float) -> None:
        self.reading = Reading(jobs, fraction)
        self._run.engine.pump_soon()  # It wakes those who watch.


async def router_with(
    run: Session, changes: Mapping[str, Any], lane: str | None, keys: Mapping[str, str]
) -> Router:
    """The run's router as it would be after these changes, which are not made.

    It has no schedule, since a job that is tried with its settings is to go at once.
    """
    engine = run.engine
    settings = msgspec.structs.replace(engine.settings.changed(changes, lane), schedule=[])
    await asyncio.to_thread(engine.secrets.look_up, settings)
    secrets = engine.secrets.copy(keys)
    return Router(secrets.take_from(settings), secrets, dict(engine.router.pins))


def with_keys_apart(run: Session, batch: AddJobs) -> AddJobs:
    """If other lanes may use another key under a provider's name, the new one is this lane's."""
    secrets, settings, keys = run.engine.secrets, dict(batch.settings), dict(batch.keys)
    for provider in provider_presets().values() if run.engine.settings.lanes else ():
        name = provider.key_name
        is_taken = name and name in keys and not secrets.missing([name])
        if name and is_taken and secrets.fill(f"${{{name}}}") != keys[name]:
            settings["headers"] = {provider.auth_header: provider.auth_prefix + keys.pop(name)}
    return msgspec.structs.replace(batch, settings=settings, keys=keys)


async def save_keys(run: Session, names: Iterable[str], *, remember: bool = True) -> None:
    """Put keys that are set in the system keyring, if there is one, and say where each is."""
    secrets = run.engine.secrets
    for name in names:
        # Our own names stand for whatever one run was given, so they mean nothing to another.
        may_save = remember and not name.startswith(OUR_PREFIX)
        if may_save and await asyncio.to_thread(secrets.save, name):
            text = f"The key {name} is saved in the system keyring"
        else:
            text = f"The key {name} is in no keyring: it stays in memory until you quit"
        run.engine.note("system", text)
