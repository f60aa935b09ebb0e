"""Creates the security groups. Every machine is in `node` and `lb`, and masters are in `controlplane` too."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from nodesmith.api.core import Json
from nodesmith.install import firewall
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.firewall import API_PORT, IGNITION_PORT, SSH_PORT, Opening, tcp
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import on_creation
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.context import BuildContext, Step, infra_resource
from nodesmith.providers.aws.install.network import ANYWHERE

PROTOCOLS = {"all": "-1", "esp": "50"}
OVN_DATABASES = tcp(6441, 6442)


class Rule(NamedTuple):
    opening: Opening
    source: str  # one of the cluster's groups, or a CIDR

    @property
    def from_group(self) -> bool:
        return "/" not in self.source


def group_title(context: BuildContext, group: str) -> str:
    return f"security group {context.name(group)}"


def resources(context: BuildContext) -> list[InfraResource]:
    distribution, networks = context.cluster.distribution, list(map(str, context.config.machine_networks))
    ignition = [tcp(IGNITION_PORT)] if distribution.serves_ignition else []
    rules = {
        names.NODE: [
            *_each(distribution.open_between_nodes, [names.NODE]),
            *_each([OVN_DATABASES] if distribution.runs_ovn else [], [names.NODE]),
            *_each(firewall.NODE_PORTS, networks),
        ],
        names.CONTROL_PLANE: [
            *_each(distribution.open_to_masters, [names.NODE]),
            *_each(firewall.BETWEEN_MASTERS, [names.CONTROL_PLANE]),
            *_each([tcp(API_PORT), *ignition], [names.API]),
        ],
        # An internal balancer has no public address, and its clients may come from any network that is routed to it.
        names.API: [Rule(tcp(API_PORT), ANYWHERE), *_each(ignition, networks)],
    }
    return [
        *(_group(context, group) for group in (*rules, names.SERVICES)),
        *(
            _rules(context, f"rules of {context.name(group)}", group, group_rules)
            for group, group_rules in rules.items()
        ),
    ]


def ssh_rule(context: BuildContext) -> InfraResource:
    sources = [ANYWHERE] if context.config.external else list(map(str, context.config.machine_networks))
    title = f"SSH rule of {context.name(names.CONTROL_PLANE)}"
    return _rules(context, title, names.CONTROL_PLANE, _each([tcp(SSH_PORT)], sources), names.SSH_RULE)


def _each(openings: Iterable[Opening], sources: Sequence[str]) -> list[Rule]:
    return [Rule(opening, source) for opening in openings for source in sources]


def _group(context: BuildContext, group: str) -> InfraResource:
    name, title = context.name(group), group_title(context, group)
    tags = context.tags(name) | ({names.DOMAIN_KEY: context.config.domain} if group == names.NODE else {})
    if group != names.SERVICES:
        # Kubernetes opens Services' ports in the one group of an instance that has this tag, and fails if two do.
        del tags[ownership.cluster_key(context.cluster.infra_id)]

    async def look() -> Presence:
        return Presence.READY if await context.one(title, "SecurityGroups", name, "GroupId") else Presence.ABSENT

    async def create() -> None:
        await context.aws.ec2(
            "CreateSecurityGroup",
            # EC2 keeps this prefix for ids. A group is found by its Name tag, which may have it.
            GroupName=f"cluster-{name}" if name.startswith("sg-") else name,
            Description=f"Cluster {context.cluster.infra_id}: {group}",
            VpcId=context.vpc_id,
            TagSpecifications=on_creation(tags, "security-group"),
        )

    return infra_resource(title, look, create, context.vpc_needs)


def _rules(
    context: BuildContext, title: str, group: str, rules: Sequence[Rule], description: str = ""
) -> InfraResource:
    owner, sent = group_title(context, group), False

    def source_of(rule: Rule) -> str:
        return str(context.found[group_title(context, rule.source)]["GroupId"]) if rule.from_group else rule.source

    async def look() -> Presence | Step:
        if sent:  # otherwise the group has only just been read
            await context.one(owner, "SecurityGroups", context.name(group), "GroupId")
        present = {
            (_ports_of(permission), source.get("GroupId") or source["CidrIp"])
            for permission in context.found[owner]["IpPermissions"]
            for source in (*permission.get("UserIdGroupPairs", ()), *permission.get("IpRanges", ()))
        }
        missing = [rule for rule in rules if (_ports_of(_ports(rule.opening)), source_of(rule)) not in present]
        return partial(authorize, missing) if missing else Presence.READY

    async def authorize(missing: list[Rule]) -> None:
        nonlocal sent
        sent, permissions = True, []
        for rule in missing:
            key, field = ("UserIdGroupPairs", "GroupId") if rule.from_group else ("IpRanges", "CidrIp")
            source = {field: source_of(rule)} | ({"Description": description} if description else {})
            permissions.append(_ports(rule.opening) | {key: [source]})
        group_id = context.found[owner]["GroupId"]
        await context.aws.ec2("AuthorizeSecurityGroupIngress", GroupId=group_id, IpPermissions=permissions)

    source_groups = {group_title(context, rule.source) for rule in rules if rule.from_group}
    return infra_resource(title, look, needs=sorted({owner, *source_groups}))


def _ports(opening: Opening) -> Json:
    protocol = PROTOCOLS.get(opening.protocol, opening.protocol)
    return {"IpProtocol": protocol, "FromPort": opening.first or -1, "ToPort": opening.last or -1}


def _ports_of(permission: Json) -> tuple[str, int, int]:
    """Return a rule's protocol and ports. EC2 leaves out the ports of a protocol that has none."""
    return permission["IpProtocol"], permission.get("FromPort", -1), permission.get("ToPort", -1)
