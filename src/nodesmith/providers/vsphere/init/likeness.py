"""Turns vCenter's description of a VM into a providerSpec. Nothing here does I/O."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyVmomi import vim

from nodesmith.api.core import Json
from nodesmith.init.clouds import Likeness, Login, NotIdentified, Remarks, given
from nodesmith.providers.vsphere import PLUGIN, cloudconf
from nodesmith.providers.vsphere.clone import KIB_PER_GIB
from nodesmith.providers.vsphere.disks import disks_among, foreign_disks
from nodesmith.providers.vsphere.install.builder import NODE_SETUP
from nodesmith.providers.vsphere.lookups import Card
from nodesmith.providers.vsphere.soap import Properties, Ref
from nodesmith.providers.vsphere.spec import USUAL_SECRET, Provisioning
from nodesmith.providers.vsphere.state import SCHEME

CPUS, CORES, MEMORY, DEVICES = (
    f"config.hardware.{key}" for key in ("numCPU", "numCoresPerSocket", "memoryMB", "device")
)
# Not its extra configuration or its vApp properties, which hold its user data.
PATHS = ("name", "config.uuid", "config.files.vmPathName", "resourcePool", "network", CPUS, CORES, MEMORY, DEVICES)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What vCenter said of one VM."""

    server: str
    access: cloudconf.Access
    vm: Properties
    above_vm: Mapping[Ref, str]  # the names of its ancestors, from its parent up to the root folder
    above_pool: Mapping[Ref, str]
    pool_name: str
    networks: Mapping[Ref, Properties]


def describe(reading: Reading, found_by: str) -> Likeness:
    remarks, vm = Remarks(), reading.vm
    if not (disks := disks_among(devices := vm.get(DEVICES, ()))):
        raise NotIdentified(f"vCenter shows no disk of the VM {vm['name']}")
    first = disks[0].controllerKey
    boot, *others = sorted(disks, key=lambda disk: (disk.controllerKey != first, disk.controllerKey, disk.unitNumber))
    foreign = foreign_disks(devices, vm["config.files.vmPathName"], [vm["name"]])
    own = [disk for disk in others if disk not in foreign]
    remarks.omit_volumes([disk.backing.fileName.rpartition("/")[2] for disk in others if disk in foreign])
    remarks.omit(
        "Its tags, VM groups and any static addresses. New workers use DHCP, unless you add addressesFromPools"
    )
    if any(isinstance(device, vim.vm.device.VirtualPCIPassthrough) for device in devices):
        remarks.omit("Its PCI devices, unless the template has them")
    if any(getattr(disk.backing, "keyId", None) for disk in (boot, *own)):
        remarks.omit("The encryption of its disks, unless the template has it")
    if reading.access != cloudconf.Access():
        remarks.omit(
            "Your vCenter's port and GOVC_INSECURE. docs/reference/clouds/vsphere.md shows how to configure them"
        )
    why = "a VM does not show what it was cloned from. Name a template with cloud-init"
    cards = sorted((device for device in devices if isinstance(device, Card)), key=lambda card: card.key)
    networks = [_network_name(card.backing, reading.networks, remarks) for card in cards]
    spec = given(
        apiVersion="machine.openshift.io/v1beta1",
        kind=PLUGIN.spec_kind,
        template=remarks.unknown("template", why + (", and drop from dataDisks what it has" if own else "")),
        numCPUs=vm[CPUS],
        numCoresPerSocket=vm.get(CORES),
        memoryMiB=vm[MEMORY],
        diskGiB=_gib(boot),
        dataDisks=[_data_disk(number, disk) for number, disk in enumerate(own, 1)],
        network={"devices": [{"networkName": name} for name in networks]},
        workspace=_workspace(reading, boot),
        credentialsSecret={"name": USUAL_SECRET},
    )
    flags = [
        f'--from-literal={shlex.quote(f"{reading.server}.{key}")}="$VCENTER_{key.upper()}"'
        for key in ("username", "password")
    ]
    return Likeness(
        provider_id=f"{SCHEME}{vm['config.uuid']}",
        found_by=found_by,
        zone=next((name for each, name in reading.above_pool.items() if isinstance(each, vim.ComputeResource)), ""),
        realm=reading.server,
        spec=spec,
        summary={
            "Type": f"{vm[CPUS]} vCPUs with {vm[MEMORY] / 1024:g} GiB",
            "Network": ", ".join(networks),
            "Place": f"{spec['workspace']['resourcePool']}, on {spec['workspace']['datastore']}",
            "Disks": ", ".join(f"{_gib(disk)} GiB" for disk in (boot, *own)),
        },
        remarks=remarks,
        setup=NODE_SETUP,
        login=Login(secret=USUAL_SECRET, flags=flags, holder="a vCenter user"),
    )


def _gib(disk: Any) -> int:
    return math.ceil(int(disk.capacityInKB) / KIB_PER_GIB)


def _data_disk(number: int, disk: Any) -> Json:
    mode = Provisioning.THICK
    if getattr(disk.backing, "thinProvisioned", False):
        mode = Provisioning.THIN
    elif getattr(disk.backing, "eagerlyScrub", False):
        mode = Provisioning.EAGERLY_ZEROED
    return {"name": f"data{number}", "sizeGiB": _gib(disk), "provisioningMode": mode.value}


def _workspace(reading: Reading, boot: Any) -> Json:
    def path(ancestors: Mapping[Ref, str]) -> list[str]:
        return [*ancestors.values()][-2::-1]  # paths leave the root folder out

    # A VM in a vApp has no folder, and a pool always has a datacenter.
    kinds = [*reading.above_pool][-2::-1]
    depth = next(index for index, each in enumerate(kinds, 1) if isinstance(each, vim.Datacenter))
    folder = path(reading.above_vm)
    return given(
        server=reading.server,
        datacenter="/".join(path(reading.above_pool)[:depth]),
        folder="/" + "/".join(folder) if len(folder) > depth + 1 else None,  # the datacenter's own goes unsaid
        datastore=boot.backing.fileName.partition("]")[0].removeprefix("["),
        resourcePool="/" + "/".join([*path(reading.above_pool), reading.pool_name]),
    )


def _network_name(backing: Any, networks: Mapping[Ref, Properties], remarks: Remarks) -> str:
    if isinstance(backing, Card.NetworkBackingInfo):
        return str(backing.deviceName)
    wanted = backing.port.portgroupKey if hasattr(backing, "port") else getattr(backing, "opaqueNetworkId", "")
    for network in networks.values():
        if wanted in (network.get("key"), getattr(network.get("summary"), "opaqueNetworkId", None)):
            return str(network["name"])
    return remarks.unknown("network.devices", "your login may not see one of its networks")
