"""VMs that others made: the installer's and the Go controller's are taken over, and a namesake is left alone."""

import yaml
from pyVmomi import vim

from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from tests.providers.vsphere.backend import MARKS, provider_id
from tests.providers.vsphere.steps import delete_cleanly
from tests.providers.vsphere.vcenter import done
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import name_of
from tests.support.shared import shared

pytestmark = MARKS


def manifest(name, server):
    """As the installer wrote it, but for its namespace and its vCenter's address."""
    text = shared(f"upstream/manifests/vsphere/{name}").read_text()
    document = yaml.safe_load(text.replace("vcenter.example.com", server))
    del document["metadata"]["namespace"]
    return document


async def test_the_installers_manifests_reach_running_and_leave_nothing(world, backend, vcenter):
    master = manifest("machine-master-installer-legacy.yaml", backend.server)
    workers = manifest("machineset-installer-legacy.yaml", backend.server)
    world.cluster_id = "ocp-cl02-lwg48"
    vcenter.add_datastore(backend.cluster, "vsanDatastore")
    portgroup = vim.dvs.DistributedVirtualPortgroup.ConfigSpec(name="VDS01-VLAN114-Workload-Net", type="earlyBinding")
    done(vcenter.at("DC0/network/DVS0").AddPortgroups([portgroup]))
    installed = backend.add_vm(name_of(master))
    names = {
        vcenter.at("DC0"): "SUN01",
        backend.cluster: "CL01-MGMT",
        backend.folder: world.cluster_id,
        backend.template: f"{world.cluster_id}-rhcos",
    }
    for entity, name in names.items():
        done(entity.Rename(name))
    tag = vcenter.add_tag(vcenter.add_category(f"openshift-{world.cluster_id}"), world.cluster_id)
    vcenter.set_tag(tag, installed)
    await world.restart()

    await world.admin.create(MACHINES, master)
    await world.admin.create(MACHINE_SETS, workers)
    machines = [await world.join(name_of(machine)) for machine in await world.until_fleet(["Provisioned"] * 4)]
    assert machines[0]["spec"]["providerID"] == provider_id(installed)
    assert backend.traffic.changes["CloneVM_Task"] == 3
    await world.until(lambda: all(vcenter.tags_on(vm) == {tag} for vm in backend.new_vms()))

    await world.scale(name_of(workers), 0)
    await world.until_fleet(["Running"])
    await delete_cleanly(world, name_of(master))


async def test_a_namesake_is_never_adopted_or_destroyed(world, backend, vcenter):
    elsewhere, of_another_machine = f"{CLUSTER_ID}-master-0", f"{CLUSTER_ID}-master-1"
    namesakes = [
        backend.add_vm(elsewhere, vcenter.at("DC0/vm")),
        backend.add_vm(of_another_machine, annotation=of_another_machine),
        backend.add_vm("database"),
    ]
    backend.note_start()
    for vm in namesakes:
        await world.add_machine(vm.name)

    own = await world.until_phase(elsewhere, "Provisioned")
    assert own["spec"]["providerID"] != provider_id(namesakes[0])
    for name in (of_another_machine, "database"):
        assert "not this Machine's VM" in (await world.until_phase(name, "Failed"))["status"]["errorMessage"]
    await delete_cleanly(world, *(vm.name for vm in namesakes))
    assert [vm.runtime.powerState for vm in namesakes] == ["poweredOn"] * 3


async def test_a_provider_id_adopts_a_tagged_vm_of_any_name_in_any_folder(world, backend, vcenter):
    vm = backend.add_vm("built-by-hand", vcenter.at("DC0/vm"))
    vcenter.set_tag(backend.tag, vm)
    await world.add_machine("m1", providerID=f"vsphere://{vm.config.uuid.upper()}")

    assert (await world.until_phase("m1", "Provisioned"))["spec"]["providerID"] == provider_id(vm)
    assert not backend.traffic.changes["CloneVM_Task"]

    await world.kill()
    done(vm.Rename("renamed-while-nobody-looked"))
    world.start()
    await delete_cleanly(world, "m1")


async def test_the_go_controllers_running_clone_is_awaited_and_its_vm_started(world, backend, vcenter):
    await world.kill()
    uid = (await world.add_machine("m1"))["metadata"]["uid"]
    task = vcenter.hold_task(backend.template, "clone")
    status = {"phase": "Provisioning", "providerStatus": {"taskRef": task._moId}}
    await world.admin.patch(MACHINES, "m1", {"status": status}, "status")
    world.start()
    await world.until_reason("m1", "Settled", "Cloning", step=1)

    vm = backend.add_vm("m1", power_on=False, instanceUuid=uid, annotation="m1")
    task.SetState("success", vm)
    assert (await world.until_phase("m1", "Provisioned"))["spec"]["providerID"] == provider_id(vm)
    assert not backend.traffic.changes["CloneVM_Task"]
