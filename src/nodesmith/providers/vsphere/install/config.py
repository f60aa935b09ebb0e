"""The install config's `platform.vsphere` and a pool's: their keys, and the rules across them.

The flat keys from before failure domains are still read.
"""

import posixpath
import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, PlainValidator

from nodesmith.api.core import Json
from nodesmith.api.findings import nearest
from nodesmith.install.config.common import Balancer
from nodesmith.install.config.model import Config, Pool, PoolSettings, Schema
from nodesmith.install.config.section import Section, convert
from nodesmith.install.sweeper import DestroyFlag
from nodesmith.providers.vsphere.admission import DISK_NAME, TAG_ID
from nodesmith.providers.vsphere.spec import HOST, Interface, Ip, Provisioning, Size, parse_interface, parse_ip
from nodesmith.specs import fields
from nodesmith.specs.model import Choice, lookup

HTTPS_PORT = 443
FLAT_LOGIN = {"server": "vCenter", "user": "username", "password": "password"}
FLAT_TOPOLOGY = {
    "datacenter": "datacenter",
    "computeCluster": "cluster",
    "datastore": "defaultDatastore",
    "networks": "network",
    "resourcePool": "resourcePool",
    "folder": "folder",
}
INHERITED = ("datacenter", "computeCluster", "datastore", "networks")
GENERATED_DOMAIN = {"name": "generated-failure-domain", "region": "generated-region", "zone": "generated-zone"}

IpAddress = Annotated[Ip, PlainValidator(parse_ip)]
Trimmed = Annotated[str, AfterValidator(str.strip)]

DEFAULT_CPUS = 4
VCENTER_FLAG = DestroyFlag(name="--vcenter", key="vCenter", metavar="HOST")


