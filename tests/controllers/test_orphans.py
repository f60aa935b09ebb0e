"""The scan and its guards, between a real API server and the simulated EC2."""

import asyncio
import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from nodesmith.api.core import NODES
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.cli import app
from nodesmith.controllers.orphans.controller import ORPHANS
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Object, Resource, timestamp
from nodesmith.metrics import Registry
from tests.providers.aws.backend import provider_id
from tests.providers.aws.wire import Refusal
from tests.support.cluster import Admin, add_kind, condition, name_of
from tests.support.orphans import (
    CLEARED,
    POOL,
    STEP,
    add_policy,
    listing,
    reasons,
    set_ids_apart,
    show_deletion,
    until_cleared,
)

PLAIN = {"placement": {"tenancy": None, "host": None}}


@pytest.fixture(autouse=True)
def _ids_apart(world):
    set_ids_apart(world.backend.ec2)


def terminated(world):
    return [each for query in world.backend.sent("TerminateInstances") for each in query["InstanceId"]]


async def let_scans_pass(world, scans):
    """Only a scan lists hosts here."""
    goal = len(world.backend.sent("DescribeHosts")) + scans
    await world.until(lambda: len(world.backend.sent("DescribeHosts")) >= goal, 2 * STEP)


async def add_workers(world, count):
    """With Nodes and no Machines, which costs less than launching them."""
    await world.add_set(POOL, 0, PLAIN)
    for number in range(count):
        await world.add_node(f"node-{number}", provider_id(world.backend.add_instance(f"{POOL}-{number}")))


async def add_cluster_api_machine(admin, instance):
    kind = Resource("cluster.x-k8s.io/v1beta2", "Machine", "machines", Object)
    await add_kind(admin, kind)
    await admin.create(kind, {"metadata": {"name": "m"}, "spec": {"providerID": instance}})


async def lose_machines_and_nodes(world):
    await world.kill()
    for machine in await world.admin.list(MACHINES):
        await world.admin.patch(MACHINES, name_of(machine), {"metadata": {"finalizers": None}})
    await world.admin.delete(MACHINES)
    await world.admin.delete(NODES)


async def test_an_empty_api_server_and_then_a_restore_with_new_uids_wipe_nothing(world):
    restored, lost = await world.running_set(POOL, 2, provider=PLAIN)
    await lose_machines_and_nodes(world)
    await world.admin.delete(MACHINE_SETS)
    # The API server's clock cannot be moved, so the instances are made older.
    for instance in world.backend.ec2.instances.values():
        instance.launch_time = timestamp(world.clock.now() - timedelta(days=1))
    await add_policy(world)
    world.start()
    await until_cleared(world, None)

    metadata = {field: restored["metadata"][field] for field in ("name", "labels")}
    await world.admin.create(MACHINES, {"metadata": metadata, "spec": restored["spec"]})
    await world.add_set(POOL, 2, PLAIN)
    await world.until_fleet(["Provisioned"] * 2)
    await let_scans_pass(world, 3)

    assert not terminated(world)
    assert await reasons(world) == {("instance", name_of(lost)): "PredatesCluster"}


async def test_an_old_backup_wipes_nothing_even_once_the_set_has_grown(world):
    await world.running_set(POOL, 2, provider=PLAIN)
    await lose_machines_and_nodes(world)
    await add_policy(world)
    world.start()
    await world.until_fleet(["Provisioned"] * 2)

    assert "instances unknown: 2, known: 2" in (await until_cleared(world, "TooMany"))["message"]
    await world.scale(POOL, 3)
    await world.until_fleet(["Provisioned"] * 3)
    await let_scans_pass(world, 3)

    assert not terminated(world)
    assert "delete it by hand" in (await until_cleared(world, "TooMany"))["message"]


async def test_a_restore_that_loses_one_worker_is_told_from_a_removed_finalizer(world):
    await add_workers(world, 4)
    await add_policy(world, gracePeriod="40m")
    await until_cleared(world, None)
    lost = world.backend.add_instance(f"{POOL}-bcdfg")
    hooks = {"preTerminate": [{"name": "hold", "owner": "test"}]}
    await world.add_machine(name := f"{POOL}-ccccc", PLAIN, lifecycleHooks=hooks)
    leaked = (await world.until_phase(name, "Provisioned"))["status"]["providerStatus"]["instanceId"]
    await world.admin.delete(MACHINES, name)
    await world.until_phase(name, "Deleting")
    await world.admin.patch(MACHINES, name, {"metadata": {"finalizers": None}})

    await world.until_object(POLICIES, "orphans", lambda policy: policy["status"].get("leaks") == [leaked], STEP)
    await world.restart()
    world.clock.advance(600)
    found = await listing(world)
    actions = {each.resource.id: found.action(each) for each in found.findings if each.orphan}
    assert (actions, terminated(world)) == ({leaked: "Delete", lost.id: "Report"}, [])

    await world.until(lambda: terminated(world), STEP)
    await let_scans_pass(world, 2)
    assert terminated(world) == [leaked]
    message = (await until_cleared(world, "Reported"))["message"]
    assert all(text in message for text in (lost.tags["Name"], "a restore from a backup"))
    assert "leaks" not in (await world.admin.get(POLICIES, "orphans"))["status"]


