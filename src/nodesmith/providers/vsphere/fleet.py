"""Finding a Machine's VM, and the evidence that it belongs to this cluster.

A Machine's name and providerID only say where to look: replicas and restored copies have the VM's BIOS UUID too.
When there is no VM, this module also tells whether a clone may still make one.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import NamedTuple

from pyVmomi import vim

from nodesmith.api.machine import Machine
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import Forbidden, InvalidConfiguration, Transient
from nodesmith.cloud.provider import Environment
from nodesmith.providers.vsphere.background import BATCH_SIZE
from nodesmith.providers.vsphere.feed import Feed
from nodesmith.providers.vsphere.lookups import Lookups
from nodesmith.providers.vsphere.ownership import SETTINGS_PER_CALL, installed_for, is_installed_for, read_makers
from nodesmith.providers.vsphere.permissions import READ
from nodesmith.providers.vsphere.soap import Ref, Soap, id_of, read, ref, retrieve, traversal
from nodesmith.providers.vsphere.state import POWERED_OFF, SCHEME, LaunchPlan, Task, Vm, bios_uuid, last_instance_uuid
from nodesmith.providers.vsphere.tags import Tags
from nodesmith.providers.vsphere.task_memory import TaskMemory
from nodesmith.specs.model import text_at

CLONE_NOTE = "cloneTask"
LISTING_LIFETIME = 120.0

ENDING_NOTE = "endingVm"


class Ownership(NamedTuple):
    """What is known about which cluster a VM belongs to."""

    marked: bool = False
    joined: bool = False  # its Node is, or was, in this cluster
    other_cluster: str = ""

    @property
    def proven(self) -> bool:
        return self.marked or self.joined


class Evidence:
    """Decides from a VM's marks, and from its Node, whether the VM that a Machine leads to is this cluster's."""

    def __init__(self, env: Environment, soap: Soap, task_memory: TaskMemory, tags: Tags) -> None:
        self._env = env
        self._task_memory = task_memory
        self._makers = Batcher(env, functools.partial(read_makers, soap), SETTINGS_PER_CALL)
        self._clusters = Batcher(env, tags.clusters_of, BATCH_SIZE)

    async def of(self, machine: Machine, vm: Vm) -> Ownership:
        """Return who owns the VM. Tags can be very slow, so they are read only where nothing else tells."""
        notes, cluster = self._task_memory.on(machine), self._env.cluster_id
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
        other_cluster = maker or min(tagged - {cluster}, default=installed_for(vm.annotation))
        return Ownership(other_cluster=other_cluster)

    async def is_tagged(self, vm: Vm) -> bool:
        return self._env.cluster_id in await self._clusters.submit(vm.ref)


class Fleet:
    """Finds each Machine's VM and clone task on one vCenter."""

    def __init__(
        self, env: Environment, soap: Soap, feed: Feed, lookups: Lookups, task_memory: TaskMemory, evidence: Evidence
    ) -> None:
        self._evidence = evidence
        self._env = env
        self._soap = soap
        self._feed = feed
        self._lookups = lookups
        self._task_memory = task_memory
        self._listings = Cache[Ref, dict[str, Ref]](env.clock, LISTING_LIFETIME)

    async def vm_of(self, machine: Machine) -> Vm | None:
        """Find the Machine's VM.

        A VM that is still being cloned does not count: vCenter shows it early, and half made.
        """
        notes = self._task_memory.on(machine)
        clone = await self.clone_of(machine) if notes.vm is None else None
        if clone and clone.running:
            return None
        # A known reference may have gone while the VM has not: one that is registered anew gets another.
        for search in (self._known, self._by_instance_uuid, self._by_bios_uuid, self._installed):
            if (found := await search(machine)) and (vm := await self._feed.vm(found, machine.name)):
                if not vm.name:  # vCenter withholds every property
                    raise Forbidden(f"the account may no longer read the VM {id_of(found)}", permission=READ)
                notes.vm, notes.untried, notes.clone_ended = found, False, True
                return vm
        notes.vm = None
        await self._require_visible_folder(machine)
        return None

    async def clone_of(self, machine: Machine) -> Task | None:
        """Return the Machine's latest clone.

        None if there is none, or its end has been acted on, or vCenter forgot it.
        """
        notes = self._task_memory.on(machine)
        if notes.clone is None and not machine.provisioned and (recorded := _recorded_task(machine)):
            notes.clone = ref(vim.Task, recorded)
        if notes.clone is None or notes.clone_ended:
            return None
        task = await self._feed.task(notes.clone, machine.name)
        notes.clone_ended = task is None
        return task

    async def has_stray_clone(self, plan: LaunchPlan) -> bool:
        """Say whether the template is being cloned for nobody we know. A task does not tell whom it is for."""
        manager = (await self._soap.content()).taskManager
        wanted = {vim.Task: ("info.state", "info.entity", "info.descriptionId")}
        recent = await retrieve(self._soap, [manager], wanted, traversal(vim.TaskManager, "recentTask"))
        known, template = self._task_memory.clones(), ref(vim.VirtualMachine, plan.template)
        return any(
            task not in known
            and Task.of(info).running
            and info.get("info.entity") == template
            and "clone" in info.get("info.descriptionId", "").lower()
            for task, info in recent.items()
        )

    async def namesake(self, folder: Ref, machine: Machine) -> Ref | None:
        """Return whatever has the Machine's name in the folder."""
        return await self._soap.call((await self._soap.content()).searchIndex.FindChild(folder, machine.name))

    async def _require_visible_folder(self, machine: Machine) -> None:
        """Raise if the account cannot see the folder where the VM would be.

        A search leaves out what the account may not see, so finding nothing in a hidden folder does not prove a loss.
        """
        if not machine.provisioned or ending_uuid(machine) or (plan := LaunchPlan.of(machine)) is None:
            return
        try:
            await read(self._soap, ref(vim.Folder, plan.folder), "name")
        except Transient as error:
            if not error.absent:
                raise

    async def _known(self, machine: Machine) -> Ref | None:
        if known := self._task_memory.on(machine).vm:
            return known
        clone = await self.clone_of(machine)
        return clone.made if clone else await self._listed(machine)

    async def _listed(self, machine: Machine) -> Ref | None:
        """Look for the VM in its folder's listing.

        After a start, one listing of a folder spares a search for each Machine in it.
        """
        if not machine.provisioned or machine.deleting or (folder := await self._folder_of(machine)) is None:
            return None

        async def load() -> dict[str, Ref]:
            wanted = {vim.VirtualMachine: ("config.instanceUuid",)}
            found = await retrieve(self._soap, [folder], wanted, traversal(vim.Folder, "childEntity"))
            return {properties.get("config.instanceUuid", ""): vm for vm, properties in found.items()}

        return (await self._listings.get(folder, load)).get(_instance_uuid(machine))

    async def _by_instance_uuid(self, machine: Machine) -> Ref | None:
        index, uuid = (await self._soap.content()).searchIndex, _instance_uuid(machine)
        return await self._soap.call(index.FindByUuid(None, uuid, vmSearch=True, instanceUuid=True))

    async def _by_bios_uuid(self, machine: Machine) -> Ref | None:
        if ending_uuid(machine) or not (uuid := bios_uuid(machine)):
            return None
        index = (await self._soap.content()).searchIndex
        found = await self._soap.call(index.FindAllByUuid(None, uuid, vmSearch=True, instanceUuid=False))
        vms = [await self._feed.vm(match, machine.name) for match in found or ()]
        candidates = [vm for vm in vms if vm and await self._may_be_original(vm, machine)]
        if len(candidates) > 1:
            return original_among(candidates, machine, await self._folder_of(machine)).ref
        return candidates[0].ref if candidates else None

    async def _may_be_original(self, vm: Vm, machine: Machine) -> bool:
        if not is_copy(vm, machine, await self._folder_of(machine)):
            return True
        return may_have_moved(vm, machine) and await self._evidence.is_tagged(vm)

    async def _installed(self, machine: Machine) -> Ref | None:
        """Look for a VM that an installer made.

        An installer makes VMs before their Machines, and only the name links them. That alone proves nothing.
        """
        ours = machine.name.startswith(f"{self._env.cluster_id}-")
        if not ours or machine.provisioned or made_by_set(machine) or LaunchPlan.of(machine):
            return None
        folder = await self._folder_of(machine)
        if folder is None or not isinstance(found := await self.namesake(folder, machine), vim.VirtualMachine):
            return None
        config = await read(self._soap, found, "config.template", "config.annotation")
        # The Machine API annotates a VM with its name, so a VM annotated so was cloned for another Machine.
        if config.get("config.template", True) or config.get("config.annotation") == machine.name:
            return None
        return found

    async def _folder_of(self, machine: Machine) -> Ref | None:
        if plan := LaunchPlan.of(machine):
            return ref(vim.Folder, plan.folder)
        spec = machine.provider_spec()
        with contextlib.suppress(InvalidConfiguration):
            datacenter = await self._lookups.datacenter(text_at(spec, "workspace", "datacenter") or "")
            return await self._lookups.folder(datacenter, text_at(spec, "workspace", "folder") or "")
        return None


