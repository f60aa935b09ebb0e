"""Upstream's names for a Machine's resources. They are how either controller finds what the other made."""

from nodesmith.api import keys
from nodesmith.api.machine import Machine
from nodesmith.providers.azure.resources import VMS, Group

OS_DISK_SUFFIX = "OSDisk"
LONGEST_SET_STEM = 77


def nic(machine_name: str) -> str:
    return f"{machine_name}-nic"


def disk(machine_name: str, suffix: str = OS_DISK_SUFFIX) -> str:
    return f"{machine_name}_{suffix}"


def public_ip(cluster: str, machine_name: str) -> str:
    return f"{cluster}-{machine_name}"


def automatic_set(machine: Machine) -> str | None:
    """Name the availability set that the members of the Machine's MachineSet share where there are no zones."""
    if not (machine_set := machine.metadata.labels.get(keys.MACHINE_SET_LABEL)):
        return None
    stem = machine_set if machine_set.startswith(machine.cluster_id) else f"{machine.cluster_id}_{machine_set}"
    return f"{stem[:LONGEST_SET_STEM]}-as"


def is_automatic_set(name: str, cluster: str) -> bool:
    """Say whether the name is that of some MachineSet's automatic availability set."""
    return name.lower().startswith(cluster.lower()) and name.lower().endswith("-as")


def provider_id(group: Group, computer_name: str) -> str:
    return "azure://" + Group(group.subscription.lower(), group.name.lower()).one(VMS, computer_name).id


def canonical_region(name: str) -> str:
    """Return the API's spelling of a region: the portal shows `East US` for `eastus`."""
    return "".join(name.lower().split())
