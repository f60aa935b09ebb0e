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
from nodesmith.providers.gcp.balancers import CONNECTIONS_PER_ZONE
from nodesmith.providers.gcp.install.config import Management
from nodesmith.providers.gcp.install.context import BuildContext, title
from nodesmith.providers.gcp.install.dns import zone_title

ANYWHERE = ["0.0.0.0/0"]
PROBERS = ["35.191.0.0/16", "130.211.0.0/22"]  # the proxy's connections come from these too
PUBLIC_PROBERS = ["209.85.152.0/22", "209.85.204.0/22"]
HEALTH_ENDPOINTS = (tcp(6080), tcp(22624))
FROM_THE_NETWORK = (tcp(SSH_PORT), Opening("icmp"))


PORT_NAME = "apiserver"
IDLE_SECONDS = 600


def network_resources(context: BuildContext) -> Iterator[InfraResource]:
    if context.settings.network:
        return
    network = context.compute_resource(context.network, {"autoCreateSubnetworks": False})
    yield network
    for role, half in zip((MASTER, WORKER), context.config.machine_networks[0].subnets(), strict=True):
        body = {"network": context.network, "ipCidrRange": str(half), "privateIpGoogleAccess": True}
        yield context.compute_resource(context.subnet(role), body, [network.name])
    nat = {
        "name": context.names.of("network-nat"),
        "natIpAllocateOption": "AUTO_ONLY",
        "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES",
        "enableDynamicPortAllocation": True,  # otherwise a Node has only 64 connections to each registry
        "enableEndpointIndependentMapping": False,
    }
    router = f"{context.names.in_region}/routers/{context.names.of('network-router')}"
    yield context.compute_resource(router, {"network": context.network, "nats": [nat]}, [network.name])


def firewall_resources(context: BuildContext) -> Iterator[InfraResource]:
    masters, distribution = [context.names.network_tag(MASTER)], context.cluster.distribution
    nodes = [*masters, context.names.network_tag(WORKER)]
    probers = PROBERS + (PUBLIC_PROBERS if context.config.external else [])
    probed = [tcp(API_PORT), *(HEALTH_ENDPOINTS if distribution.runs_node_services else ())]
    yield from _firewall_rule(context, "api", [tcp(API_PORT)], masters, sourceRanges=_clients(context))
    yield from _firewall_rule(context, "health-checks", probed, masters, sourceRanges=probers)
    yield from _firewall_rule(
        context, "internal-network", FROM_THE_NETWORK, nodes, sourceRanges=_machine_ranges(context)
    )
    yield from _firewall_rule(context, "internal-cluster", distribution.open_between_nodes, nodes, sourceTags=nodes)
    if ALL_TRAFFIC not in distribution.open_between_nodes:  # otherwise internal-cluster already opens these
        yield from _firewall_rule(context, "control-plane", distribution.open_to_masters, masters, sourceTags=nodes)
        yield from _firewall_rule(context, "etcd", BETWEEN_MASTERS, masters, sourceTags=masters)


def ssh_resources(context: BuildContext) -> Iterator[InfraResource]:
    return _firewall_rule(
        context, "bootstrap-in-ssh", [tcp(SSH_PORT)], [context.cluster.bootstrap_name], sourceRanges=_clients(context)
    )


def balancer_resources(context: BuildContext, zones: Sequence[str]) -> Iterator[InfraResource]:
    """Yield the masters' instance groups and the API's load balancers.

    The groups start empty: the provider puts each master into the group of its zone.
    """
    groups = [context.group(zone) for zone in zones]
    for group in groups:
        body = {"network": context.network, "namedPorts": [{"name": PORT_NAME, "port": API_PORT}]}
        yield context.compute_resource(group, body, context.unless_supplied(context.network))
    yield from _internal_balancer(context, groups)
    if context.config.external:
        yield from _public_balancer(context, groups)


def _machine_ranges(context: BuildContext) -> list[str]:
    return [str(cidr) for cidr in context.config.machine_networks]


def _clients(context: BuildContext) -> list[str]:
    return ANYWHERE if context.config.external else _machine_ranges(context)


