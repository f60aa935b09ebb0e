"""What the real controllers export."""

import pytest

from nodesmith.api.autoscaling import MAX_SIZE, MIN_SIZE
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machine import API_VERSION, MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.cloud.errors import Throttled
from nodesmith.metrics import Registry
from nodesmith.operator.monitor import exposition
from nodesmith.providers.openstack.lookups import Named
from nodesmith.providers.openstack.sdk import Service
from tests.monitoring.scraping import Scrape
from tests.providers.openstack.test_connection import Cloud
from tests.providers.vsphere.backend import MARKS
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import name_of
from tests.support.proxy import Reply

CALLS = "nodesmith_cloud_calls_total"
NAMED = {"name", "namespace"}
UPSTREAM = {
    "mapi_machine_items": set(),
    "mapi_machineset_items": set(),
    "mapi_mao_collector_up": {"kind"},
    "mapi_machine_created_timestamp_seconds": NAMED | {"spec_provider_id", "node", "api_version", "phase"},
    "mapi_machineset_created_timestamp_seconds": NAMED | {"api_version"},
    "mapi_machine_set_status_replicas": NAMED,
    "mapi_machine_set_status_replicas_ready": NAMED,
    "mapi_machine_set_status_replicas_available": NAMED,
    "mapi_instance_create_failed": NAMED | {"reason"},
    "mapi_instance_update_failed": NAMED | {"reason"},
    "mapi_instance_delete_failed": NAMED | {"reason"},
    "mapi_machine_phase_transition_seconds_bucket": {"phase", "le"},
    "mapi_machine_phase_transition_seconds_count": {"phase"},
    "mapi_machine_phase_transition_seconds_sum": {"phase"},
    "mapi_machinehealthcheck_nodes_covered": NAMED,
    "mapi_machinehealthcheck_short_circuit": NAMED,
    "mapi_machinehealthcheck_remediation_success_total": NAMED,
    "mapi_current_pending_csr": set(),
    "mapi_max_pending_csr": set(),
}


async def test_a_fleets_life_shows_under_upstreams_names_and_leaves_no_series(world, endpoint):
    faults, admin = world.backend.faults, world.admin
    faults.no_capacity = True
    await world.add_set("workers", 1)
    await admin.patch(MACHINE_SETS, "workers", {"metadata": {"annotations": {MIN_SIZE: "few", MAX_SIZE: "4"}}})
    seen = await endpoint.until(world, lambda s: s.value("nodesmith_machines_stuck", reason="NoCapacity") == 1)
    assert seen.value("mapi_instance_create_failed", reason="NoCapacity") >= 1
    assert seen.value("nodesmith_machineset_wanted_replicas", name="workers") == 1
    assert seen.value("mapi_machine_set_status_replicas_ready") == 0

    faults.no_capacity = False
    machine = await world.join(name := name_of((await admin.list(MACHINES))[0]))
    seen = await endpoint.until(world, lambda s: s.value("mapi_machine_set_status_replicas_available") == 1)
    [series] = seen.series("mapi_machine_created_timestamp_seconds")
    assert series.labels == {
        "name": name,
        "namespace": admin.namespace,
        "spec_provider_id": machine["spec"]["providerID"],
        "node": name,
        "api_version": API_VERSION,
        "phase": "Running",
    }
    age = world.clock.now().timestamp() - series.value
    assert 0 < seen.value("nodesmith_machine_time_to_running_seconds_sum") < age
    transitions = {s.labels["phase"]: s.value for s in seen.series("mapi_machine_phase_transition_seconds_count")}
    assert transitions == {"Provisioning": 1, "Provisioned": 1, "Running": 1, "Failed": 0}
    assert [(s.labels["bound"], s.value) for s in seen.series("nodesmith_machineset_autoscaling_replicas")] == [
        ("max", 4)
    ]
    assert seen.value("nodesmith_machines_stuck") is None
    assert (seen.value("mapi_machine_items"), seen.value("mapi_mao_collector_up")) == (1, 2)
    assert (seen.value("mapi_current_pending_csr"), seen.value("mapi_max_pending_csr")) == (0, 101)

    sick = [{"type": "Ready", "status": "False", "timeout": "1s"}]
    spec = {"selector": {}, "unhealthyConditions": sick, "nodeStartupTimeout": "0", "maxUnhealthy": 0}
    await admin.create(HEALTH_CHECKS, {"metadata": {"name": "guard"}, "spec": spec})
    await world.set_readiness(name, "False")
    seen = await endpoint.until(world, lambda s: s.value("mapi_machinehealthcheck_short_circuit") == 1)
    assert seen.value("mapi_machinehealthcheck_nodes_covered", name="guard") == 1
    assert seen.value("mapi_machinehealthcheck_remediation_success_total") == 0

    faults.outage = True
    await endpoint.until(world, lambda s: s.value("mapi_instance_update_failed", name=name, reason="Transient"), 300)
    await admin.patch(HEALTH_CHECKS, "guard", {"spec": {"maxUnhealthy": 1}})
    await endpoint.until(world, lambda s: s.value("mapi_machinehealthcheck_short_circuit") == 0)
    seen = await endpoint.until(world, lambda s: s.value("mapi_instance_delete_failed", name=name), step=30)
    assert seen.value("mapi_machinehealthcheck_remediation_success_total") == 1
    assert {s.name: set(s.labels) for s in seen.samples if s.name.startswith("mapi_")} == UPSTREAM
    assert "\nmapi_instance_create_failed{" in seen.text  # the parser would hide a missing `_total`, or add one
    assert not [s.name for s in seen.samples if s.name.endswith("_created")]

    faults.outage = False
    await admin.delete(HEALTH_CHECKS, "guard")
    await world.scale("workers", 0)
    await world.until_fleet([], step=30)
    await admin.delete(MACHINE_SETS, "workers")
    seen = await endpoint.until(world, lambda s: not any("name" in each.labels for each in s.samples))
    assert seen.value("mapi_machineset_items") == seen.value("mapi_machine_items") == 0


