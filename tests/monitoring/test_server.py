"""The probes, and what a scrape costs and shares."""

import asyncio
import contextlib
import threading

import prometheus_client
import pytest

from nodesmith.api.machine import MACHINES
from nodesmith.cloud.errors import CloudError, Throttled, Transient
from nodesmith.cloud.ratelimit import RateLimiter
from nodesmith.controllers.state.object_metrics import NAMED, ObjectCounter
from nodesmith.controllers.state.settings import Settings
from nodesmith.errors import UserError
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import ApiError
from nodesmith.kube.informer import Informer
from nodesmith.kube.queue import WorkQueue
from nodesmith.kube.store import Store
from nodesmith.metrics import Registry, Sampled
from nodesmith.operator import manager
from nodesmith.operator.fleet_metrics import export_fleet, export_watches
from nodesmith.operator.monitor import STALL_LIMIT, Monitor, exposition
from nodesmith.sandbox.processes import LOOPBACK, free_ports
from tests.monitoring.scraping import Endpoint, Scrape
from tests.support import objects
from tests.support.backend import CLUSTER_ID
from tests.support.clock import ManualClock, eventually, settle
from tests.support.cluster import controller_kubeconfig


@contextlib.asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])


@contextlib.asynccontextmanager
async def monitored():
    [port] = free_ports(1)
    async with Monitor().serving(Settings(metrics_port=port, metrics_host=LOOPBACK)):
        yield Endpoint(port)


async def scrape(registry):
    return Scrape((await exposition(registry)).decode())


async def test_a_standby_is_ready_and_exports_the_fleet_only_once_it_leads(api_server, admin, clock):
    def replica(endpoint):
        options = {"metrics_port": endpoint.port, "metrics_host": LOOPBACK}
        settings = Settings(namespace=admin.namespace, cluster_id=CLUSTER_ID, **options)
        return manager.run(settings, load_credentials(controller_kubeconfig(api_server)), clock)

    async def leads(endpoint):
        return await endpoint.is_ready() and (await endpoint.scrape()).value("mapi_machine_items") == 0

    first, second = map(Endpoint, free_ports(2))
    async with running(replica(first)) as leader:
        await eventually(lambda: leads(first))
        with pytest.raises(UserError, match=f"cannot serve metrics on port {first.port}"):
            await replica(first)
        async with running(replica(second)):
            await eventually(second.is_ready)
            assert (await second.get("/healthz"))[0] == 200
            standby = await second.scrape()
            assert {s.name for s in standby.samples if not s.name.startswith("process_")} == {"nodesmith_leader"}
            assert (standby.value("nodesmith_leader"), (await first.scrape()).value("nodesmith_leader")) == (0, 1)

            leader.cancel()
            await eventually(lambda: leads(second), clock)
            assert (await second.scrape()).value("nodesmith_leader") == 1


async def test_healthz_fails_only_while_every_worker_of_a_queue_hangs():
    clock, release = ManualClock(), asyncio.Event()

    async def reconcile(_key):
        await release.wait()

    queue = WorkQueue("slow", reconcile, clock, workers=2)
    async with monitored() as endpoint, running(queue.run()):
        assert (await endpoint.get("/readyz"))[0] == 503
        queue.add("one")
        await clock.elapse(STALL_LIMIT + 1)
        assert (await endpoint.get("/healthz"))[0] == 200

        for key in ("two", "three"):
            queue.add(key)
        await clock.elapse(STALL_LIMIT - 1)
        assert (await endpoint.get("/healthz"))[0] == 200
        assert (await endpoint.scrape()).value("nodesmith_queue_depth", queue="slow") == 1
        await clock.elapse(2)
        status, text = await endpoint.get("/healthz")
        assert status == 503
        assert "queue slow" in text

        release.set()
        await settle()
        assert (await endpoint.get("/healthz"))[0] == 200
        assert (await endpoint.scrape()).value("nodesmith_reconciles_total", outcome="Success") == 3


async def test_a_watch_that_fails_shows_until_it_recovers(admin, clock, monkeypatch):
    def refuse(*_):
        raise ApiError(503, "unavailable")

    async def following():
        return (await scrape(registry)).value("mapi_mao_collector_up", kind="mapi_machine_items")

    machines, registry = Informer(admin.client, clock, MACHINES, admin.namespace), Registry()
    with registry.collecting():
        export_watches(machines, machines)
    await machines.relist()
    assert await following() == 1
    monkeypatch.setattr(admin.client, "watch", refuse)
    async with running(machines.run()):
        await settle()
        assert await following() == 0
        monkeypatch.delattr(admin.client, "watch")
        await admin.create(MACHINES, {"metadata": {"name": "new"}, "spec": {}})
        await eventually(following, clock)


async def test_throttling_shows_as_refusals_waits_and_calls_put_off():
    clock, registry = ManualClock(), Registry()
    limiter = RateLimiter(clock)

    async def call(error=None):
        with contextlib.suppress(CloudError):
            async with limiter.call("aws", "List"):
                if error:
                    raise error

    with registry.collecting():
        await call(Transient("no such thing", code="InvalidInstanceID.NotFound"))
        await call(Throttled("slow down", retry_after=2))
        await asyncio.gather(call(Throttled("slow down", retry_after=60)), clock.elapse(3))
        await call()
    seen = await scrape(registry)
    outcomes = {s.labels["outcome"]: s.value for s in seen.series("nodesmith_cloud_calls_total")}
    assert outcomes == {"NotFound": 1, "Throttled": 2}
    assert 2 <= seen.value("nodesmith_cloud_throttle_wait_seconds_total") <= 2.5
    assert seen.value("nodesmith_cloud_calls_deferred_total") == 1
    assert seen.value("nodesmith_cloud_call_duration_seconds_sum") == 0


async def test_a_source_ends_with_its_task_and_a_broken_one_hides_no_other(logs):
    registry, broken, sound = Registry(), Sampled("broken", ""), Sampled("sound", "", ("text",))
    awkward = 'a "quote", a \\ and\na line'

    async def contribute():
        broken.offer(lambda: [((), 1 / 0)])
        sound.offer(lambda: [((awkward,), 7)])
        await asyncio.Event().wait()

    with registry.collecting():
        async with running(contribute()):
            await settle()
            assert (await scrape(registry)).value("sound", text=awkward) == 7
    assert (await scrape(registry)).samples == []
    assert [entry["metric"] for entry in logs] == ["broken"]


async def test_a_count_passes_neither_to_a_namesake_nor_beyond_the_deletion():
    registry, store = Registry(), Store()
    with registry.collecting():
        counter = ObjectCounter(Sampled("failed", "", NAMED), store)
    store._replace("x", old := objects.machine("x"))
    counter.add(old)
    assert (await scrape(registry)).value("failed") == 1
    store._replace("x", objects.machine("x", uid="another"))
    counter.add(old)
    assert (await scrape(registry)).samples == []


async def test_a_large_fleet_is_written_out_off_the_event_loop(clock, monkeypatch):
    registry, machines, threads = Registry(), Store(), []
    for number in range(10_000):
        machines._replace(f"m{number}", objects.machine(f"m{number}", status={"phase": "Running"}))
    with registry.collecting():
        export_fleet(machines, Store(), clock)
    write = prometheus_client.generate_latest

    def spy(collector):
        threads.append(threading.current_thread())
        return write(collector)

    monkeypatch.setattr(prometheus_client, "generate_latest", spy)
    assert (await exposition(registry)).count(b"\nmapi_machine_created_timestamp_seconds{") == 10_000
    assert threads != [threading.current_thread()]
    assert threads
