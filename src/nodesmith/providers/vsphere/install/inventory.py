"""The folders and VMs that a cluster has in one vCenter, tagged or not."""

from collections.abc import Collection
from dataclasses import dataclass

from pyVmomi import vim

from nodesmith.cloud.batch import chunks
from nodesmith.cloud.installed import installer_mark
from nodesmith.providers.vsphere.install.folders import child
from nodesmith.providers.vsphere.install.names import draft_folder, is_vm_name
from nodesmith.providers.vsphere.install.ownership import Ownership
from nodesmith.providers.vsphere.properties import PAGE_SIZE, Properties, retrieve, traversal
from nodesmith.providers.vsphere.soap import Ref

WANTED = {
    vim.VirtualMachine: ("name", "parent", "config.uuid", "config.annotation", "config.template"),
    vim.Folder: ("name",),
}


@dataclass(frozen=True)
class ClusterInventory:
    folders: dict[Ref, Properties]
    vms: dict[Ref, Properties]
    forming: dict[Ref, Properties]  # VMs with one of the cluster's names, and as yet no configuration to tell by


async def holdings_of(ownership: Ownership) -> ClusterInventory:
    """Tags come after creation, so what lacks one is looked for in the folders that have one."""
    await ownership.refresh()
    if ownership.owned is None:  # nothing is made before it
        return ClusterInventory({}, {}, {})
    site, infra_id = ownership.site, ownership.infra_id
    tagged = set(await site.tagging.objects_with(ownership.owned))
    shared = set(await site.tagging.objects_with(ownership.shared)) if ownership.shared else set()
    found = await _read(ownership, tagged | shared | await _untagged_folders(ownership, shared))
    folders = [each for each in found if isinstance(each, vim.Folder)]
    inside = await retrieve(site.soap, folders, WANTED, traversal(vim.Folder, "childEntity")) if folders else {}
    vms = {each: own for each, own in found.items() if isinstance(each, vim.VirtualMachine) and each in tagged}
    forming = {}
    for each, own in inside.items():
        if isinstance(each, vim.VirtualMachine) and each not in vms and is_vm_name(infra_id, own.get("name", "")):
            # The Machine API annotates a VM with its name. A copy keeps the annotation, and gets another name.
            if own.get("config.annotation") in (own["name"], installer_mark(infra_id)):
                vms[each] = own
            elif not own.get("config.uuid"):
                forming[each] = own
    return ClusterInventory({each: found[each] for each in folders if each not in shared}, vms, forming)


async def _untagged_folders(ownership: Ownership, shared: Collection[Ref]) -> set[Ref]:
    """Those that a killed install may have left, under the name that it gave until they were tagged."""
    if not await ownership.is_of_our_making():  # upstream's installer leaves the user's folders unmarked
        return set()
    site, infra_id = ownership.site, ownership.infra_id
    roots = await site.lookups.vm_folders()
    if ownership.shared:  # the config names a folder, so one that is called as the cluster may be the user's
        spots = [(parent, draft_folder(infra_id)) for parent in (*roots, *await _read(ownership, shared))]
    else:
        spots = [(root, infra_id) for root in roots]
    return {found for spot in spots if isinstance(found := await child(site, *spot), vim.Folder)}


async def _read(ownership: Ownership, entities: Collection[Ref]) -> dict[Ref, Properties]:
    """The tagging service goes on listing objects for a while after they have gone."""
    found: dict[Ref, Properties] = {}
    for some in chunks(list(entities), PAGE_SIZE):
        found |= await retrieve(ownership.site.soap, some, WANTED)
    return found
