"""Getting the `Control` of a run that another process owns. It is quick to import."""

import asyncio
import contextlib
from pathlib import Path

from scheduler.api.control import Control
from scheduler.api.remote import NotListening as NotListening
from scheduler.api.remote import RemoteControl
from scheduler.model.errors import InputError
from scheduler.store.lock import is_owned
from scheduler.system.clock import monotonic

_PATIENCE = 5.0
_TRY_EVERY = 0.1


async def attach(run_file: Path) -> Control:
    """Raises NotListening if the run is not live. It waits for an owner that is opening it."""
    give_up_at = monotonic() + _PATIENCE
    # The lock decides, since a dead owner's forked child can keep its socket open.
    while is_owned(run_file):
        with contextlib.suppress(NotListening):
            return await RemoteControl.connect(run_file)
        if monotonic() > give_up_at:
            raise InputError(
                f"{run_file}: the run is in use, but its owner cannot be reached. It may still be "
                "opening the run, or be an older Sluiceway, another user's or on another machine"
            )
        await asyncio.sleep(_TRY_EVERY)
    raise NotListening(f"{run_file}: the run is not live")
