"""Changes of settings that would give jobs another's key, or take a key to another origin."""

from collections.abc import Mapping

from scheduler.config.lanes import LaneConfig
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.model.credentials import is_credential
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.model.settings import EVERY_LANE, Rules, Settings
from scheduler.model.spec import origin_of

_NAME_A_LANE = "Give the new jobs a lane of their own, by typing a new name for it"


def moved_key(before: Settings, after: Settings, pins: Mapping[str, str]) -> str | None:
    """Says whose key a new base URL would part from its origin, if anyone's."""
    tables: dict[str | None, Rules] = {None: before}
    tables.update(before.lanes.items())
    for owner, old in tables.items():
        new = after if owner is None else after.lanes.get(owner)
        home = old.base_url or pins.get(owner or "", "")
        if not (new and new.base_url and "://" in home) or origin_of(home) == origin_of(
            new.base_url
        ):
            continue
        if old.token_command or any(is_credential(*header) for header in old.headers.items()):
            whose = f"the lane {owner}" if owner else "this run"
            return f"the key of {whose} belongs to {origin_of(home)}"
    return None


def check_batch(
    before: Router, after: Router, lanes_with_jobs: list[str], *, may_move_key: bool = False
) -> None:
    """Raises InputError unless the settings of a new batch leave the earlier jobs' keys alone."""
    if not may_move_key and (problem := moved_key(before.settings, after.settings, before.pins)):
        raise InputError(f"{problem}. {_NAME_A_LANE}")
    # A key for the whole run would go to jobs that are already there, or to a later batch's.
    lanes = [*lanes_with_jobs, EVERY_LANE] if lanes_with_jobs else []
    if any(_changes(_keys(before, lane), _keys(after, lane)) for lane in lanes):
        raise InputError(
            f"this key could also go with jobs that were added earlier. {_NAME_A_LANE}"
        )


def has_another_key(secrets: Secrets, before: LaneConfig, after: LaneConfig) -> bool:
    """Whether a lane's requests would identify themselves in another way."""
    old, new = (
        (_filled(secrets, each.headers), each.token_command, each.provider)
        for each in (before.options, after.options)
    )
    return old != new


def _changes(old: dict[str, str | None], new: dict[str, str | None]) -> bool:
    """Supplying a key that was lacking is no change."""
    return old.keys() != new.keys() or any(old[name] not in (None, new[name]) for name in old)


def _keys(router: Router, lane: str) -> dict[str, str | None]:
    owned = router.config(lane).credentials.values()
    return _filled(router.secrets, {k: v for headers in owned for k, v in headers.items()})


def _filled(secrets: Secrets, headers: Mapping[str, str]) -> dict[str, str | None]:
    """None stands for a value that is missing."""
    filled: dict[str, str | None] = {}
    for name, value in headers.items():
        try:
            filled[name.lower()] = secrets.fill(value)
        except MissingSecrets:
            filled[name.lower()] = None
    return filled
