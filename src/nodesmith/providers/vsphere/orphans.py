"""Listing and destroying VMs for the orphan scan.

The scan sees the VMs that have the cluster's tag, and those in one folder that were cloned for it and never tagged.
"""

import contextlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pyVmomi import vim

from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.batch import chunks
from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.cloud.orphans import CloudResource, Kind
from nodesmith.providers.vsphere.ownership import category_name, is_machine_api_clone
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import PAGE_SIZE, Properties, Ref, id_of, read, ref, retrieve, traversal
from nodesmith.providers.vsphere.state import SCHEME, Vm
from nodesmith.providers.vsphere.termination import DOING, step_to_destroy

CREATED, BOOTED = "config.createDate", "summary.runtime.bootTime"
WANTED = {vim.VirtualMachine: (*Vm.PATHS, "config.template", "config.managedBy", CREATED, BOOTED)}


class _ScanContext(NamedTuple):
    folder: Ref
    tag: str | None  # the cluster's
    template_date: datetime | None


@dataclass(frozen=True)
class VmLister:
    """Implements `ResourceLister` for the cluster's VMs in one vCenter."""

    scope: Scope
    server: str
    datacenter: str
    folder: str
    template: str = field(compare=False)

    @property
    def title(self) -> str:
        return f"VMs in {self.server}"

    async def listing(self) -> list[CloudResource]:
        soap = self.scope.soap
        folder, tag, template_date = await self._scan_context()
        tagged = set(await self.scope.tagging.vms_with(tag)) if tag else set()
        found: dict[Ref, Properties] = {}
        # A folder that is not the cluster's own may hold any number of other people's VMs.
        if tag is None or (await read(soap, folder, "name"))["name"] == self.scope.env.cluster_id:
            found = await retrieve(soap, [folder], WANTED, traversal(vim.Folder, "childEntity"))
        for vms in chunks(list(tagged - found.keys()), PAGE_SIZE):
            found |= await retrieve(soap, vms, WANTED)
        resources = (
            self._resource(vm, properties, template_date, tagged=vm in tagged) for vm, properties in found.items()
        )
        return list(filter(None, resources))

    async def read(self, resource: CloudResource) -> CloudResource | None:
        vm = _ref_of(resource)
        if (properties := (await retrieve(self.scope.soap, [vm], WANTED)).get(vm)) is None:
            return None
        tags = (await self.scope.tagging.attached([vm]))[vm]
        context = await self._scan_context()
        return self._resource(vm, properties, context.template_date, tagged=context.tag in tags)

    async def delete(self, resource: CloudResource) -> None:
        await destroy_vm(self.scope, _ref_of(resource), resource.name)

    async def _scan_context(self) -> _ScanContext:
        lookups = self.scope.lookups
        datacenter = await lookups.datacenter(self.datacenter)
        folder = await lookups.folder(datacenter, self.folder)
        neighbours = [folder]
        template_date = None
        with contextlib.suppress(InvalidConfiguration):  # a template may be long gone
            template = (await lookups.template(datacenter, folder, self.template)).ref
            neighbours.append(template)
            template_date = (await retrieve(self.scope.soap, [template], WANTED)).get(template, {}).get(CREATED)
        tag = await self.scope.tags.cluster_tag(self.scope.env.cluster_id, neighbours)
        return _ScanContext(folder, tag, template_date)

    def _resource(
        self, found: Ref, properties: Properties, template_date: datetime | None, *, tagged: bool
    ) -> CloudResource | None:
        """Describe a VM for the scan. Return None for a template, or for a VM with no sign of being the cluster's."""
        vm, cluster = Vm.of(found, properties), self.scope.env.cluster_id
        cloned = is_machine_api_clone(vm.name, vm.annotation)
        if properties.get("config.template") or (not cloned and vm.name == self.template.rpartition("/")[2]):
            return None
        if not tagged:
            if not (cloned and vm.name.startswith(f"{cluster}-")):
                return None
            keep = "it lacks the cluster's tag, and its name alone does not prove ownership"
        elif properties.get("config.managedBy"):
            keep = "an extension of vCenter manages it"
        elif not vm.uuid:
            keep = "vCenter cannot read it"
        else:
            keep = "" if cloned else "its annotation does not show that the Machine API cloned it"
        return CloudResource(
            kind=Kind.INSTANCE,
            id=f"{self.server}/{id_of(found)}",
            name=vm.name,
            owner=vm.name,
            owner_uid=vm.instance_uuid,
            proven=cloned,
            evidence=f"tag {category_name(cluster)}/{cluster}" if tagged else "its folder, name and annotation",
            # Some vCenters give a clone the date of its template.
            created=properties.get(BOOTED if properties.get(CREATED) == template_date else CREATED),
            provider_id=vm.uuid and f"{SCHEME}{vm.uuid}",
            addresses=vm.ips,
            keep=keep,
        )


async def destroy_vm(scope: Scope, vm: Ref, name: str) -> None:
    """Destroy an orphaned VM.

    Each step is decided by a fresh read, since vCenter deletes every disk of a VM that it destroys.
    """
    taken = set[str]()
    while storage := await scope.storage.submit(vm):
        if not storage.devices:  # before it is powered off, too
            raise Transient("vCenter cannot read the VM's disks, which may include persistent volumes")
        step, request = step_to_destroy(vm, storage, [name])
        if step in taken:
            raise Transient(f"{DOING[step]} had no lasting effect")
        taken.add(step)
        await scope.run(DOING[step], request)
        if step == WaitReason.DESTROYING:
            return


def _ref_of(resource: CloudResource) -> Ref:
    return ref(vim.VirtualMachine, resource.id.rpartition("/")[2])
