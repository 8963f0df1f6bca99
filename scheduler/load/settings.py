"""Which of a run's settings a load test obeys, and how it says that it leaves the rest out.

A load test makes its requests as a batch would, so it obeys what says where a request goes, what
it carries and what counts as a success. It leaves out whatever would hold a request back or send
another: that would change the load, and hide what the server does under it. Any setting that is
not listed here is left out and named, so a new one cannot be ignored in silence.
"""

from collections.abc import Iterable

from scheduler.config.routing import Router
from scheduler.model.errors import InputError
from scheduler.model.settings import Rules, Settings, with_default_slots

_OBEYED = frozenset(
    {
        *("base_url", "provider", "headers", "token_command", "idempotency_key"),
        *("transport", "http2", "proxy", "ca_file", "client_cert", "client_key"),
        *("timeout", "success", "max_reply_bytes"),
    }
)
_NOT_SETTINGS = frozenset({"version", "lanes"})


def refuse_budget(settings: Settings) -> None:
    """A budget is refused rather than left out, since the user counts on it to save money."""
    if settings.budget is not None:
        raise InputError(
            "a load test cannot keep to a budget: clear the budget, and bound the test by its "
            "rate and duration"
        )


def unused_settings(router: Router, lanes: Iterable[str]) -> list[str]:
    """The names of those that are set for the run or these lanes, and would have no effect."""
    settings = router.settings
    unused = _turned_on(settings)
    # Every run is given slots, so they are the user's only if they differ from the default.
    if settings.slots == with_default_slots(settings.changed({"slots": None})).slots:
        unused.discard("slots")
    for config in set(map(router.config, lanes)):
        unused |= _turned_on(config.options)
    return sorted(unused - _OBEYED - _NOT_SETTINGS)


def _turned_on(table: Rules) -> set[str]:
    """Turning something off, as `retries = 0` does, asks only for what a load test does anyway."""
    return {name for name in table.__struct_fields__ if getattr(table, name)}
