"""What a Machine's ports and volumes are called. These are upstream's names, so each finds what the other made."""

from collections.abc import Iterable

from nodesmith.api.machine import Machine
from nodesmith.providers.openstack.spec import ROOT, BlockDevice, Network, Port, StorageType
from nodesmith.specs.model import text_at, valid_entries_at


def port_names(machine_name: str, networks: Iterable[Network], ports: Iterable[Port]) -> list[str]:
    """Return the ports' names, in the order of the server's interfaces."""
    suffixes: list[str | None] = [None for network in networks for _ in network.subnets_by_port()]
    suffixes += (port.name_suffix for port in ports)
    return [f"{machine_name}-{suffix or index}" for index, suffix in enumerate(suffixes)]


def volume_name(machine_name: str, device: str) -> str:
    return f"{machine_name}-{device}"


def volume_description(machine_name: str, device: str) -> str:
    return f"{'Root volume' if device == ROOT else 'Additional block device'} for {machine_name}"


def salvaged_ports(machine: Machine) -> list[str]:
    """Return the ports' names that the spec gives, however malformed it is."""
    spec = machine.provider_spec()
    return port_names(machine.name, valid_entries_at(Network, spec, "networks"), valid_entries_at(Port, spec, "ports"))


def salvaged_volumes(machine: Machine) -> list[str]:
    """Return the volumes' names that the spec gives, however malformed it is."""
    spec = machine.provider_spec()
    devices = [ROOT] if text_at(spec, "rootVolume", "diskSize") not in (None, "0") else []
    for device in valid_entries_at(BlockDevice, spec, "additionalBlockDevices"):
        if device.storage.type is StorageType.VOLUME:
            devices.append(device.name)
    return [volume_name(machine.name, device) for device in devices]