def _firewall_rule(
    context: BuildContext, suffix: str, openings: Sequence[Opening], targets: list[str], **sources: list[str]
) -> Iterator[InfraResource]:
    """Yield one ingress rule, or nothing if the user manages the rules."""
    if context.settings.firewall_rules_management is Management.UNMANAGED:
        return
    allowed = [_allowed(opening) for opening in openings]
    body = {"network": context.network, "direction": "INGRESS", "allowed": allowed, "targetTags": targets} | sources
    # The zone is what tells destroy of a shared VPC's host project.
    needs = [zone_title(context.names.private_zone)] if context.settings.network else [title(context.network)]
    yield context.compute_resource(f"{context.host}/global/firewalls/{context.names.of(suffix)}", body, needs)


def _allowed(opening: Opening) -> Json:
    ports = str(opening.first) if opening.first == opening.last else f"{opening.first}-{opening.last}"
    return {"IPProtocol": opening.protocol} | ({"ports": [ports]} if opening.first else {})


def _internal_balancer(context: BuildContext, groups: Sequence[str]) -> Iterator[InfraResource]:
    kinds, subnet = ("healthChecks", "backendServices", "forwardingRules"), context.subnet(MASTER)
    check, service, rule = (f"{context.names.in_region}/{kind}/{context.names.of('api-internal')}" for kind in kinds)
    address, scheme = context.internal_address, {"loadBalancingScheme": "INTERNAL", "network": context.network}
    yield context.compute_resource(
        address, {"addressType": "INTERNAL", "subnetwork": subnet}, context.unless_supplied(subnet)
    )
    # OpenShift's masters reroute their own traffic within a time that is tuned to these values.
    yield context.compute_resource(check, _health_check(interval=2, healthy=3))
    yield _backend_service(context, service, check, groups, scheme, {})
    ports = [str(port) for port in context.cluster.distribution.internal_api_ports]
    body = {"IPProtocol": "TCP", "IPAddress": address, "ports": ports, "backendService": service, "subnetwork": subnet}
    yield context.compute_resource(rule, body | scheme, [title(address), title(service)])


def _public_balancer(context: BuildContext, groups: Sequence[str]) -> Iterator[InfraResource]:
    kinds = ("healthChecks", "backendServices", "targetTcpProxies", "forwardingRules")
    check, service, proxy, rule = (
        f"{context.names.in_project}/{kind}/{context.names.of('apiserver')}" for kind in kinds
    )
    address, scheme = context.public_address, {"loadBalancingScheme": "EXTERNAL"}
    yield context.compute_resource(address, {"addressType": "EXTERNAL", "ipVersion": "IPV4"})
    yield context.compute_resource(check, _health_check(interval=10, healthy=5))
    reach = scheme | {"portName": PORT_NAME, "timeoutSec": IDLE_SECONDS}
    yield _backend_service(context, service, check, groups, reach, {"maxConnections": CONNECTIONS_PER_ZONE})
    yield context.compute_resource(proxy, {"service": service, "proxyHeader": "NONE"}, [title(service)])
    body = {"IPProtocol": "TCP", "IPAddress": address, "portRange": f"{API_PORT}-{API_PORT}", "target": proxy}
    yield context.compute_resource(rule, body | scheme, [title(address), title(proxy)])


def _backend_service(
    context: BuildContext, path: str, check: str, groups: Sequence[str], own: Json, capacity: Json
) -> InfraResource:
    # A group must have the same mode in every service, and a passthrough balancer takes only this one.
    backends = [{"group": group, "balancingMode": "CONNECTION"} | capacity for group in groups]
    body = own | {"protocol": "TCP", "healthChecks": [check], "backends": backends}
    return context.compute_resource(path, body, [title(needed) for needed in (check, *groups)])


def _health_check(*, interval: int, healthy: int) -> Json:
    return {
        "type": "HTTPS",
        "httpsHealthCheck": {"port": API_PORT, "requestPath": "/readyz"},
        "checkIntervalSec": interval,
        "timeoutSec": min(interval, 5),
        "healthyThreshold": healthy,
        "unhealthyThreshold": 3,
    }
