"""Finding what a destroy must keep on Azure: whatever is locked or holds data."""

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nodesmith.api.core import Json
from nodesmith.cloud.errors import Unauthorized
from nodesmith.install.keeping import NOT_MADE
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.azure import names as machine_names
from nodesmith.providers.azure.install.client import Client
from nodesmith.providers.azure.install.kinds import LOCKS, SNAPSHOTS, STORAGE
from nodesmith.providers.azure.install.names import Names, is_within, marks_of
from nodesmith.providers.azure.resources import DISKS, VMS, Target, same

DISK, SNAPSHOT, ACCOUNT = "microsoft.compute/disks", "microsoft.compute/snapshots", "microsoft.storage/storageaccounts"
KEY_HOLDERS = ("microsoft.compute/diskencryptionsets", "microsoft.keyvault/vaults")
# The tags of the disk and file CSI drivers, and of the in-tree plugins before them.
DRIVER_TAGS = {"k8s-azure-created-by", "created-by", "kubernetes.io-created-for-pv-name"}
REGISTRY_PREFIX = "imageregistry"  # of the storage account that OpenShift's image registry makes
UNREGISTERED = ("MissingSubscriptionRegistration", "SubscriptionNotFound")  # such a provider has no resources
LOCKS_PATH = f"/providers/{LOCKS.provider}/{LOCKS.collection}"
ID = re.compile(r'"(/subscriptions/[^"]+)"', re.IGNORECASE)


class KeepRules:
    """Says which resources are locked or hold data.

    It remembers which disks were to go with their VMs, since those are unattached for a moment before they go.
    """

    def __init__(self, client: Client, names: Names) -> None:
        self._client = client
        self._names = names
        self._locks: list[Json] = []
        self._attached: dict[str, tuple[Json, Json]] = {}  # a VM and its entry for the disk, by the disk's id
        self._disposable: set[str] = set()

    async def look(self, groups: Sequence[Json], resources: Sequence[Json]) -> None:
        """Read the locks and, if any disk may be kept, the VMs."""
        self._locks, self._attached = await self._read_locks(groups), {}
        disks = [resource for resource in resources if same(resource["type"], DISK)]
        if not any(self.holds_data(disk) or self.lock_on(disk["id"]) for disk in disks):
            return
        for group in groups:
            for vm in await self._client.listed(self._client.group(group["name"]).all(VMS)):
                for disk_id, entry in _disks_of(vm):
                    self._attached[disk_id] = vm, entry
                    is_os_disk = "lun" not in entry
                    if entry.get("deleteOption") == "Delete" or is_os_disk:
                        self._disposable.add(disk_id)
                    else:
                        self._disposable.discard(disk_id)

    async def data_in(self, group: Json) -> list[Json]:
        """Return a group's disks, snapshots and storage accounts, as their own services list them.

        Resource Manager's listing lags, and silently leaves out what the caller may not read. These listings fail
        instead.
        """
        found = []
        for kind in (DISKS, SNAPSHOTS, STORAGE):
            try:
                found += await self._client.listed(self._client.group(group["name"]).all(kind))
            except Unauthorized as error:
                if error.code not in UNREGISTERED:
                    raise
        return found

    def holds_data(self, listed: Json) -> bool:
        """Return whether a resource is a data disk, a snapshot, or a storage account other than the installer's."""
        kind, name = str(listed["type"]).lower(), str(listed["name"]).lower()
        if kind == DISK:
            return not name.endswith(machine_names.disk("").lower())
        return kind == SNAPSHOT or (kind == ACCOUNT and name != self._names.storage_account)

    def lock_on(self, resource_id: str) -> str:
        """Describe the lock that forbids a resource's deletion, if any. A lock on one of its children does so too."""
        for lock in self._locks:
            scope = re.split(LOCKS_PATH, lock["id"], flags=re.IGNORECASE)[0]
            if is_within(resource_id, scope) or is_within(scope, resource_id):
                return f"{scope.rpartition('/')[2]} has the lock {lock['name']}; delete that first"
        return ""

    def marked(self, leftover: Leftover, listed: Json) -> Leftover:
        """Return the leftover with all that says whether its data is to be kept."""
        key, is_disk = listed["id"].lower(), same(listed["type"], DISK)
        vm, entry = self._attached.get(key, ({}, {}))
        if entry.get("deleteOption") == "Delete":
            leftover = replace(leftover, detach=functools.partial(self._set_to_detach, vm, entry))
        if not self.holds_data(listed):
            return leftover
        provisioned = not DRIVER_TAGS.isdisjoint(marks_of(listed))
        # The cluster's tag alone says little, since a policy may copy a group's tags to all that is in it.
        is_registrys = self._names.owns(listed) and listed["name"].startswith(REGISTRY_PREFIX)
        return replace(
            leftover,
            ids=(listed["id"], listed["name"]),
            provisioned=provisioned,
            outlives=is_disk and key not in self._disposable,
            keep="" if provisioned or is_registrys or is_disk else NOT_MADE,
        )

    def holder_of(self, disk_id: str) -> str:
        """Return the id of the VM that a disk was last seen attached to, in lower case, or nothing."""
        vm, _ = self._attached.get(disk_id.lower(), ({}, {}))
        return str(vm.get("id", "")).lower()

    async def _set_to_detach(self, vm: Json, entry: Json) -> None:
        """Set a disk to stay when its VM goes. The list of data disks is replaced whole, so it is read afresh."""
        if not (found := await self._client.get(target := Target(VMS, vm["id"]))):
            return
        if "lun" in entry:
            disks = found["properties"]["storageProfile"]["dataDisks"]
            change: Json = {"dataDisks": [_detached(disk) if disk["lun"] == entry["lun"] else disk for disk in disks]}
        else:
            change = {"osDisk": _detached(found["properties"]["storageProfile"]["osDisk"])}
        condition = {"If-Match": found["etag"]} if "etag" in found else {}
        await self._client.account.write("PATCH", target, {"properties": {"storageProfile": change}}, condition)

    async def _read_locks(self, groups: Sequence[Json]) -> list[Json]:
        client = self._client
        try:
            return await client.listed(client.group("").across_subscription(LOCKS))
        except Unauthorized:  # the caller's roles are on single groups
            return [lock for group in groups for lock in await client.listed(client.group(group["name"]).all(LOCKS))]


def referred_to(body: Json, ids: Mapping[str, str]) -> list[str]:
    """Return the values of `ids` whose key, or a child of it, the resource names anywhere."""
    links = set(ID.findall(json.dumps(body)))
    return [name for key, name in ids.items() if any(is_within(link, key) for link in links)]


def _disks_of(vm: Json) -> Iterator[tuple[str, Json]]:
    storage = vm["properties"]["storageProfile"]
    for entry in (storage["osDisk"], *(storage.get("dataDisks") or ())):
        if disk_id := (entry.get("managedDisk") or {}).get("id"):
            yield disk_id.lower(), entry


def _detached(entry: Json) -> Json:
    return entry | {"deleteOption": "Detach"}
