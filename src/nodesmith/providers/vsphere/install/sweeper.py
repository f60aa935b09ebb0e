"""Destroying a cluster on vSphere."""

import functools
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from typing import Any

from pyVmomi import vim

from nodesmith.cloud.errors import CloudError, Forbidden, Throttled, Transient
from nodesmith.install.cluster import bootstrap_name
from nodesmith.install.sweeper import Leftover, Sweeper, Target
from nodesmith.providers.vsphere.install import login, storage
from nodesmith.providers.vsphere.install.cluster_tags import ClusterTags
from nodesmith.providers.vsphere.install.inventory import ClusterInventory, Untagged, read_inventory
from nodesmith.providers.vsphere.install.names import storage_policy
from nodesmith.providers.vsphere.orphans import destroy_vm
from nodesmith.providers.vsphere.soap import Properties, Ref, id_of, retrieve, traversal
from nodesmith.providers.vsphere.state import POWERED_OFF
from nodesmith.standalone import StandaloneEnvironment

NAMES_SHOWN = 5


class Order(IntEnum):
    VM = auto()
    VOLUME = auto()
    FOLDER = auto()
    POLICY = auto()
    CATEGORY = auto()


class VSphereSweeper(Sweeper):
    """Lists what a cluster has left in each of its vCenters."""

    def __init__(self, target: Target, env: StandaloneEnvironment) -> None:
        super().__init__(target, env)
        self._accounts = login.accounts_for(target)

    @functools.cached_property
    def _vcenters(self) -> list["_VCenter"]:
        return [_VCenter(ClusterTags(scope, host)) for host, scope in login.sign_in(self.env, self._accounts).items()]

    async def cluster_leftovers(self) -> Sequence[Leftover]:
        leftovers: list[Leftover] = []
        for vcenter in self._vcenters:
            try:
                leftovers += await vcenter.everything()
            except Forbidden as error:
                if len(self._vcenters) == 1:
                    raise
                # One vCenter's refusal must not keep the others' VMs running.
                leftovers.append(vcenter.unlisted("objects", Order.VM, error))
        return leftovers

    async def bootstrap_leftovers(self) -> Sequence[Leftover]:
        name = bootstrap_name(self.target.infra_id)
        leftovers = []
        for vcenter in self._vcenters:
            leftovers += vcenter.vms(await read_inventory(vcenter.cluster_tags), name)
        return leftovers

    async def close(self) -> None:
        """Do nothing: the sessions are the provider's, and it closes them."""


