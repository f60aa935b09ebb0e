"""Membership of target pools, and of the control plane's instance group behind the API's load balancers."""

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
from nodesmith.providers.gcp.permissions import BALANCER_ERRORS, PUBLIC_BALANCER
from nodesmith.specs.model import lookup

LIFETIME = 300.0  # shorter than a resync, so that each one notices a lost membership
# Another Machine's change came first, or one of our own from before a restart.
OVERTAKEN = ALREADY_EXISTS | CONDITION_NOT_MET | {"memberAlreadyExists", "MEMBER_ALREADY_EXISTS"}
API_PORT = 6443
CONNECTIONS_PER_ZONE = 1000  # a proxy's target for spreading load, and no limit
CAPACITY_FIELDS = ("maxConnections", "maxConnectionsPerInstance")


class _Pool(Resource, frozen=True):
    name: str
    instances: list[str] = []


class _Group(Resource, frozen=True):
    self_link: str
    fingerprint: str = ""
    named_ports: list[Json] = []


class _Member(Resource, frozen=True):
    instance: str


class _BackendService(Resource, frozen=True):
    fingerprint: str
    backends: list[Json] = []  # kept whole, since a patch replaces the list
    port_name: str = ""

    def serves(self, group_path: str) -> bool:
        return zonal_path(group_path) in {zonal_path(backend.get("group", "")) for backend in self.backends}

    def with_backend(self, group: _Group, capacity: Json) -> Json:
        """Return the patch that adds a group. Its fingerprint keeps us from undoing another zone's change."""
        # A group must have the same mode in every service, and a passthrough balancer takes only this one.
        backend = {"group": group.self_link, "balancingMode": "CONNECTION"} | capacity
        return {"backends": [*self.backends, backend], "fingerprint": self.fingerprint}

    @property
    def capacity(self) -> Json:
        """The capacity for a new backend of a proxy: the same as another backend has."""
        stated = ({key: backend[key]} for backend in self.backends for key in CAPACITY_FIELDS if backend.get(key))
        return next(stated, {"maxConnections": CONNECTIONS_PER_ZONE})


class PoolOrGroup(NamedTuple):
    """A target pool or an instance group, with the API actions that add and remove its instances."""

    path: str
    add: str
    remove: str


def pools_in(spec: Json) -> list[str]:
    """Return the target pools' well-formed names, from a spec that may be malformed anywhere."""
    entries = lookup(spec, "targetPools")
    if not isinstance(entries, list):
        return []
    names = [entry.strip().lower() for entry in entries if isinstance(entry, str)]
    return list(filter(NAME.fullmatch, names))


