"""Letting other processes find a live run, and attach to it."""

import asyncio
import logging

from scheduler.api.control import Control
from scheduler.api.server import ControlServer
from scheduler.api.sockets import address_of
from scheduler.model.errors import describe_os_error
from scheduler.session.session import Session
from scheduler.store import recent

_LAST_LOOK = 1.0


class Publisher:
    """Serves a run's `Control` at its file's address, and lists the run among the recent ones.

    The run goes on even if that cannot be done.
    """

    def __init__(self, run: Session, control: Control) -> None:
        self._run, self._server = run, ControlServer(control)
        self._listed = run.file.path
        self._opening: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self.open_soon()

    def open_soon(self) -> asyncio.Task[None]:
        """Also called when the run's file was removed or replaced, and it goes on in a new one."""
        self._run.recorder.on_file_changed[:] = [self.open_soon]
        self._opening = asyncio.ensure_future(self._listen())
        return self._opening

    async def let_watchers_catch_up(self) -> None:
        """An attached window keeps its last picture, which should be of the run as it ended."""
        if self._server.has_watchers:
            await asyncio.sleep(_LAST_LOOK)

    def withdraw(self) -> None:
        """No more can attach. Those who have are still served."""
        self._run.recorder.on_file_changed.clear()
        if self._opening is not None:
            self._opening.cancel()
        self._server.stop_listening()
        recent.unlist(self._listed)

    async def close(self) -> None:
        await self._server.close()

    async def _listen(self) -> None:
        recent.unlist(self._listed)
        self._listed = self._run.file.path
        recent.list_as_open(self._listed)
        try:
            await self._server.listen(address_of(self._listed))
        except OSError as error:
            text = f"The run cannot be steered from elsewhere: {describe_os_error(error)}"
            self._run.engine.note("system", text, logging.WARNING)
