"""What a cluster's storage driver leaves in vCenter: volumes, and the storage policy of its default class."""

import functools
from collections.abc import Sequence
from typing import Any

from pyVmomi import pbm, vim

from nodesmith.providers.vsphere.errors import fault_error
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import MAIN_PATH, Codec, Ref, read

PAGE = 100
TASK_POLL = 1.0
# Both are services of their own, which accept the session of vCenter's main one.
VOLUME_CODEC = Codec("vsan.version.version12", "/vsanHealth")
VOLUMES = vim.cns.VolumeManager("cns-volume-manager", VOLUME_CODEC)
POLICY_CODEC = Codec("pbm.version.version2", "/pbm")
# The main service holds a volume's task, and gives its result only if it is asked in the volume service's version.
TASK_CODEC = Codec(VOLUME_CODEC.version, MAIN_PATH)


async def volumes_of(scope: Scope, cluster: str) -> list[Any]:
    """Return the cluster's volumes, except for file volumes that another cluster also uses."""
    found: dict[str, Any] = {}
    cursor = vim.cns.Cursor(offset=0, limit=PAGE)
    while True:
        page = await scope.soap.call(VOLUMES.Query(vim.cns.QueryFilter(containerClusterIds=[cluster], cursor=cursor)))
        found |= {volume.volumeId.id: volume for volume in page.volumes if _clusters(volume) == {cluster}}
        # The cursor that comes back points at the next page.
        if not page.volumes or page.cursor.offset >= (page.cursor.totalRecords or 0):
            return list(found.values())
        cursor = vim.cns.Cursor(offset=page.cursor.offset, limit=PAGE)


async def delete_volume(scope: Scope, volume: Any) -> None:
    task = await scope.soap.call(VOLUMES.Delete([volume.volumeId], deleteDisk=True))
    state = functools.partial(read, scope.soap, task, "info.state", "info.error", "info.result", codec=TASK_CODEC)
    while (info := await state())["info.state"] not in ("success", "error"):
        await scope.env.clock.sleep(TASK_POLL)
    # The task succeeds even where its one volume fails.
    results = getattr(info.get("info.result"), "volumeResults", ())
    faults = [info.get("info.error"), *(result.fault for result in results)]
    _raise_first("deleting the volume", faults)


class Policies:
    """Finds and deletes storage policies in one vCenter."""

    def __init__(self, scope: Scope) -> None:
        self._soap = scope.soap
        self._manager: Ref | None = None

    async def named(self, name: str) -> list[Any]:
        """Return the ids of the policies with this name. They cannot be asked for by name, but two calls read all."""
        manager = await self._profile_manager()
        kind = pbm.profile.ResourceType(resourceType="STORAGE")
        ids = await self._soap.call(manager.PbmQueryProfile(kind, "REQUIREMENT"))
        profiles = await self._soap.call(manager.PbmRetrieveContent(ids)) if ids else ()
        return [profile.profileId for profile in profiles if profile.name == name]

    async def delete(self, ids: Sequence[Any]) -> None:
        outcomes = await self._soap.call((await self._profile_manager()).PbmDelete(list(ids)))
        _raise_first("deleting the storage policy", [outcome.fault for outcome in outcomes or ()])

    async def _profile_manager(self) -> Ref:
        if self._manager is None:
            service = pbm.ServiceInstance("ServiceInstance", POLICY_CODEC)
            self._manager = (await self._soap.call(service.PbmRetrieveServiceContent())).profileManager
        return self._manager


def _clusters(volume: Any) -> set[str]:
    metadata = volume.metadata
    if not metadata:
        return set()
    return {cluster.clusterId for cluster in (metadata.containerCluster, *metadata.containerClusterArray)}


def _raise_first(doing: str, faults: Sequence[Any]) -> None:
    for fault in faults:
        if fault is not None:
            raise fault_error(doing, fault)
