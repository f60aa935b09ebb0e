"""The install config's `platform.openstack` sections, for the cluster and for a pool, and the rules on them."""

import ipaddress
import os
from functools import partial
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from nodesmith.api.core import Json
from nodesmith.install.config.common import Balancer
from nodesmith.install.config.model import Config, Pool, PoolSettings, Schema
from nodesmith.install.config.section import Section, convert
from nodesmith.install.download import SCHEMES
from nodesmith.install.sweeper import DestroyFlag
from nodesmith.providers.openstack.location import USUAL_CLOUD
from nodesmith.providers.openstack.ownership import INSTALLER_KEY
from nodesmith.providers.openstack.spec import IpAddress
from nodesmith.specs import fields
from nodesmith.specs.model import Choice, lookup

API_HOST, INGRESS_HOST = 5, 7  # in the machine network, unless the config has others
LONGEST_PREFIX = 27

Id = Annotated[str, AfterValidator(lambda text: text.strip().lower())]


class GroupPolicy(Choice):
    AFFINITY = "affinity"
    SOFT_AFFINITY = "soft-affinity"
    ANTI_AFFINITY = "anti-affinity"
    SOFT_ANTI_AFFINITY = "soft-anti-affinity"


class RootVolume(Section):
    retired = "type"

    size: int = Field(0, ge=0)
    types: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        convert(section, "type", "types", lambda old: [old])


class OpenStackPool(PoolSettings):
    unsupported = "failureDomains"

    type: str = ""
    root_volume: RootVolume | None = None
    additional_network_ids: tuple[Id, ...] = Field((), alias="additionalNetworkIDs")
    additional_security_group_ids: tuple[Id, ...] = Field((), alias="additionalSecurityGroupIDs")
    server_group_policy: GroupPolicy = GroupPolicy.SOFT_ANTI_AFFINITY


class Reference(Section):
    id: Id = ""
    name: str = ""

    @property
    def query(self) -> dict[str, str]:
        return self.model_dump(exclude_defaults=True)


class FixedIp(Section):
    subnet: Reference

    @model_validator(mode="after")
    def _names_a_subnet(self) -> Self:
        if not self.subnet.query:
            raise ValueError("needs the id or the name of a subnet")
        return self


class PortTarget(Section):
    network: Reference = Field(default_factory=Reference)
    fixed_ips: tuple[FixedIp, ...] = Field(alias="fixedIPs", min_length=1, max_length=2)


class OpenStackSettings(Section):
    passed_over = "dnsRecordsType"
    retired = "apiVIP baseImage computeFlavor ingressVIP lbFloatingIP machinesSubnet octaviaSupport region trunkSupport"

    cloud: str = Field(default_factory=lambda: os.environ.get("OS_CLOUD") or USUAL_CLOUD)
    external_network: str = ""
    external_dns: tuple[IpAddress, ...] = Field((), alias="externalDNS")
    api_floating_ip: IpAddress = Field("", alias="apiFloatingIP")
    ingress_floating_ip: IpAddress = Field("", alias="ingressFloatingIP")
    api_vips: tuple[IpAddress, ...] = Field((), alias="apiVIPs")
    ingress_vips: tuple[IpAddress, ...] = Field((), alias="ingressVIPs")
    control_plane_port: PortTarget | None = None
    cluster_os_image: str = Field("", alias="clusterOSImage")
    cluster_os_image_properties: dict[str, str | bool] = Field({}, alias="clusterOSImageProperties")
    load_balancer: Balancer = Field(default_factory=Balancer)
    default_machine_platform: OpenStackPool | None = None

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        convert(section, "lbFloatingIP", "apiFloatingIP")
        convert(section, "apiVIP", "apiVIPs", lambda old: [old])
        convert(section, "ingressVIP", "ingressVIPs", lambda old: [old])
        convert(section, "machinesSubnet", "controlPlanePort", lambda old: {"fixedIPs": [{"subnet": {"id": old}}]})
        defaults = section.value.get("defaultMachinePlatform") or {}
        if section["computeFlavor"] and isinstance(defaults, dict) and not lookup(defaults, "type"):
            section.value["defaultMachinePlatform"] = defaults | {"type": section.value.pop("computeFlavor")}
            section["computeFlavor"].warn("is a legacy spelling, and is read as defaultMachinePlatform.type")

    @property
    def holds_addresses(self) -> bool:
        """Say whether the Nodes hold the virtual addresses. Otherwise the user runs a load balancer."""
        return self.load_balancer.on_nodes

    @property
    def uploads_image(self) -> bool:
        return not self.cluster_os_image or "://" in self.cluster_os_image


OpenStackConfig = Config[OpenStackSettings, OpenStackPool]


def virtual_ips(config: OpenStackConfig) -> dict[str, tuple[str, ...]]:
    """Return the virtual addresses for "api" and "ingress". There are none if the user runs the load balancer."""
    settings, first = config.settings, config.machine_networks[0].network_address
    if not settings.holds_addresses:
        return {}
    return {
        "api": settings.api_vips or (str(first + API_HOST),),
        "ingress": settings.ingress_vips or (str(first + INGRESS_HOST),),
    }


