"""What an engine has open beside its jobs: Redis, Dask and the Prometheus endpoint."""

from typing import TYPE_CHECKING

from scheduler.engine.engine import Engine
from scheduler.engine.remote_services import RemoteServices

if TYPE_CHECKING:
    from scheduler.session.metrics import MetricsServer
    from scheduler.session.observations import Observations

CONNECTION_FIELDS = frozenset({"share", "share_as", "workers", "metrics"})


class Connections:
    """Keeps them in line with the engine's settings, for a session and for a script alike."""

    def __init__(self, engine: Engine, observed: "Observations | None" = None) -> None:
        """Without `observed`, it watches the engine itself once metrics are asked for."""
        self.remote = RemoteServices(engine)
        self.metrics: MetricsServer | None = None
        self._engine, self._observed = engine, observed
        self._metrics_address: str | None = None

    async def connect(self) -> None:
        """Raises InputError if one cannot be opened."""
        await self.remote.connect()
        self.serve_metrics()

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
        self._stop_metrics()
        if self._observed is not None:
            self._observed.close()
        await self.remote.close()

    def _stop_metrics(self) -> None:
        if self.metrics is not None:
            self.metrics.close()
        self.metrics = self._metrics_address = None