async def test_a_policy_that_comes_after_a_restore_spares_what_the_restore_lost(world):
    await add_workers(world, 4)
    lost = world.backend.add_instance(f"{POOL}-bcdfg")
    await add_policy(world)

    message = (await until_cleared(world, "Reported"))["message"]
    assert all(text in message for text in (lost.tags["Name"], "a restore from a backup"))
    await let_scans_pass(world, 2)
    assert not terminated(world)


async def test_deletion_is_opt_in_paced_and_counted(world):
    await world.kill()
    backend, registry = world.backend, Registry()
    with registry.collecting():
        world.start()
    began = world.clock.monotonic()
    await add_workers(world, 4)
    for letter in "bcdf":
        await show_deletion(world, f"{POOL}-{letter * 5}")
    first, second, strangers, cluster_apis = (backend.add_instance(f"{POOL}-{letter * 5}") for letter in "bcdf")
    elsewhere = await Admin.in_new_namespace(world.admin.client)
    await elsewhere.create(MACHINES, {"metadata": {"name": "m"}, "spec": {"providerID": provider_id(strangers)}})
    await add_cluster_api_machine(elsewhere, provider_id(cluster_apis))
    await add_policy(world, gracePeriod="20m", maxDeletions=1)
    await add_policy(world, "cautious", action="Report")
    await world.until(lambda: backend.sent("DescribeHosts"), STEP)
    assert world.clock.monotonic() - began >= 600

    assert "cautious only reports" in (await until_cleared(world, "Reported"))["message"]
    await let_scans_pass(world, 3)
    assert not terminated(world)
    assert registry.read(ORPHANS) == {("instance", "NoMachine"): 2, ("instance", "BacksNode"): 4}

    first.protected = True
    await world.admin.patch(POLICIES, "cautious", {"spec": {"orphans": None}})
    assert "disableApiTermination" in (await until_cleared(world, "DeletionFailed"))["message"]
    await world.until(lambda: len(terminated(world)) >= 2, STEP)
    assert second.id in (await world.until_event("OrphanDeleted"))["message"]
    assert terminated(world)[:2] == [first.id, second.id]
    between = " ".join(request.action for request in backend.requests).split("TerminateInstances")[1]
    assert "DescribeHosts" in between  # the cap left the second to a later scan
    assert not condition(await world.admin.get(POLICIES, "cautious"), CLEARED)


async def test_a_deletion_trusts_neither_cache_nor_listing(world, monkeypatch):
    backend = world.backend
    await add_workers(world, 3)
    for letter in "bc":
        await show_deletion(world, f"{POOL}-{letter * 5}")
    given_away, joined = backend.add_instance(f"{POOL}-bbbbb"), backend.add_instance(f"{POOL}-ccccc")
    await add_policy(world, gracePeriod="30m")
    await until_cleared(world, "AwaitingDeletion")

    offer, describe = Informer._offer, backend.ec2.describe_instances
    monkeypatch.setattr(Informer, "_offer", lambda self, item: item.name == "late" or offer(self, item))
    await world.add_node("late", ip=joined.ip)

    def give_away_when_asked_directly(query):
        if query["Filter"][0]["Value"] == [given_away.id]:
            given_away.tags["kubernetes.io/cluster/another"] = "owned"
        return describe(query)

    backend.ec2.describe_instances = give_away_when_asked_directly
    await world.until(lambda: [joined.id] in [q["Filter"][0]["Value"] for q in backend.sent("DescribeInstances")], STEP)
    await let_scans_pass(world, 1)

    assert "kubernetes.io/cluster/another" in given_away.tags
    assert not terminated(world)


async def test_the_command_and_a_missing_permission(world):
    backend = world.backend
    await add_workers(world, 1)
    leak = backend.add_instance(name := f"\x9b31m[red]{POOL}-bcdfg")
    backend.refusals["DescribeHosts"] = Refusal("UnauthorizedOperation", "You are not authorized.", 403)
    problem = "dedicated hosts in us-east-1 were not checked: the role lacks ec2:DescribeHosts"

    async def run(*words):
        arguments = ["orphans", "-n", world.admin.namespace, "--kubeconfig", str(world.plane.kubeconfig), *words]
        return await asyncio.to_thread(CliRunner().invoke, app, arguments)

    await world.kill()
    text, document = await run(), json.loads((await run("-o", "json")).stdout)
    assert text.exit_code == 0
    assert f"\\x9b31m[red]{POOL}-bcdfg" in text.stdout
    assert problem in " ".join(text.stdout.split())
    assert (document["problems"], document["unchecked"]) == ([], [problem])
    found = next(item for item in document["items"] if item["id"] == leak.id)
    assert (found["name"], found["action"], found["reason"]) == (name, "Keep", "Recent")

    backend.refusals["DescribeInstances"] = backend.refusals["DescribeHosts"]
    blind = await run("-o", "json")
    assert blind.exit_code == 1
    assert [each.partition(":")[0] for each in json.loads(blind.stdout)["problems"]] == [
        "cannot list instances in us-east-1"
    ]
    del backend.refusals["DescribeInstances"]

    world.start()
    await add_policy(world, action="Report")
    await let_scans_pass(world, 3)
    assert [entry["problem"] for entry in world.logs if "problem" in entry] == [problem]