def floating_ips(config: OpenStackConfig) -> dict[str, str]:
    """Return the floating IPs of the virtual addresses, by use."""
    given = {"api": config.settings.api_floating_ip, "ingress": config.settings.ingress_floating_ip}
    return {use: address for use, address in given.items() if address and config.settings.holds_addresses}


def review(config: OpenStackConfig) -> None:
    if "." in config.name:
        config.root.at(["metadata", "name"]).refuse("cannot have a dot on OpenStack")
    if not config.external:
        config.root["publish"].refuse("OpenStack has no Internal", "remove it, and name no floating IP")
    if config.workers.architecture != config.masters.architecture:
        config.workers.refuse_architecture("must be the same as the control plane's on OpenStack")
    _review_image(config)
    _review_network(config)
    _review_addresses(config)
    for pool in config.pools:
        _review_pool(config, pool)


def _review_image(config: OpenStackConfig) -> None:
    settings, field = config.settings, config.source["clusterOSImage"]
    try:
        if "://" in settings.cluster_os_image and urlsplit(settings.cluster_os_image).scheme not in SCHEMES:
            field.refuse("must be the name of a Glance image, or an http, https or file URL")
    except ValueError:
        field.refuse("is not a well-formed URL")
    if settings.cluster_os_image_properties and not settings.uploads_image:
        config.source["clusterOSImageProperties"].warn("has no effect on an image that Glance already has")


def _review_network(config: OpenStackConfig) -> None:
    settings, source, field = config.settings, config.source, config.root.at(["networking", "machineNetwork"])
    if settings.control_plane_port:
        if settings.external_dns:
            source["externalDNS"].refuse("cannot be set when you supply the subnet", "set its DNS servers in Neutron")
    elif any(network.version == 6 for network in config.machine_networks):
        field.refuse("IPv6 needs a network that you supply", "name it in platform.openstack.controlPlanePort")
    elif config.machine_networks[0].prefixlen > LONGEST_PREFIX:
        field.refuse(f"must be /{LONGEST_PREFIX} or larger")


def _review_addresses(config: OpenStackConfig) -> None:
    settings, source, vips = config.settings, config.source, virtual_ips(config)
    for use, given in (("api", settings.api_floating_ip), ("ingress", settings.ingress_floating_ip)):
        if given and not settings.holds_addresses:
            source[f"{use}FloatingIP"].warn("has no effect with a UserManaged loadBalancer", "attach it to yours")
        elif given and not settings.external_network:
            source[f"{use}FloatingIP"].refuse("needs externalNetwork", "add that")
    if settings.api_floating_ip and settings.api_floating_ip == settings.ingress_floating_ip:
        source["ingressFloatingIP"].refuse("must differ from apiFloatingIP")
    networks = config.machine_networks if settings.control_plane_port else config.machine_networks[:1]
    for use, written in vips.items():
        field, addresses = source[f"{use}VIPs"], list(map(ipaddress.ip_address, written))
        if len({address.version for address in addresses}) < len(addresses):
            field.refuse("takes one address for each IP family")
        for address in addresses:
            if (network := next((cidr for cidr in networks if address in cidr), None)) is None:
                field.refuse(f"{address} is outside the machine network")
            elif address in (network[0], network[-1]) or (address == network[1] and not settings.control_plane_port):
                field.refuse(f"{address} is reserved in {network}")
    if vips and set(vips["api"]) & set(vips["ingress"]):
        source["ingressVIPs"].refuse("must differ from apiVIPs")


def _review_pool(config: OpenStackConfig, pool: Pool[OpenStackPool]) -> None:
    own, origin = pool.settings, partial(config.origin, pool)
    if not own.type:
        pool.source["type"].refuse("is required", "name a flavor here, or in defaultMachinePlatform")
    if volume := own.root_volume:
        if not volume.size:
            origin("rootVolume").at(["size"]).refuse("is required", "add it, in GiB")
        if any(volume.zones) and not volume.types:  # a ControlPlaneMachineSet takes no such failure domain
            origin("rootVolume").at(["types"]).refuse("is required with zones", "add it")
        if len({len(column) for column in (own.zones, volume.zones, volume.types) if len(column) > 1}) > 1:
            origin("rootVolume").refuse(
                "its zones and types must each have one entry, or one for each of the pool's zones"
            )


def metadata(config: OpenStackConfig, infra_id: str, _cluster_id: str) -> Json:
    return {"cloud": config.settings.cloud, "identifier": {INSTALLER_KEY: infra_id}}


SCHEMA = Schema(settings=OpenStackSettings, pool=OpenStackPool, review=review, metadata=metadata)
CLOUD_FLAG = DestroyFlag(name="--cloud", key="cloud", note="its entry in clouds.yaml")
