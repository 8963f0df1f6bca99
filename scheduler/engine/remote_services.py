"""The optional connections of a dispatcher: limits shared through Redis, and workers on Dask."""

import logging
from importlib.util import find_spec
from typing import TYPE_CHECKING

from scheduler.engine.engine import Engine
from scheduler.model.errors import InputError

if TYPE_CHECKING:
    from scheduler.engine.shared.limits import SharedLimits


def _require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"this needs the {extra} extra: pip install 'sluiceway[{extra}]'")


class RemoteServices:
    """Opens and closes an engine's connections. Their packages are imported only when needed."""

    def __init__(self, engine: Engine) -> None:
        self.shared: SharedLimits | None = None
        self._engine = engine
        self._share: tuple[str | None, str | None] = (None, None)
        self._workers: str | None = None

    @property
    def is_in_line(self) -> bool:
        """With the engine's settings."""
        now = self._engine.settings
        return (now.share, now.share_as) == self._share and now.workers == self._workers

    async def connect(self) -> None:
        """Bring both into line with the settings. Raises InputError if one cannot be reached."""
        engine, settings = self._engine, self._engine.settings
        if (settings.share, settings.share_as) != self._share:
            await self._leave_share()
            if settings.share:
                _require("redis", "redis")
                from scheduler.engine.shared.limits import SharedLimits

                self.shared = await SharedLimits.join(engine)
            self._share = (settings.share, settings.share_as)
        if settings.workers != self._workers:
            await self._leave_workers()
            if settings.workers:
                _require("distributed", "dask")
                from scheduler.senders.dask.cluster import DaskSender

                sender = DaskSender(
                    settings.workers,
                    engine.secrets.masker,
                    submit_job=engine.submit_follow_up,
                    is_suspended=lambda: bool(engine.core.suspensions),
                    warn=lambda text: engine.note("system", text, logging.WARNING),
                )
                await sender.connect()
                engine.senders.remote = sender
            self._workers = settings.workers

    async def close(self) -> None:
        try:
            await self._leave_share()
        finally:
            await self._leave_workers()

    async def _leave_share(self) -> None:
        shared, self.shared, self._share = self.shared, None, (None, None)
        if shared is not None:
            await shared.leave()

    async def _leave_workers(self) -> None:
        senders = self._engine.senders
        remote, senders.remote, self._workers = senders.remote, None, None
        if remote is not None:
            await remote.close()
