"""The network, its way out, and the firewall rules."""

from collections.abc import Iterator, Sequence

from nodesmith.api.core import Json
from nodesmith.install.builder import InfraResource
from nodesmith.install.config.model import MASTER, WORKER
from nodesmith.install.firewall import (
    ALL_TRAFFIC,
    API_PORT,
    BETWEEN_MASTERS,
    SSH_PORT,
    Opening,
    tcp,
)
from nodesmith.providers.gcp.install.config import Management
from nodesmith.providers.gcp.install.context import BuildContext, title
from nodesmith.providers.gcp.install.dns import zone_title

ANYWHERE = ["0.0.0.0/0"]
PROBERS = ["35.191.0.0/16", "130.211.0.0/22"]  # the proxy's connections come from these too
PUBLIC_PROBERS = ["209.85.152.0/22", "209.85.204.0/22"]
HEALTH_ENDPOINTS = (tcp(6080), tcp(22624))
FROM_THE_NETWORK = (tcp(SSH_PORT), Opening("icmp"))


def network_parts(site: BuildContext) -> Iterator[InfraResource]:
    if site.settings.network:
        return
    yield (network := site.part(site.network, {"autoCreateSubnetworks": False}))
    for role, half in zip((MASTER, WORKER), site.config.machine_networks[0].subnets(), strict=True):
        body = {"network": site.network, "ipCidrRange": str(half), "privateIpGoogleAccess": True}
        yield site.part(site.subnet(role), body, [network.name])
    nat = {
        "name": site.names.of("network-nat"),
        "natIpAllocateOption": "AUTO_ONLY",
        "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES",
        "enableDynamicPortAllocation": True,  # or a Node has 64 connections to each registry
        "enableEndpointIndependentMapping": False,
    }
    router = f"{site.names.in_region}/routers/{site.names.of('network-router')}"
    yield site.part(router, {"network": site.network, "nats": [nat]}, [network.name])


def firewall_parts(site: BuildContext) -> Iterator[InfraResource]:
    masters, distribution = [site.names.network_tag(MASTER)], site.cluster.distribution
    nodes = [*masters, site.names.network_tag(WORKER)]
    probers = PROBERS + (PUBLIC_PROBERS if site.config.external else [])
    probed = [tcp(API_PORT), *(HEALTH_ENDPOINTS if distribution.runs_node_services else ())]
    yield from _rule(site, "api", [tcp(API_PORT)], masters, sourceRanges=_clients(site))
    yield from _rule(site, "health-checks", probed, masters, sourceRanges=probers)
    yield from _rule(site, "internal-network", FROM_THE_NETWORK, nodes, sourceRanges=_machine_ranges(site))
    yield from _rule(site, "internal-cluster", distribution.open_between_nodes, nodes, sourceTags=nodes)
    if ALL_TRAFFIC not in distribution.open_between_nodes:  # or else the last rule covers these
        yield from _rule(site, "control-plane", distribution.open_to_masters, masters, sourceTags=nodes)
        yield from _rule(site, "etcd", BETWEEN_MASTERS, masters, sourceTags=masters)


def ssh_parts(site: BuildContext) -> Iterator[InfraResource]:
    return _rule(site, "bootstrap-in-ssh", [tcp(SSH_PORT)], [site.cluster.bootstrap_name], sourceRanges=_clients(site))


def _machine_ranges(site: BuildContext) -> list[str]:
    return [str(each) for each in site.config.machine_networks]


def _clients(site: BuildContext) -> list[str]:
    return ANYWHERE if site.config.external else _machine_ranges(site)


def _rule(
    site: BuildContext, suffix: str, openings: Sequence[Opening], targets: list[str], **sources: list[str]
) -> Iterator[InfraResource]:
    if site.settings.firewall_rules_management is Management.UNMANAGED:
        return
    allowed = [_allowed(each) for each in openings]
    body = {"network": site.network, "direction": "INGRESS", "allowed": allowed, "targetTags": targets} | sources
    # The zone is what tells destroy of a shared VPC's host project.
    needs = [zone_title(site.names.private_zone)] if site.settings.network else [title(site.network)]
    yield site.part(f"{site.host}/global/firewalls/{site.names.of(suffix)}", body, needs)


def _allowed(opening: Opening) -> Json:
    ports = str(opening.first) if opening.first == opening.last else f"{opening.first}-{opening.last}"
    return {"IPProtocol": opening.protocol} | ({"ports": [ports]} if opening.first else {})
