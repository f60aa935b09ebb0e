"""The Provider protocol, on Nova, Neutron and Cinder."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.audit import Quota, Verdict
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, NoInstance, Transient
from nodesmith.cloud.images import each_image
from nodesmith.cloud.orphans import ResourceLister
from nodesmith.cloud.provider import Access, Capacity, Environment, Instance, Stage, Waiting
from nodesmith.providers.openstack import audit
from nodesmith.providers.openstack.capacity import capacity_of
from nodesmith.providers.openstack.claim import Claim, Evidence
from nodesmith.providers.openstack.fleet import console_output
from nodesmith.providers.openstack.launch import READ_LAG, Launch, LaunchTracker, plan_for
from nodesmith.providers.openstack.location import Location
from nodesmith.providers.openstack.orphans import PortLister, ServerLister, VolumeLister
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.plan import LaunchPlan
from nodesmith.providers.openstack.ports import FLOATING_IP_FIELD, associate_floating_ip
from nodesmith.providers.openstack.retag import retag
from nodesmith.providers.openstack.scope import Scope, Scopes
from nodesmith.providers.openstack.server import UNKNOWN, Server, published
from nodesmith.providers.openstack.spec import OpenStackSpec, image_in
from nodesmith.providers.openstack.termination import delete_servers, sweep
from nodesmith.specs.model import parse_spec, text_at


class OpenStackProvider:
    """Runs each Machine as a Nova server, with its own Neutron ports and Cinder volumes."""

    read_lag = READ_LAG

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._scopes = Scopes(env)
        self._started = env.clock.monotonic()
        self._trackers: dict[str, LaunchTracker] = {}  # by UID, for Machines that are being launched

    async def locate(self, machine: Machine) -> dict[str, str]:
        return (await Location.of(machine, self._env)).stored()

    async def access(self, machine: Machine) -> Access:
        scope, location = await self._scope(machine)
        return Access(await scope.account.scope(), "/".join((*location.secret, location.cloud)))

    async def find(self, machine: Machine) -> Instance | None:
        scope, _ = await self._scope(machine)
        began = self._env.clock.monotonic()
        servers = await scope.fleet.servers(Claim.of(machine))
        evidence = Evidence(self._env, machine, scope.marks)
        instance = None
        if server := evidence.to_report(servers):
            subport_ips = await scope.subports.addresses(machine.name, server.id)
            instance = replace(
                published(server, machine, await scope.account.region(), subport_ips),
                marked=evidence.is_marked(server),
                other_cluster=evidence.other_cluster(server),
                account=await scope.account.scope(),
            )
        if machine.provisioned or machine.deleting or (instance and instance.stage is not Stage.LAUNCHING):
            self._trackers.pop(machine.uid, None)
        else:
            tracker = self._tracker(machine)
            tracker.looked_at, tracker.found = began, evidence.own(servers)
        return instance

    async def reread(self, machine: Machine) -> None:
        scope, _ = await self._scope(machine)
        await scope.fleet.reread(Claim.of(machine))
        if servers := await self._own_servers(scope, machine):
            await scope.subports.reread(machine.name, servers[0].id)

    async def plan(self, machine: Machine) -> Json:
        # The controller plans only when no earlier launch is in doubt.
        self._tracker(machine).sent_at = -math.inf
        return (await plan_for(self._env, *await self._scope(machine), machine)).stored()

    async def launch(self, machine: Machine) -> Waiting:
        scope, location = await self._scope(machine)
        if (cluster := location.marks.cluster) != self._env.cluster_id:
            raise InvalidConfiguration(
                f"its launch began in the cluster {cluster}, but this cluster is {self._env.cluster_id}"
            )
        return await Launch(self._env, scope, location, machine, self._tracker(machine)).advance()

    async def maintain(self, machine: Machine) -> Waiting | None:
        scope, location = await self._scope(machine)
        if machine.deleting or not (servers := await self._own_servers(scope, machine)):
            return None
        server, *duplicates = servers
        if server.status == "ERROR":
            raise Transient((await scope.fleet.with_fault(Claim.of(machine), server)).trouble)
        if server.status == UNKNOWN:
            raise Transient(f"Nova cannot read the server {server.id}; its cell may be down")
        if address := text_at(machine.provider_spec(), FLOATING_IP_FIELD):
            await self._associate(scope, location, machine, server, address)
        if duplicates:
            others = ", ".join(duplicate.id for duplicate in duplicates)
            raise Transient(f"other servers have this Machine's name and tags, and will be deleted with it: {others}")
        return None

    async def retag(self, machine: Machine, keys: Collection[str]) -> Waiting | None:
        scope, location = await self._scope(machine)
        if not (servers := await self._own_servers(scope, machine)):
            raise NoInstance
        await retag(scope, location, machine, servers[0].id, keys)
        return None

    async def newest_image(self, machine: Machine) -> str:
        scope, _ = await self._scope(machine)
        return await scope.lookups.newest_image_id(*image_in(machine.provider_spec()))

    async def images_of(self, machines: Sequence[Machine]) -> Mapping[str, str]:
        async def image_of(machine: Machine) -> str:
            scope, _ = await self._scope(machine)
            if not (servers := await self._own_servers(scope, machine)):
                return ""
            plan = LaunchPlan.of(machine)
            return servers[0].image_id or (plan.image_id if plan else "")

        return await each_image(machines, image_of)

    async def terminate(self, machine: Machine, instance: Instance | None) -> Waiting | None:
        scope, location = await self._scope(machine)
        if instance and (servers := await self._own_servers(scope, machine)):
            return await delete_servers(scope, location, machine, servers, self._env.clock.now())
        evidence = Evidence(self._env, machine, scope.marks)
        if not evidence.has_joined():  # then what bears the label's marks may be another cluster's
            scope = await self._scopes.at(replace(location, marks=evidence.marks))
        return await sweep(scope, location, machine, evidence)

    async def capacity(self, machine: Machine) -> Capacity:
        scope, _ = await self._scope(machine)
        return await capacity_of(self._env, machine, scope)

    async def inspect(self, machine: Machine) -> list[CloudError]:
        scope, _ = await self._scope(machine)
        return await audit.inspect(scope, parse_spec(OpenStackSpec, machine.provider_spec()))

    async def try_permissions(self, machine: Machine, permissions: Collection[str]) -> Mapping[str, Verdict]:
        scope, location = await self._scope(machine)
        return await audit.try_permissions(scope.account, permissions, volumes=bool(location.volumes))

    async def quotas(self, machine: Machine) -> list[Quota]:
        scope, _ = await self._scope(machine)
        return await audit.quotas(scope, parse_spec(OpenStackSpec, machine.provider_spec()))

    async def resource_listers(self, machine: Machine) -> list[ResourceLister]:
        scope, location = await self._scope(machine)
        place = scope.account, location.cloud, Marks(machine.namespace, self._env.cluster_id)
        return [ServerLister(*place), PortLister(*place, scope.ports), VolumeLister(*place)]

    async def console(self, machine: Machine) -> str:
        scope, _ = await self._scope(machine)
        if not (servers := await scope.fleet.servers(Claim.of(machine))):
            raise NoInstance
        return await console_output(scope.account, servers[0].id)

    async def close(self) -> None:
        self._scopes.close()

    async def _scope(self, machine: Machine) -> tuple[Scope, Location]:
        location = await Location.of(machine, self._env)
        return await self._scopes.at(location), location

    async def _own_servers(self, scope: Scope, machine: Machine) -> list[Server]:
        return Evidence(self._env, machine, scope.marks).own(await scope.fleet.servers(Claim.of(machine)))

    def _tracker(self, machine: Machine) -> LaunchTracker:
        # An earlier process may have sent a request just before this one started.
        return self._trackers.setdefault(machine.uid, LaunchTracker(sent_at=self._started))

    async def _associate(
        self, scope: Scope, location: Location, machine: Machine, server: Server, address: str
    ) -> None:
        def shows_it(now: Server) -> bool:
            return any(shown.addr == address for on_network in now.addresses.values() for shown in on_network)

        if not shows_it(server):
            ports = await scope.ports.having("device_id", [server.id])
            ports.sort(key=lambda port: (port.name not in location.ports[:1], port.created_at, port.name))
            await associate_floating_ip(scope.account, address, ports)
            scope.fleet.expect_change(Claim.of(machine), server, shows_it)