class Address(NamedTuple):
    """The host and port of a vCenter."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, port: int = 0) -> Self | None:
        host, colon, written = text.strip().lower().partition(":")
        is_number = written.isdecimal() and len(written) <= 5
        if not HOST.fullmatch(host) or (colon and not (is_number and 0 < int(written) < 2**16)):
            return None
        return cls(host, int(written or port or HTTPS_PORT))

    def __str__(self) -> str:
        return self.host if self.port == HTTPS_PORT else f"{self.host}:{self.port}"


class DiskType(Choice):
    THIN = "thin"
    THICK = "thick"
    EAGER_ZEROED_THICK = "eagerZeroedThick"


class Role(Choice):
    BOOTSTRAP = "bootstrap"
    CONTROL_PLANE = "control-plane"
    COMPUTE = "compute"


class OsDisk(Section):
    disk_size_gb: Size = Field(0, alias="diskSizeGB")


class DataDisk(Section):
    name: str
    size_gib: int = Field(alias="sizeGiB", ge=1, le=16384)
    provisioning_mode: Provisioning | None = None


class VSpherePool(PoolSettings):
    cpus: Size = 0
    cores_per_socket: Size = 0
    memory_mb: Size = Field(0, alias="memoryMB")
    os_disk: OsDisk = Field(default_factory=OsDisk)
    data_disks: tuple[DataDisk, ...] = Field((), max_length=29)


class VCenter(Section):
    server: Trimmed = ""
    port: Annotated[int, Field(ge=0, lt=2**16)] = 0
    user: str = ""
    password: str = Field("", repr=False)
    datacenters: tuple[Trimmed, ...] = ()

    @property
    def address(self) -> Address:
        """The parsed address. Its host is empty if `server` is malformed, which `review` refuses."""
        return Address.parse(self.server, self.port) or Address("", HTTPS_PORT)


class Topology(Section):
    unsupported = "hostGroup"

    datacenter: Annotated[str, AfterValidator(lambda path: path.strip("/ "))] = ""
    compute_cluster: Trimmed = ""
    datastore: Trimmed = ""
    networks: tuple[Trimmed, ...] = Field((), max_length=10)
    resource_pool: Trimmed = ""
    folder: Trimmed = ""
    template: Trimmed = ""
    tag_ids: tuple[Trimmed, ...] = Field((), alias="tagIDs", max_length=10)

    @property
    def cluster_path(self) -> str:
        return self._path("host", self.compute_cluster)

    @property
    def pool_path(self) -> str:
        root_pool = f"{self.cluster_path}/Resources"
        return posixpath.normpath(posixpath.join(root_pool, self.resource_pool))

    def folder_path(self, infra_id: str) -> str:
        return self._path("vm", self.folder or infra_id)

    def _path(self, kind: str, written: str) -> str:
        return posixpath.normpath(posixpath.join(f"/{self.datacenter}/{kind}", written))


class FailureDomain(Section):
    passed_over = "regionType zoneType"

    name: Trimmed = ""
    region: Trimmed = ""
    zone: Trimmed = ""
    server: Trimmed = ""
    topology: Topology = Field(default_factory=Topology)

    @property
    def host(self) -> str:
        return self.server.lower().partition(":")[0]


class HostDevice(Section):
    ip_addrs: tuple[Annotated[Interface, PlainValidator(parse_interface)], ...] = Field(min_length=1)
    gateway: IpAddress | None = None
    nameservers: tuple[IpAddress, ...] = Field((), max_length=3)


class Host(Section):
    role: Role
    failure_domain: Trimmed = ""
    network_device: HostDevice


class VSphereSettings(Section):
    passed_over = "nodeNetworking dnsRecordsType"
    retired = " ".join(("apiVIP ingressVIP dnsVIP", *FLAT_LOGIN.values(), *FLAT_TOPOLOGY.values()))

    vcenters: tuple[VCenter, ...] = ()
    failure_domains: tuple[FailureDomain, ...] = ()
    api_vips: tuple[IpAddress, ...] = Field((), alias="apiVIPs")
    ingress_vips: tuple[IpAddress, ...] = Field((), alias="ingressVIPs")
    load_balancer: Balancer = Field(default_factory=Balancer)
    cluster_os_image: Trimmed = Field("", alias="clusterOSImage", repr=False)
    disk_type: DiskType | None = None
    hosts: tuple[Host, ...] = ()
    default_machine_platform: VSpherePool | None = None

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        """Rewrite the legacy flat keys as `vcenters` and `failureDomains`, with warnings."""
        convert(section, "apiVIP", "apiVIPs", lambda vip: [vip])
        convert(section, "ingressVIP", "ingressVIPs", lambda vip: [vip])
        value = section.value
        if not section["vcenters"] and any(value.get(key) for key in FLAT_LOGIN.values()):
            section["vCenter"].warn("is a legacy spelling, and is read with username and password as vcenters")
            value["vcenters"] = [{key: value.pop(flat, None) for key, flat in FLAT_LOGIN.items()}]
        server = lookup(next(iter(section["vcenters"]), section["vcenters"]).value, "server")
        if not section["failureDomains"] and any(value.get(key) for key in FLAT_TOPOLOGY.values()):
            section["datacenter"].warn(
                "is a legacy spelling, and is read with the related fields as one of failureDomains"
            )
            topology = _flat_topology(value, FLAT_TOPOLOGY)
            value["failureDomains"] = [GENERATED_DOMAIN | {"server": server, "topology": topology}]
        elif isinstance(value.get("failureDomains"), list):
            # The first failure domains stood beside the flat keys, and took from them what they did not say.
            inherited = {key: flat for key, flat in FLAT_TOPOLOGY.items() if key in INHERITED and section[flat]}
            for flat in inherited.values():
                section[flat].warn("is a legacy spelling, and is read for each failure domain that names none")
            if defaults := _flat_topology(value, inherited):
                value["failureDomains"] = [_completed(domain, server, defaults) for domain in value["failureDomains"]]

    def hosts_of(self, role: Role) -> list[Host]:
        return [host for host in self.hosts if host.role is role]


VSphereConfig = Config[VSphereSettings, VSpherePool]


def login_field(config: VSphereConfig, index: int, key: str) -> fields.Field:
    """Return the field in which a vCenter's value was written, whether flat or under `vcenters`."""
    flat = not lookup(config.source.value, "vcenters")
    return config.source.at([FLAT_LOGIN[key]] if flat else ["vcenters", index, key])


def topology_field(config: VSphereConfig, domain: FailureDomain, key: str) -> fields.Field:
    """Return the field in which a failure domain's value was written, whether flat or under `failureDomains`."""
    if key in FLAT_TOPOLOGY and not lookup(config.source.value, "failureDomains"):
        return config.source.at([FLAT_TOPOLOGY[key]])
    return config.source.at(["failureDomains", config.settings.failure_domains.index(domain), "topology", key])


