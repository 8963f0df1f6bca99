"""The settings and keys that come with a batch: checked first, and put in force once it is read."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec
import numpy as np

from scheduler.api.commands import AddJobs, ChangeRecipe
from scheduler.config.key_changes import check_batch
from scheduler.config.routing import Router
from scheduler.config.secrets import OUR_PREFIX, Secrets
from scheduler.core.states import UNUSED
from scheduler.model.inputs import Recipe
from scheduler.model.settings import EVERY_LANE, rules_of
from scheduler.providers.presets import provider_presets
from scheduler.session.actions import Operator, as_meant
from scheduler.session.session import Session
from scheduler.session.updating import jobs_of
from scheduler.store.batches import StoredBatch


class BatchSettings:
    """What a command states for its recipe's lane and for the run. `router` is the outcome.

    While a batch is only being tried, a lane that is its alone may get another address and key,
    since the user is correcting what they typed.
    """

    router: Router

    def __init__(
        self,
        run: Session,
        command: AddJobs | ChangeRecipe,
        recipe: Recipe,
        batch: StoredBatch | None,
    ) -> None:
        self._run, self._lane = run, recipe.settings_lane
        self._changes, self.keys = dict(command.settings), dict(command.keys)
        self._limits = as_meant(command.limits, None)
        is_trial = batch is not None and batch.is_trial
        self._lanes_of_others = _lanes_with_jobs(run, apart_from=batch if is_trial else None)
        others = self._lanes_of_others
        is_shared = bool(others) if self._lane in (None, EVERY_LANE) else self._lane in others
        self._is_its_own = is_trial and not is_shared
        if batch is not None and "headers" in self._changes:
            self._drop_other_headers()
        if run.engine.settings.lanes and (others or not is_trial):
            keep_keys_apart(run.engine.secrets, self._changes, self.keys)

    async def checked(self) -> Self:
        """Raises InputError if they are unsound, or would send a key astray."""
        run = self._run
        self.router = await router_with(run, self._changes, self._lane, self.keys, self._limits)
        if self._is_its_own:
            self.router.pins.pop(self._lane or "", None)
        if self._changes:
            after = Router(self.router.settings, self.router.secrets, {})
            others = self._lanes_of_others
            check_batch(run.engine.router, after, others, may_move_key=self._is_its_own)
        return self

    def put_in_force(self) -> None:
        operator = Operator(self._run.engine)
        # Prices come before a budget that needs them, and go again if it is refused.
        with operator.changing(self._changes, self._lane):
            operator.change(self._limits)
        if self._is_its_own:
            self._run.engine.router.pins.pop(self._lane or "", None)
        operator.set_keys(self.keys)

    def _drop_other_headers(self) -> None:
        """The form showed them all, so one that it no longer has was taken out."""
        stated = self._changes["headers"] or {}
        names = {name.lower() for name in stated}
        old = rules_of(self._run.engine.settings, self._lane).headers
        self._changes["headers"] = {n: None for n in old if n.lower() not in names} | stated


def keep_keys_apart(secrets: Secrets, changes: dict[str, Any], keys: dict[str, str]) -> None:
    """If the run has another key of a provider's, the new one moves into the changes' headers."""
    for provider in provider_presets().values():
        name = provider.key_name
        is_taken = name and name in keys and not secrets.missing([name])
        if name and is_taken and secrets.fill(f"${{{name}}}") != keys[name]:
            own = {provider.auth_header: provider.auth_prefix + keys.pop(name)}
            changes["headers"] = (changes.get("headers") or {}) | own


def _lanes_with_jobs(run: Session, apart_from: StoredBatch | None) -> list[str]:
    core = run.engine.core
    counts = np.array(core.jobs.state) != UNUSED
    if apart_from is not None:
        counts[jobs_of(run, apart_from)] = False
    in_use = np.flatnonzero(np.bincount(np.array(core.jobs.lane)[counts]))
    return [core.lanes[number].name for number in in_use.tolist()]


async def router_with(
    run: Session,
    changes: Mapping[str, Any],
    lane: str | None,
    keys: Mapping[str, str],
    limits: Mapping[str, Any] | None = None,
) -> Router:
    """The run's router as it would be after these changes, which are not made.

    It has no schedule, since a request that is made with its settings is to go at once.
    """
    engine = run.engine
    changed = engine.settings.changed(changes, lane).changed(limits or {})
    settings = msgspec.structs.replace(changed, schedule=[])
    await asyncio.to_thread(engine.secrets.look_up, settings)
    secrets = engine.secrets.copy(keys)
    return Router(secrets.take_from(settings), secrets, dict(engine.router.pins))


async def save_keys(run: Session, names: Iterable[str], *, remember: bool = True) -> None:
    """Put keys that are set in the system keyring, if there is one, and say where each is."""
    secrets = run.engine.secrets
    for name in names:
        # Our own names stand for whatever one run was given, so they mean nothing to another.
        may_save = remember and not name.startswith(OUR_PREFIX)
        if may_save and await asyncio.to_thread(secrets.save, name):
            text = f"The key {name} is saved in the system keyring"
        else:
            text = f"The key {name} is in no keyring: it stays in memory until the run is closed"
        run.engine.note("system", text)
