"""What an engine has open beside its jobs: Redis, Dask and the Prometheus endpoint."""

import asyncio
from typing import TYPE_CHECKING

from scheduler.engine.engine import Engine
from scheduler.engine.remote_services import RemoteServices
from scheduler.model.errors import InputError

if TYPE_CHECKING:
    from scheduler.session.metrics import MetricsServer
    from scheduler.session.observations import Observations

CONNECTION_FIELDS = frozenset({"share", "share_as", "workers", "metrics"})
_CONNECTING = "the dispatcher is connecting"


class Connections:
    """Keeps them in line with the engine's settings, for a session and for a script alike."""

    def __init__(self, engine: Engine, observed: "Observations | None" = None) -> None:
        """Without `observed`, it watches the engine itself once metrics are asked for."""
        self.remote = RemoteServices(engine)
        self.metrics: MetricsServer | None = None
        self._engine, self._observed = engine, observed
        self._metrics_address: str | None = None
        self._is_stale = False
        self._catching_up: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        """Raises InputError if one cannot be opened."""
        await self.remote.connect()
        self.serve_metrics()

    def connect_soon(self) -> None:
        """For a caller that cannot wait. Nothing starts meanwhile, and a failure holds the run."""
        self._is_stale = True
        if self._catching_up is None or self._catching_up.done():
            self._engine.suspend(_CONNECTING)
            self._catching_up = self._engine.loop.create_task(self._catch_up())

    def serve_metrics(self) -> None:
        """Raises InputError if it cannot listen."""
        engine, address = self._engine, self._engine.settings.metrics
        if address == self._metrics_address:
            return
        self._stop_metrics()
        if address:
            # A script that asks for no metrics need not wait for numpy to be imported.
            from scheduler.session.metrics import MetricsServer
            from scheduler.session.observations import Observations

            if self._observed is None:
                self._observed = Observations(engine)
                self._observed.follow_engine()
            self.metrics = MetricsServer(address, engine, self._observed)
            self._metrics_address = address
            engine.note("system", f"Metrics are at {self.metrics.url}")

    async def close(self) -> None:
        if self._catching_up is not None:
            self._catching_up.cancel()
            await asyncio.wait([self._catching_up])
        self._stop_metrics()
        if self._observed is not None:
            self._observed.close()
        await self.remote.close()

    async def _catch_up(self) -> None:
        """The settings may change again while it connects, and no job may slip out in between."""
        while self._is_stale:
            self._is_stale = False
            try:
                await self.connect()
            except InputError as error:
                self._engine.faults.hold("Connecting failed", error)
        self._engine.unsuspend(_CONNECTING)

    def _stop_metrics(self) -> None:
        if self.metrics is not None:
            self.metrics.close()
        self.metrics = self._metrics_address = None
