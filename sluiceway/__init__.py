"""Run a queue of work as fast as its limits allow, and never faster."""

from importlib import import_module
from typing import TYPE_CHECKING

from sluiceway._clashes import require_ours as _require_ours

_require_ours("scheduler", "resources")

from scheduler import __version__  # noqa: E402

if TYPE_CHECKING:
    from gui.app.script_window import open_window
    from scheduler.library.blocking import BlockingDispatcher
    from scheduler.library.dispatcher import Dispatcher
    from scheduler.library.job import Job, JobFailed, QueueFull
    from scheduler.library.stats import Stats
    from scheduler.senders.python.context import JobContext, Retry, Throttled, current_job, phase

__all__ = [
    "BlockingDispatcher",
    "Dispatcher",
    "Job",
    "JobContext",
    "JobFailed",
    "QueueFull",
    "Retry",
    "Stats",
    "Throttled",
    "__version__",
    "current_job",
    "open_window",
    "phase",
]

# Imported on first use, so that `sluiceway --help` is instant.
_HOMES = {
    "open_window": "gui.app.script_window",
    "BlockingDispatcher": "scheduler.library.blocking",
    "Dispatcher": "scheduler.library.dispatcher",
    "Stats": "scheduler.library.stats",
    **dict.fromkeys(("Job", "JobFailed", "QueueFull"), "scheduler.library.job"),
    **dict.fromkeys(
        ("JobContext", "Retry", "Throttled", "current_job", "phase"),
        "scheduler.senders.python.context",
    ),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'sluiceway' has no attribute {name!r}")
        _require_ours(_HOMES[name].partition(".")[0])
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
