"""The optional Prometheus endpoint."""

import asyncio
from collections.abc import Iterator
from typing import Any

from scheduler.core.states import UNUSED, State
from scheduler.engine.engine import Engine
from scheduler.model.errors import InputError, describe_os_error
from scheduler.session.observations import Observations

_MOST_LANES = 100
_PATIENCE = 5.0


class MetricsServer:
    """Serves a run's figures from a thread. Making one raises InputError if it cannot listen."""

    def __init__(self, address: str, engine: Engine, observed: Observations) -> None:
        """`address` is a port, on loopback, or `host:port`."""
        from prometheus_client import CollectorRegistry, start_http_server

        self._engine, self._observed = engine, observed
        host, _, port = address.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise InputError(f"metrics: {address!r} is not a port, or host:port")
        registry = CollectorRegistry()
        registry.register(self)
        host = host.strip("[]") or "127.0.0.1"
        try:
            self._server, _ = start_http_server(int(port), host, registry)
        except OSError as error:
            raise InputError(f"metrics: {address}: {describe_os_error(error)}") from None
        self.url = f"http://{host}:{self._server.server_port}/metrics"

    def collect(self) -> list[Any]:
        """Called on the server's thread."""

        async def on_loop() -> list[Any]:
            return list(self._families())

        return asyncio.run_coroutine_threadsafe(on_loop(), self._engine.loop).result(_PATIENCE)

    def close(self) -> asyncio.Future[None]:
        """The server takes up to half a second to notice. The future says when its port is free."""

        def shut() -> None:
            self._server.shutdown()
            self._server.server_close()

        return self._engine.loop.run_in_executor(None, shut)

    def _families(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        def family(kind: Any, name: str, text: str, label: str, values: dict[str, Any]) -> Any:
            made = kind(f"sluiceway_{name}", text, labels=[label])
            for key, value in values.items():
                made.add_metric([key], value)
            return made

        core, tallies, latency = (
            self._engine.core,
            self._observed.tallies,
            self._observed.times.latency,
        )
        gauge, counter, lanes = GaugeMetricFamily, CounterMetricFamily, core.lanes[:_MOST_LANES]
        jobs = {state.label: core.jobs.count_ever(state) for state in State if state is not UNUSED}
        ended = {name: getattr(tallies, name) for name in ("succeeded", "failed", "throttled")}
        tokens = {"input": tallies.input_tokens, "output": tallies.output_tokens}
        quantiles = {str(share): latency.quantile(share) for share in (0.5, 0.95, 0.99)}
        active = {lane.name: lane.limiter.active for lane in lanes}
        queued = {lane.name: lane.queue.size for lane in lanes}
        yield family(gauge, "jobs", "Jobs by state", "state", jobs)
        yield family(gauge, "lane_active", "Slots in use", "lane", active)
        yield family(gauge, "lane_queued", "Jobs queued", "lane", queued)
        yield family(gauge, "latency_seconds", "Of successful attempts", "quantile", quantiles)
        yield family(counter, "attempts", "Attempts by result", "result", ended)
        yield family(counter, "tokens", "Tokens used", "direction", tokens)
        yield family(counter, "held_back_seconds", "By the binding limit", "cause", tallies.binding)
        yield gauge("sluiceway_active", "Slots in use in the whole run", core.limiter.active)
        yield gauge("sluiceway_paused", "1 while paused", int(core.limiter.paused))
        charged = core.budget.charged
        yield counter("sluiceway_spend_dollars", "Charged so far, estimates too", charged.total)
        yield counter("sluiceway_spend_estimated_dollars", "The estimates alone", charged.estimated)
