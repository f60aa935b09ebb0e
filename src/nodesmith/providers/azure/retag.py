"""Changing the tags of a running VM, and of the NIC, address and disks that its launch made."""

from collections.abc import Collection, Iterator, Mapping

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import Forbidden, unless_absent
from nodesmith.providers.azure import names, ownership
from nodesmith.providers.azure.admission import TAGS
from nodesmith.providers.azure.replies import Vm
from nodesmith.providers.azure.resources import DISKS, NICS, PUBLIC_IPS, same, tags_of
from nodesmith.providers.azure.scope import Scope
from nodesmith.providers.azure.spec import DiskFate
from nodesmith.specs.model import lookup, valid_entries_at


async def retag(scope: Scope, machine: Machine, vm: Vm, keys: Collection[str]) -> None:
    """Set and delete single tags, which leaves everybody else's alone. `vm` must be freshly read."""
    changed = {key.lower() for key in keys if not ownership.is_mark(key)}
    at_launch = ownership.machine_tags(scope.env.cluster_id, scope.settings.tags, TAGS.require(machine.provider_spec()))
    wanted = {key: value for key, value in at_launch.items() if key.lower() in changed}
    present = {key: value or "" for key, value in (vm.tags or {}).items() if key.lower() in changed}
    unwanted = changed.difference(map(str.lower, wanted))
    dropped = {key: value for key, value in present.items() if key.lower() in unwanted}
    try:
        # The VM comes last, since it is the record of what is left to delete.
        for resource_id in (*_side_resources(scope, machine, vm), vm.id):
            await _change(scope, resource_id, {"Delete": dropped, "Merge": wanted})
    except Forbidden:
        if present != wanted:  # otherwise a change that was refused has been taken back
            raise


async def _change(scope: Scope, resource_id: str, operations: Mapping[str, Mapping[str, str]]) -> None:
    for operation, tags in operations.items():
        if not tags:
            continue
        if scope.settings.stack_hub:
            raise Forbidden("Azure Stack Hub cannot change individual tags")
        with unless_absent():  # an ephemeral OS disk is no resource
            body = {"operation": operation, "properties": {"tags": tags}}
            await scope.account.write("PATCH", tags_of(resource_id), body)


def _side_resources(scope: Scope, machine: Machine, vm: Vm) -> Iterator[str]:
    """Yield the ids of what the VM uses and has the Machine's names. A persistent volume never has."""
    spec, properties = machine.provider_spec(), vm.properties
    nic = scope.group.one(NICS, names.nic(machine.name))
    if any(same(link.id, nic.id) for link in properties.network_profile.network_interfaces):
        yield nic.id
    if lookup(spec, "publicIP") is True:
        yield scope.group.one(PUBLIC_IPS, names.public_ip(scope.cluster, machine.name)).id
    suffixes = [names.OS_DISK_SUFFIX, *(disk.name_suffix for disk in valid_entries_at(DiskFate, spec, "dataDisks"))]
    own = {names.disk(machine.name, suffix).lower() for suffix in suffixes}
    for disk in (properties.storage_profile.os_disk, *properties.storage_profile.data_disks):
        if disk.name.lower() in own:
            yield scope.group.one(DISKS, disk.name).id
