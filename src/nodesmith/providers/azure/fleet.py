"""The VMs, NICs and public addresses of one resource group, by name in lower case."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec.structs import replace

from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Environment
from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.cluster import ClusterSettings
from nodesmith.providers.azure.replies import CREATING, SUCCEEDED, InstanceView, Nic, PublicIp, Resource, Vm
from nodesmith.providers.azure.resources import NICS, PUBLIC_IPS, VMS, Group, Kind

Item = TypeVar("Item", bound=Resource)

PARALLEL_READS = 8
PAGE_PAUSE = 1.5  # keeps us to a third of the 300 VM listings a minute that a subscription is allowed
VIEW_LIFETIME, VIEW_LIFETIME_WHILE_CREATING = 300.0, 60.0
SPARE_PAGES = 2


class Fleet:
    """The cached inventories of one resource group. Each makes its first call to Azure when it is first asked."""

    def __init__(self, env: Environment, account: Account, group: Group) -> None:
        self.vms = _inventory(env, _VmSource(env, account, group))
        self.nics = _inventory(env, _Source(account, group, NICS, Nic))
        self.public_ips = _inventory(env, _Source(account, group, PUBLIC_IPS, PublicIp))

    async def vm(self, name: str) -> Vm | None:
        """Return the VM, with its instance view unless an operation is under way."""
        vm = await self.vms.get(name, name)
        if vm and not vm.busy and vm.properties.instance_view is None:
            return await self.vms.get(name, name, fresh=True)
        return vm


class _Source(Generic[Item]):
    """Lists and reads one kind of resource for an inventory."""

    page_size = 50  # Azure promises none, and this is the smallest that has been reported
    read_size = 1

    def __init__(self, account: Account, group: Group, kind: Kind, shape: type[Item]) -> None:
        self._account = account
        self._group = group
        self._kind = kind
        self._shape = shape

    async def list_all(self) -> dict[str, Item]:
        return {
            item.name.lower(): item for item in await self._account.collect(self._group.all(self._kind), self._shape)
        }

    async def read(self, keys: Sequence[str]) -> dict[str, Item]:
        return {key: item for key in keys if (item := await self._read_one(key))}

    def in_flight(self, item: Item) -> bool:
        return item.busy

    async def _read_one(self, name: str) -> Item | None:
        return await self._account.get(self._group.one(self._kind, name), self._shape)


def _inventory(env: Environment, source: _Source[Item]) -> Inventory[str, Item]:
    return Inventory(env, source, parallel_reads=PARALLEL_READS, page_pause=PAGE_PAUSE)


@dataclass(frozen=True)
class _CachedView:
    view: InstanceView | None
    state: str  # the provisioning state that it goes with
    expires: float


class _VmSource(_Source[Vm]):
    """Lists and reads VMs, and adds their instance views, which hold the power states.

    A group's listing has no power states. Only the whole subscription's has, and that may be denied or huge, so it is
    read for at most a few pages more than the group's. A VM that it does not show is read directly: when a Machine
    first needs it, and from then on in turn, at one VM for each page of the group's listing.
    """

    def __init__(self, env: Environment, account: Account, group: Group) -> None:
        super().__init__(account, group, VMS, Vm)
        self._env = env
        self._clock = env.clock
        self._views: dict[str, _CachedView] = {}

    async def list_all(self) -> dict[str, Vm]:
        vms = await super().list_all()
        pages = math.ceil(len(vms) / self.page_size)
        self._views = {
            name: cached for name, cached in self._views.items() if name in vms and cached.state == vms[name].state
        }
        for name, vm in vms.items():
            if vm.busy and name not in self._views:
                self._cache_view(name, vm.state, None)  # most operations end before a view of them is worth a call
        missing_views = len(vms.keys() - self._views.keys()) + len(self._expired())
        if missing_views > pages:
            await self._list_views(vms, pages + SPARE_PAGES)
        vms |= await self.read(self._expired()[:pages])
        return {name: self._with_view(name, vm) for name, vm in vms.items()}

    def in_flight(self, item: Vm) -> bool:
        # A guest that never reports in leaves its running VM Creating for the best part of an hour.
        return item.busy and not (item.state == CREATING and item.powered)

    async def _read_one(self, name: str) -> Vm | None:
        if vm := await self._account.get(self._group.one(VMS, name), Vm, {"$expand": "instanceView"}):
            self._cache_view(name, vm.state, vm.view)
            return self._with_view(name, vm)
        return None

    async def _list_views(self, vms: Mapping[str, Vm], most_pages: int) -> None:
        """Cache these VMs' views from the subscription's listing, as far as it can be read."""
        if ClusterSettings.read(self._env).stack_hub:
            return
        unseen = {vm.id.lower(): name for name, vm in vms.items()}
        pages = self._account.pages(self._group.across_subscription(VMS), Vm, {"statusOnly": "true"})
        with contextlib.suppress(CloudError):
            async with contextlib.aclosing(pages):
                async for page in pages:
                    for listed in page:
                        if (name := unseen.pop(listed.id.lower(), None)) and _agrees(listed.view, vms[name].state):
                            self._cache_view(name, vms[name].state, listed.view)
                    most_pages -= 1
                    if not unseen or most_pages == 0:
                        return

    def _cache_view(self, name: str, state: str, view: InstanceView | None) -> None:
        lifetime = VIEW_LIFETIME_WHILE_CREATING if state == CREATING else VIEW_LIFETIME
        self._views[name] = _CachedView(view, state, self._clock.monotonic() + lifetime)

    def _expired(self) -> list[str]:
        """Return the names of the VMs whose cached views have expired, the stalest first."""
        now, views = self._clock.monotonic(), self._views
        return sorted((name for name in views if views[name].expires <= now), key=lambda n: views[n].expires)

    def _with_view(self, name: str, vm: Vm) -> Vm:
        cached = self._views.get(name)
        return replace(vm, properties=replace(vm.properties, instance_view=cached.view if cached else None))


def _agrees(view: InstanceView, state: str) -> bool:
    """Say whether the view, which was read a moment later, is whole and still of that provisioning state."""
    if state == SUCCEEDED and view.status("PowerState/") is None:
        return False  # Azure warns that this listing sometimes leaves it out
    return view.status(f"ProvisioningState/{state.lower()}") is not None
