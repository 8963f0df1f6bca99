"""What an engine has open beside its jobs: Redis, Dask and the Prometheus endpoint."""

import asyncio
import logging
from typing import TYPE_CHECKING

from scheduler.engine.engine import Engine
from scheduler.engine.remote_services import RemoteServices
from scheduler.model.errors import InputError

if TYPE_CHECKING:
    from scheduler.session.metrics import MetricsServer
    from scheduler.session.observations import Observations

CONNECTION_FIELDS = frozenset({"share", "share_as", "workers", "metrics"})
_CONNECTING = "the run is connecting"
_TRY_AGAIN_AFTER = 2.0


class Connections:
    """Keeps them in line with the engine's settings, for a session and for a script alike.

    From a change of Redis or Dask until it is connected, no job starts: it would run outside the
    shared limits, or on the wrong machine. A failure is tried again until the settings change.
    """

    def __init__(self, engine: Engine, observed: "Observations | None" = None) -> None:
        """Without `observed`, it watches the engine itself once metrics are asked for."""
        self.remote = RemoteServices(engine)
        self.metrics: MetricsServer | None = None
        self._engine, self._observed = engine, observed
        self._metrics_address: str | None = None
        self._connecting: asyncio.Task[InputError | None] | None = None
        self._next_try: asyncio.TimerHandle | None = None
        self._suspension = self._warned_of = ""
        engine.on_configure.append(self._follow_settings)

    async def connect(self) -> None:
        """Wait until they are in line. Raises InputError if one cannot be opened."""
        self._follow_settings()
        if self._connecting is not None and (error := await asyncio.shield(self._connecting)):
            raise error
        self.serve_metrics()

    def serve_metrics(self) -> None:
        """Raises InputError if it cannot listen."""
        engine, address = self._engine, self._engine.settings.metrics
        if address == self._metrics_address:
            return
        server = self._metrics_server(address) if address else None  # A refusal keeps the old one.
        if self.metrics is not None:
            self.metrics.close()
        self.metrics, self._metrics_address = server, address
        if server is not None:
            engine.note("system", f"Metrics are at {server.url}")

    async def close(self) -> None:
        if self._follow_settings in self._engine.on_configure:
            self._engine.on_configure.remove(self._follow_settings)
        if self._connecting is not None:
            self._connecting.cancel()
            await asyncio.wait([self._connecting])
        if self._next_try is not None:
            self._next_try.cancel()
        metrics, self.metrics = self.metrics, None
        if metrics is not None:
            await metrics.close()
        if self._observed is not None:
            self._observed.close()
        await self.remote.close()

    def _follow_settings(self) -> None:
        is_idle = self._connecting is None or self._connecting.done()
        if is_idle and (self._suspension or not self.remote.is_in_line):
            if self._next_try is not None:
                self._next_try.cancel()
            self._suspend(self._suspension or _CONNECTING)
            self._connecting = self._engine.loop.create_task(self._catch_up())

    async def _catch_up(self) -> InputError | None:
        engine = self._engine
        try:
            while not self.remote.is_in_line:  # The settings may change again meanwhile.
                await self.remote.connect()
        except Exception as error:  # A client library raises what it likes at a mistyped address.
            cause = engine.secrets.masker.everything(str(error))
            self._suspend(f"{_CONNECTING}, and last time that failed: {cause}")
            self._next_try = engine.loop.call_later(_TRY_AGAIN_AFTER, self._try_again)
            return error if isinstance(error, InputError) else InputError(f"connecting: {cause}")
        self._suspend("")
        self._warned_of = ""
        return None

    def _try_again(self) -> None:
        """No caller has taken the change back, so perhaps nobody has heard of the failure."""
        if self._suspension != self._warned_of:
            self._warned_of = self._suspension
            self._engine.note("system", f"Nothing starts: {self._suspension}", logging.WARNING)
        self._follow_settings()

    def _suspend(self, reason: str) -> None:
        """In place of the last one. An empty reason lets jobs start."""
        self._engine.unsuspend(self._suspension)
        self._suspension = reason
        if reason:
            self._engine.suspend(reason)

    def _metrics_server(self, address: str) -> "MetricsServer":
        # A script that asks for no metrics need not wait for numpy to be imported.
        from scheduler.session.metrics import MetricsServer
        from scheduler.session.observations import Observations

        if self._observed is None:
            self._observed = Observations(self._engine)
            self._observed.follow_engine()
        return MetricsServer(address, self._engine, self._observed)
