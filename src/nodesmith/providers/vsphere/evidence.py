"""What shows that a VM is this cluster's. A Machine's name and providerID only say where to look."""

import functools
from typing import NamedTuple

from nodesmith.api.machine import Machine
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.errors import Transient
from nodesmith.cloud.provider import Environment
from nodesmith.providers.vsphere.background import BATCH_SIZE
from nodesmith.providers.vsphere.ownership import SETTINGS_PER_CALL, installed_for, is_installed_for, read_makers
from nodesmith.providers.vsphere.soap import Soap
from nodesmith.providers.vsphere.state import SCHEME, Vm, bios_uuid
from nodesmith.providers.vsphere.tags import Tags
from nodesmith.providers.vsphere.task_memory import TaskMemory


class Ownership(NamedTuple):
    """What is known of whose a VM is."""

    marked: bool = False
    joined: bool = False  # its Node is, or was, in this cluster
    other_cluster: str = ""

    @property
    def proven(self) -> bool:
        return self.marked or self.joined


class Evidence:
    """Weighs a VM's marks, and its Node, for the Machine that leads to it."""

    def __init__(self, env: Environment, soap: Soap, notebook: TaskMemory, tags: Tags) -> None:
        self._env = env
        self._notebook = notebook
        self._makers = Batcher(env, functools.partial(read_makers, soap), SETTINGS_PER_CALL)
        self._clusters = Batcher(env, tags.clusters_of, BATCH_SIZE)

    async def of(self, machine: Machine, vm: Vm) -> Ownership:
        """Return whose the VM is. Tags can be very slow, so they are read only where nothing else tells."""
        notes, cluster = self._notebook.on(machine), self._env.cluster_id
        if vm.ref == notes.marked or vm.instance_uuid == machine.uid or is_installed_for(vm.annotation, cluster):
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
        return Ownership(other_cluster=maker or min(tagged - {cluster}, default=installed_for(vm.annotation)))

    async def is_tagged(self, vm: Vm) -> bool:
        return self._env.cluster_id in await self._clusters.submit(vm.ref)
