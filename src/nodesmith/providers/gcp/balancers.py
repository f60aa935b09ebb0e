"""Membership of target pools, and of the control plane's instance group behind the internal API balancer.

Each method takes one step, and gives True once nothing is left to do. Machines share each read that shows them in.
"""

from collections.abc import Hashable
from typing import NamedTuple

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError, Forbidden
from nodesmith.cloud.provider import Environment
from nodesmith.providers.gcp.account import Account, Call, Resource
from nodesmith.providers.gcp.errors import ALREADY_EXISTS, CONDITION_NOT_MET
from nodesmith.providers.gcp.fleet import GceInstance
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.names import NAME, zonal_path
from nodesmith.providers.gcp.operations import NextChange, OnRefusal, Operations
from nodesmith.providers.gcp.permissions import BALANCER_ERRORS
from nodesmith.specs.model import lookup

LIFETIME = 300.0  # shorter than a resync, so that each one notices a lost membership
OVERTAKEN = ALREADY_EXISTS | CONDITION_NOT_MET | {"memberAlreadyExists", "MEMBER_ALREADY_EXISTS"}


class _Pool(Resource, frozen=True):
    name: str
    instances: list[str] = []


class _Group(Resource, frozen=True):
    self_link: str


class _Member(Resource, frozen=True):
    instance: str


class _BackendService(Resource, frozen=True):
    fingerprint: str
    backends: list[Json] = []  # whole, since a patch replaces the list


class Holder(NamedTuple):
    """Something that instances join."""

    path: str
    add: str
    remove: str


def pools_in(spec: Json) -> list[str]:
    """Return the target pools' well-formed names, from a spec that may be malformed anywhere."""
    entries = lookup(spec, "targetPools")
    names = [entry.strip().lower() for entry in entries if isinstance(entry, str)] if isinstance(entries, list) else []
    return list(filter(NAME.fullmatch, names))


class Balancers:
    def __init__(self, env: Environment, account: Account, location: Location, operations: Operations) -> None:
        clock, self._env = env.clock, env
        self._account = account
        self._location = location
        self._operations = operations
        self._group_name = f"{location.cluster}-master-{location.zone}"
        group_path = f"{location.zone_path}/instanceGroups/{self._group_name}"
        self.group = Holder(group_path, "instanceGroups.addInstances", "instanceGroups.removeInstances")
        self._service_path = f"{location.region_path}/backendServices/{location.cluster}-api-internal"
        self._members: Cache[Holder, list[str]] = Cache(clock, LIFETIME)
        self._groups: Cache[None, _Group | None] = Cache(clock, LIFETIME)
        self._services: Cache[None, _BackendService] = Cache(clock, LIFETIME)

    def pool(self, name: str) -> Holder:
        path = f"{self._location.region_path}/targetPools/{name}"
        return Holder(path, "targetPools.addInstance", "targetPools.removeInstance")

    async def join(self, holder: Holder, machine: Machine, instance: GceInstance) -> bool:
        async def next_change() -> Call | None:
            if await self._membership(holder, instance.name):
                return None
            self._members.forget(holder)
            return _change_of_members(holder, holder.add, instance.self_link)

        return await self._converge((holder.add, holder, machine.name), machine, next_change)

    async def leave(self, holder: Holder, machine: Machine) -> bool:
        name, joining = machine.name, (holder.add, holder, machine.name)

        async def next_change() -> Call | None:
            self._members.forget(holder)
            link = await self._membership(holder, name)
            self._members.forget(holder)
            return _change_of_members(holder, holder.remove, link) if link else None

        try:
            # A join that is under way would outlive a departure that found nothing to undo.
            if not await self._operations.has_ended(joining, self._go_without_errors(machine)):
                if await next_change() is None:
                    return False
                self._operations.forget(joining)
            return await self._converge((holder.remove, holder, name), machine, next_change)
        except CloudError as error:
            if error.code in OVERTAKEN:
                return False
            if not error.absent:
                raise
            return True

    async def join_control_plane(self, machine: Machine, instance: GceInstance) -> bool:
        if not await self._converge(self.group, machine, lambda: self._missing_group(instance)):
            return False
        joined = await self.join(self.group, machine, instance)
        return joined and await self._converge(self._service_path, machine, self._missing_backend)

    def _go_without_errors(self, machine: Machine) -> OnRefusal:
        def tell(refusal: Forbidden) -> None:
            self._env.go_without(machine, refusal, BALANCER_ERRORS.without)

        return tell

    async def _converge(self, subject: Hashable, machine: Machine, next_change: NextChange) -> bool:
        try:
            return await self._operations.converge(subject, next_change, self._go_without_errors(machine))
        except CloudError as error:
            if error.code not in OVERTAKEN:  # by another Machine's change, or by our own of before a restart
                raise
            return False

    async def _membership(self, holder: Holder, name: str) -> str | None:
        """Return the link by which the holder knows the instance."""
        links = await self._members.get(holder, lambda: self._read_members(holder))
        wanted = f"zones/{self._location.zone}/instances/{name}"
        return next((link for link in links if zonal_path(link) == wanted), None)

    async def _read_members(self, holder: Holder) -> list[str]:
        if holder != self.group:
            return (await self._account.call(Call("targetPools.get", holder.path), _Pool)).instances
        call = Call("instanceGroups.listInstances", f"{holder.path}/listInstances", "POST", {"instanceState": "ALL"})
        return [member.instance for member in await self._account.collect(call, _Member)]

    async def _read_group(self) -> _Group | None:
        call = Call("instanceGroups.get", self.group.path)
        return await self._groups.get(None, lambda: self._account.read(call, _Group))

    async def _missing_group(self, instance: GceInstance) -> Call | None:
        if await self._read_group():
            return None
        self._groups.clear()
        # A group's members must have their first interface on its network.
        interface = instance.first_interface
        body = {"name": self._group_name, "network": interface.network, "subnetwork": interface.subnetwork}
        return Call("instanceGroups.insert", f"{self._location.zone_path}/instanceGroups", "POST", body)

    async def _missing_backend(self) -> Call | None:
        call = Call("regionBackendServices.get", self._service_path)
        service = await self._services.get(None, lambda: self._account.call(call, _BackendService))
        served = {zonal_path(backend.get("group", "")) for backend in service.backends}
        if zonal_path(self.group.path) in served or (group := await self._read_group()) is None:
            return None
        self._services.clear()
        backends = [*service.backends, {"group": group.self_link, "balancingMode": "CONNECTION"}]
        # The fingerprint keeps us from undoing what another zone's master has just done.
        body = {"backends": backends, "fingerprint": service.fingerprint}
        return Call("regionBackendServices.patch", self._service_path, "PATCH", body)


def _change_of_members(holder: Holder, action: str, link: str) -> Call:
    return Call(action, f"{holder.path}/{action.partition('.')[2]}", "POST", {"instances": [{"instance": link}]})