class Balancers:
    """Adds one zone's instances to their load balancers, and removes them.

    Each method takes one step, and returns True once nothing is left to do. Machines share a cached read for as long as
    it shows that they are members.
    """

    def __init__(self, env: Environment, account: Account, location: Location, operations: Operations) -> None:
        clock, self._env = env.clock, env
        self._account = account
        self._location = location
        self._operations = operations
        self._group_name = f"{location.cluster}-master-{location.zone}"
        group_path = f"{location.zone_path}/instanceGroups/{self._group_name}"
        self.group = PoolOrGroup(group_path, "instanceGroups.addInstances", "instanceGroups.removeInstances")
        self._service_path = f"{location.region_path}/backendServices/{location.cluster}-api-internal"
        self._public_path = f"projects/{location.project}/global/backendServices/{location.cluster}-apiserver"
        self._members: Cache[PoolOrGroup, list[str]] = Cache(clock, LIFETIME)
        self._groups: Cache[None, _Group | None] = Cache(clock, LIFETIME)
        self._services: Cache[None, _BackendService] = Cache(clock, LIFETIME)
        self._public_services: Cache[None, _BackendService | None] = Cache(clock, LIFETIME)

    def pool(self, name: str) -> PoolOrGroup:
        path = f"{self._location.region_path}/targetPools/{name}"
        return PoolOrGroup(path, "targetPools.addInstance", "targetPools.removeInstance")

    async def join(self, target: PoolOrGroup, machine: Machine, instance: GceInstance) -> bool:
        async def next_change() -> Call | None:
            if await self._membership(target, instance.name):
                return None
            self._members.forget(target)
            return _change_of_members(target, target.add, instance.self_link)

        return await self._converge((target.add, target, machine.name), machine, next_change)

    async def leave(self, target: PoolOrGroup, machine: Machine) -> bool:
        name, joining = machine.name, (target.add, target, machine.name)

        async def next_change() -> Call | None:
            self._members.forget(target)
            link = await self._membership(target, name)
            self._members.forget(target)
            return _change_of_members(target, target.remove, link) if link else None

        try:
            # A join that is still under way could add the instance after we had found nothing to remove.
            if not await self._operations.has_ended(joining, self._go_without_errors(machine)):
                if await next_change() is None:
                    return False
                self._operations.forget(joining)
            return await self._converge((target.remove, target, name), machine, next_change)
        except CloudError as error:
            if error.code in OVERTAKEN:
                return False
            if not error.absent:
                raise
            return True

    async def join_control_plane(self, machine: Machine, instance: GceInstance) -> bool:
        if not await self._converge(self.group, machine, lambda: self._missing_group(instance)):
            return False
        return (
            await self.join(self.group, machine, instance)
            and await self._converge(self._service_path, machine, self._missing_backend)
            and await self._join_public_service(machine)
        )

    async def _join_public_service(self, machine: Machine) -> bool:
        try:
            if not await self._converge((self.group, "ports"), machine, lambda: self._missing_port(machine)):
                return False
            return await self._converge(self._public_path, machine, lambda: self._missing_public_backend(machine))
        except Forbidden as refusal:  # a role may read the service, as a viewer's does, and not change it
            self._env.go_without(machine, refusal, PUBLIC_BALANCER.without)
            return True

    def _go_without_errors(self, machine: Machine) -> OnRefusal:
        def tell(refusal: Forbidden) -> None:
            self._env.go_without(machine, refusal, BALANCER_ERRORS.without)

        return tell

    async def _converge(self, subject: Hashable, machine: Machine, next_change: NextChange) -> bool:
        try:
            return await self._operations.converge(subject, next_change, self._go_without_errors(machine))
        except CloudError as error:
            if error.code not in OVERTAKEN:
                raise
            return False

    async def _membership(self, target: PoolOrGroup, name: str) -> str | None:
        """Return the link under which the pool or group lists the instance, or None if it is no member."""
        links = await self._members.get(target, lambda: self._read_members(target))
        wanted = f"zones/{self._location.zone}/instances/{name}"
        return next((link for link in links if zonal_path(link) == wanted), None)

    async def _read_members(self, target: PoolOrGroup) -> list[str]:
        if target != self.group:
            return (await self._account.call(Call("targetPools.get", target.path), _Pool)).instances
        call = Call("instanceGroups.listInstances", f"{target.path}/listInstances", "POST", {"instanceState": "ALL"})
        return [member.instance for member in await self._account.collect(call, _Member)]

    async def _read_group(self) -> _Group | None:
        call = Call("instanceGroups.get", self.group.path)
        return await self._groups.get(None, lambda: self._account.read(call, _Group))

    async def _missing_group(self, instance: GceInstance) -> Call | None:
        """Return the call that creates the zone's control-plane group, or None if it exists."""
        if await self._read_group():
            return None
        self._groups.clear()
        # A group's members must have their first interface on its network.
        interface = instance.first_interface
        body = {"name": self._group_name, "network": interface.network, "subnetwork": interface.subnetwork}
        return Call("instanceGroups.insert", f"{self._location.zone_path}/instanceGroups", "POST", body)

    async def _missing_backend(self) -> Call | None:
        """Return the call that adds the group to the API's backend service, or None if none is due."""
        call = Call("regionBackendServices.get", self._service_path)
        service = await self._services.get(None, lambda: self._account.call(call, _BackendService))
        if service.serves(self.group.path) or (group := await self._read_group()) is None:
            return None
        self._services.clear()
        return Call("regionBackendServices.patch", self._service_path, "PATCH", service.with_backend(group, {}))

    async def _public_service_to_join(self, machine: Machine) -> _BackendService | None:
        """Return the public backend service if it lacks the group. A private cluster has no such service."""

        async def read() -> _BackendService | None:
            try:
                return await self._account.read(Call("backendServices.get", self._public_path), _BackendService)
            except Forbidden as refusal:  # OpenShift's role lacks this, and must still be able to replace a master
                self._env.go_without(machine, refusal, PUBLIC_BALANCER.without)
                return None

        service = await self._public_services.get(None, read)
        return service if service and not service.serves(self.group.path) else None

    async def _missing_port(self, machine: Machine) -> Call | None:
        """Return the call that gives the group the named port to which the public proxy sends, if it is due."""
        if not ((service := await self._public_service_to_join(machine)) and (group := await self._read_group())):
            return None
        if not service.port_name or any(port.get("name") == service.port_name for port in group.named_ports):
            return None
        self._groups.clear()
        ports = [*group.named_ports, {"name": service.port_name, "port": API_PORT}]
        body = {"namedPorts": ports, "fingerprint": group.fingerprint}
        return Call("instanceGroups.setNamedPorts", f"{self.group.path}/setNamedPorts", "POST", body)

    async def _missing_public_backend(self, machine: Machine) -> Call | None:
        """Return the call that adds the group to the public backend service, or None if none is due."""
        if not ((service := await self._public_service_to_join(machine)) and (group := await self._read_group())):
            return None
        self._public_services.clear()
        return Call("backendServices.patch", self._public_path, "PATCH", service.with_backend(group, service.capacity))


def _change_of_members(target: PoolOrGroup, action: str, link: str) -> Call:
    return Call(action, f"{target.path}/{action.partition('.')[2]}", "POST", {"instances": [{"instance": link}]})
