"""The VMs that nodesmith cloned for a cluster and could not tag, as when its role may not."""

from collections.abc import Mapping

from pyVmomi import vim

from nodesmith.cloud.batch import chunks
from nodesmith.providers.vsphere.install.cluster_tags import ClusterTags
from nodesmith.providers.vsphere.install.inventory import WANTED, ClusterInventory
from nodesmith.providers.vsphere.ownership import (
    SETTINGS_PER_CALL,
    is_machine_api_clone,
    read_makers,
)
from nodesmith.providers.vsphere.properties import Properties, retrieve, traversal
from nodesmith.providers.vsphere.soap import Ref


class Untagged:
    """Only the folders that the cluster is known to use are searched, since a replica elsewhere has the same marks."""

    def __init__(self, cluster_tags: ClusterTags) -> None:
        self._cluster_tags = cluster_tags
        # These outlast the VMs that they were learnt from.
        self._folders: set[Ref] = set()
        self._names: set[str] = set()  # a namesake of a VM that is known otherwise is its copy
        self._is_ours: dict[Ref, bool] = {}

    async def beside(self, holdings: ClusterInventory) -> Mapping[Ref, Properties]:
        site = self._cluster_tags.site
        self._folders |= {*holdings.folders, *(own["parent"] for own in holdings.vms.values() if "parent" in own)}
        self._names |= {own.get("name", "") for own in holdings.vms.values()}
        if not self._folders:
            return {}
        inside = await retrieve(site.soap, self._folders, WANTED, traversal(vim.Folder, "childEntity"))
        cloned = {
            vm: own
            for vm, own in inside.items()
            if own.get("name") and is_machine_api_clone(own["name"], own.get("config.annotation"))
            if not own.get("config.template") and vm not in holdings.vms and own["name"] not in self._names
        }
        for some in chunks([vm for vm in cloned if vm not in self._is_ours], SETTINGS_PER_CALL):
            await self._judge(await read_makers(site.soap, some))
        return {vm: own for vm, own in cloned.items() if self._is_ours[vm]}

    async def _judge(self, makers: Mapping[Ref, str]) -> None:
        """One that another cluster has since adopted is that cluster's."""
        infra_id = self._cluster_tags.infra_id
        made = [vm for vm, maker in makers.items() if maker == infra_id]
        clusters = await self._cluster_tags.site.tags.clusters_of(made) if made else {}
        self._is_ours |= {vm: vm in clusters and set(clusters[vm]) <= {infra_id} for vm in makers}
