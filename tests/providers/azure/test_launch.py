"""Launches that fail, are interrupted, or meet what is there already."""

import math

import pytest

from nodesmith.api import keys
from nodesmith.cloud.errors import InvalidConfiguration, MissingInput, NoCapacity, Transient, Unauthorized
from nodesmith.cloud.provider import Stage
from nodesmith.controllers.machine.reports import obstacle
from nodesmith.providers.azure.simulator.store import DISKS, NICS, SETS, VMS, Refusal, resource_id
from tests.providers.azure.backend import GROUP, KEPT_DISK, NETWORK_GROUP, REGION, SCRATCH_DISK
from tests.support.backend import CLUSTER_ID

STOCK_OUT = Refusal(200, "ZonalAllocationFailed", "We do not have sufficient capacity for the VM size in this zone.")


async def test_a_stock_out_is_reported_across_a_restart_and_retried_with_the_same_nic(rig, backend):
    backend.store.failures["PUT virtualMachines"] = STOCK_OUT
    machine = rig.machine(dataDisks=[SCRATCH_DISK, KEPT_DISK])
    with pytest.raises(NoCapacity, match="ZonalAllocationFailed: We do not have") as first:
        await machine.create()
    assert not machine.object.provisioned

    await rig.restart()
    with pytest.raises(NoCapacity) as second:
        await machine.advance()
    assert str(second.value) == str(first.value)

    backend.store.failures.clear()
    assert (await machine.create(tolerate=[NoCapacity], tick=10)).state == "Running"
    assert await backend.leftovers() == ["m1", "m1-nic", "m1_OSDisk", "m1_kept", "m1_scratch"]
    assert backend.traffic.changes["PUT virtualMachines"] == 2
    assert backend.traffic.changes["DELETE networkInterfaces"] == 0


async def test_tries_after_a_stock_out_grow_further_apart_however_often_the_machine_is_woken(rig, backend):
    backend.store.failures["PUT virtualMachines"] = STOCK_OUT
    machine, start = rig.machine(), rig.clock.monotonic()

    async def tried_four_times():
        await machine.advance()
        return backend.traffic.changes["PUT virtualMachines"] == 4

    await machine.until(tried_four_times, tolerate=[NoCapacity], tick=5)
    assert rig.clock.monotonic() - start > 30 + 60 + 120


async def test_a_bad_image_that_shows_only_in_the_operation_fails_the_launch(rig, backend):
    backend.store.failures["PUT virtualMachines"] = Refusal(200, "GalleryImageNotFound", "Not in this region.")
    machine = rig.machine(publicIP=True)
    with pytest.raises(InvalidConfiguration, match="GalleryImageNotFound: Not in this region") as refusal:
        await machine.create()
    assert refusal.value.ends_attempt

    await machine.delete()
    assert await backend.leftovers() == []


async def test_a_vm_that_runs_is_published_though_its_guest_never_reported(rig, backend):
    backend.store.failures["PUT virtualMachines"] = Refusal(200, "OSProvisioningTimedOut", "It did not finish.")
    machine = rig.machine()
    with pytest.raises(Transient, match="OSProvisioningTimedOut"):
        await machine.create()
    backend.azure.compute.set_power(backend.resource(VMS, "m1"), "running")

    assert (await machine.create(tolerate=[Transient], tick=40)).state == "Running"
    assert backend.traffic.changes["DELETE virtualMachines"] == 0


async def test_a_failed_vm_that_we_did_not_launch_is_never_replaced(rig, backend):
    backend.store.failures["PUT virtualMachines"] = STOCK_OUT
    backend.add_vm("m1")

    instance = await rig.machine().advance()
    assert instance.stage is Stage.GONE
    assert "ZonalAllocationFailed" in instance.cause
    assert backend.changes == []


async def test_a_failed_nic_gives_its_operations_cause_and_is_written_again(rig, backend):
    backend.azure.network.nic_seconds = 1
    backend.store.failures["PUT networkInterfaces"] = Refusal(200, "SubnetIsFull", "Subnet workers is full.")
    machine = rig.machine()
    with pytest.raises(NoCapacity, match=r"creating m1-nic: SubnetIsFull.*free some addresses") as full:
        await machine.create()
    assert "raise the quota" not in obstacle("MachineCreated", full.value).message
    await rig.restart()
    with pytest.raises(NoCapacity, match="SubnetIsFull"):
        await machine.create()

    backend.store.failures.clear()
    await machine.create()
    assert await backend.leftovers() == ["m1", "m1-nic", "m1_OSDisk"]


async def test_a_launch_that_is_repeated_unawares_never_rewrites_the_vm(rig, backend):
    backend.faults.read_lag, backend.faults.lose_launch_replies = 25, 1
    statuses, observe = [], backend.azure.observe
    backend.azure.observe = lambda call, answer: (observe(call, answer), statuses.append((call.action, answer.status)))

    await rig.machine().create(tolerate=[Transient])
    first, *later = (status for action, status in statuses if action == "PUT virtualMachines")
    assert (first, set(later)) == (201, {412})


