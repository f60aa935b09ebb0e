"""The cluster's network: subnets, NAT, firewall rules, and the API's load balancers.

The API has a passthrough balancer inside the network, and a TCP proxy for the public.
"""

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


PORT_NAME = "apiserver"
CONNECTIONS_PER_ZONE = 1000  # a proxy's target for spreading load, and no limit
IDLE_SECONDS = 600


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
    yield from _firewall_rule(site, "api", [tcp(API_PORT)], masters, sourceRanges=_clients(site))
    yield from _firewall_rule(site, "health-checks", probed, masters, sourceRanges=probers)
    yield from _firewall_rule(site, "internal-network", FROM_THE_NETWORK, nodes, sourceRanges=_machine_ranges(site))
    yield from _firewall_rule(site, "internal-cluster", distribution.open_between_nodes, nodes, sourceTags=nodes)
    if ALL_TRAFFIC not in distribution.open_between_nodes:  # or else the last rule covers these
        yield from _firewall_rule(site, "control-plane", distribution.open_to_masters, masters, sourceTags=nodes)
        yield from _firewall_rule(site, "etcd", BETWEEN_MASTERS, masters, sourceTags=masters)


def ssh_parts(site: BuildContext) -> Iterator[InfraResource]:
    return _firewall_rule(
        site, "bootstrap-in-ssh", [tcp(SSH_PORT)], [site.cluster.bootstrap_name], sourceRanges=_clients(site)
    )


def balancer_parts(site: BuildContext, zones: Sequence[str]) -> Iterator[InfraResource]:
    """The groups start empty: the provider puts each master into its zone's."""
    groups = [site.group(zone) for zone in zones]
    for group in groups:
        body = {"network": site.network, "namedPorts": [{"name": PORT_NAME, "port": API_PORT}]}
        yield site.part(group, body, site.unless_supplied(site.network))
    yield from _internal_balancer(site, groups)
    if site.config.external:
        yield from _public_balancer(site, groups)


def _machine_ranges(site: BuildContext) -> list[str]:
    return [str(each) for each in site.config.machine_networks]


def _clients(site: BuildContext) -> list[str]:
    return ANYWHERE if site.config.external else _machine_ranges(site)


def _firewall_rule(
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


def _internal_balancer(site: BuildContext, groups: Sequence[str]) -> Iterator[InfraResource]:
    kinds, subnet = ("healthChecks", "backendServices", "forwardingRules"), site.subnet(MASTER)
    check, service, rule = (f"{site.names.in_region}/{kind}/{site.names.of('api-internal')}" for kind in kinds)
    address, scheme = site.internal_address, {"loadBalancingScheme": "INTERNAL", "network": site.network}
    yield site.part(address, {"addressType": "INTERNAL", "subnetwork": subnet}, site.unless_supplied(subnet))
    # OpenShift's masters reroute their own traffic within a time that is tuned to these values.
    yield site.part(check, _health_check(interval=2, healthy=3))
    yield _backend_service(site, service, check, groups, scheme, {})
    ports = [str(port) for port in site.cluster.distribution.internal_api_ports]
    body = {"IPProtocol": "TCP", "IPAddress": address, "ports": ports, "backendService": service, "subnetwork": subnet}
    yield site.part(rule, body | scheme, [title(address), title(service)])


def _public_balancer(site: BuildContext, groups: Sequence[str]) -> Iterator[InfraResource]:
    kinds = ("healthChecks", "backendServices", "targetTcpProxies", "forwardingRules")
    check, service, proxy, rule = (f"{site.names.in_project}/{kind}/{site.names.of('apiserver')}" for kind in kinds)
    address, scheme = site.public_address, {"loadBalancingScheme": "EXTERNAL"}
    yield site.part(address, {"addressType": "EXTERNAL", "ipVersion": "IPV4"})
    yield site.part(check, _health_check(interval=10, healthy=5))
    reach = scheme | {"portName": PORT_NAME, "timeoutSec": IDLE_SECONDS}
    yield _backend_service(site, service, check, groups, reach, {"maxConnections": CONNECTIONS_PER_ZONE})
    yield site.part(proxy, {"service": service, "proxyHeader": "NONE"}, [title(service)])
    body = {"IPProtocol": "TCP", "IPAddress": address, "portRange": f"{API_PORT}-{API_PORT}", "target": proxy}
    yield site.part(rule, body | scheme, [title(address), title(proxy)])


def _backend_service(
    site: BuildContext, path: str, check: str, groups: Sequence[str], own: Json, capacity: Json
) -> InfraResource:
    # A group must have the same mode in every service, and a passthrough balancer takes only this one.
    backends = [{"group": group, "balancingMode": "CONNECTION"} | capacity for group in groups]
    body = own | {"protocol": "TCP", "healthChecks": [check], "backends": backends}
    return site.part(path, body, [title(each) for each in (check, *groups)])


def _health_check(*, interval: int, healthy: int) -> Json:
    return {
        "type": "HTTPS",
        "httpsHealthCheck": {"port": API_PORT, "requestPath": "/readyz"},
        "checkIntervalSec": interval,
        "timeoutSec": min(interval, 5),
        "healthyThreshold": healthy,
        "unhealthyThreshold": 3,
    }
