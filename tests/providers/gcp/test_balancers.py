import asyncio

import pytest

from nodesmith.api import keys
from nodesmith.api.machine import MACHINES
from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.providers.gcp.simulator.wire import Refusal, link, name_of
from tests.providers.gcp.backend import OTHER_ZONE, REGION_PATH, SUBNETWORK, ZONE, ZONE_PATH
from tests.support.backend import CLUSTER_ID

POOL = f"{REGION_PATH}/targetPools/api"
SERVICE = f"{REGION_PATH}/backendServices/{CLUSTER_ID}-api-internal"
PUBLIC_SERVICE = f"{REGION_PATH.partition('/regions/')[0]}/global/backendServices/{CLUSTER_ID}-apiserver"
GROUP = f"{ZONE_PATH}/instanceGroups/{CLUSTER_ID}-master-{ZONE}"


@pytest.fixture
def pool(backend):
    return backend.state.add(POOL)


def furnish_balancers(backend):
    """Add the pool, and the zone's group behind the API's balancer, as an installer leaves them. Return the pool."""
    backend.gce.balancers.add_backend_service(SERVICE)["backends"] = [{"group": backend.state.add(GROUP)["selfLink"]}]
    return backend.state.add(POOL)


def members(pool):
    return sorted(map(name_of, pool.get("instances", ())))


async def joined(project, name="worker-a", role="worker", **spec):
    machine = project.machine(name, **{"targetPools": ["api"]} | spec)
    machine.labels[keys.ROLE_LABEL] = role
    await machine.create()
    await machine.settle()
    return machine


async def test_machines_join_together_share_reads_and_have_their_membership_repaired(project, backend, pool):
    machines = await asyncio.gather(*(joined(project, f"worker-{number}") for number in range(3)))
    assert members(pool) == ["worker-0", "worker-1", "worker-2"]

    project.clock.advance(600)
    before = backend.traffic.reads["targetPools.get"]
    assert [await machine.maintain() for machine in machines] == [None] * 3
    assert backend.traffic.reads["targetPools.get"] == before + 1

    pool["instances"].pop()
    project.clock.advance(600)
    for machine in machines:
        await machine.settle()
    assert len(members(pool)) == 3


async def test_the_pool_is_left_before_the_instance_goes_whatever_became_of_the_spec(project, backend, pool):
    machine = await joined(project)
    machine.spec, when_deleted = {}, []

    async def look(action):
        if action == "instances.delete":
            when_deleted.append(members(pool))

    backend.traffic.after_change = look
    await machine.delete()
    assert when_deleted == [[]]


@pytest.mark.parametrize("lacking", [set(), {"compute.regionOperations.get"}])
async def test_a_join_that_is_under_way_does_not_outlive_the_deletion(project, backend, pool, lacking):
    backend.role -= lacking
    machine = project.machine(targetPools=["api"])
    await machine.create()
    assert await machine.maintain()

    await machine.delete()
    assert await backend.leftovers() == []


async def test_a_lost_instance_leaves_its_pool_too(project, backend, pool):
    machine = await joined(project)
    await backend.destroy("worker-a")
    await project.restart()

    await machine.delete()
    assert members(pool) == []


async def test_a_missing_pool_is_named_and_keeps_the_instance_out_of_no_other(project, backend, pool):
    machine = project.machine(targetPools=["absent", "api"])
    await machine.create()
    with pytest.raises(InvalidConfiguration, match="targetPools/absent' was not found"):
        await machine.maintain()
    project.clock.advance(1)
    backend.state.catch_up()
    assert members(pool) == ["worker-a"]

    machine.labels[keys.ROLE_LABEL] = "master"  # whose group does not exist either
    await machine.delete()
    assert await backend.leftovers() == []


async def test_a_failed_join_is_reported_and_tried_again(project, backend, pool):
    backend.state.doomed["AddInstance"].append(Refusal(503, "INTERNAL_ERROR", "Internal error."))
    machine = project.machine(targetPools=["api"])
    await machine.create()
    with pytest.raises(Transient, match=r"targetPools\.addInstance: INTERNAL_ERROR"):
        await machine.settle()
    await machine.settle()
    assert members(pool) == ["worker-a"]


async def test_masters_of_two_zones_get_groups_behind_the_api_balancer(project, backend, pool):
    service = backend.gce.balancers.add_backend_service(SERVICE)
    bootstrap = {"group": backend.state.add(f"{ZONE_PATH}/instanceGroups/bootstrap")["selfLink"], "failover": True}
    service["backends"] = [bootstrap]
    zones = {"master-0": ZONE, "master-1": ZONE, "master-2": OTHER_ZONE}

    masters = await asyncio.gather(*(joined(project, name, "master", zone=zone) for name, zone in zones.items()))

    ours = [{"group": link(GROUP.replace(ZONE, zone)), "balancingMode": "CONNECTION"} for zone in (ZONE, OTHER_ZONE)]
    assert sorted(service["backends"], key=lambda each: each["group"]) == [bootstrap, *ours]
    assert name_of(backend.state.find(GROUP)["subnetwork"]) == SUBNETWORK
    assert sorted(member["name"] for member in backend.state.every("members")) == list(zones)

    await masters[0].delete()
    assert backend.traffic.changes["instanceGroups.removeInstances"] == 1
    assert [member["name"] for member in backend.state.within(f"{GROUP}/members")] == ["master-1"]


async def test_masters_in_new_zones_join_the_public_balancer_like_its_other_backends(project, backend, pool):
    backend.gce.balancers.add_backend_service(SERVICE)
    port, other_port = {"name": "apiserver", "port": 6443}, {"name": "ignition", "port": 22623}
    first = backend.state.add(f"{ZONE_PATH}/instanceGroups/first", namedPorts=[port])
    like = {"balancingMode": "CONNECTION", "maxConnections": 77}
    public = backend.gce.balancers.add_backend_service(PUBLIC_SERVICE)
    public |= {"loadBalancingScheme": "EXTERNAL", "portName": "apiserver"}
    public["backends"] = [{"group": first["selfLink"]} | like]
    backend.state.add(GROUP, namedPorts=[other_port])  # as upstream's controller leaves one

    zones = (ZONE, OTHER_ZONE)
    await asyncio.gather(*(joined(project, f"master-{zone}", "master", zone=zone) for zone in zones))

    groups = [first, *(backend.state.find(GROUP.replace(ZONE, zone)) for zone in zones)]
    assert sorted(public["backends"], key=lambda each: each["group"]) == [
        {"group": group["selfLink"]} | like for group in groups
    ]
    assert [group["namedPorts"] for group in groups] == [[port], [other_port, port], [port]]


async def test_the_controllers_join_and_leave(world):
    pool = world.backend.state.add(POOL)
    service = world.backend.gce.balancers.add_backend_service(SERVICE)
    await world.add_machine("m1", {"targetPools": ["api"]}, {"labels": {keys.ROLE_LABEL: "master"}})
    await world.until(lambda: members(pool) == ["m1"] and "backends" in service, step=1)

    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1", step=1)
    assert await world.backend.leftovers() == []