def review(config: VSphereConfig) -> None:
    """Check the rules that span several fields."""
    if "." in config.name:
        config.root.at(["metadata", "name"]).refuse("cannot contain a dot on vSphere")
    if not config.external:
        config.root["publish"].refuse("must be External on vSphere, where no load balancer or DNS record is made")
    _review_vcenters(config)
    _review_domains(config)
    _review_vips(config)
    _review_hosts(config)
    for pool in config.pools:
        _review_pool(config, pool)


def metadata(config: VSphereConfig, _infra_id: str, _cluster_id: str) -> Json:
    vcenters = [{"vCenter": str(vcenter.address), "username": vcenter.user} for vcenter in config.settings.vcenters]
    return {**next(iter(vcenters), {}), "terraform_platform": "vsphere", "VCenters": vcenters}


SCHEMA = Schema(settings=VSphereSettings, pool=VSpherePool, review=review, metadata=metadata)


def _flat_topology(section: Json, keys: Mapping[str, str]) -> Json:
    """Take these flat keys out of the section, and return them as a topology."""
    topology = {key: section.pop(flat, None) for key, flat in keys.items()}
    if topology.get("networks"):  # the flat key holds a single name
        topology["networks"] = [topology["networks"]]
    return topology


def _completed(domain: object, server: object, defaults: Json) -> object:
    """Return a failure domain with the server and the topology's defaults filled in where it gives none."""
    if not isinstance(domain, dict):
        return domain
    if isinstance(topology := domain.get("topology"), dict):
        unsaid = {key: value for key, value in defaults.items() if not lookup(topology, key)}
        domain = domain | {"topology": topology | unsaid}
    return domain if lookup(domain, "server") else domain | {"server": server}


def _review_vcenters(config: VSphereConfig) -> None:
    vcenters = config.settings.vcenters
    if not vcenters:
        config.source["vcenters"].require()
    for index, vcenter in enumerate(vcenters):
        for key in ("server", "user", "password"):
            if not getattr(vcenter, key):
                login_field(config, index, key).require()
        server = login_field(config, index, "server")
        if vcenter.server and not Address.parse(vcenter.server):  # not quoted: a URL may hold a password
            server.refuse("must be a host name or an IPv4 address, not a URL")
        elif vcenter.address.host in (earlier.address.host for earlier in vcenters[:index]):
            server.refuse("is listed twice", "keep one")


def _review_domains(config: VSphereConfig) -> None:
    settings, domains = config.settings, config.settings.failure_domains
    if not domains:
        config.source["failureDomains"].require()
    vcenters = {vcenter.address.host: vcenter for vcenter in settings.vcenters}
    for index, domain in enumerate(domains):
        field, earlier = config.source.at(["failureDomains", index]), domains[:index]
        for key in ("name", "region", "zone"):
            if not getattr(domain, key):
                field[key].require()
        if domain.name in (other.name for other in earlier):
            field["name"].refuse(f"{domain.name!r} is the name of an earlier failure domain")
        if (domain.region, domain.zone) in ((other.region, other.zone) for other in earlier):
            field["zone"].refuse(f"{domain.zone!r} is already used by a failure domain in the same region")
        if vcenter := vcenters.get(domain.host):
            listed = [path.strip("/") for path in vcenter.datacenters]
            if listed and (datacenter := domain.topology.datacenter) and datacenter not in listed:
                problem = f"{datacenter!r} is not among its vCenter's datacenters, where OpenShift looks for Nodes"
                topology_field(config, domain, "datacenter").warn(problem, nearest(datacenter, listed) or "add it")
        elif vcenters and "" not in vcenters:
            field["server"].refuse(f"must be one of vcenters: {', '.join(vcenters)}")
        _review_topology(config, domain)
    if settings.cluster_os_image and domains and all(domain.topology.template for domain in domains):
        config.source["clusterOSImage"].warn("has no effect, since every failure domain has a template", "remove it")


