"""Finding all that a cluster has in a project."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import structlog

from nodesmith.api.core import Json
from nodesmith.api.keys import DEFAULT_NAMESPACE
from nodesmith.cloud.errors import CloudError, Forbidden, Transient
from nodesmith.install.assembly import patiently
from nodesmith.install.boot.ignition import BOOTSTRAP
from nodesmith.install.config.model import MASTER, WORKER
from nodesmith.install.sweeper import Leftover, Sweeper, Target
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.install import credentials, login
from nodesmith.providers.openstack.install.config import CLOUD_FLAG
from nodesmith.providers.openstack.install.containers import Containers
from nodesmith.providers.openstack.install.groups import server_groups
from nodesmith.providers.openstack.install.images import IGNITION_IMAGE, delete_image, images
from nodesmith.providers.openstack.install.leftovers import (
    Order,
    Port,
    balancers_by_their_ports,
    delete_balancer,
    delete_network,
    delete_router,
    delete_server,
    id_in,
    leftover,
    or_unseen,
    release_vip_port,
    unseen,
)
from nodesmith.providers.openstack.install.preflight import zone_names
from nodesmith.providers.openstack.install.project import CLUSTER_API_NAMESPACE, FloatingIp, Item, Project, Resource
from nodesmith.providers.openstack.install.shares import share_leftovers
from nodesmith.providers.openstack.install.storage import Storage
from nodesmith.providers.openstack.ownership import INSTALLER_KEY, PROVIDER_TAG, Marks, by_a_controller
from nodesmith.providers.openstack.ports import Tagged
from nodesmith.providers.openstack.sdk import Service
from nodesmith.providers.openstack.server import Server
from nodesmith.specs.model import text_at
from nodesmith.standalone import StandaloneEnvironment

log = structlog.get_logger()


class _Balancer(Resource, frozen=True, kw_only=True):
    vip_port_id: str | None = None
    provisioning_status: str


class OpenStackSweeper(Sweeper):
    """Lists what a cluster, or its bootstrap machine, has left in a project, with the way to remove each."""

    def __init__(self, target: Target, env: StandaloneEnvironment) -> None:
        super().__init__(target, env)
        self._project = Project(env, target.infra_id)
        self._account = self._project.account
        self._marks = [Marks(namespace, target.infra_id) for namespace in (DEFAULT_NAMESPACE, CLUSTER_API_NAMESPACE)]
        self._containers = Containers(self._project)
        self._began = env.clock.now()
        self._cinder_refused = False  # at the latest listing
        self._told_of_octavia = False
        self._down: set[str] = set()  # the kinds whose service has not answered, even after several tries
        self._accounted_for = {*target.unstarted, self._project.name(BOOTSTRAP)}  # see `Storage`

    async def cluster_leftovers(self) -> Sequence[Leftover]:
        await self._sign_in()
        project = self._project
        groups, networks = await asyncio.gather(self._marked("security-groups", Resource), self._networks())
        owned = [network for network in networks if project.owns(network)]
        ports = await self._ports(groups, owned)
        servers = await self._servers(ports, {})
        routers, images, *families = await asyncio.gather(
            or_unseen("routers", self._routers()),
            or_unseen("images", self._images({})),
            self._balancers({*(port.network_id for port in ports), *(network.id for network in owned)}),
            or_unseen("floating IPs", self._floating_ips()),
            or_unseen("trunks", self._trunks(ports)),
            self._vip_ports(groups),
            self._service_groups(),
            self._storage(servers),
            self._unless_down("shares", partial(share_leftovers, project)),
            self._unless_down("containers", self._containers.leftovers),
            or_unseen("server groups", self._server_groups()),
            self._credentials(),
        )
        shared = [*routers, *images]
        others = [
            *(found for family in families for found in family),
            *(self._deleting("port", port, Order.PORT, delete_last=True) for port in ports),
            *(self._deleting("security-group", group, Order.UNUSED) for group in groups),
            *(self._network(network) for network in networks),
        ]
        return [*(self._server(server, ports, others, shared) for server in servers.values()), *others, *shared]

    async def bootstrap_leftovers(self) -> Sequence[Leftover]:
        await self._sign_in()
        project, name = self._project, self._project.name(BOOTSTRAP)
        groups = list(filter(project.owns, await project.listed("security-groups", Resource, {"name": name})))
        ports = [port for port in await self._ports([], []) if re.fullmatch(rf"{name}-(\d+|port)", port.name)]
        servers = await self._servers(ports, {"name": f"^{name}$"})
        others = [
            *await or_unseen("floating IPs", self._bootstrap_addresses()),
            *(self._deleting("port", port, Order.PORT, delete_last=True) for port in ports),
            *(self._deleting("security-group", group, Order.UNUSED) for group in groups),
            *await self._storage(servers, f"{name}-root"),
            *await or_unseen("images", self._images({"name": f"eq:{project.name(IGNITION_IMAGE)}"})),
        ]
        return [*(self._server(server, ports, others, []) for server in servers.values()), *others]

    async def close(self) -> None:
        self._project.close()

    async def _sign_in(self) -> None:
        if not self.env.private_secrets:
            known = text_at(self.target.details, "cloud") or os.environ.get("OS_CLOUD")
            credentials.sign_in(self.env, known or self.target.need(CLOUD_FLAG))

    async def _unless_down(self, kind: str, listing: Callable[[], Awaitable[list[Leftover]]]) -> list[Leftover]:
        """List a kind on which no other depends, so that an outage of its service leaves no server running."""
        try:
            return await (listing() if kind in self._down else patiently(self.env.clock, listing))
        except Transient as error:
            self._down.add(kind)
            # With an id, the cluster is asked for its reclaim policies now. It will be gone by the next run.
            name = f"any {kind} of the cluster"
            return [replace(unseen(name, error), ids=(name,))]

    def _is_ours(self, resource: Tagged) -> bool:
        description = resource.description or ""
        return description == self._project.description or any(
            marks.are_on(resource.tags, description) for marks in self._marks
        )

    async def _candidates(self, collection: str, shape: type[Item], *more: Json) -> list[Item]:
        """List what may be the cluster's: by tag, and by the description that is there before the tag."""
        project = self._project
        tags: Json = {"tags-any": ",".join([project.tag, project.primary_tag, self._marks[0].tag])}
        descriptions: Json = {"description": [project.description, *(marks.description for marks in self._marks)]}
        answers = await asyncio.gather(
            *(project.listed(collection, shape, query) for query in (tags, descriptions, *more))
        )
        return list({resource.id: resource for answer in answers for resource in answer}.values())

    async def _marked(self, collection: str, shape: type[Item]) -> list[Item]:
        return list(filter(self._is_ours, await self._candidates(collection, shape)))

    async def _networks(self) -> list[Resource]:
        """Return the cluster's networks, and those of the user's that openshift-install tagged."""
        found = await self._candidates("networks", Resource)
        return [
            network for network in found if self._project.owns(network) or self._project.primary_tag in network.tags
        ]

    async def _ports(self, groups: Sequence[Resource], networks: Sequence[Resource]) -> list[Port]:
        """Return the cluster's ports, including those of mislabelled Machines.

        Upstream marks the port of a mislabelled Machine as another cluster's, but puts it in our security group. On a
        network that the user supplied, such a port may really be a neighbour's, unless it has our tag too.
        """
        ids, network_ids = sorted(group.id for group in groups), {network.id for network in networks}

        def is_mislabelled(port: Port) -> bool:
            clusters = {tag for tag in port.tags if tag.startswith(f"{INSTALLER_KEY}=")}
            made = by_a_controller(port.tags, port.description or "")
            ours = clusters == {self._project.tag} or (not clusters and port.network_id in network_ids)
            return made and ours and not port.security_groups.isdisjoint(ids)

        in_our_groups: list[Json] = [{"security_groups": ids}] if ids else []
        found = await self._candidates("ports", Port, *in_our_groups)
        # A router's interface goes with its router or its network.
        return [
            port
            for port in found
            if (self._is_ours(port) or is_mislabelled(port)) and not port.device_owner.startswith("network:")
        ]

    async def _servers(self, ports: Sequence[Port], query: Json) -> dict[str, Server]:
        """Return the servers with our tags, and those that only their ports give away.

        The latter are mislabelled, untagged or soft-deleted.
        """
        tags = {"tags-any": f"{self._marks[0].tag},{self._project.tag}"}
        listed = {
            server.id: server
            for server in await self._account.collect(Service.NOVA, "servers/detail", tags | query, Server)
        }
        ours = {server.id: server for server in listed.values() if any(map(server.bears, self._marks))}
        for holder in {port.device_id for port in ports if port.device_owner.startswith("compute:")} - ours.keys():
            server = listed.get(holder) or await self._account.read(
                Service.NOVA, path_of("servers", holder), "server", Server
            )
            if server and (PROVIDER_TAG in server.tags or server.bears(self._marks[0])):
                ours[holder] = server
        return ours

    def _server(
        self, server: Server, ports: Sequence[Port], others: Sequence[Leftover], shared: Sequence[Leftover]
    ) -> Leftover:
        """Return a server's leftover.

        A server that must stay keeps those of `others` that it uses, and all of `shared`.
        """
        waited = self.env.clock.now() - self._began
        remove = partial(delete_server, self._project, server)
        found = leftover("server", server, Order.SERVER, remove if server.needs_deleting(waited) else None)
        # Nova would delete some of its volumes, and forget which of the others were meant to outlive it.
        held = "its volumes may not be listed" if self._cinder_refused and server.volumes else ""
        if not (server.locked or held) or server.deleting:
            return found
        ids = {volume.id for volume in server.volumes}
        for port in (port for port in ports if port.device_id == server.id):
            ids |= {port.id, port.network_id, *port.security_groups}
            if port.trunk_details:
                ids.add(port.trunk_details.trunk_id)
        used = [other for other in others if id_in(other.name) in ids and other.verb == "delete"]
        needs = tuple(other.name for other in (*used, *shared) if other.order != Order.UNSEEN)
        return replace(found, keep="it is locked" if server.locked else "", locked=held, needs=needs)

    async def _storage(self, servers: Mapping[str, Server], only: str = "") -> list[Leftover]:
        self._cinder_refused = False
        try:
            return await Storage(self._project, self._marks[0], servers, self._accounted_for).leftovers(only)
        except Forbidden as refusal:
            self._cinder_refused = True
            held = any(server.volumes for server in servers.values())
            if only and not held:  # a bootstrap machine that has no volume is no failure
                return []
            name = f"any volumes and snapshots of the cluster{', and the servers that hold them' if held else ''}"
            # With an id, the cluster is asked for its reclaim policies now. It will be gone by the next run.
            return [replace(unseen(name, refusal), ids=(name,))]

    async def _balancers(self, network_ids: Collection[str]) -> list[Leftover]:
        """Return the load balancers on these networks.

        Before 2025.1, Octavia's default policy refuses a plain member even a listing.
        """
        if not await self._account.offers(Service.OCTAVIA):
            return []
        try:
            return await self._listed_balancers(network_ids)
        except Forbidden as refusal:
            if not self._told_of_octavia:
                self._told_of_octavia = True
                log.warning(
                    "Octavia refuses this login, so load balancers are found only by their ports", cause=str(refusal)
                )
            return await balancers_by_their_ports(self._project, sorted(network_ids), refusal)

    async def _listed_balancers(self, network_ids: Iterable[str]) -> list[Leftover]:
        """Return Services' balancers, and the floating IPs that the cloud controller manager allocated for them."""
        signature = rf"Kubernetes external service \S+ from cluster {self.target.infra_id}"
        leftovers = []
        for network_id in sorted(network_ids):
            query = {"vip_network_id": network_id, "project_id": await self._account.project_id()}
            for balancer in await self._account.collect(Service.OCTAVIA, "lbaas/loadbalancers", query, _Balancer):
                status = balancer.provisioning_status
                if status == "DELETED" or not re.fullmatch(signature, balancer.description or ""):
                    continue
                remove = None if status == "PENDING_DELETE" else partial(delete_balancer, self._project, balancer.id)
                leftovers.append(leftover("load balancer", balancer, Order.BALANCER, remove, delete_last=True))
                if balancer.vip_port_id:
                    addresses = await self._project.listed("floatingips", FloatingIp, {"port_id": balancer.vip_port_id})
                    for address in addresses:
                        if re.fullmatch(f"Floating IP for {signature}", address.description or ""):
                            leftovers.append(self._floating_ip(address))
        return leftovers

    async def _service_groups(self) -> list[Leftover]:
        """Return the security groups that the cloud controller manager made for Services. They have no tag."""
        signature = rf"Security Group for \S+ Service LoadBalancer in cluster {re.escape(self.target.infra_id)}"
        return [
            self._deleting("security-group", group, Order.UNUSED)
            for group in await self._project.listed("security-groups", Resource, {})
            if group.name.startswith("lb-sg-")
            and re.fullmatch(signature, group.description or "")
            and not self._is_ours(group)
        ]

    async def _floating_ips(self) -> list[Leftover]:
        return list(map(self._floating_ip, await self._marked("floatingips", FloatingIp)))

    async def _bootstrap_addresses(self) -> list[Leftover]:
        project = self._project
        addresses = await project.listed("floatingips", FloatingIp, {"description": project.description})
        return list(map(self._floating_ip, filter(project.owns, addresses)))

    async def _trunks(self, ports: Sequence[Port]) -> list[Leftover]:
        """Return any trunk on our ports, and our trunks on the user's ports."""
        trunks = {
            port.trunk_details.trunk_id: Resource(id=port.trunk_details.trunk_id, name=port.name)
            for port in ports
            if port.trunk_details
        }
        trunks |= {trunk.id: trunk for trunk in await self._marked("trunks", Resource)}
        return [self._deleting("trunk", trunk, Order.TRUNK) for trunk in trunks.values()]

    async def _vip_ports(self, groups: Sequence[Resource]) -> list[Leftover]:
        """Return the user's ports for the virtual addresses, to be untagged.

        While such a port is in a security group of ours, Neutron keeps the group.
        """
        project, ids = self._project, frozenset(group.id for group in groups)
        return [
            replace(leftover("port", port, Order.PORT, partial(release_vip_port, project, port, ids)), verb="untag")
            for port in await project.listed("ports", Port, {"tags": project.vip_tag})
            if project.vip_tag in port.tags and not self._is_ours(port)
        ]

    async def _routers(self) -> list[Leftover]:
        found = await self._marked("routers", Resource)
        return [
            leftover("router", router, Order.UNUSED, partial(delete_router, self._project, router.id))
            for router in found
        ]

    async def _credentials(self) -> list[Leftover]:
        """Return the application credential that the installer issued. Keystone shows a user only their own."""
        project = self._project
        try:
            found = [
                credential
                for credential in await login.named_credentials(project)
                if await login.is_our_credential(project, credential)
            ]
        except CloudError as error:
            if error.absent or error.code in ("403", "404"):  # such a login could not have issued one either
                return []
            raise
        restricted = (await self._account.identity()).restricted
        return [
            replace(
                leftover(
                    "application credential",
                    credential,
                    Order.SERVER,
                    partial(login.revoke_credential, project, credential),
                ),
                locked="a restricted login may not revoke it; sign in with a password" if restricted else "",
            )
            for credential in found
        ]

    async def _server_groups(self) -> list[Leftover]:
        names = {self._project.name(role) for role in (MASTER, WORKER)}
        groups = [group for group in await server_groups(self._project) if (group.name or "").startswith(tuple(names))]
        if any(group.name not in names for group in groups):
            names |= {f"{name}-{zone}" for zone in await zone_names(self._project, Service.NOVA) for name in names}
        delete = partial(self._account.delete, Service.NOVA)
        return [
            leftover("server group", group, Order.UNUSED, partial(delete, path_of("os-server-groups", group.id)))
            for group in groups
            if group.name in names
        ]

    async def _images(self, query: Json) -> list[Leftover]:
        project = self._project
        found = [image for image in await images(project, {"tag": project.tag} | query) if project.tag in image.tags]
        return [
            replace(
                leftover("image", image, Order.UNUSED, partial(delete_image, project, image)),
                locked="it is protected; run `openstack image set --unprotected` first" if image.protected else "",
            )
            for image in found
        ]

    def _network(self, network: Resource) -> Leftover:
        project = self._project
        if project.owns(network):
            return leftover("network", network, Order.NETWORK, partial(delete_network, project, network.id))
        untag = partial(
            self._account.delete, Service.NEUTRON, f"{path_of('networks', network.id)}/tags/{project.primary_tag}"
        )
        return replace(leftover("network", network, Order.NETWORK, untag), verb="untag")

    def _floating_ip(self, address: FloatingIp) -> Leftover:
        return self._deleting(
            "floatingip", Resource(id=address.id, name=address.floating_ip_address), Order.FLOATING_IP
        )

    def _deleting(self, kind: str, resource: Resource, order: Order, *, delete_last: bool = False) -> Leftover:
        delete = partial(self._account.delete, Service.NEUTRON, path_of(f"{kind}s", resource.id))
        return leftover(kind.replace("-", " "), resource, order, delete, delete_last=delete_last)
