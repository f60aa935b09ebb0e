"""Listing the cluster's instances and unattached disks in one zone, for the orphan scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from nodesmith.cloud.orphans import CloudResource, Kind, shared_with
from nodesmith.providers.gcp.account import Account, Call, Resource
from nodesmith.providers.gcp.fleet import FIELDS, GceInstance
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.operations import Operation
from nodesmith.providers.gcp.ownership import OWNED, is_owned, owner_key, owners
from nodesmith.providers.gcp.request import DISPOSABLE_PREFIX

DISK_FIELDS = "name,status,creationTimestamp,lastDetachTimestamp,description,labels,users"
MANAGERS = {"capg-": "Cluster API", "goog-gke-": "GKE", "goog-dm": "Deployment Manager"}  # by the start of a label
VOLUME_SIGNS = ("kubernetes.io/created-for/", "storage.gke.io/created-by")  # in a persistent volume's description


class _Disk(Resource, frozen=True):
    name: str
    status: str = ""
    creation_timestamp: datetime | None = None
    last_detach_timestamp: str = ""
    description: str = ""
    labels: dict[str, str] = {}
    users: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Zone:
    """What both listers share: the zone's paths, and the reading of labels."""

    account: Account
    location: Location

    @property
    def _evidence(self) -> str:
        return f"label {owner_key(self.location.cluster)}={OWNED}"

    def _listing(self, collection: str, fields: str) -> Call | None:
        if (key := owner_key(self.location.cluster)) is None:
            return None
        query = {"filter": f"labels.{key} = {OWNED}", "fields": f"items({fields}),nextPageToken"}
        return Call(f"{collection}.list", self._path(collection), query=query)

    def _path(self, *steps: str) -> str:
        return "/".join((self.location.zone_path, *steps))

    def _is_owned(self, labels: Mapping[str, str]) -> bool:
        return is_owned(labels, self.location.cluster)

    def _keep(self, labels: Mapping[str, str]) -> str:
        """Return why these labels forbid deleting a resource, or an empty string."""
        for prefix, manager in MANAGERS.items():
            if any(key.startswith(prefix) for key in labels):
                return f"its labels show that {manager} made it"
        return shared_with(list(owners(labels) - {self.location.cluster}))


class InstanceLister(_Zone):
    """Lists, reads and deletes the instances that have the cluster's label."""

    @property
    def title(self) -> str:
        return f"instances in {self.location.project}/{self.location.zone}"

    async def listing(self) -> list[CloudResource]:
        call = self._listing("instances", FIELDS)
        instances = await self.account.collect(call, GceInstance) if call else []
        return [resource for resource in map(self._resource, instances) if resource]

    async def read(self, resource: CloudResource) -> CloudResource | None:
        call = Call("instances.get", resource.id, query={"fields": FIELDS})
        return self._resource(await self.account.read(call, GceInstance))

    async def delete(self, resource: CloudResource) -> None:
        await self.account.read(Call("instances.delete", resource.id, "DELETE"), Operation)

    def _resource(self, instance: GceInstance | None) -> CloudResource | None:
        if instance is None or not self._is_owned(instance.labels):
            return None
        return CloudResource(
            kind=Kind.INSTANCE,
            id=self._path("instances", instance.name),
            name=instance.name,
            owner=instance.name,
            evidence=self._evidence,
            created=instance.creation_timestamp,
            provider_id=self.location.provider_id(instance.name),
            addresses=tuple(address for _, address in instance.ip_addresses()),
            keep="it is protected against deletion" if instance.deletion_protection else self._keep(instance.labels),
        )


class DiskLister(_Zone):
    """Lists, reads and deletes the unattached disks that have the cluster's label, except persistent volumes."""

    @property
    def title(self) -> str:
        return f"disks in {self.location.project}/{self.location.zone}"

    async def listing(self) -> list[CloudResource]:
        call = self._listing("disks", DISK_FIELDS)
        disks = await self.account.collect(call, _Disk) if call else []
        return [resource for resource in map(self._resource, disks) if resource]

    async def read(self, resource: CloudResource) -> CloudResource | None:
        return self._resource(
            await self.account.read(Call("disks.get", resource.id, query={"fields": DISK_FIELDS}), _Disk)
        )

    async def delete(self, resource: CloudResource) -> None:
        await self.account.read(Call("disks.delete", resource.id, "DELETE"), Operation)

    def _resource(self, disk: _Disk | None) -> CloudResource | None:
        if disk is None or disk.users or disk.status == "DELETING" or not self._is_owned(disk.labels):
            return None
        if disk.name.startswith("pvc-") or any(sign in disk.description for sign in VOLUME_SIGNS):
            return None
        disposable = disk.description.startswith(DISPOSABLE_PREFIX)
        if not disposable and disk.last_detach_timestamp:
            keep = (
                "it outlived its instance, as autoDelete was off, and is still billed: delete it if you do not need it"
            )
        elif not disposable:
            keep = "nothing shows that it was to be deleted with its instance, so it may be a kept disk"
        elif disk.last_detach_timestamp:
            keep = "it has outlived an instance, so somebody detached it or turned autoDelete off"
        else:
            keep = self._keep(disk.labels)
        return CloudResource(
            kind=Kind.DISK,
            id=self._path("disks", disk.name),
            name=disk.name,
            owner=disk.name,
            owner_uid=disk.description.removeprefix(DISPOSABLE_PREFIX) if disposable else "",
            proven=disposable,
            evidence=self._evidence,
            created=disk.creation_timestamp,
            keep=keep,
        )