async def test_a_nic_follows_a_spec_that_was_corrected_while_there_was_no_quota(rig, backend):
    other = backend.azure.network.add_subnet(NETWORK_GROUP, "vnet", "other")
    backend.faults.no_capacity, machine = True, rig.machine()
    for _ in range(2):
        with pytest.raises(NoCapacity, match=r"Total Regional Cores quota.*Current Limit: 0$"):
            await machine.create()
    assert backend.traffic.changes["PUT networkInterfaces"] == 1

    backend.faults.no_capacity = False
    machine.edit(subnet="other")
    await machine.create()
    assert backend.resource(NICS, "m1-nic").properties["ipConfigurations"][0]["properties"]["subnet"]["id"] == other.id


@pytest.mark.parametrize(("kind", "name"), [(NICS, "m1-nic"), (SETS, f"{CLUSTER_ID}_w-as")])
async def test_the_loss_of_what_we_made_is_not_the_specs_fault(rig, backend, kind, name):
    backend.faults.no_capacity = True
    machine = rig.machine(labels={keys.MACHINE_SET_LABEL: "w"}, location="westus", zone=None)
    with pytest.raises(NoCapacity):
        await machine.create()
    backend.faults.no_capacity = False
    backend.store.remove(backend.resource(kind, name))

    await machine.create(tolerate=[MissingInput])
    assert name in await backend.leftovers()


@pytest.mark.parametrize("disk", [KEPT_DISK, SCRATCH_DISK], ids=["kept", "disposable"])
async def test_a_disk_that_an_earlier_machine_kept_stops_the_launch_and_survives(rig, backend, disk):
    backend.azure.compute.add_disk(GROUP, name := f"m1_{disk['nameSuffix']}", REGION)
    rig.clock.advance(3600)
    machine = rig.machine(dataDisks=[disk])
    with pytest.raises(InvalidConfiguration, match=f"{name} (exists already|already exists)"):
        await machine.create()

    await machine.delete(tick=30)
    assert await backend.leftovers() == [name]
    assert backend.resource(DISKS, name).state == "Succeeded"


async def test_another_clusters_nic_is_neither_written_nor_deleted(rig, backend):
    body = {"location": REGION, "tags": {"kubernetes.io_cluster.neighbour": "owned"}, "properties": {}}
    backend.store.add(NICS, resource_id(GROUP, NICS, "m1-nic"), body)
    machine = rig.machine()
    with pytest.raises(InvalidConfiguration, match=r"m1-nic .* belongs to the cluster neighbour"):
        await machine.create()

    await machine.delete()
    assert backend.changes == []


@pytest.mark.parametrize("attempt", [0, 1])
async def test_a_disk_that_somebody_made_after_the_machine_is_not_taken_for_a_remnant(rig, backend, attempt):
    machine = rig.machine(dataDisks=[KEPT_DISK])
    await machine.plan()
    machine.patch({"status": {"providerStatus": {"nodesmith": {"attempt": attempt}}}})
    backend.azure.compute.add_disk(GROUP, "m1_kept", REGION)
    with pytest.raises(InvalidConfiguration, match="m1_kept exists already"):
        await machine.create()
    assert backend.traffic.changes["DELETE disks"] == 0


async def test_a_remnant_that_azure_fails_to_delete_says_why(rig, backend):
    machine = rig.machine(dataDisks=[KEPT_DISK])
    backend.azure.compute.add_disk(GROUP, "m1_kept", REGION, {f"kubernetes.io_cluster.{CLUSTER_ID}": "owned"})
    backend.store.failures["DELETE disks"] = Refusal(200, "InternalServerError", "It is stuck.")
    with pytest.raises(Transient, match="deleting m1_kept: InternalServerError: It is stuck"):
        await machine.create()


async def test_another_region_is_another_place_since_a_nic_cannot_move(rig):
    machine = rig.machine()
    await machine.plan()
    machine.edit(location="West US")
    assert await rig.provider.locate(machine.object) == (stored := machine.object.record().location)

    machine.patch({"status": None})
    assert await rig.provider.locate(machine.object) == stored | {"region": "westus"} != stored


async def test_an_identity_that_azure_does_not_know_yet_is_waited_for_but_not_for_ever(rig, backend):
    backend.azure.refusals["PUT virtualMachines"] = Refusal(400, "FailedIdentityOperation", "It was not found.")
    machine = rig.machine(managedIdentity="new")
    with pytest.raises(MissingInput, match="FailedIdentityOperation"):
        await machine.create()
    await rig.tick(300)
    with pytest.raises(InvalidConfiguration, match="FailedIdentityOperation"):
        await machine.create()


async def test_an_unregistered_provider_is_named_with_the_command_that_registers_it(rig, backend):
    backend.store.registered_from["Microsoft.Compute"] = math.inf
    with pytest.raises(Unauthorized, match=r"az provider register --namespace Microsoft\.Compute"):
        await rig.machine().create()


async def test_a_vm_that_fails_later_over_a_namesake_disk_is_not_launched_again(rig, backend):
    backend.store.failures["PUT virtualMachines"] = Refusal(409, "ConflictingUserInput", "m1_OSDisk already exists.")
    with pytest.raises(InvalidConfiguration, match="m1_OSDisk already exists"):
        await rig.machine().create(tolerate=(Transient,))
    assert len(backend.sent("virtualMachines")) == 1