@pytest.mark.parametrize("cloud", ["aws", "azure", "gcp", pytest.param("vsphere", marks=MARKS)])
async def test_a_cloud_counts_its_calls_and_its_throttling_under_labels_without_names(world, endpoint, cloud):
    world.backend.faults.throttle_changes = True
    await world.add_machine("worker-zq")
    await endpoint.until(world, lambda s: s.value(CALLS, provider=cloud, outcome="Throttled"), step=1)
    world.backend.faults.throttle_changes = False
    await world.until_phase("worker-zq", "Provisioned", step=2)
    await world.admin.delete(MACHINES, "worker-zq")
    await world.until_gone("worker-zq", step=5)

    seen = await endpoint.scrape()
    assert {s.labels["provider"] for s in seen.series(CALLS)} == {cloud}
    assert {s.labels["outcome"] for s in seen.series(CALLS)} - {"NotFound"} == {"Success", "Throttled"}
    assert seen.value("nodesmith_cloud_call_duration_seconds_count") == seen.value(CALLS)
    for operation in {s.labels["operation"] for s in seen.series(CALLS)}:
        assert not any(mark in operation for mark in ("worker-zq", CLUSTER_ID, "/", "urn:")), operation


async def test_nova_calls_are_counted_too():
    registry = Registry()
    async with Cloud().serving() as cloud:
        cloud.configure()
        cloud.replies = [Reply.of_json(404, {"itemNotFound": {"message": "no such server", "code": 404}}), Reply(429)]
        with registry.collecting():
            assert await cloud.account.read(Service.NOVA, "servers/4f1c", "server", Named) is None
            with pytest.raises(Throttled):
                await cloud.servers()
            await cloud.servers()
        cloud.account.close()
        cloud.threads.close()
    calls = Scrape((await exposition(registry)).decode()).series(CALLS, provider="openstack")
    assert [(each.labels["operation"], each.labels["outcome"], each.value) for each in calls] == [
        ("Nova: GET servers", outcome, 1) for outcome in ("NotFound", "Throttled", "Success")
    ]
