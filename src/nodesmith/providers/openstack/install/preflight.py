"""Checking the config against the project, before anything is made."""

import asyncio
import ipaddress
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import TypeVar

import msgspec

from nodesmith.clock import Clock
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.install.cluster import Cluster
from nodesmith.install.config.model import Pool
from nodesmith.install.download import Artifact
from nodesmith.providers.openstack.install.config import OpenStackPool, OpenStackSettings, floating_ips, virtual_ips
from nodesmith.providers.openstack.install.network import Subnet, Supplied
from nodesmith.providers.openstack.install.project import FloatingIp, Item, Project, Resource
from nodesmith.providers.openstack.lookups import Lookups, Named
from nodesmith.providers.openstack.ownership import INSTALLER_KEY
from nodesmith.providers.openstack.plan import TAGS_EXTENSION
from nodesmith.providers.openstack.ports import NeutronPort
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.specs.fields import Field

Value = TypeVar("Value")


class _Zone(msgspec.Struct, rename="camel"):
    zone_name: str


async def zone_names(project: Project, service: Service) -> list[str]:
    request = Request("GET", service, "os-availability-zone")
    return [zone.zone_name for zone in await project.account.fetch(request, "availabilityZoneInfo", list[_Zone])]


def boot_artifact(cluster: Cluster[OpenStackSettings, OpenStackPool]) -> Artifact | None:
    """Return the boot image to upload, if there is one."""
    settings = cluster.config.settings
    if settings.cluster_os_image:
        return Artifact.named(settings.cluster_os_image) if settings.uploads_image else None
    return Artifact.in_stream(cluster, cluster.config.masters.architecture, "openstack", "qcow2.gz")