def _review_topology(config: VSphereConfig, domain: FailureDomain) -> None:
    topology = domain.topology
    required = {
        "datacenter": topology.datacenter,
        "computeCluster": topology.compute_cluster,
        "datastore": topology.datastore,
        "networks": topology.networks and all(topology.networks),
    }
    for key, value in required.items():
        if not value:
            topology_field(config, domain, key).require()
    for index, tag in enumerate(topology.tag_ids):
        if not re.fullmatch(TAG_ID, tag):
            problem = f"{tag!r} must be of the form urn:vmomi:InventoryServiceTag:UUID:GLOBAL"
            topology_field(config, domain, "tagIDs").at([index]).refuse(problem)
    if not (topology.datacenter and topology.compute_cluster):
        return
    paths = {
        "computeCluster": (topology.cluster_path, f"/{topology.datacenter}/host/"),
        "folder": (topology.folder_path("-"), f"/{topology.datacenter}/vm/"),
        "resourcePool": (f"{topology.pool_path}/", f"{topology.cluster_path}/Resources/"),
    }
    for key, (path, root) in paths.items():
        if not path.startswith(root):
            topology_field(config, domain, key).refuse(f"{path.rstrip('/')!r} must lie below {root}")


def _review_vips(config: VSphereConfig) -> None:
    settings = config.settings
    on_nodes = settings.load_balancer.on_nodes
    for key, vips in (("apiVIPs", settings.api_vips), ("ingressVIPs", settings.ingress_vips)):
        field = config.source.at([key if lookup(config.source.value, key) else key.removesuffix("s")])
        if len({vip.version for vip in vips}) < len(vips):
            field.refuse("takes one address of each IP family")
        for vip in vips:
            if on_nodes and not any(vip in network for network in config.machine_networks):
                field.warn(f"{vip} is outside networking.machineNetwork, which today's OpenShift refuses")
            if on_nodes and key == "ingressVIPs" and vip in settings.api_vips:
                field.refuse(f"{vip} is also the API's address", "choose another")
    if settings.ingress_vips and not settings.api_vips:
        config.source["apiVIPs"].refuse("is required with ingressVIPs", "add it")


def _review_hosts(config: VSphereConfig) -> None:
    settings = config.settings
    if not settings.hosts:
        return
    for role, pool in ((Role.CONTROL_PLANE, config.masters), (Role.COMPUTE, config.workers)):
        if (count := len(settings.hosts_of(role))) != pool.replicas:
            config.source["hosts"].refuse(f"has {count} of the role {role}, for {pool.replicas} replicas")
    taken = {*settings.api_vips, *settings.ingress_vips}
    for index, host in enumerate(settings.hosts):
        field = config.source.at(["hosts", index])
        if host.failure_domain:
            _review_zone(config, host.failure_domain, field["failureDomain"])
        for position, address in enumerate(host.network_device.ip_addrs):
            if address.ip in taken:
                field.at(["networkDevice", "ipAddrs", position]).refuse(
                    f"{address.ip} is already used by another host or as a VIP"
                )
            taken.add(address.ip)


def _review_zone(config: VSphereConfig, zone: str, field: fields.Field) -> None:
    if zone not in (known := [domain.name for domain in config.settings.failure_domains]):
        field.refuse(f"{zone!r} is not the name of any entry in failureDomains", nearest(zone, known))


def _review_pool(config: VSphereConfig, pool: Pool[VSpherePool]) -> None:
    settings = pool.settings
    if pool.architecture != "amd64":
        pool.refuse_architecture("must be amd64 on vSphere")
    for index, zone in enumerate(settings.zones):
        _review_zone(config, zone, config.origin(pool, "zones").at([index]))
    if settings.cores_per_socket and (cpus := settings.cpus or DEFAULT_CPUS) % settings.cores_per_socket:
        config.origin(pool, "coresPerSocket").refuse(f"{settings.cores_per_socket} does not divide {cpus} CPUs")
    if settings.memory_mb % 4:
        config.origin(pool, "memoryMB").refuse(f"{settings.memory_mb} is not a multiple of 4, as vSphere requires")
    for index, disk in enumerate(settings.data_disks):
        if not re.fullmatch(DISK_NAME, disk.name, re.ASCII):
            problem = f"{disk.name!r} must be at most 80 letters and digits, with - and _ allowed between them"
            config.origin(pool, "dataDisks").at([index, "name"]).refuse(problem)
