"""The API's balancers: a passthrough one inside the network, and a TCP proxy for the public."""

from collections.abc import Iterator, Sequence

from nodesmith.api.core import Json
from nodesmith.install.builder import InfraResource
from nodesmith.install.config.model import MASTER
from nodesmith.install.firewall import API_PORT
from nodesmith.providers.gcp.install.context import BuildContext, title

PORT_NAME = "apiserver"
CONNECTIONS_PER_ZONE = 1000  # a proxy's target for spreading load, and no limit
IDLE_SECONDS = 600


def balancer_parts(site: BuildContext, zones: Sequence[str]) -> Iterator[InfraResource]:
    """The groups start empty: the provider puts each master into its zone's."""
    groups = [site.group(zone) for zone in zones]
    for group in groups:
        body = {"network": site.network, "namedPorts": [{"name": PORT_NAME, "port": API_PORT}]}
        yield site.part(group, body, site.unless_supplied(site.network))
    yield from _internal(site, groups)
    if site.config.external:
        yield from _public(site, groups)


def _internal(site: BuildContext, groups: Sequence[str]) -> Iterator[InfraResource]:
    kinds, subnet = ("healthChecks", "backendServices", "forwardingRules"), site.subnet(MASTER)
    check, service, rule = (f"{site.names.in_region}/{kind}/{site.names.of('api-internal')}" for kind in kinds)
    address, scheme = site.internal_address, {"loadBalancingScheme": "INTERNAL", "network": site.network}
    yield site.part(address, {"addressType": "INTERNAL", "subnetwork": subnet}, site.unless_supplied(subnet))
    # OpenShift's masters reroute their own traffic within a time that is tuned to these values.
    yield site.part(check, _health_check(interval=2, healthy=3))
    yield _service(site, service, check, groups, scheme, {})
    ports = [str(port) for port in site.cluster.distribution.internal_api_ports]
    body = {"IPProtocol": "TCP", "IPAddress": address, "ports": ports, "backendService": service, "subnetwork": subnet}
    yield site.part(rule, body | scheme, [title(address), title(service)])


def _public(site: BuildContext, groups: Sequence[str]) -> Iterator[InfraResource]:
    kinds = ("healthChecks", "backendServices", "targetTcpProxies", "forwardingRules")
    check, service, proxy, rule = (f"{site.names.in_project}/{kind}/{site.names.of('apiserver')}" for kind in kinds)
    address, scheme = site.public_address, {"loadBalancingScheme": "EXTERNAL"}
    yield site.part(address, {"addressType": "EXTERNAL", "ipVersion": "IPV4"})
    yield site.part(check, _health_check(interval=10, healthy=5))
    reach = scheme | {"portName": PORT_NAME, "timeoutSec": IDLE_SECONDS}
    yield _service(site, service, check, groups, reach, {"maxConnections": CONNECTIONS_PER_ZONE})
    yield site.part(proxy, {"service": service, "proxyHeader": "NONE"}, [title(service)])
    body = {"IPProtocol": "TCP", "IPAddress": address, "portRange": f"{API_PORT}-{API_PORT}", "target": proxy}
    yield site.part(rule, body | scheme, [title(address), title(proxy)])


def _service(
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
