"""Today's controllers take over what the first release stored."""

import importlib

import msgspec
import pytest

from nodesmith.api.core import NODES
from nodesmith.api.machine import MACHINES
from nodesmith.api.policy import POLICIES, REPLACES_ANNOTATION
from nodesmith.plugin import installed_plugins
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import condition, name_of, phase
from tests.support.environment import StaticEnvironment
from tests.upgrade import stored
from tests.upgrade.clouds import LOAD
from tests.upgrade.record import LAUNCHES, NEW_TYPES

SIMULATED = ["aws", *(pytest.param(cloud, marks=pytest.mark.full) for cloud in ("azure", "gcp"))]
HELD = ("WrongAccount", "AbsenceDisputed", "Unauthorized")
RESTING = ["Running"] * 4 + ["Provisioned"] * 3  # the rollout's booting successor, and both launches in doubt


async def restore(world, cloud):
    """Stop the controllers, and load the stored cluster and cloud. Returns the Machines by name."""
    await world.kill()
    objects, resources = stored.read(cloud, world.admin.namespace, world.clock.now())
    LOAD[cloud](world.backend, resources)
    await stored.put_into_etcd(world.plane, objects)
    return {name_of(each): each for each in objects if each["kind"] == MACHINES.kind}


async def instances(world):
    return sorted((each.machine_name, each.provider_id) for each in await world.backend.instances())


def record_of(machine):
    return machine["status"]["providerStatus"]["nodesmith"]


async def assert_all_stay(world, before):
    machines = await world.admin.list(MACHINES)
    assert [*map(name_of, machines)] == sorted(before)
    assert not any("deletionTimestamp" in each["metadata"] or phase(each) == "Failed" for each in machines)
    assert [node["spec"].get("unschedulable") for node in await world.admin.list(NODES)] == [None] * 4


async def assert_only_the_unsent_launch_is_made(world, cloud, before, running):
    machines = await world.until_fleet(RESTING, step=1)
    for name in before:
        await world.until_machine(name, lambda machine: "account" in record_of(machine), step=1)
    await world.clock.elapse(1200, step=20)  # past every read lag, resync and listing
    await assert_all_stay(world, before)
    assert world.backend.traffic.changes[LAUNCHES[cloud]] == 1
    assert [each for each in await instances(world) if each[0] != "unsent"] == running
    assert await instances(world) == [(name_of(each), each["spec"]["providerID"]) for each in machines]
    for machine in await world.admin.list(MACHINES):
        old = record_of(before[name_of(machine)]) | {"existence": "Seen"}
        assert old.items() <= record_of(machine).items()
        assert record_of(machine)["account"] == world.backend.accounts[0]


@pytest.mark.parametrize("cloud", SIMULATED)
async def test_a_stored_fleet_carries_on_and_its_rollout_finishes(world, cloud):
    before = await restore(world, cloud)
    running = await instances(world)
    assert [record_of(before[name])["existence"] for name in ("unanswered", "unsent")] == ["InDoubt"] * 2
    assert [name for name, _ in running] == sorted(before.keys() - {"unsent"})
    world.start()
    await assert_only_the_unsent_launch_is_made(world, cloud, before, running)

    # The rollout still owes one launch and two deletions.
    [booting] = [each for each in before.values() if phase(each) == "Provisioned"]
    await world.join(name_of(booting))
    await world.until_gone(booting["metadata"]["annotations"][REPLACES_ANNOTATION], step=1)
    [last] = [each for each in await world.until_fleet(RESTING, step=1) if name_of(each) not in before]
    await world.join(name_of(last))
    await world.until_reason("all", "UpToDate", "Complete", step=1, resource=POLICIES)
    machines = await world.until_fleet(["Running"] * 4 + ["Provisioned"] * 2, step=1)

    def type_of(machine):
        return machine["spec"]["providerSpec"]["value"][world.backend.type_field]

    outdated = {name for name in before if name.startswith("rolling") and type_of(before[name]) != NEW_TYPES[cloud]}
    assert len(outdated) == 2
    assert {*map(name_of, machines)} == before.keys() - outdated | {name_of(last)}
    assert await instances(world) == [(name_of(each), each["spec"]["providerID"]) for each in machines]
    assert world.backend.traffic.changes[LAUNCHES[cloud]] == 2


@pytest.mark.full
@pytest.mark.parametrize("cloud", list(LOAD))
async def test_another_accounts_key_at_the_upgrade_fails_deletes_and_buys_nothing(world, cloud):
    before = await restore(world, cloud)
    running = await instances(world)
    await world.write_secret(world.backend.credentials_secret, await world.backend.other_account_credentials())
    world.start()
    for name in before:
        await world.until_machine(name, lambda machine: condition(machine, "Settled").get("reason") in HELD, step=1)
    await world.clock.elapse(1200, step=20)
    await assert_all_stay(world, before)
    assert not world.backend.traffic.changes
    assert not any("account" in record_of(each) for each in await world.admin.list(MACHINES))

    await world.write_credentials()
    await assert_only_the_unsent_launch_is_made(world, cloud, before, running)


@pytest.mark.parametrize("cloud", ["aws", "azure", "gcp", "vsphere", "openstack"])
async def test_stored_records_open_whole(cloud, clock):
    module = "state" if cloud == "vsphere" else "plan"
    plan = importlib.import_module(f"nodesmith.providers.{cloud}.{module}")
    [plugin] = [each for each in installed_plugins() if each.name == cloud]
    provider = plugin.load()(StaticEnvironment(clock, CLUSTER_ID))
    bodies = [each for each in stored.read(cloud)[0] if each["kind"] == MACHINES.kind]
    assert {record_of(each)["existence"] for each in bodies} == {"Seen", "InDoubt"}
    for body in bodies:
        machine, record = MACHINES.decode(msgspec.json.encode(body)), record_of(body)
        assert msgspec.json.decode(msgspec.json.encode(machine.record())) == record
        assert plan.LaunchPlan.of(machine).stored() == record["plan"]
        assert await provider.locate(machine) == record["location"]
