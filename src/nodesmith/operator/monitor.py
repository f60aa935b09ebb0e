"""Serves /healthz, /readyz and /metrics. Standbys serve them too."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass

import prometheus_client as prometheus
import structlog
from aiohttp import web

from nodesmith.controllers.state.settings import Settings
from nodesmith.errors import UserError
from nodesmith.kube.queue import STALLED
from nodesmith.metrics import Readings, Registry, Sampled

log = structlog.get_logger()

LEADER = Sampled("nodesmith_leader", "1 in the process that runs the controllers, and 0 in one that waits.")
STALL_LIMIT = 900  # seconds; every single request times out far sooner


class Monitor:
    """Answers the kubelet's probes and Prometheus's scrapes."""

    def __init__(self) -> None:
        self._registry = Registry()
        self._ready = False
        self._scraping = asyncio.Lock()
        prometheus.ProcessCollector(registry=self._registry.accumulated)

    @contextlib.asynccontextmanager
    async def serving(self, settings: Settings) -> AsyncIterator[None]:
        """Serve during the block, if a port was asked for. Metrics come from the block and the tasks that it starts."""
        if not (port := settings.metrics_port):
            yield
            return
        app = web.Application()
        routes = {"/healthz": self._healthz, "/readyz": self._readyz, "/metrics": self._metrics}
        app.add_routes(web.get(path, handler) for path, handler in routes.items())
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, settings.metrics_host or None, port).start()
            except OSError as error:
                advice = "change --metrics-port or --metrics-host"
                raise UserError(f"cannot serve metrics on port {port} ({error.strerror}): {advice}") from error
            with self._registry.collecting():
                LEADER.offer(lambda: [((), 0)])
                yield
        finally:
            await runner.cleanup()

    async def ready_during(self, work: Callable[[], Awaitable[None]]) -> None:
        """Report readiness while `work` runs.

        That includes any wait for a Lease: a standby serves webhooks, and a rollout waits for it to be ready.
        """
        self._ready = True
        try:
            await work()
        finally:
            self._ready = False

    async def _healthz(self, _request: web.Request) -> web.Response:
        """Fail for what a restart mends. An outage of the cloud or of the API server is no such thing."""
        for (queue,), seconds in self._registry.read(STALLED).items():
            if seconds > STALL_LIMIT:
                problem = f"every worker of the queue {queue} has been stuck for over {STALL_LIMIT // 60} minutes"
                log.error(problem)
                raise web.HTTPServiceUnavailable(text=f"{problem}\n")
        return web.Response(text="ok\n")

    async def _readyz(self, _request: web.Request) -> web.Response:
        if not self._ready:
            raise web.HTTPServiceUnavailable(text="starting or stopping\n")
        return web.Response(text="ok\n")

    async def _metrics(self, _request: web.Request) -> web.Response:
        async with self._scraping:  # so that scrapers together take one thread's share of the interpreter
            body = await exposition(self._registry)
        response = web.Response(body=body, headers={"Content-Type": prometheus.CONTENT_TYPE_PLAIN_0_0_4})
        response.enable_compression()
        return response


async def exposition(registry: Registry) -> bytes:
    """Return all metrics in Prometheus's text format.

    The event loop only reads the values, a metric at a time. Writing them out costs far more, and takes a thread.
    """
    sampled: dict[Sampled, Readings] = {}
    for metric in list(registry.sources):
        try:
            sampled[metric] = registry.read(metric)
        except Exception:
            log.exception("cannot read a metric; leaving it out", metric=metric.name)
        await asyncio.sleep(0)
    return await asyncio.to_thread(prometheus.generate_latest, _Scrape(registry, sampled))


@dataclass(frozen=True)
class _Scrape:
    registry: Registry
    sampled: Mapping[Sampled, Readings]

    def collect(self) -> Iterator[prometheus.Metric]:
        for metric, readings in self.sampled.items():
            name = metric.name.removesuffix("_total") if metric.type == "counter" else metric.name
            family = prometheus.Metric(name, metric.help, metric.type)
            for labels, value in readings.items():
                family.add_sample(metric.name, dict(zip(metric.labels, labels, strict=False)), value)
            if readings:
                yield family
        yield from self.registry.accumulated.collect()