class _VCenter:
    """Lists the cluster's leftovers in one vCenter."""

    def __init__(self, cluster_tags: ClusterTags) -> None:
        self.cluster_tags = cluster_tags
        self._scope = cluster_tags.scope
        self._untagged = Untagged(cluster_tags)
        self._policies = storage.Policies(self._scope)
        self._policy_title = cluster_tags.title("storage policy", storage_policy(cluster_tags.infra_id))
        self._policy_ids: list[Any] = []  # as last listed

    async def everything(self) -> list[Leftover]:
        cluster_tags = self.cluster_tags
        inventory = await read_inventory(cluster_tags)
        untagged = await self._untagged.beside(inventory)
        leftovers = self.vms(
            replace(inventory, vms={**inventory.vms, **untagged}), waiting=_landmarks(inventory, untagged)
        )
        for folder, properties in inventory.folders.items():
            name = cluster_tags.title("folder", f"{properties.get('name')} ({id_of(folder)})")
            leftovers.append(Leftover(name=name, remove=functools.partial(self._remove, folder), order=Order.FOLDER))
        leftovers += await self._despite_faults("storage policy", Order.POLICY, self._policy)
        leftovers += await self._despite_faults("volumes", Order.VOLUME, self._volumes)
        if cluster_tags.category:
            title = cluster_tags.category_title
            leftovers.append(Leftover(name=title, remove=cluster_tags.delete, order=Order.CATEGORY, delete_last=True))
        return leftovers

    def vms(
        self, inventory: ClusterInventory, only: str | None = None, waiting: Collection[Ref] = ()
    ) -> list[Leftover]:
        """Return the VMs' leftovers. Those that are `waiting` are only powered off for now."""
        leftovers = []
        for vm, properties in (inventory.vms | inventory.incomplete).items():
            if only not in (None, properties.get("name")):
                continue
            kind = "template" if properties.get("config.template") else "VM"
            title = self.cluster_tags.title(kind, f"{properties.get('name')} ({id_of(vm)})")
            destroy = functools.partial(destroy_vm, self._scope, vm, properties.get("name", ""))
            if vm in waiting:
                destroy = functools.partial(self._only_stop, vm)
            # An incomplete VM is listed, but not destroyed: nothing shows yet whose it is.
            leftovers.append(Leftover(name=title, remove=destroy if vm in inventory.vms else None, order=Order.VM))
        return leftovers

    def unlisted(self, kind: str, order: Order, error: CloudError) -> Leftover:
        """Return a leftover that stands for whatever could not be listed, so that the destroy cannot end in success."""
        title = self.cluster_tags.title("any", f"{kind} of {self.cluster_tags.infra_id}")
        # With an id, the cluster is asked for its reclaim policies now. It may be gone by the next run.
        return Leftover(name=title, remove=functools.partial(_fail, error), order=order, ids=(title,))

    async def _only_stop(self, vm: Ref) -> None:
        """Power a VM off, since it may run the controllers that would replace the untagged VMs."""
        if (state := await self._scope.storage.submit(vm)) and state.power_state != POWERED_OFF:
            await self._scope.run("powering the VM off", vm.PowerOffVM_Task())
        raise Transient("the untagged VMs in its folder must be deleted first")

    async def _remove(self, folder: Ref) -> None:
        """Destroy a folder, but only if it is empty: vCenter would destroy all that is in it."""
        wanted = {vim.ManagedEntity: ("name",)}
        if inside := await retrieve(self._scope.soap, [folder], wanted, traversal(vim.Folder, "childEntity")):
            names = sorted(properties.get("name", id_of(entity)) for entity, properties in inside.items())
            raise Transient(
                f"it still holds {', '.join(names[:NAMES_SHOWN])}: move out anything that is not the cluster's"
            )
        await self._scope.run("destroying the folder", folder.Destroy_Task())

    async def _volumes(self) -> list[Leftover]:
        policy_ids = {policy_id.uniqueId for policy_id in self._policy_ids}
        return [
            Leftover(
                name=self.cluster_tags.title("volume", f"{volume.name} ({volume.volumeId.id})"),
                remove=functools.partial(storage.delete_volume, self._scope, volume),
                order=Order.VOLUME,
                ids=(volume.volumeId.id,),
                provisioned=True,
                # vCenter refuses to delete a policy that a volume has.
                needs=(self._policy_title,) if volume.storagePolicyId in policy_ids else (),
            )
            for volume in await storage.volumes_of(self._scope, self.cluster_tags.infra_id)
        ]

    async def _policy(self) -> list[Leftover]:
        self._policy_ids = await self._policies.named(storage_policy(self.cluster_tags.infra_id))
        remove = functools.partial(self._policies.delete, self._policy_ids)
        return [Leftover(name=self._policy_title, remove=remove, order=Order.POLICY)] if self._policy_ids else []

    async def _despite_faults(
        self, kind: str, order: Order, listing: Callable[[], Awaitable[list[Leftover]]]
    ) -> list[Leftover]:
        """Return the listing or, if it fails, a leftover that stands for whatever it may hold.

        A storage service that refuses must not keep any VM running.
        """
        try:
            return await listing()
        except Throttled:
            raise
        except CloudError as error:
            return [self.unlisted(kind, order, error)]


def _landmarks(inventory: ClusterInventory, untagged: Mapping[Ref, Properties]) -> set[Ref]:
    """Return a known VM for each folder of the user's that holds untagged VMs. It leads a later run to the folder."""
    folders = {properties.get("parent") for properties in untagged.values()} - inventory.folders.keys()
    by_folder = {inventory.vms[vm].get("parent"): vm for vm in sorted(inventory.vms, key=id_of)}
    return {vm for folder, vm in by_folder.items() if folder in folders}


async def _fail(error: CloudError) -> None:
    raise error