def made_by_set(machine: Machine) -> bool:
    return machine.controller is not None and machine.controller.kind == "MachineSet"


def ending_uuid(machine: Machine) -> str:
    """Return the instance UUID of the VM that the Machine's deletion has begun on.

    No copy has that UUID, so no copy can take the VM's place.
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


def original_among(candidates: Sequence[Vm], machine: Machine, folder: Ref | None) -> Vm:
    """Choose the Machine's own VM from among copies.

    `folder` is the Machine's. A guess could destroy the wrong VM, so a tie is an error.
    """
    names = _known_names(machine) or {machine.name}

    def likeness(vm: Vm) -> tuple[bool, ...]:
        return vm.name in names, folder is not None and vm.folder == folder, vm.power_state != POWERED_OFF

    best = max(map(likeness, candidates))
    likeliest = [vm for vm in candidates if likeness(vm) == best]
    if len(likeliest) > 1:
        listed = ", ".join(sorted(f"{vm.name} ({id_of(vm.ref)})" for vm in likeliest))
        raise Transient(
            f"several VMs have the BIOS UUID in spec.providerID, and nothing tells which is this Machine's: {listed}; "
            "move that one into workspace.folder, and its copies out"
        )
    return likeliest[0]


def _instance_uuid(machine: Machine) -> str:
    return ending_uuid(machine) or last_instance_uuid(machine) or machine.uid


def _recorded_task(machine: Machine) -> str | None:
    record = machine.record()
    if record and record.plan:
        return record.progress.get(CLONE_NOTE)
    return text_at(machine.provider_status(), "taskRef")  # the Go controller's


def _is_named(vm: Vm, machine: Machine) -> bool:
    return vm.name in {*_known_names(machine), machine.name}


def _known_names(machine: Machine) -> set[str]:
    return {entry.address for entry in machine.status.addresses if entry.type == "InternalDNS"}
