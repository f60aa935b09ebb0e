"""The rules across the fields of `platform.vsphere`."""

import re

from nodesmith.api.core import Json
from nodesmith.api.findings import nearest
from nodesmith.install.config.model import Pool, Schema
from nodesmith.install.sweeper import DestroyFlag
from nodesmith.providers.vsphere.admission import DISK_NAME, TAG_ID
from nodesmith.providers.vsphere.install.sections import (
    Address,
    FailureDomain,
    Role,
    VSphereConfig,
    VSpherePool,
    VSphereSettings,
    login_field,
    topology_field,
)
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup

DEFAULT_CPUS = 4


def review(config: VSphereConfig) -> None:
    if "." in config.name:
        config.root.at(["metadata", "name"]).refuse("may have no dots on vSphere")
    if not config.external:
        config.root["publish"].refuse("must be External on vSphere, where no balancer or DNS record is made")
    _review_vcenters(config)
    _review_domains(config)
    _review_vips(config)
    _review_hosts(config)
    for pool in config.pools:
        _review_pool(config, pool)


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
            server.refuse("must be a host name or an IPv4 address, and no URL")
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
        if domain.name in (each.name for each in earlier):
            field["name"].refuse(f"{domain.name!r} is the name of an earlier failure domain")
        if (domain.region, domain.zone) in ((each.region, each.zone) for each in earlier):
            field["zone"].refuse(f"{domain.zone!r} is an earlier failure domain's, in the same region")
        if vcenter := vcenters.get(domain.host):
            listed = [each.strip("/") for each in vcenter.datacenters]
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
    for key in (key for key, value in required.items() if not value):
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
                field.refuse(f"{vip} is also the API's", "choose another")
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
                field.at(["networkDevice", "ipAddrs", position]).refuse(f"{address.ip} is another host's, or a VIP")
            taken.add(address.ip)


def _review_zone(config: VSphereConfig, zone: str, field: Field) -> None:
    if zone not in (known := [domain.name for domain in config.settings.failure_domains]):
        field.refuse(f"{zone!r} is the name of none of failureDomains", nearest(zone, known))


def _review_pool(config: VSphereConfig, pool: Pool[VSpherePool]) -> None:
    settings = pool.settings
    if pool.architecture != "amd64":
        pool.refuse_architecture("must be amd64 on vSphere")
    for index, zone in enumerate(settings.zones):
        _review_zone(config, zone, config.origin(pool, "zones").at([index]))
    if settings.cores_per_socket and (cpus := settings.cpus or DEFAULT_CPUS) % settings.cores_per_socket:
        config.origin(pool, "coresPerSocket").refuse(f"{settings.cores_per_socket} does not divide {cpus} CPUs")
    if settings.memory_mb % 4:
        config.origin(pool, "memoryMB").refuse(f"{settings.memory_mb} is no multiple of 4, as vSphere requires")
    for index, disk in enumerate(settings.data_disks):
        if not re.fullmatch(DISK_NAME, disk.name, re.ASCII):
            problem = f"{disk.name!r} must be at most 80 letters and digits, with - and _ between"
            config.origin(pool, "dataDisks").at([index, "name"]).refuse(problem)


def metadata(config: VSphereConfig, _infra_id: str, _cluster_id: str) -> Json:
    vcenters = [{"vCenter": str(each.address), "username": each.user} for each in config.settings.vcenters]
    return {**next(iter(vcenters), {}), "terraform_platform": "vsphere", "VCenters": vcenters}


SCHEMA = Schema(settings=VSphereSettings, pool=VSpherePool, review=review, metadata=metadata)
VCENTER_FLAG = DestroyFlag(name="--vcenter", key="vCenter", metavar="HOST")
