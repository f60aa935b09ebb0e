"""A replica has its original's BIOS UUID. It must not be taken for the original, or for its successor."""

import pytest
from pyVmomi import vim

from nodesmith.api.machine import MACHINES
from nodesmith.cloud.errors import Transient
from nodesmith.providers.vsphere.fleet import is_copy, original_among
from nodesmith.providers.vsphere.soap import ref
from nodesmith.providers.vsphere.state import Vm
from tests.providers.vsphere.backend import MARKS, provider_id
from tests.providers.vsphere.steps import until_held
from tests.providers.vsphere.vcenter import done
from tests.support.cluster import condition
from tests.support.environment import machine_object

PLAN = {"datacenter": "datacenter-1", "folder": "group-1", "template": "vm-0"}
HOME, AWAY = ref(vim.Folder, "group-1"), ref(vim.Folder, "group-2")


def machine(last_name=None, plan=None, uuid=None):
    status = {
        "addresses": [{"type": "InternalDNS", "address": last_name}] if last_name else [],
        "providerStatus": {"instanceUuid": uuid, "nodesmith": {"existence": "Seen", "plan": plan}},
    }
    return machine_object("m1", "c1", {}, status=status, providerID="vsphere://bios")


def vm(name, folder, power, annotation=""):
    properties = {"name": name, "parent": folder, "runtime.powerState": f"powered{power}"}
    return Vm.of(ref(vim.VirtualMachine, "vm-1"), properties | {"config.annotation": annotation})


ALONE = {
    "a replica of a clone that is lost": (machine("m1", PLAN), vm("m1_replica", HOME, "On"), True),
    "a replica of the same name, standing by": (machine("m1", PLAN), vm("m1", AWAY, "Off"), True),
    "a replica of the same name, running": (machine("m1", PLAN), vm("m1", AWAY, "On"), True),
    "a running replica of an installer's VM": (machine("m1"), vm("m1_replica", AWAY, "On"), True),
    "the same, under the original's name": (machine("m1", uuid="u1"), vm("m1", AWAY, "On"), True),
    "a running replica of upstream's clone": (machine("m1"), vm("m1", AWAY, "On", "m1"), True),
    "a replica, for a Machine restored without status": (machine(), vm("m1_replica", HOME, "On", "m1"), True),
    "a clone that was restored in its place": (machine("m1", PLAN, "u1"), vm("m1", HOME, "Off", "m1"), False),
    "an adopted VM of another name": (machine("by-hand"), vm("by-hand", AWAY, "Off"), False),
    "a VM that was never seen": (machine(), vm("by-hand", AWAY, "Off"), False),
}


@pytest.mark.parametrize(("subject", "found", "copy"), ALONE.values(), ids=list(ALONE))
def test_what_a_bios_uuid_alone_proves(subject, found, copy):
    assert is_copy(found, subject, HOME) is copy


PAIRS = {
    "its last name": (machine("by-hand"), vm("by-hand", AWAY, "Off"), vm("m1", HOME, "On")),
    "the Machine's name": (machine(), vm("m1", AWAY, "Off"), vm("m1_replica", HOME, "On")),
    "then the Machine's folder": (machine("m1"), vm("m1", HOME, "Off"), vm("m1", AWAY, "On")),
    "then that it runs": (machine(), vm("by-hand", AWAY, "On"), vm("replica", AWAY, "Off")),
}


@pytest.mark.parametrize(("subject", "original", "copy"), PAIRS.values(), ids=list(PAIRS))
def test_what_tells_an_original_from_its_copy(subject, original, copy):
    for twins in ([copy, original], [original, copy]):
        assert original_among(twins, subject, HOME) is original


def test_a_tie_is_never_settled_by_a_guess():
    with pytest.raises(Transient, match=r"one \(vm-1\), two"):
        original_among([vm("one", AWAY, "Off"), vm("two", AWAY, "Off")], machine(), HOME)


@pytest.mark.parametrize("power_on", [pytest.param(True, marks=MARKS), pytest.param(False, marks=MARKS)])
async def test_a_replica_of_the_same_name_outlasts_a_deletion_that_a_crash_interrupts(world, backend, proxy, power_on):
    original = backend.add_vm("m1", power_on=power_on)
    replica = backend.add_vm("m1", backend.vcenter.at("DC0/vm"), power_on=False)
    done(replica.Reconfigure(vim.vm.ConfigSpec(uuid=original.config.uuid)))
    assert provider_id(replica) == provider_id(original)
    backend.vcenter.set_tag(backend.tag, original)
    await world.add_machine("m1", providerID=provider_id(original), provider={"workspace": {"vmGroup": None}})
    await world.until_phase("m1", "Provisioned")

    proxy.holding = {"Destroy_Task"}
    await world.admin.delete(MACHINES, "m1")
    destroying = await until_held(world)
    await world.kill()
    proxy.holding = set()
    await proxy.finish(destroying)
    world.start()
    await world.until_gone("m1", step=1)
    assert backend.new_vms() == [replica]


def replicate(backend, original, name):
    """A running one, in another folder."""
    replica = backend.add_vm(name, backend.vcenter.at("DC0/vm"), annotation=original.config.annotation)
    done(replica.Reconfigure(vim.vm.ConfigSpec(uuid=original.config.uuid)))
    return replica


@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS) for name in ("m1", "failover-test")])
async def test_a_running_replica_never_takes_the_place_of_a_vm_that_was_taken_over(world, backend, name):
    original = backend.add_vm("m1")
    backend.vcenter.set_tag(backend.tag, original)
    await world.add_machine("m1", providerID=(lost := provider_id(original)), provider={"workspace": {"vmGroup": None}})
    await world.join("m1")
    replica = replicate(backend, original, name)
    await backend.destroy(lost)

    await world.until_machine("m1", lambda m: condition(m, "InstanceExists")["status"] != "True", step=2)
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1", step=5)
    assert (backend.new_vms(), replica.runtime.powerState) == ([replica], "poweredOn")
