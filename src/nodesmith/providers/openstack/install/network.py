"""The network and its router, the ports that reserve the virtual addresses, and floating IPs."""

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.install.builder import InfraResource, Presence, machine_resource
from nodesmith.install.config.model import MASTER, WORKER
from nodesmith.install.config.section import Network
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.install.config import OpenStackConfig, floating_ips, virtual_ips
from nodesmith.providers.openstack.install.project import (
    CLUSTER_API_NAMESPACE,
    FloatingIp,
    NeutronResource,
    Project,
    Resource,
)
from nodesmith.providers.openstack.plan import without_blanks

FIRST_LEASED = 10  # as upstream, lower addresses are kept for the gateway and the virtual addresses


class Subnet(Resource, frozen=True, kw_only=True):
    network_id: str
    cidr: str


@dataclass
class Supplied:
    """The user's own networks and ports, as preflight found them."""

    external_network_id: str = ""
    subnets: list[Subnet] = field(default_factory=list)
    ports: set[str] = field(default_factory=set)  # the uses, "api" or "ingress", for which the user made the port

    def subnet_of(self, address: str) -> Subnet | None:
        return next(
            (subnet for subnet in self.subnets if ipaddress.ip_address(address) in ipaddress.ip_network(subnet.cidr)),
            None,
        )


class Networking:
    """Describes the network resources that the installer makes, leaving out what the user supplied."""

    def __init__(self, project: Project, config: OpenStackConfig, supplied: Supplied) -> None:
        self._project = project
        self._config = config
        self._supplied = supplied
        shared_name = f"k8s-clusterapi-cluster-{CLUSTER_API_NAMESPACE}-{project.infra_id}"
        self._network = NeutronResource(project, "network", shared_name, project.primary_tag)
        self._router = NeutronResource(project, "router", shared_name)
        # The Machines of earlier releases look for this name, and those of later ones for the tag alone.
        self._subnet = NeutronResource(project, "subnet", project.name("nodes"))
        self._interface = f"router interface {self._subnet.name}"

    def resources(self, uses: Sequence[str], groups: dict[str, NeutronResource]) -> Iterator[InfraResource]:
        """Yield the cluster's network resources.

        `uses` are the virtual addresses that the cluster holds, and `groups` the security groups by role.
        """
        own = not self._supplied.subnets  # the installer makes the network
        routed = bool(self._supplied.external_network_id)
        if own:
            yield self._network.resource(dict)
            yield self._subnet.resource(self._subnet_fields, [self._network.title])
        if own and routed:
            gateway = {"external_gateway_info": {"network_id": self._supplied.external_network_id}}
            yield self._router.resource(lambda: gateway)
            needs = [self._router.title, self._subnet.title]
            yield InfraResource(name=self._interface, find=self._find_interface, make=self._add_interface, needs=needs)
        own_subnet = [self._subnet.title] if own else []
        own_interface = [self._interface] if own else []
        for use in uses:
            if use in self._supplied.ports:
                continue
            port = NeutronResource(self._project, "port", self._project.name(f"{use}-port"))
            group = groups[MASTER if use == "api" else WORKER]
            yield port.resource(partial(self._port_fields, use, group), [group.title, *own_subnet])
            if address := floating_ips(self._config).get(use):
                yield self._attachment(address, port, [port.title, *own_interface])

    def bootstrap_resources(self, machine_name: str) -> Iterator[InfraResource]:
        """Yield a floating IP for the bootstrap machine, for SSH when a bootstrap fails."""

        async def fields() -> Json:
            if not (ports := await self._project.listed("ports", Resource, {"name": f"{machine_name}-0"})):
                raise Transient(f"Neutron does not show the port {machine_name}-0")
            return {"floating_network_id": self._supplied.external_network_id, "port_id": ports[0].id}

        if self._supplied.external_network_id:
            yield NeutronResource(self._project, "floatingip", machine_name).resource(
                fields, [machine_resource(machine_name)]
            )

    def _subnet_fields(self) -> Json:
        cidr = self._config.machine_networks[0]
        reserved = [address for addresses in virtual_ips(self._config).values() for address in addresses]
        return without_blanks(
            network_id=self._network.id,
            cidr=str(cidr),
            ip_version=4,
            allocation_pools=allocation_pools(cidr, reserved),
            dns_nameservers=list(dict.fromkeys(self._config.settings.external_dns)),
        )

    def _port_fields(self, use: str, group: NeutronResource) -> Json:
        supplied, fixed = self._supplied, []
        for address in virtual_ips(self._config)[use]:
            fixed.append({"subnet_id": (supplied.subnet_of(address) or self._subnet).id, "ip_address": address})
        network_id = supplied.subnets[0].network_id if supplied.subnets else self._network.id
        return {"network_id": network_id, "fixed_ips": fixed, "security_groups": [group.id]}

    async def _find_interface(self) -> Presence:
        query = {"device_id": self._router.id, "network_id": self._network.id}
        return Presence.READY if await self._project.visible("ports", Resource, query) else Presence.UNFINISHED

    async def _add_interface(self) -> None:
        path = f"{path_of('routers', self._router.id)}/add_router_interface"
        await self._project.put(path, {"subnet_id": self._subnet.id})

    def _attachment(self, address: str, port: NeutronResource, needs: Sequence[str]) -> InfraResource:
        """Return the resource that puts a floating IP on a port.

        The address stays the user's, and unmarked. Neutron detaches it when the port is deleted.
        """

        async def read() -> FloatingIp:
            if not (found := await self._project.listed("floatingips", FloatingIp, {"floating_ip_address": address})):
                raise InvalidConfiguration("the project no longer has it")
            if found[0].port_id not in (None, port.id):
                raise InvalidConfiguration(f"it is in use on the port {found[0].port_id}: disassociate it")
            return found[0]

        async def find() -> Presence:
            return Presence.READY if (await read()).port_id else Presence.UNFINISHED

        async def make() -> None:
            await self._project.put(path_of("floatingips", (await read()).id), {"floatingip": {"port_id": port.id}})

        return InfraResource(name=f"attachment of {address} to {port.name}", find=find, make=make, needs=needs)


def allocation_pools(cidr: Network, reserved: Sequence[str]) -> list[Json]:
    """Return the subnet's pools. They leave out the virtual addresses, or the DHCP server's port could take one."""
    pools, start = [], cidr[FIRST_LEASED]
    for stop in sorted([*map(ipaddress.ip_address, reserved), cidr[-1]], key=int):
        if int(stop) > int(start):
            pools.append({"start": str(start), "end": str(stop - 1)})
        start = max(start, stop + 1, key=int)
    return pools
