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


def network_resources(context: BuildContext) -> list[InfraResource]:
    """Return the security group and, unless the user supplies it, the network.

    The cloud controller needs the security group even where no subnet has it.
    """
    firewall = context.own(SECURITY_GROUPS, "nsg")
    rules = [{"name": "apiserver_in", "properties": _opening(context, API_PORT, API_PRIORITY)}]
    resources = [context.resource(firewall, lambda: context.located({"securityRules": rules}))]
    if context.settings.virtual_network:
        return resources
    links: dict[str, dict[str, Target]] = {role: {"networkSecurityGroup": firewall} for role in (MASTER, WORKER)}
    if context.settings.outbound_type is Outbound.NAT:
        address, gateway = context.own(PUBLIC_IPS, "natgw-pip"), context.own(NAT_GATEWAYS, "natgw")
        resources += [
            context.resource(address, lambda: _address(context, {}, ())),
            context.resource(
                gateway, lambda: context.located({"publicIpAddresses": [_link(address)]}, sku=STANDARD), [address]
            ),
        ]
        links[WORKER]["natGateway"] = gateway
    ranges = context.config.machine_networks
    subnets = [
        {
            "name": context.subnet(role).name,
            "properties": {"addressPrefix": str(half)} | {key: _link(target) for key, target in links[role].items()},
        }
        for role, half in zip((MASTER, WORKER), ranges[0].subnets(), strict=True)
    ]
    network = {"addressSpace": {"addressPrefixes": [str(cidr) for cidr in ranges]}, "subnets": subnets}
    return [
        *resources,
        context.resource(context.network, lambda: context.located(network), list(links[WORKER].values())),
    ]


def balancer_resources(context: BuildContext, zones: Sequence[str]) -> list[InfraResource]:
    """Return the internal load balancer, and the public one if the cluster has it.

    `zones` are all of the region's: a frontend that names none does not survive the loss of a zone.
    """
    inner, outer, address = context.internal_balancer, _public_balancer(context), context.public_address
    private = {"subnet": _link(context.subnet(MASTER)), "privateIPAllocationMethod": "Dynamic"}
    frontend = {"name": INTERNAL_FRONTEND, "properties": private} | _zoned(zones)
    internal = _balancer(inner, frontend, context.cluster.distribution.internal_api_ports)
    resources = [context.resource(inner, lambda: context.located(internal, sku=STANDARD), context.network_to_make())]
    if not context.has_public_balancer:
        return resources
    frontend = {"name": PUBLIC_FRONTEND, "properties": {"publicIPAddress": _link(address)}}
    public = _balancer(outer, frontend, [API_PORT] if context.config.external else [])
    if context.settings.outbound_type is not Outbound.ROUTED:
        egress = {
            "protocol": "All",
            "allocatedOutboundPorts": OUTBOUND_PORTS,
            "frontendIPConfigurations": [_link(outer.below("frontendIPConfigurations", PUBLIC_FRONTEND))],
            "backendAddressPool": _link(outer.below("backendAddressPools", outer.name)),
        }
        public["outboundRules"] = [{"name": "OutboundNATAllProtocols", "properties": egress}]
    label = {"dnsSettings": {"domainNameLabel": context.names.infra_id.lower()}}
    return [
        *resources,
        context.resource(address, lambda: _address(context, label, zones)),
        context.resource(outer, lambda: context.located(public, sku=STANDARD), [address]),
    ]


def ssh_resources(context: BuildContext) -> list[InfraResource]:
    """Return the rules that let SSH reach the bootstrap machine.

    Each is a resource of its own below its parent, so that making or deleting it rewrites no other rule.
    """
    firewall, outer, name = context.own(SECURITY_GROUPS, "nsg"), _public_balancer(context), context.names.ssh_rule
    opening = {"properties": _opening(context, SSH_PORT, SSH_PRIORITY)}
    needs = [firewall, context.internal_balancer]  # Azure refuses a change to a group while its subnets are changing
    resources = [context.resource(firewall.below("securityRules", name), lambda: opening, needs, tagged=False)]
    if context.config.external:
        frontend = _link(outer.below("frontendIPConfigurations", PUBLIC_FRONTEND))
        rule = {
            "frontendIPConfiguration": frontend,
            "protocol": "Tcp",
            "frontendPort": SSH_PORT,
            "backendPort": SSH_PORT,
        }
        resources += [
            context.resource(outer.below("inboundNatRules", name), lambda: {"properties": rule}, [outer], tagged=False)
        ]
    return resources


def _public_balancer(context: BuildContext) -> Target:
    return context.group.one(BALANCERS, context.names.infra_id)


def _opening(context: BuildContext, port: int, priority: int) -> Json:
    """Return a security rule that opens a port.

    Azure's default rules already let the network reach itself, and the balancers probe it.
    """
    return {
        "priority": priority,
        "direction": "Inbound",
        "access": "Allow",
        "protocol": "Tcp",
        "sourceAddressPrefix": "*" if context.config.external else "VirtualNetwork",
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


def _address(context: BuildContext, more: Json, zones: Sequence[str]) -> Json:
    properties = {"publicIPAddressVersion": "IPv4", "publicIPAllocationMethod": "Static"}
    return context.located(properties | more, sku=STANDARD) | _zoned(zones)


def _zoned(zones: Sequence[str]) -> Json:
    return {"zones": list(zones)} if zones else {}


def _link(target: Target) -> Json:
    return {"id": target.id}
