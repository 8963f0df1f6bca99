"""The settings and keys that come with a load test. The run's own settings stay as they are."""

import asyncio
import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from scheduler.config.key_changes import moved_key
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.load.targets import Targets, read_targets
from scheduler.model.credentials import is_credential
from scheduler.model.load_test import LoadTest
from scheduler.model.settings import Settings, rules_of, settings_from
from scheduler.session.batch_settings import keep_keys_apart
from scheduler.session.session import Session


class ReadyTest(NamedTuple):
    """A load test whose requests have been read and checked."""

    test: LoadTest  # with a `${NAME}` for each key, so that it can be stored
    keys: dict[str, str]  # that the run does not have yet
    targets: Targets
    router: Router


async def make_ready(run: Session, test: LoadTest, keys: Mapping[str, str]) -> ReadyTest:
    """Raises InputError."""
    engine, lane = run.engine, test.options.recipe.settings_lane
    changes, keys = dict(test.settings), dict(keys)
    keep_keys_apart(engine.secrets, changes, keys)
    changes = _without_keys(engine.secrets, changes, len(run.experiments) + 1)
    pins = dict(engine.router.pins)
    settings = engine.settings
    if _goes_elsewhere(settings, changes, lane, pins):
        headers = rules_of(settings, lane).headers
        theirs = dict.fromkeys(name for name in headers if is_credential(name, headers[name]))
        settings = settings.changed({"headers": theirs, "token_command": None}, lane)
        pins.pop(lane or "", None)
    settings = settings.changed(changes, lane)
    await asyncio.to_thread(engine.secrets.look_up, settings)
    router = Router(settings, engine.secrets.copy(keys), pins)
    options = deepcopy(test.options)  # Reading fills them in.
    targets = await asyncio.to_thread(read_targets, test.target, options, router)
    return ReadyTest(replace(test, settings=changes), keys, targets, router)


def to_be_stored(ready: ReadyTest) -> LoadTest:
    """Without credentials in its address or its variables, and usable from any folder."""
    test, masker = deepcopy(ready.test), ready.router.secrets.masker
    options = test.options

    def masked(url: str) -> str:
        hidden = masker.credentials(url)
        return hidden if hidden.count("{{") == url.count("{{") else masker.known(url)

    test.target = os.path.abspath(test.target) if ready.targets.file else masked(test.target)
    options.recipe.url = options.recipe.url and masked(options.recipe.url)
    options.variables = masker.pairs(options.variables)
    return test


def _without_keys(secrets: Secrets, changes: dict[str, Any], number: int) -> dict[str, Any]:
    """Each test's keys get names of their own, so that running it again cannot send another's."""
    owner = f"load test {number}"
    headers = changes.get("headers") or {}
    table = {"headers": {name: value for name, value in headers.items() if value is not None}}
    if changes.get("proxy"):
        table["proxy"] = changes["proxy"]
    taken = msgspec.to_builtins(secrets.take_from(settings_from({"lanes": {owner: table}})))
    taken = taken["lanes"][owner]
    hidden = {"headers": headers | taken.get("headers", {}), "proxy": taken.get("proxy")}
    return changes | {name: value for name, value in hidden.items() if value}


def _goes_elsewhere(
    settings: Settings, changes: dict[str, Any], lane: str | None, pins: Mapping[str, str]
) -> bool:
    """Whether the test names another server or key than the run's, whose key must then stay."""
    after = settings.changed(changes, lane)
    old, new = rules_of(settings, lane), rules_of(after, lane)
    own = [pair for pair in new.headers.items() if pair not in old.headers.items()]
    has_a_key = any(is_credential(*pair) for pair in own)
    is_another_provider = getattr(old, "provider", None) != getattr(new, "provider", None)
    return has_a_key or is_another_provider or bool(moved_key(settings, after, pins))