class Preflight:
    """Refuses the config's fields that the project cannot satisfy, and records what the user supplied."""

    def __init__(self, project: Project, cluster: Cluster[OpenStackSettings, OpenStackPool], clock: Clock) -> None:
        self._project = project
        self._cluster = cluster
        self._config = cluster.config
        self._source = cluster.config.source
        self._lookups = Lookups(clock, project.account)
        self.supplied = Supplied()

    async def run(self, uses: Sequence[str]) -> None:
        if TAGS_EXTENSION not in await self._lookups.extensions():
            self._source["cloud"].refuse(f"its Neutron lacks the extension {TAGS_EXTENSION}")
        await asyncio.gather(self._image(), self._network(uses), *map(self._pool, self._config.pools))

    async def subnets(self) -> list[Subnet]:
        """Return the subnets of `controlPlanePort`, or none unless all of them are found."""
        if not (port := self._config.settings.control_plane_port):
            return []
        field, within = self._source["controlPlanePort"], {}
        if port.network.query:
            if not (network := await self._one("network", Resource, port.network.query, field["network"])):
                return []
            within = {"network_id": network.id}
        found = []
        for index, fixed in enumerate(port.fixed_ips):
            place = field.at(["fixedIPs", index, "subnet"])
            if not (subnet := await self._one("subnet", Subnet, fixed.subnet.query | within, place)):
                return []
            if ipaddress.ip_network(subnet.cidr) not in self._config.machine_networks:
                place.refuse(f"its range {subnet.cidr} is not in networking.machineNetwork", "put it there")
            within = {"network_id": subnet.network_id}
            found.append(subnet)
        return found

    async def _image(self) -> None:
        settings, field = self._config.settings, self._source["clusterOSImage"]
        if not settings.uploads_image:
            await _reported(field, self._lookups.image(settings.cluster_os_image, "image"))
        elif (artifact := boot_artifact(self._cluster)) is None:
            advice = "name a Glance image or a URL"
            if self._cluster.distribution.boots_coreos:
                advice += ", or pass --stream with a file that has one for OpenStack"
            field.refuse("is required", advice)
        elif (path := artifact.local_path) and not path.is_file():
            field.refuse(f"there is no file {path}")

    async def _pool(self, pool: Pool[OpenStackPool]) -> None:
        own, origin = pool.settings, partial(self._config.origin, pool)
        flavor = await _reported(origin("type"), self._lookups.flavor(own.type))
        distribution = self._cluster.distribution
        cpus, memory = distribution.minimum_sizes[pool.role]
        if flavor and distribution.publishes_sizes and (flavor.vcpus < cpus or flavor.ram < memory):
            origin("type").warn(f"is smaller than the {cpus} vCPUs and {memory} MiB that {distribution.title} asks for")
        for index, zone in enumerate(_named(own.zones)):
            await _reported(origin("zones").at([index]), self._lookups.check_zone(zone))
        for kind, key, ids in (
            ("network", "additionalNetworkIDs", own.additional_network_ids),
            ("security-group", "additionalSecurityGroupIDs", own.additional_security_group_ids),
        ):
            for index, given_id in enumerate(ids):
                await self._one(kind, Resource, {"id": given_id}, origin(key).at([index]))
        if volume := own.root_volume:
            if not await self._project.account.offers(Service.CINDER):
                origin("rootVolume").refuse("this cloud has no Cinder", "remove it")
                return
            types = await self._project.account.fetch(
                Request("GET", Service.CINDER, "types"), "volume_types", list[Named]
            )
            named = [volume_type.name or volume_type.id for volume_type in types]
            _among(origin("rootVolume", "types"), set(volume.types) - {volume_type.id for volume_type in types}, named)
            zones = await zone_names(self._project, Service.CINDER)
            _among(origin("rootVolume", "zones"), set(_named(volume.zones)), zones)

    async def _network(self, uses: Sequence[str]) -> None:
        supplied, name = self.supplied, self._config.settings.external_network
        if name:
            query = {"name": name, "router:external": "True"}
            external = await self._one("network", Resource, query, self._source["externalNetwork"])
            supplied.external_network_id = external.id if external else ""
        supplied.subnets = await self.subnets()
        for use in floating_ips(self._config).keys() - uses:
            self._source[f"{use}FloatingIP"].warn("has no effect with kubeadm")
        for use in uses:
            borrowed = await self._port_of_the_users(use) if supplied.subnets else None
            if address := floating_ips(self._config).get(use):
                await self._floating_ip(use, address, borrowed)

    async def _port_of_the_users(self, use: str) -> NeutronPort | None:
        """Return the port that the user made for a virtual address, if there is one.

        With IPv6, where Neutron may choose the address, upstream has the user make the port.
        """
        field = self._source[f"{use}VIPs"]
        addresses = virtual_ips(self._config)[use]
        borrowed = None
        for address in addresses:
            if (subnet := self.supplied.subnet_of(address)) is None:
                field.refuse(f"{address} is in none of the subnets of controlPlanePort")
                continue
            query = {"network_id": subnet.network_id, "fixed_ips": f"ip_address={address}"}
            for port in await self._project.visible("ports", NeutronPort, query):
                if self._project.owns(port):
                    continue
                taken = port.device_id or INSTALLER_KEY in " ".join((port.description or "", *port.tags))
                if taken or not any(":" in vip for vip in addresses):
                    field.refuse(f"{address} is in use on the port {port.id}", "choose another address")
                else:
                    self.supplied.ports.add(use)
                    borrowed = port
        return borrowed

    async def _floating_ip(self, use: str, address: str, borrowed: NeutronPort | None) -> None:
        project, field = self._project, self._source[f"{use}FloatingIP"]
        if not (found := await project.listed("floatingips", FloatingIp, {"floating_ip_address": address})):
            field.refuse(f"the project has no floating IP {address}", "allocate it first")
        elif self.supplied.external_network_id not in ("", found[0].floating_network_id):
            field.refuse(f"{address} does not belong to externalNetwork")
        elif borrowed:
            if found[0].port_id != borrowed.id:
                field.refuse(
                    f"{address} is not on your port {borrowed.id}, which the installer leaves alone", "attach it"
                )
        elif port_id := found[0].port_id:
            holders = await project.listed("ports", Resource, {"id": port_id})
            if not any(map(project.owns, holders)):
                field.refuse(f"{address} is in use on the port {port_id}", "disassociate it")

    async def _one(self, kind: str, shape: type[Item], query: dict[str, str], field: Field) -> Item | None:
        found = await self._project.visible(f"{kind}s", shape, query)
        if len(found) == 1:
            return found[0]
        terms = ", ".join(f"{key}={value!r}" for key, value in query.items())
        field.refuse(f"there is {'more than one' if found else 'no'} {kind.replace('-', ' ')} that matches {terms}")
        return None


def _named(zones: tuple[str, ...]) -> tuple[str, ...]:
    """Return the zones that are named. As in upstream, [""] stands for the cloud's default zone."""
    return () if zones == ("",) else zones


def _among(field: Field, given: set[str], known: Sequence[str]) -> None:
    for name in sorted(given.difference(known)):
        field.refuse(f"{name!r} is not one of Cinder's: {', '.join(sorted(known))}")


async def _reported(field: Field, lookup: Awaitable[Value]) -> Value | None:
    """Await a look-up, and report its failure on the config's field.

    The provider's look-ups name a field of a providerSpec instead.
    """
    try:
        return await lookup
    except InvalidConfiguration as error:
        field.refuse(error.explanation)
        return None
