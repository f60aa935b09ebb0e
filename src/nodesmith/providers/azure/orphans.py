"""Listing the cluster's VMs, NICs, public addresses and disks in one resource group, for the orphan scan."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, TypeVar

from nodesmith.cloud.errors import Transient
from nodesmith.cloud.orphans import CloudResource, Kind, shared_with
from nodesmith.providers.azure import names, ownership, resources
from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.replies import DELETING, Disk, Link, Moment, Nic, PublicIp, Resource, Vm, VmProperties
from nodesmith.providers.azure.resources import DISKS, NICS, PUBLIC_IPS, VMS, Group, Target, name_in

Item = TypeVar("Item", bound=Resource)

CLUSTER_API_TAG = "sigs.k8s.io_cluster-api-provider-azure_"
KUBERNETES_TAGS = ("kubernetes.io-created-for-", "k8s-azure-")  # on persistent volumes, and Services' addresses


class _VmProperties(VmProperties, frozen=True):
    time_created: Moment | None = None  # not on Azure Stack Hub
    virtual_machine_scale_set: Link | None = None


class _Vm(Vm, frozen=True):
    properties: _VmProperties = _VmProperties()


@dataclass(frozen=True)
class _Lister(ABC, Generic[Item]):
    """Lists, reads and deletes the resources of one kind that are tagged as the cluster's."""

    account: Account
    group: Group
    cluster: str

    kind: ClassVar[Kind]
    collection: ClassVar[resources.Kind]

    @property
    @abstractmethod
    def _shape(self) -> type[Item]: ...

    @abstractmethod
    def _refine(self, resource: CloudResource, item: Item) -> CloudResource | None:
        """Add what is particular to the kind. Return None if the resource cannot have been made for a Machine."""

    @property
    def title(self) -> str:
        return f"{self.collection.collection} in {self.group.name}"

    async def listing(self) -> list[CloudResource]:
        return list(filter(None, map(self._resource, await self._all())))

    async def read(self, resource: CloudResource) -> CloudResource | None:
        return self._resource(await self._one(resource))

    async def delete(self, resource: CloudResource) -> None:
        await self.account.delete(self.group.one(self.collection, resource.name))

    async def _all(self) -> list[Item]:
        return await self.account.collect(self.group.all(self.collection), self._shape)

    async def _one(self, resource: CloudResource) -> Item | None:
        return await self.account.get(self.group.one(self.collection, resource.name), self._shape)

    def _resource(self, item: Item | None) -> CloudResource | None:
        if item is None or item.state == DELETING:
            return None
        owners = set(ownership.owners(item.tags))
        if self.cluster.lower() not in owners:
            return None
        tag_keys = [key.lower() for key in item.tags or ()]
        if any(key.startswith(KUBERNETES_TAGS) for key in tag_keys):
            return None
        keep = shared_with(list(owners - {self.cluster.lower()}))
        if any(key.startswith(CLUSTER_API_TAG) for key in tag_keys):
            keep = "its tags show that Cluster API made it"
        resource = CloudResource(
            kind=self.kind,
            id=item.id.lower(),
            name=item.name,
            owner=item.name,
            evidence=f"tag {ownership.cluster_key(self.cluster)}={ownership.OWNED}",
            user=name_in(item.user).lower(),
            keep=keep,
        )
        return self._refine(resource, item)


class VmLister(_Lister[_Vm]):
    kind, collection, _shape = Kind.INSTANCE, VMS, _Vm

    async def listing(self) -> list[CloudResource]:
        vms = await self._all()
        nics = {nic.id.lower(): nic for nic in await self.account.collect(self.group.all(NICS), Nic)}
        return [_addressed(resource, vm, nics) for vm in vms if (resource := self._resource(vm))]

    async def read(self, resource: CloudResource) -> CloudResource | None:
        if (vm := await self._one(resource)) is None or (fresh := self._resource(vm)) is None:
            return None
        nics = {}
        for link in vm.properties.network_profile.network_interfaces:
            if (nic := await self.account.get(Target(NICS, link.id), Nic)) is None:
                raise Transient(f"Azure does not show the VM's network interface {name_in(link.id)}")
            nics[link.id.lower()] = nic
        return _addressed(fresh, vm, nics)

    def _refine(self, resource: CloudResource, item: _Vm) -> CloudResource:
        properties = item.properties
        host = properties.os_profile.computer_name or item.name
        return replace(
            resource,
            created=properties.time_created,
            provider_id=names.provider_id(self.group, host),
            addresses=(host,),
            keep="it is in a scale set" if properties.virtual_machine_scale_set else resource.keep,
        )


class NicLister(_Lister[Nic]):
    kind, collection, _shape = Kind.INTERFACE, NICS, Nic

    def _refine(self, resource: CloudResource, item: Nic) -> CloudResource | None:
        owner = item.name.removesuffix(names.nic(""))
        return replace(resource, owner=owner) if owner != item.name else None


class AddressLister(_Lister[PublicIp]):
    kind, collection, _shape = Kind.ADDRESS, PUBLIC_IPS, PublicIp

    def _refine(self, resource: CloudResource, item: PublicIp) -> CloudResource | None:
        owner = item.name.removeprefix(names.public_ip(self.cluster, ""))
        on_a_balancer = item.user and f"/{NICS.collection}/".lower() not in item.user.lower()
        return None if owner == item.name or on_a_balancer else replace(resource, owner=owner)


class DiskLister(_Lister[Disk]):
    kind, collection, _shape = Kind.DISK, DISKS, Disk

    def _refine(self, resource: CloudResource, item: Disk) -> CloudResource | None:
        owner, _, suffix = item.name.partition("_")  # a Machine's name has no underscore
        if not suffix:
            return None
        keep = resource.keep
        if suffix != names.OS_DISK_SUFFIX:
            keep = "it is a data disk, and its Machine may have asked to keep it"
        return replace(resource, owner=owner, created=item.properties.time_created, keep=keep)


def _addressed(resource: CloudResource, vm: Vm, nics: dict[str, Nic]) -> CloudResource:
    """Add a VM's private addresses to its resource, and keep the VM if they cannot all be read."""
    found = [nics.get(link.id.lower()) for link in vm.properties.network_profile.network_interfaces]
    configurations = (entry for nic in found if nic for entry in nic.properties.ip_configurations)
    ips = (configuration.properties.private_ip for configuration in configurations)
    unseen = "" if all(found) else "its addresses cannot be read, so it may belong to a Node"
    return replace(resource, addresses=(*resource.addresses, *filter(None, ips)), keep=resource.keep or unseen)
