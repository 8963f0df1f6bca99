"""The settings and keys that come with a load test. The run's own settings stay as they are."""

import asyncio
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from scheduler.config.key_changes import moved_key
from scheduler.config.lanes import lane_config
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.formats.recipe_files import fixed_origin
from scheduler.formats.recipe_keys import is_typed_key, scheme_of
from scheduler.load.targets import Targets, read_targets
from scheduler.model.credentials import is_credential
from scheduler.model.load_test import LoadTest
from scheduler.model.settings import EVERY_LANE, Settings, rules_of, settings_from
from scheduler.model.spec import Origin, origin_of
from scheduler.session.batch_settings import keep_keys_apart
from scheduler.session.load_masking import refuse_masks
from scheduler.session.session import Session


class ReadyTest(NamedTuple):
    """A load test whose requests have been read and checked."""

    test: LoadTest  # with a `${NAME}` for each key, so that it can be stored
    keys: dict[str, str]  # that the run does not have yet
    targets: Targets
    router: Router


async def make_ready(
    run: Session, test: LoadTest, keys: Mapping[str, str], number: int
) -> ReadyTest:
    """`number` is the one that it would get. Raises InputError."""
    engine, lane = run.engine, test.options.recipe.settings_lane
    changes, keys = dict(test.settings), dict(keys)
    keep_keys_apart(engine.secrets, changes, keys)
    changes = _without_keys(engine.secrets, changes, number)
    pins = dict(engine.router.pins)
    settings = engine.settings
    if _goes_elsewhere(settings, test, changes, pins):
        headers = rules_of(settings, lane).headers
        theirs = dict.fromkeys(name for name in headers if is_credential(name, headers[name]))
        settings = settings.changed({"headers": theirs, "token_command": None}, lane)
        pins.pop(lane or "", None)
    settings = settings.changed(changes, lane)
    await asyncio.to_thread(engine.secrets.look_up, settings)
    router = Router(settings, engine.secrets.copy(keys), pins)
    options = deepcopy(test.options)  # Reading fills them in.
    targets = await asyncio.to_thread(read_targets, test.target, options, router)
    await asyncio.to_thread(refuse_masks, targets)
    return ReadyTest(replace(test, settings=changes), keys, targets, router)


def pin_the_runs_keys(run: Session, ready: ReadyTest) -> None:
    """As a batch does, so that a key with no address of its own goes to no second server."""
    ours, theirs = ready.router, run.engine.router
    for lane, url in {each.lane: each.spec.url for each in ready.targets.requests}.items():
        of_the_run = theirs.config(lane).credentials
        for owner, headers in ours.config(lane).credentials.items():
            place = (owner, lane, origin_of(url or ""))
            if of_the_run.get(owner) == headers and ours.may_have_credentials(*place):
                theirs.may_have_credentials(*place)
    run.recorder.save_state()


def _without_keys(secrets: Secrets, changes: dict[str, Any], number: int) -> dict[str, Any]:
    """Each test's keys get names of their own, so that running it again cannot send another's."""
    owner = f"load test {number}"
    headers = changes.get("headers") or {}
    schemes = {name: _scheme(name, value) for name, value in headers.items() if value is not None}
    table = {"headers": {name: headers[name].removeprefix(each) for name, each in schemes.items()}}
    if changes.get("proxy"):
        table["proxy"] = changes["proxy"]
    taken = msgspec.to_builtins(secrets.take_from(settings_from({"lanes": {owner: table}})))
    taken = taken["lanes"][owner]
    named = {name: schemes[name] + value for name, value in taken.get("headers", {}).items()}
    hidden = {"headers": headers | named, "proxy": taken.get("proxy")}
    return changes | {name: value for name, value in hidden.items() if value}


def _scheme(name: str, value: str) -> str:
    """It stays in the header, so that a key can be replaced by pasting only the key.

    Not if the scheme is all that shows it to be a key, which would then be stored as it is.
    """
    scheme = scheme_of(value)
    return scheme if is_typed_key(name, value.removeprefix(scheme)) else ""


def _goes_elsewhere(
    settings: Settings, test: LoadTest, changes: dict[str, Any], pins: Mapping[str, str]
) -> bool:
    """Whether the test names another server or key than the run's, whose key must then stay."""
    recipe = test.options.recipe
    lane, url = recipe.settings_lane, test.target if "://" in test.target else recipe.url
    after = settings.changed(changes, lane)
    old, new = rules_of(settings, lane), rules_of(after, lane)
    own = [pair for pair in new.headers.items() if pair not in old.headers.items()]
    has_a_key = any(is_credential(*pair) for pair in own)
    is_another_provider = getattr(old, "provider", None) != getattr(new, "provider", None)
    home, away = (lane_config(it, lane or EVERY_LANE).options.base_url for it in (settings, after))
    has_moved = home and origin_of(home) != _origin_if_any(away or url or "")
    return bool(has_a_key or is_another_provider or has_moved or moved_key(settings, after, pins))


def _origin_if_any(url: str) -> Origin | None:
    try:
        return fixed_origin(url)
    except ValueError:  # It is reported as the requests are read.
        return None
