"""The network, its security group, and both load balancers."""

from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.install.builder import InfraResource
from nodesmith.install.config.model import MASTER, WORKER
from nodesmith.install.firewall import API_PORT, IGNITION_PORT, SSH_PORT
from nodesmith.providers.azure.install.config import Outbound
from nodesmith.providers.azure.install.context import BuildContext
from nodesmith.providers.azure.install.kinds import NAT_GATEWAYS
from nodesmith.providers.azure.resources import BALANCERS, PUBLIC_IPS, SECURITY_GROUPS, Target

STANDARD = {"name": "Standard"}
API_PRIORITY, SSH_PRIORITY = 101, 220
PUBLIC_FRONTEND, INTERNAL_FRONTEND = "public-lb-ip-v4", "internal-lb-ip-v4"
SERVICES = {API_PORT: ("api", "/readyz"), IGNITION_PORT: ("sint", "/healthz")}
IDLE_MINUTES = 30
OUTBOUND_PORTS = 0  # Azure then shares them out by the size of the pool


def network_parts(site: BuildContext) -> list[InfraResource]:
    """The cloud controller needs the security group even where no subnet has it."""
    firewall = site.own(SECURITY_GROUPS, "nsg")
    rules = [{"name": "apiserver_in", "properties": _opening(site, API_PORT, API_PRIORITY)}]
    parts = [site.part(firewall, lambda: site.located({"securityRules": rules}))]
    if site.settings.virtual_network:
        return parts
    links: dict[str, dict[str, Target]] = {role: {"networkSecurityGroup": firewall} for role in (MASTER, WORKER)}
    if site.settings.outbound_type is Outbound.NAT:
        address, gateway = site.own(PUBLIC_IPS, "natgw-pip"), site.own(NAT_GATEWAYS, "natgw")
        parts += [
            site.part(address, lambda: _address(site, {}, ())),
            site.part(gateway, lambda: site.located({"publicIpAddresses": [_link(address)]}, sku=STANDARD), [address]),
        ]
        links[WORKER]["natGateway"] = gateway
    ranges = site.config.machine_networks
    subnets = [
        {
            "name": site.subnet(role).name,
            "properties": {"addressPrefix": str(half)} | {key: _link(each) for key, each in links[role].items()},
        }
        for role, half in zip((MASTER, WORKER), ranges[0].subnets(), strict=True)
    ]
    network = {"addressSpace": {"addressPrefixes": [str(each) for each in ranges]}, "subnets": subnets}
    return [*parts, site.part(site.network, lambda: site.located(network), list(links[WORKER].values()))]


def balancer_parts(site: BuildContext, zones: Sequence[str]) -> list[InfraResource]:
    """`zones` are all of the region's: a frontend that names none does not survive the loss of one."""
    inner, outer, address = site.internal_balancer, _public_balancer(site), site.public_address
    private = {"subnet": _link(site.subnet(MASTER)), "privateIPAllocationMethod": "Dynamic"}
    frontend = {"name": INTERNAL_FRONTEND, "properties": private} | _zoned(zones)
    internal = _balancer(inner, frontend, site.cluster.distribution.internal_api_ports)
    parts = [site.part(inner, lambda: site.located(internal, sku=STANDARD), site.unless_supplied())]
    if not site.has_public_balancer:
        return parts
    frontend = {"name": PUBLIC_FRONTEND, "properties": {"publicIPAddress": _link(address)}}
    public = _balancer(outer, frontend, [API_PORT] if site.config.external else [])
    if site.settings.outbound_type is not Outbound.ROUTED:
        egress = {
            "protocol": "All",
            "allocatedOutboundPorts": OUTBOUND_PORTS,
            "frontendIPConfigurations": [_link(outer.below("frontendIPConfigurations", PUBLIC_FRONTEND))],
            "backendAddressPool": _link(outer.below("backendAddressPools", outer.name)),
        }
        public["outboundRules"] = [{"name": "OutboundNATAllProtocols", "properties": egress}]
    label = {"dnsSettings": {"domainNameLabel": site.names.infra_id.lower()}}
    return [
        *parts,
        site.part(address, lambda: _address(site, label, zones)),
        site.part(outer, lambda: site.located(public, sku=STANDARD), [address]),
    ]


def ssh_parts(site: BuildContext) -> list[InfraResource]:
    """Each is a resource of its own below its parent, so that making or deleting it rewrites no other rule."""
    firewall, outer, name = site.own(SECURITY_GROUPS, "nsg"), _public_balancer(site), site.names.ssh_rule
    opening = {"properties": _opening(site, SSH_PORT, SSH_PRIORITY)}
    needs = [firewall, site.internal_balancer]  # Azure refuses a change to a group while its subnets are changing
    parts = [site.part(firewall.below("securityRules", name), lambda: opening, needs, tagged=False)]
    if site.config.external:
        frontend = _link(outer.below("frontendIPConfigurations", PUBLIC_FRONTEND))
        rule = {
            "frontendIPConfiguration": frontend,
            "protocol": "Tcp",
            "frontendPort": SSH_PORT,
            "backendPort": SSH_PORT,
        }
        parts += [site.part(outer.below("inboundNatRules", name), lambda: {"properties": rule}, [outer], tagged=False)]
    return parts


def _public_balancer(site: BuildContext) -> Target:
    return site.group.one(BALANCERS, site.names.infra_id)


def _opening(site: BuildContext, port: int, priority: int) -> Json:
    """Azure's default rules already let the network reach itself, and the balancers probe it."""
    return {
        "priority": priority,
        "direction": "Inbound",
        "access": "Allow",
        "protocol": "Tcp",
        "sourceAddressPrefix": "*" if site.config.external else "VirtualNetwork",
        "sourcePortRange": "*",
        "destinationAddressPrefix": "*",
        "destinationPortRange": str(port),
    }


def _balancer(balancer: Target, frontend: Json, ports: Sequence[int]) -> Json:
    probes, rules = [], []
    for port in ports:
        service, path = SERVICES[port]
        probe = {"protocol": "Https", "port": port, "requestPath": path, "intervalInSeconds": 5, "numberOfProbes": 2}
        rule = {
            "protocol": "Tcp",
            "frontendPort": port,
            "backendPort": port,
            "idleTimeoutInMinutes": IDLE_MINUTES,
            "disableOutboundSnat": True,  # required of a frontend that an outbound rule shares
            "frontendIPConfiguration": _link(balancer.below("frontendIPConfigurations", frontend["name"])),
            "backendAddressPool": _link(balancer.below("backendAddressPools", balancer.name)),
            "probe": _link(balancer.below("probes", f"{service}-probe")),
        }
        probes.append({"name": f"{service}-probe", "properties": probe})
        rules.append({"name": f"{service}-v4", "properties": rule})
    return {
        "frontendIPConfigurations": [frontend],
        "backendAddressPools": [{"name": balancer.name}],
        "probes": probes,
        "loadBalancingRules": rules,
    }


def _address(site: BuildContext, more: Json, zones: Sequence[str]) -> Json:
    properties = {"publicIPAddressVersion": "IPv4", "publicIPAllocationMethod": "Static"}
    return site.located(properties | more, sku=STANDARD) | _zoned(zones)


def _zoned(zones: Sequence[str]) -> Json:
    return {"zones": list(zones)} if zones else {}


def _link(target: Target) -> Json:
    return {"id": target.id}
