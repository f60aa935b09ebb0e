"""Telling a Machine's VM from its replicas and restored copies, which have its BIOS UUID too."""

from collections.abc import Sequence

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import Transient
from nodesmith.providers.vsphere.plan import LaunchPlan
from nodesmith.providers.vsphere.soap import Ref, id_of
from nodesmith.providers.vsphere.state import POWERED_OFF, Vm, last_instance_uuid

ENDING_NOTE = "endingVm"


def ending_uuid(machine: Machine) -> str:
    """Return the instance UUID of the VM that the Machine's deletion has begun on.

    No copy has that, and none takes over.
    """
    record = machine.record()
    return record.progress.get(ENDING_NOTE, "") if record else ""


def is_copy(vm: Vm, machine: Machine, folder: Ref | None) -> bool:
    """Say whether a VM that only its BIOS UUID ties to the Machine is a replica. `folder` is the Machine's."""
    cloned = vm.annotation == machine.name  # as the Machine API annotates a clone, and as its copies stay
    if not _is_named(vm, machine):
        return cloned or bool(_known_names(machine))
    if folder is not None and vm.folder == folder:  # only the original, or its restored backup, can stand there
        return False
    return cloned or bool(LaunchPlan.of(machine) or last_instance_uuid(machine))


def may_have_moved(vm: Vm, machine: Machine) -> bool:
    """Say whether a VM that looks like a copy could be the original in another folder, of a Machine with a new UID."""
    return _is_named(vm, machine) and not last_instance_uuid(machine)


def original_among(twins: Sequence[Vm], machine: Machine, folder: Ref | None) -> Vm:
    """Choose the Machine's own VM from among copies.

    `folder` is the Machine's. A guess could destroy the wrong VM, so a tie is an error.
    """
    names = _known_names(machine) or {machine.name}

    def likeness(vm: Vm) -> tuple[bool, ...]:
        return vm.name in names, folder is not None and vm.folder == folder, vm.power_state != POWERED_OFF

    best = max(map(likeness, twins))
    first, *others = likeliest = [vm for vm in twins if likeness(vm) == best]
    if others:
        listed = ", ".join(sorted(f"{vm.name} ({id_of(vm.ref)})" for vm in likeliest))
        raise Transient(
            f"several VMs have the BIOS UUID in spec.providerID, and nothing tells which is this Machine's: {listed}; "
            "move that one into workspace.folder, and its copies out"
        )
    return first


def _is_named(vm: Vm, machine: Machine) -> bool:
    return vm.name in {*_known_names(machine), machine.name}


def _known_names(machine: Machine) -> set[str]:
    return {each.address for each in machine.status.addresses if each.type == "InternalDNS"}
