"""Security groups with their rules, and server groups."""

import ipaddress
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from nodesmith.api.core import Json
from nodesmith.install import firewall
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.cluster import Cluster
from nodesmith.install.config.model import MASTER
from nodesmith.install.config.section import Network
from nodesmith.install.distributions import BootMethod
from nodesmith.install.firewall import Opening, tcp, udp
from nodesmith.providers.openstack.install.config import GroupPolicy
from nodesmith.providers.openstack.install.project import NeutronResource, Project
from nodesmith.providers.openstack.lookups import Named
from nodesmith.providers.openstack.plan import without_blanks
from nodesmith.providers.openstack.sdk import Request, Service

VRRP, ICMP = Opening("112"), Opening("icmp")
DNS, OVN_DATABASES = (tcp(53), udp(53)), tcp(6641, 6642)
WEB, ROUTER_HEALTH = (tcp(80), tcp(443)), tcp(1936)
ANYWHERE = {4: ipaddress.ip_network("0.0.0.0/0"), 6: ipaddress.ip_network("::/0")}
LINK_LOCAL = ipaddress.ip_network("fe80::/64")  # VRRP over IPv6 is sent from such an address (RFC 5798, 5.1.2.1)
SYNONYMS = {"1": "icmp", "58": "icmp", "ipv6-icmp": "icmp", "icmpv6": "icmp", "50": "esp", "vrrp": "112"}


class Rule(NamedTuple):
    opening: Opening
    source: Network

    def fields(self, group_id: str) -> Json:
        protocol, version = self.opening.protocol, self.source.version
        return without_blanks(
            security_group_id=group_id,
            direction="ingress",
            ethertype=f"IPv{version}",
            protocol={"all": None, "icmp": "icmp" if version == 4 else "ipv6-icmp"}.get(protocol, protocol),
            port_range_min=self.opening.first,
            port_range_max=self.opening.last,
            remote_ip_prefix=str(self.source),
        )


class _StoredRule(msgspec.Struct, frozen=True):
    ethertype: str
    protocol: str | None = None
    port_range_min: int | None = None
    port_range_max: int | None = None
    remote_ip_prefix: str | None = None
    remote_group_id: str | None = None

    @property
    def canonical(self) -> Rule:
        opening = Opening(
            SYNONYMS.get(self.protocol or "", self.protocol or "all"), self.port_range_min, self.port_range_max
        )
        source = self.remote_ip_prefix or ANYWHERE[int(self.ethertype[-1])]
        return Rule(opening, ipaddress.ip_network(source, strict=False))


def rules_of(cluster: Cluster[Any, Any], role: str) -> list[Rule]:
    """Return the rules of a role's security group.

    As in upstream, they admit by address and not by group, since traffic also comes from the virtual addresses.
    """
    distribution, config = cluster.distribution, cluster.config
    inner, outer = [*distribution.open_between_nodes, VRRP], [ICMP]
    is_open = firewall.ALL_TRAFFIC in inner
    if role == MASTER:
        outer.append(tcp(firewall.API_PORT))
    if role == MASTER and not is_open:
        inner += [*distribution.open_to_masters, *firewall.BETWEEN_MASTERS]
        if distribution.runs_node_services:
            inner += DNS
        if distribution.runs_ovn:
            inner.append(OVN_DATABASES)
    if distribution.runs_routers and (role != MASTER or not config.workers.replicas):  # masters then run the routers
        inner.append(ROUTER_HEALTH)
        outer += WEB
    networks = config.machine_networks
    rules = [Rule(opening, network) for opening in inner if opening not in outer for network in networks]
    rules += from_anywhere(outer, networks)

    # The rest is for packets that come from no address of the machine network.
    if not distribution.runs_ovn:  # many network plugins encapsulate only between subnets, or never
        rules += [Rule(firewall.ALL_TRAFFIC, pods) for pods in config.pod_networks]
    has_ipv6 = any(network.version == 6 for network in networks)
    if role == MASTER and has_ipv6 and distribution.boot_method is BootMethod.CLOUD_INIT:  # for our own keepalived
        rules.append(Rule(VRRP, LINK_LOCAL))
    return rules


def from_anywhere(openings: Iterable[Opening], networks: Sequence[Network]) -> list[Rule]:
    versions = sorted({network.version for network in networks})
    return [Rule(opening, ANYWHERE[version]) for opening in openings for version in versions]


def security_group_resources(project: Project, group: NeutronResource, rules: Sequence[Rule]) -> list[InfraResource]:
    missing: list[Rule] = []

    async def find() -> Presence:
        query = {"security_group_id": group.id, "direction": "ingress"}
        stored = await project.account.collect(Service.NEUTRON, "security-group-rules", query, _StoredRule)
        present = {rule.canonical for rule in stored if not rule.remote_group_id}
        missing[:] = [rule for rule in rules if rule not in present]
        return Presence.UNFINISHED if missing else Presence.READY

    async def make() -> None:
        body = {"security_group_rules": [rule.fields(group.id) for rule in missing]}
        await project.account.send(Request("POST", Service.NEUTRON, "security-group-rules", body=body, of_spec=True))

    return [
        group.resource(dict),
        InfraResource(name=f"rules of {group.name}", find=find, make=make, needs=[group.title]),
    ]


async def server_groups(project: Project) -> list[Named]:
    """List all of the project's server groups.

    Nova can neither filter nor mark them. A project's quota is ten, unless it was raised.
    """
    return await project.account.collect(Service.NOVA, "os-server-groups", {}, Named)


def server_group_resource(project: Project, name: str, policy: GroupPolicy) -> InfraResource:
    async def find() -> Presence:
        return Presence.READY if any(group.name == name for group in await server_groups(project)) else Presence.ABSENT

    async def make() -> None:
        fields = {"name": name, "policies": [policy.value]}
        await project.account.create(Service.NOVA, "os-server-groups", "server_group", fields, Named)

    return InfraResource(name=f"server group {name}", find=find, make=make)
