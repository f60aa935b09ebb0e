"""Finding the folders and VMs that a cluster has in one vCenter, tagged or not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pyVmomi import vim

from nodesmith.cloud.batch import chunks
from nodesmith.providers.vsphere.install.cluster_tags import ClusterTags
from nodesmith.providers.vsphere.install.folders import child
from nodesmith.providers.vsphere.install.names import draft_folder, is_vm_name
from nodesmith.providers.vsphere.ownership import (
    SETTINGS_PER_CALL,
    is_installed_for,
    is_machine_api_clone,
    read_makers,
)
from nodesmith.providers.vsphere.soap import PAGE_SIZE, Properties, Ref, retrieve, traversal

WANTED = {
    vim.VirtualMachine: ("name", "parent", "config.uuid", "config.annotation", "config.template"),
    vim.Folder: ("name",),
}


@dataclass(frozen=True)
class ClusterInventory:
    folders: dict[Ref, Properties]
    vms: dict[Ref, Properties]
    incomplete: dict[Ref, Properties]  # VMs with one of the cluster's names, and as yet no configuration to tell by


async def read_inventory(cluster_tags: ClusterTags) -> ClusterInventory:
    """Return the cluster's folders and VMs.

    Tags come after creation, so what lacks one is looked for in the folders that have one.
    """
    await cluster_tags.refresh()
    if cluster_tags.owned is None:  # nothing is made before it
        return ClusterInventory({}, {}, {})
    scope, infra_id = cluster_tags.scope, cluster_tags.infra_id
    tagged = set(await scope.tagging.objects_with(cluster_tags.owned))
    shared = set(await scope.tagging.objects_with(cluster_tags.shared)) if cluster_tags.shared else set()
    found = await _read(cluster_tags, tagged | shared | await _untagged_folders(cluster_tags, shared))
    folders = [entity for entity in found if isinstance(entity, vim.Folder)]
    inside = await retrieve(scope.soap, folders, WANTED, traversal(vim.Folder, "childEntity")) if folders else {}
    vms = {
        entity: properties
        for entity, properties in found.items()
        if isinstance(entity, vim.VirtualMachine) and entity in tagged
    }
    incomplete = {}
    for entity, properties in inside.items():
        if (
            isinstance(entity, vim.VirtualMachine)
            and entity not in vms
            and is_vm_name(infra_id, properties.get("name", ""))
        ):
            annotation = properties.get("config.annotation")
            if is_machine_api_clone(properties["name"], annotation) or is_installed_for(annotation, infra_id):
                vms[entity] = properties
            elif not properties.get("config.uuid"):
                incomplete[entity] = properties
    return ClusterInventory({entity: found[entity] for entity in folders if entity not in shared}, vms, incomplete)


class Untagged:
    """Finds the VMs that nodesmith cloned for a cluster and could not tag, as when its role may not.

    Only the folders that the cluster is known to use are searched, since a replica elsewhere has the same marks.
    """

    def __init__(self, cluster_tags: ClusterTags) -> None:
        self._cluster_tags = cluster_tags
        # These outlast the VMs that they were learnt from.
        self._folders: set[Ref] = set()
        self._names: set[str] = set()  # a VM with the name of one that is known otherwise is its copy
        self._is_ours: dict[Ref, bool] = {}

    async def beside(self, inventory: ClusterInventory) -> Mapping[Ref, Properties]:
        """Return the cluster's untagged clones that stand in the inventory's folders, or beside its VMs."""
        scope = self._cluster_tags.scope
        self._folders |= {
            *inventory.folders,
            *(properties["parent"] for properties in inventory.vms.values() if "parent" in properties),
        }
        self._names |= {properties.get("name", "") for properties in inventory.vms.values()}
        if not self._folders:
            return {}
        inside = await retrieve(scope.soap, self._folders, WANTED, traversal(vim.Folder, "childEntity"))
        cloned = {
            vm: properties
            for vm, properties in inside.items()
            if properties.get("name") and is_machine_api_clone(properties["name"], properties.get("config.annotation"))
            if not properties.get("config.template")
            and vm not in inventory.vms
            and properties["name"] not in self._names
        }
        for batch in chunks([vm for vm in cloned if vm not in self._is_ours], SETTINGS_PER_CALL):
            await self._judge(await read_makers(scope.soap, batch))
        return {vm: properties for vm, properties in cloned.items() if self._is_ours[vm]}

    async def _judge(self, makers: Mapping[Ref, str]) -> None:
        """Record which of these VMs are the cluster's. One that another cluster has since adopted is not."""
        infra_id = self._cluster_tags.infra_id
        made = [vm for vm, maker in makers.items() if maker == infra_id]
        clusters = await self._cluster_tags.scope.tags.clusters_of(made) if made else {}
        self._is_ours |= {vm: vm in clusters and set(clusters[vm]) <= {infra_id} for vm in makers}


async def _untagged_folders(cluster_tags: ClusterTags, shared: Collection[Ref]) -> set[Ref]:
    """Return the folders that a killed install may have left, under the name that they have until they are tagged."""
    if not await cluster_tags.is_of_our_making():  # upstream's installer leaves the user's folders unmarked
        return set()
    scope, infra_id = cluster_tags.scope, cluster_tags.infra_id
    roots = await scope.lookups.vm_folders()
    if cluster_tags.shared:  # the config names a folder, so one that is called as the cluster may be the user's
        candidates = [(parent, draft_folder(infra_id)) for parent in (*roots, *await _read(cluster_tags, shared))]
    else:
        candidates = [(root, infra_id) for root in roots]
    return {found for candidate in candidates if isinstance(found := await child(scope, *candidate), vim.Folder)}


async def _read(cluster_tags: ClusterTags, entities: Collection[Ref]) -> dict[Ref, Properties]:
    """Read those of the entities that still exist.

    The tagging service goes on listing objects for a while after they have gone.
    """
    found: dict[Ref, Properties] = {}
    for batch in chunks(list(entities), PAGE_SIZE):
        found |= await retrieve(cluster_tags.scope.soap, batch, WANTED)
    return found
