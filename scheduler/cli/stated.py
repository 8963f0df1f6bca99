"""The settings that a command line's options state."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from scheduler.model.errors import InputError
from scheduler.model.settings import SettingError

_PLAIN_SETTINGS = (
    *("slots", "burst", "budget", "adaptive", "share", "share_as", "retries", "timeout"),
    *("repeatable", "unattended", "give_up_after", "workers", "metrics", "transport", "base_url"),
)
_PRICES = {
    "price_input": "input_per_million",
    "price_output": "output_per_million",
    "price_request": "per_request",
    "price_minute": "per_slot_minute",
}
_OPTION_OF = {"rates": "--rate", "headers": "-H"}
_OPTION_OF |= {f"prices.{field}": f"--{name.replace('_', '-')}" for name, field in _PRICES.items()}


def stated_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """They are not checked."""
    stated = {name: given.get(name) for name in _PLAIN_SETTINGS}
    stated |= {name: list(given.get(name, ())) or None for name in ("rates", "tokens")}
    prices = {field: given[name] for name, field in _PRICES.items() if given.get(name) is not None}
    stated["prices"] = prices or None
    stated["save_to"] = str(folder.absolute()) if (folder := given.get("save_to")) else None
    stated["learn_limits"] = False if given.get("no_learn") else None
    if share := given.get("use_at_most"):
        stated["use_at_most"] = int(share) if (share := share.rstrip("% ")).isdecimal() else share
    return {name: value for name, value in stated.items() if value is not None}


@contextlib.contextmanager
def naming_the_option(lane: str | None = None) -> Iterator[None]:
    """Turns an error in a setting, of the run or of `lane`, into one in the option that gave it."""
    try:
        yield
    except SettingError as error:
        path, cause = error.path.removeprefix(f"lanes.{lane}."), error.cause
        if lane is not None and cause == "there is no such setting":
            cause = "it belongs to the whole run, so leave out --lane"
        raise InputError(
            f"{_OPTION_OF.get(path, '--' + path.replace('_', '-'))}: {cause}"
        ) from None
