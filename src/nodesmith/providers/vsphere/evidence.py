"""What shows that a VM is this cluster's. A Machine's name and providerID only say where to look."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from pyVmomi import vim

from nodesmith.api.machine import Machine
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.errors import Transient
from nodesmith.cloud.installed import installer_mark
from nodesmith.cloud.provider import Environment
from nodesmith.providers.vsphere.background import BATCH_SIZE
from nodesmith.providers.vsphere.properties import retrieve
from nodesmith.providers.vsphere.soap import Ref, Soap
from nodesmith.providers.vsphere.state import SCHEME, Vm, bios_uuid
from nodesmith.providers.vsphere.tags import Tags
from nodesmith.providers.vsphere.task_memory import TaskMemory

# Stored data, in a clone's extra configuration. A tag comes only after the clone, and many clusters have none.
CLUSTER_KEY = "nodesmith.cluster"
SETTINGS_PER_CALL = 20  # they include the user data


class Ownership(NamedTuple):
    marked: bool = False
    joined: bool = False  # its Node is, or was, in this cluster
    other_cluster: str = ""

    @property
    def proven(self) -> bool:
        return self.marked or self.joined


class Evidence:
    def __init__(self, env: Environment, soap: Soap, notebook: TaskMemory, tags: Tags) -> None:
        self._env = env
        self._notebook = notebook
        self._makers = Batcher(env, functools.partial(read_makers, soap), SETTINGS_PER_CALL)
        self._clusters = Batcher(env, tags.clusters_of, BATCH_SIZE)

    async def of(self, machine: Machine, vm: Vm) -> Ownership:
        """Tags can be very slow, so they are read only where nothing else tells."""
        notes, cluster = self._notebook.on(machine), self._env.cluster_id
        if vm.ref == notes.marked or vm.instance_uuid == machine.uid or vm.annotation == installer_mark(cluster):
            notes.marked = vm.ref
            return Ownership(marked=True)
        if (uuid := vm.uuid or bios_uuid(machine)) and self._env.vouches_for(machine, f"{SCHEME}{uuid}"):
            return Ownership(joined=True)
        maker = await self._makers.submit(vm.ref)
        tagged = set() if maker == cluster else set(await self._clusters.submit(vm.ref))
        # Two clusters' tags settle nothing: an earlier release added its own to whatever it had adopted.
        if cluster and (maker == cluster or tagged == {cluster}):
            notes.marked = vm.ref
            return Ownership(marked=True)
        if not vm.uuid:
            raise Transient("vCenter cannot read the VM's configuration: check its host and its datastore")
        return Ownership(other_cluster=maker or min(tagged - {cluster}, default=_installed_for(vm)))

    async def is_tagged(self, vm: Vm) -> bool:
        return self._env.cluster_id in await self._clusters.submit(vm.ref)


async def read_makers(soap: Soap, vms: Sequence[Ref]) -> dict[Ref, str]:
    """The cluster for which nodesmith cloned each VM; empty if it did not."""
    found = await retrieve(soap, vms, {vim.VirtualMachine: ("config.extraConfig",)})

    def maker(vm: Ref) -> str:
        settings = found.get(vm, {}).get("config.extraConfig", ())
        return next((str(each.value) for each in settings if each.key == CLUSTER_KEY), "")

    return {vm: maker(vm) for vm in vms}


def _installed_for(vm: Vm) -> str:
    """The cluster for which our installer made the VM; empty if it did not."""
    prefix = installer_mark("")
    return vm.annotation.removeprefix(prefix) if vm.annotation.startswith(prefix) else ""
