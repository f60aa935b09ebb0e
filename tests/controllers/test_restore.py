"""etcd is restored from a snapshot under live controllers, which take no Lease."""

import asyncio

import pytest

from nodesmith.api.core import CONFIG_MAPS, NODES
from nodesmith.api.crds import definitions
from nodesmith.api.machine import MACHINES
from nodesmith.clock import Clock
from nodesmith.kube.client import HttpClient, connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.sandbox.control_plane import start_control_plane
from tests.guides.tasks import clean_up
from tests.guides.terminal import terminal_at
from tests.support.cluster import Admin, name_of, prepare_cluster
from tests.support.orphans import POOL, STEP, add_policy, until_cleared
from tests.support.restore import restore_snapshot, save_snapshot

pytestmark = pytest.mark.full

PLAIN = {"placement": {"tenancy": None, "host": None}}


@pytest.fixture
async def api_server(tmp_path):
    async with start_control_plane(tmp_path / "plane", workloads=False) as plane:
        async with connect(load_credentials(plane.kubeconfig), Clock()) as client:
            await prepare_cluster(Admin(client, ""), plane, definitions())
        yield plane


async def test_a_scale_down_works_and_the_worker_that_the_backup_lacks_is_only_reported(world, tmp_path):
    backed_up = await world.running_set(POOL, 3, provider=PLAIN)
    await save_snapshot(world.plane, snapshot := tmp_path / "snapshot")
    for number in range(100):  # so that the restored revision does not catch up
        await world.admin.create(CONFIG_MAPS, {"metadata": {"name": f"filler-{number}"}})
    await world.scale(POOL, 4)
    fleet = await world.until_fleet(["Running"] * 3 + ["Provisioned"])
    [lost] = [each for each in fleet if name_of(each) not in map(name_of, backed_up)]
    await world.join(name_of(lost))

    await restore_snapshot(world.plane, snapshot)
    await world.scale(POOL, 2)
    await world.until_fleet(["Running"] * 2)
    noticed = [entry["resource"] for entry in world.logs if "restored" in entry["event"]]
    assert noticed.count("machines.machine.openshift.io") == 1

    await add_policy(world)
    for _ in range(2):
        assert name_of(lost) in (await until_cleared(world, "Reported"))["message"]
        await world.restart()
        goal = len(world.backend.sent("DescribeHosts")) + 3
        await world.until(lambda goal=goal: len(world.backend.sent("DescribeHosts")) >= goal, STEP)
    terminated = {each for query in world.backend.sent("TerminateInstances") for each in query["InstanceId"]}
    assert len(terminated) == 1
    assert lost["status"]["providerStatus"]["instanceId"] not in terminated
    assert len(world.backend.sent("RunInstances")) == 4


async def test_a_revived_deletion_takes_its_node_though_machines_are_listed_again_before_nodes(
    world, tmp_path, monkeypatch
):
    await world.running_machine("m1", provider=PLAIN)
    await world.kill()
    await world.admin.delete(MACHINES, "m1")
    await save_snapshot(world.plane, snapshot := tmp_path / "snapshot")
    world.start()
    await world.until_gone("m1", step=2)
    pages, may_list_nodes = HttpClient.pages, asyncio.Event()

    async def slow_for_nodes(self, resource, *arguments):
        if resource is NODES:
            await may_list_nodes.wait()
        async for page in pages(self, resource, *arguments):
            yield page

    monkeypatch.setattr(HttpClient, "pages", slow_for_nodes)
    await restore_snapshot(world.plane, snapshot)

    async def has_come_to_the_node():
        return not await world.admin.get(MACHINES, "m1") or "nodes are being listed" in await world.everything_said()

    await world.until(has_come_to_the_node, step=2)
    may_list_nodes.set()
    await world.until_gone("m1", step=2)
    assert await world.admin.get(NODES, "m1") is None


@pytest.mark.long
async def test_the_guides_clean_up_replaces_a_revived_machine_and_finds_the_stray_instance(world, tmp_path):
    [revived] = await world.running_set(POOL, 1, provider=PLAIN)
    await save_snapshot(world.plane, snapshot := tmp_path / "snapshot")
    await world.admin.delete(MACHINES, name_of(revived))
    await world.until_gone(name_of(revived))
    [lost] = await world.until_fleet(["Provisioned"])
    stray = lost["status"]["providerStatus"]["instanceId"]

    await restore_snapshot(world.plane, snapshot)
    await world.until_phase(name_of(revived), "Failed", step=5)
    await world.admin.delete(NODES, name_of(revived))  # no kubelet is left to keep it Ready
    await clean_up(await terminal_at(world, tmp_path), stray=stray)

    [fresh] = await world.until_fleet(["Provisioned"])
    assert name_of(fresh) not in (name_of(revived), name_of(lost))
    assert stray not in {each for query in world.backend.sent("TerminateInstances") for each in query["InstanceId"]}
