"""The keys of `platform.vsphere` and of a pool's, and how the flat ones from before failure domains are read."""

import posixpath
from collections.abc import Mapping
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, PlainValidator

from nodesmith.api.core import Json
from nodesmith.install.config.common import Balancer
from nodesmith.install.config.model import Config, PoolSettings
from nodesmith.install.config.section import Section, convert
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


class Address(NamedTuple):
    """Of a vCenter."""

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
        """One that is malformed has been refused by the review."""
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
        own = f"{self.cluster_path}/Resources"
        return posixpath.normpath(posixpath.join(own, self.resource_pool))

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
        convert(section, "apiVIP", "apiVIPs", lambda vip: [vip])
        convert(section, "ingressVIP", "ingressVIPs", lambda vip: [vip])
        value = section.value
        if not section["vcenters"] and any(value.get(key) for key in FLAT_LOGIN.values()):
            section["vCenter"].warn("is a legacy spelling, and is read with username and password as vcenters")
            value["vcenters"] = [{key: value.pop(flat, None) for key, flat in FLAT_LOGIN.items()}]
        server = lookup(next(iter(section["vcenters"]), section["vcenters"]).value, "server")
        if not section["failureDomains"] and any(value.get(key) for key in FLAT_TOPOLOGY.values()):
            section["datacenter"].warn("is a legacy spelling, and is read with its fellows as one of failureDomains")
            topology = _flat_topology(value, FLAT_TOPOLOGY)
            value["failureDomains"] = [GENERATED_DOMAIN | {"server": server, "topology": topology}]
        elif isinstance(value.get("failureDomains"), list):
            # The first failure domains stood beside the flat keys, and took from them what they did not say.
            inherited = {key: flat for key, flat in FLAT_TOPOLOGY.items() if key in INHERITED and section[flat]}
            for flat in inherited.values():
                section[flat].warn("is a legacy spelling, and is read for each failure domain that names none")
            if defaults := _flat_topology(value, inherited):
                value["failureDomains"] = [_completed(each, server, defaults) for each in value["failureDomains"]]

    def hosts_of(self, role: Role) -> list[Host]:
        return [host for host in self.hosts if host.role is role]


def _flat_topology(section: Json, keys: Mapping[str, str]) -> Json:
    """Takes these flat keys out of the section."""
    topology = {key: section.pop(flat, None) for key, flat in keys.items()}
    return topology | {"networks": [topology["networks"]]} if topology.get("networks") else topology


def _completed(domain: object, server: object, defaults: Json) -> object:
    if not isinstance(domain, dict):
        return domain
    if isinstance(topology := domain.get("topology"), dict):
        unsaid = {key: value for key, value in defaults.items() if not lookup(topology, key)}
        domain = domain | {"topology": topology | unsaid}
    return domain if lookup(domain, "server") else domain | {"server": server}


VSphereConfig = Config[VSphereSettings, VSpherePool]


def login_field(config: VSphereConfig, index: int, key: str) -> fields.Field:
    """Where a vCenter's value was written."""
    flat = not lookup(config.source.value, "vcenters")
    return config.source.at([FLAT_LOGIN[key]] if flat else ["vcenters", index, key])


def topology_field(config: VSphereConfig, domain: FailureDomain, key: str) -> fields.Field:
    """Where a failure domain's value was written."""
    if key in FLAT_TOPOLOGY and not lookup(config.source.value, "failureDomains"):
        return config.source.at([FLAT_TOPOLOGY[key]])
    return config.source.at(["failureDomains", config.settings.failure_domains.index(domain), "topology", key])
