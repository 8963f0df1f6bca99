"""Adding a batch of jobs to a run, with the settings and the keys that it needs."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping

import msgspec

from scheduler.api.commands import AddJobs
from scheduler.api.control import Receipt
from scheduler.api.snapshots import Reading
from scheduler.config.secrets import OUR_PREFIX
from scheduler.core.start_conditions import Trial
from scheduler.model.wording import counted
from scheduler.providers.presets import provider_presets
from scheduler.session.actions import Operator
from scheduler.session.checking import skipped_rows
from scheduler.session.session import Session


class Batches:
    """Adds one batch at a time. If that fails, the run's jobs and settings are as they were."""

    def __init__(self, run: Session) -> None:
        self.reading: Reading | None = None
        self._run, self._operator = run, Operator(run.engine)
        self._turn = asyncio.Lock()

    async def add(self, batch: AddJobs) -> Receipt:
        run, engine, lane = self._run, self._run.engine, batch.options.recipe.lane
        async with self._turn:
            batch = with_keys_apart(run, batch)
            if batch.settings:
                secrets = engine.secrets.copy(batch.keys)
                run.check_batch(engine.settings.changed(batch.settings, lane), secrets)
            for name, value in batch.keys.items():
                engine.secrets.set(name, value)
            with self._operator.changing(batch.settings, lane), self._holding_back(batch):
                await asyncio.to_thread(engine.secrets.look_up, engine.settings)
                await run.load_handlers()
                added = await run.add(batch.inputs, batch.options, self._read_so_far)
        if (task := asyncio.current_task()) and task.cancelling():
            engine.note("system", "It was too late to cancel: all the jobs had been added")
        with contextlib.suppress(asyncio.CancelledError):  # The caller must hear of the jobs.
            await keep_keys(run, batch.keys)
        text = f"Added {counted(added.jobs, 'job')}"
        return Receipt(text, added.jobs, notes=skipped_rows(added.skipped))

    @contextlib.contextmanager
    def _holding_back(self, batch: AddJobs) -> Iterator[None]:
        """The batch's pause and trial are in place before its first job could start."""
        core = self._run.engine.core
        trial_before, pauses = core.trial, batch.pause and not core.limiter.paused
        if pauses:
            core.limiter.paused = True
        if batch.trial:
            core.trial = Trial(batch.trial)
        try:
            yield
        except BaseException:
            if pauses:
                core.limiter.paused = False
            if batch.trial:
                core.trial = trial_before
            raise
        finally:
            self.reading = None
            self._run.engine.pump_soon()
        if pauses:
            self._operator.log("Paused the run")
        if batch.trial:
            self._operator.log(f"Began a trial of {counted(batch.trial, 'job')}")

    def _read_so_far(self, jobs: int, fraction: float) -> None:
        self.reading = Reading(jobs, fraction)
        self._run.engine.pump_soon()  # It wakes those who watch.


def with_keys_apart(run: Session, batch: AddJobs) -> AddJobs:
    """If other lanes may use another key under a provider's name, the new one is this lane's."""
    secrets, settings, keys = run.engine.secrets, dict(batch.settings), dict(batch.keys)
    for provider in provider_presets().values() if run.engine.settings.lanes else ():
        name = provider.key_name
        is_taken = name and name in keys and not secrets.missing([name])
        if name and is_taken and secrets.fill(f"${{{name}}}") != keys[name]:
            settings["headers"] = {provider.auth_header: provider.auth_prefix + keys.pop(name)}
    return msgspec.structs.replace(batch, settings=settings, keys=keys)


async def keep_keys(run: Session, keys: Mapping[str, str], *, remember: bool = True) -> None:
    """In the system keyring if there is one, and otherwise in memory."""
    secrets = run.engine.secrets
    for name, value in keys.items():
        secrets.set(name, value)
        # Our own names stand for whatever one run was given, so they mean nothing to another.
        may_save = remember and not name.startswith(OUR_PREFIX)
        if may_save and await asyncio.to_thread(secrets.save, name):
            text = f"The key {name} is saved in the system keyring"
        else:
            text = f"The key {name} is in no keyring: it stays in memory until you quit"
        run.engine.note("system", text)
