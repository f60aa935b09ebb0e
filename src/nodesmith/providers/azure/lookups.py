"""Looking up what a spec refers to by name: its resource group and its network resources.

A missing group or network resource is waited for, since another tool may be about to make it.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

from nodesmith.clock import Clock
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import MissingInput
from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.replies import Balancer, Link, Nic, Subnet
from nodesmith.providers.azure.resources import (
    APPLICATION_GROUPS,
    BALANCERS,
    GROUPS,
    NETWORKS,
    SECURITY_GROUPS,
    Group,
    Kind,
    Target,
    same,
)
from nodesmith.providers.azure.spec import AzureSpec
from nodesmith.specs.model import invalid, spec_field

Shape = TypeVar("Shape")

LIFETIME = 300.0
IPV6_SUFFIX = "-v6"


@dataclass(frozen=True)
class Memberships:
    """The ids of the load balancers' pools and NAT rules that one IP configuration is in."""

    pools: list[str]
    nat_rules: list[str]


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """The ids that a NIC is connected to."""

    subnet: str
    ipv4: Memberships
    ipv6: Memberships | None  # None on a subnet without IPv6
    security_group: str | None
    application_groups: list[str]


class Lookups:
    """Resolves the names in a spec to Azure's resources, and caches those that exist."""

    def __init__(self, clock: Clock, account: Account, group: Group) -> None:
        self._account = account
        self._group = group
        self._found = Cache[Target, Any](clock, LIFETIME)

    def forget(self) -> None:
        self._found.clear()

    async def require_group(self) -> None:
        await self._require("resourceGroup", Target(GROUPS, self._group.id), Link)

    async def wiring(self, spec: AzureSpec, network_group: str) -> Wiring:
        network = Group(self._group.subscription, network_group).one(NETWORKS, spec.vnet)
        subnet = await self._require("subnet", network.below("subnets", spec.subnet), Subnet)
        prefixes = (subnet.properties.address_prefix or "", *subnet.properties.address_prefixes)
        ipv4, ipv6 = await self._memberships(spec)
        return Wiring(
            subnet=subnet.id,
            ipv4=ipv4,
            ipv6=ipv6 if any(":" in prefix for prefix in prefixes) else None,
            security_group=spec.security_group
            and await self._id("securityGroup", SECURITY_GROUPS, spec.security_group),
            application_groups=[
                await self._id(f"applicationSecurityGroups[{index}]", APPLICATION_GROUPS, name)
                for index, name in enumerate(spec.application_security_groups)
            ],
        )

    async def internal_balancer(self, nic: Nic) -> str | None:
        """Return the name of a balancer with a private frontend that the NIC is behind."""
        for configuration in nic.properties.ip_configurations:
            for pool in configuration.properties.pools:
                target = Target(BALANCERS, pool.id.rsplit("/", 2)[0])
                balancer = await self._require("internalLoadBalancer", target, Balancer)
                if any(frontend.properties.private_ip for frontend in balancer.properties.frontends):
                    return balancer.name
        return None

    async def _memberships(self, spec: AzureSpec) -> tuple[Memberships, Memberships]:
        ipv4, ipv6 = Memberships([], []), Memberships([], [])
        named = {"publicLoadBalancer": spec.public_load_balancer, "internalLoadBalancer": spec.internal_load_balancer}
        for field, name in named.items():
            if not name:
                continue
            balancer = await self._require(field, self._group.one(BALANCERS, name), Balancer)
            for pool in balancer.properties.backend_address_pools:
                family = ipv6 if pool.name.endswith(IPV6_SUFFIX) else ipv4
                family.pools.append(pool.id)
            if field == "publicLoadBalancer" and spec.nat_rule is not None:
                rule, is_ipv6 = _nat_rule(balancer, spec.nat_rule)
                family = ipv6 if is_ipv6 else ipv4
                family.nat_rules.append(rule)
        return ipv4, ipv6

    async def _id(self, field: str, kind: Kind, name: str) -> str:
        return (await self._require(field, self._group.one(kind, name), Link)).id

    async def _require(self, field: str, target: Target, shape: type[Shape]) -> Shape:
        async def load() -> Shape:
            if (found := await self._account.get(target, shape)) is None:
                raise MissingInput(f"{target.id} does not exist: create it, or name another", field=spec_field(field))
            return found

        found: Shape = await self._found.get(target, load)
        return found


def _nat_rule(balancer: Balancer, index: int) -> tuple[str, bool]:
    """Return the NAT rule's id, and whether it is for IPv6."""
    rules = balancer.properties.inbound_nat_rules
    if index >= len(rules):
        raise invalid("natRule", f"{index} is out of range: {balancer.name} has {len(rules)} inbound NAT rules")
    rule = rules[index]
    for frontend in balancer.properties.frontends:
        is_ipv6 = frontend.properties.version == "IPv6" or frontend.name.endswith(IPV6_SUFFIX)
        if is_ipv6 and same(frontend.id, rule.properties.frontend.id):
            return rule.id, True
    return rule.id, False
