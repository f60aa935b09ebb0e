"""What is known of VMs and tasks, and what a Machine stores of them: its launch plan and its VM's status."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pyVmomi import vim

from nodesmith.api.core import Address
from nodesmith.api.machine import Machine
from nodesmith.cloud.plan import StoredPlan
from nodesmith.cloud.provider import Instance, Stage
from nodesmith.providers.vsphere.soap import Properties, Ref
from nodesmith.specs.model import text_at

SCHEME = "vsphere://"
POWERED_OFF = "poweredOff"
LINK_LOCAL = ("fe80:", "169.254.")  # a guest may report these first, and they are nobody's primary address
UUID_FIELD = "instanceUuid"  # a field of providerStatus that upstream does not have


class LaunchPlan(StoredPlan, frozen=True, kw_only=True):
    """What a launch resolved its spec to. The ids are vCenter's own."""

    datacenter: str
    folder: str  # vCenter refuses a second VM of one name in a folder, so a repeated clone must go to the same
    template: str
    vm_group: str = ""


@dataclass(frozen=True, kw_only=True)
class Vm:
    """The properties of a VM that the feed follows."""

    PATHS: ClassVar = (
        "name",
        "parent",
        "config.uuid",
        "config.instanceUuid",
        "config.annotation",
        "runtime.powerState",
        "runtime.host",
        "guest.net",
    )

    ref: Ref
    name: str
    folder: Ref | None
    host: Ref | None
    uuid: str  # the BIOS UUID. Both UUIDs are empty while vCenter cannot read the VM's files
    instance_uuid: str
    annotation: str
    power_state: str
    ips: tuple[str, ...]

    @classmethod
    def of(cls, ref: Ref, properties: Properties) -> Self:
        # A guest's own interfaces, such as its pods', belong to no virtual card.
        cards = [nic for nic in properties.get("guest.net", ()) if nic.deviceConfigId >= 0]
        cards.sort(key=lambda nic: nic.deviceConfigId)
        ips = dict.fromkeys(str(ip) for nic in cards for ip in nic.ipAddress)
        return cls(
            ref=ref,
            name=properties.get("name", ""),
            folder=properties.get("parent"),
            host=properties.get("runtime.host"),
            uuid=properties.get("config.uuid", "").lower(),
            instance_uuid=properties.get("config.instanceUuid", "").lower(),
            annotation=properties.get("config.annotation", ""),
            power_state=str(properties.get("runtime.powerState", "")),
            ips=tuple(sorted(ips, key=lambda ip: ip.lower().startswith(LINK_LOCAL))),
        )


@dataclass(frozen=True)
class Task:
    """The state of a vCenter task."""

    PATHS: ClassVar = ("info.state", "info.error", "info.result")

    running: bool
    fault: Any
    result: Any

    @classmethod
    def of(cls, properties: Properties) -> Self:
        ended = properties.get("info.state") in (vim.TaskInfo.State.success, vim.TaskInfo.State.error)
        return cls(not ended, properties.get("info.error"), properties.get("info.result"))

    @property
    def made(self) -> Ref | None:
        """The VM of a clone that succeeded."""
        return self.result if isinstance(self.result, vim.VirtualMachine) else None


def bios_uuid(machine: Machine) -> str:
    """Return the BIOS UUID in the Machine's providerID. It is empty if that gives none."""
    provider_id = machine.spec.provider_id.lower()
    return provider_id.removeprefix(SCHEME) if provider_id.startswith(SCHEME) else ""


def last_instance_uuid(machine: Machine) -> str:
    """Return the instance UUID of the VM that the Machine last had, which no copy shares.

    It is empty until the Machine's VM has first been seen.
    """
    stored = text_at(machine.provider_status(), UUID_FIELD)
    return stored if stored and bios_uuid(machine) else ""  # a copied status does not point a Machine at a VM


def published(vm: Vm, machine: Machine, labels: Mapping[str, str]) -> Instance:
    """Return the VM as the controller publishes it on its Machine."""
    uuid = vm.uuid or bios_uuid(machine)
    # A VM that is switched off later stays off, and so does one that was not cloned for this Machine.
    awaits_power = vm.power_state == POWERED_OFF and vm.instance_uuid == machine.uid and not machine.provisioned
    return Instance(
        provider_id=uuid and f"{SCHEME}{uuid}",
        stage=Stage.LAUNCHING if awaits_power or not uuid else Stage.STARTED,
        state=vm.power_state,
        addresses=(*(Address("InternalIP", ip) for ip in vm.ips), Address("InternalDNS", vm.name)),
        labels=labels,
        status={
            "instanceId": uuid,
            "instanceState": vm.power_state,
            UUID_FIELD: vm.instance_uuid or last_instance_uuid(machine),
        },
    )
