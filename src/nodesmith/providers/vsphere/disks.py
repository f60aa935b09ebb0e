"""Which of a VM's disks may be destroyed with it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pyVmomi import vim

from nodesmith.providers.vsphere.soap import Ref, Soap, retrieve

# As in "[datastore] directory/stem.vmdk". A VM's further disks are stem_1 and so on; snapshots add -000001.
FILE = re.compile(r"(?P<directory>\[[^\]]*\] ?(?:.*/)?)(?P<stem>[^/]*?)(?:-\d{6})?\.\w+")
ORDINAL = re.compile(r"_\d+$")


class Storage(NamedTuple):
    power_state: str
    vmx_file: str
    devices: Sequence[Any]  # none while vCenter cannot read the VM's files


async def read_storage(soap: Soap, vms: Sequence[Ref]) -> dict[Ref, Storage | None]:
    """Read the VMs' storage directly, since a volume may have been attached a moment ago.

    A VM that has gone gives None.
    """
    paths = ("runtime.powerState", "config.files.vmPathName", "config.hardware.device")
    found = await retrieve(soap, vms, {vim.VirtualMachine: paths})
    return {vm: Storage(*(found[vm].get(path, "") for path in paths)) if vm in found else None for vm in vms}


def disks_among(devices: Iterable[Any]) -> list[Any]:
    """Return the disks among a VM's devices. The boot disk comes first."""
    disks = [device for device in devices if isinstance(device, vim.vm.device.VirtualDisk)]
    return sorted(disks, key=lambda disk: disk.key)


def foreign_disks(devices: Iterable[Any], vmx_file: str, names: Iterable[str]) -> list[Any]:
    """Return the disks that were not made for this VM, such as persistent volumes. Any doubt makes a disk foreign.

    `names` are what the VM is or was called, since vCenter names its files after it.
    """
    vmx = FILE.fullmatch(vmx_file)
    stems = {*names, vmx["stem"]} if vmx else set(names)

    def is_own(disk: Any, *, boot: bool) -> bool:
        file = FILE.fullmatch(getattr(disk.backing, "fileName", ""))
        # A volume keeps its id even when a migration moves it in with the VM's files, and renames it after them.
        if file is None or disk.vDiskId is not None:
            return False
        named_after_vm = file["stem"] in stems or ORDINAL.sub("", file["stem"]) in stems
        if vmx and file["directory"] == vmx["directory"]:
            return named_after_vm or boot
        return named_after_vm and file["directory"].partition("]")[2].strip(" /") in stems

    return [disk for index, disk in enumerate(disks_among(devices)) if not is_own(disk, boot=index == 0)]
