"""Creates the network load balancers in front of the API servers. The provider registers each master with them."""

from collections.abc import Sequence
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.firewall import API_PORT, IGNITION_PORT
from nodesmith.providers.aws.formats import listed, tags_of
from nodesmith.providers.aws.install import firewall, names, network, specs
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.config import Role
from nodesmith.providers.aws.install.context import BuildContext, Step, infra_resource

HEALTH_PATHS = {API_PORT: "/readyz", IGNITION_PORT: "/healthz"}
CROSS_ZONE = {"Key": "load_balancing.cross_zone.enabled", "Value": "true"}
# If the client's address were kept, a master that the balancer sends back to itself would drop its own packets.
HAIRPIN = {"Key": "preserve_client_ip.enabled", "Value": "false"}


def balancer_title(context: BuildContext, kind: str) -> str:
    return f"load balancer {context.name(kind)}"


def resources(context: BuildContext, zones: Sequence[str]) -> list[InfraResource]:
    kinds = specs.balancers(context.config)
    made = [_balancer(context, kind, zones) for kind in kinds]
    for (kind, port), suffix in names.TARGET_GROUPS.items():
        if kind in kinds and port in context.cluster.distribution.internal_api_ports:
            targets = _target_group(context, context.name(suffix), port, internal=kind == names.INTERNAL)
            made += [targets, _listener(context, kind, port, targets.name)]
    return made


async def read_named(aws: Aws, kind: str, name: str) -> tuple[Json, dict[str, str]] | None:
    """Return the LoadBalancer or TargetGroup of this name, with its tags."""
    for found in (await aws.if_present("elbv2", f"Describe{kind}s", Names=[name])).get(f"{kind}s", ()):
        reply = await aws.if_present("elbv2", "DescribeTags", ResourceArns=[found[f"{kind}Arn"]])
        for description in reply.get("TagDescriptions", ()):
            return found, tags_of(description)
    return None


async def _read_own(context: BuildContext, title: str, kind: str, name: str) -> Json | None:
    if not (found := await read_named(context.aws, kind, name)):
        return None
    if not context.is_ours(found[1]):
        raise InvalidConfiguration(f"{name} exists, and is not tagged as this cluster's")
    context.found[title] = found[0]
    return found[0]


async def _attribute(aws: Aws, kind: str, found: Json, wanted: Json) -> Presence | Step:
    """Return READY if the balancer or target group has the attribute, or else the step that sets it."""
    subject = {f"{kind}Arn": found[f"{kind}Arn"]}
    if wanted in (await aws.call("elbv2", f"Describe{kind}Attributes", **subject))["Attributes"]:
        return Presence.READY
    return partial(aws.call, "elbv2", f"Modify{kind}Attributes", **subject, Attributes=[wanted])


def _balancer(context: BuildContext, kind: str, zones: Sequence[str]) -> InfraResource:
    name, title, public = context.name(kind), balancer_title(context, kind), kind == names.EXTERNAL
    given = [subnet.id for subnet in context.offers.subnets_for(Role.EXTERNAL if public else Role.INTERNAL)]
    subnets = [] if given else [network.subnet_title(context, zone, public=public) for zone in zones]
    group = firewall.group_title(context, names.API)

    async def look() -> Presence | Step:
        if not (balancer := await _read_own(context, title, "LoadBalancer", name)):
            return Presence.ABSENT
        state = balancer["State"]
        if state["Code"] == "failed":
            raise InvalidConfiguration(f"it failed ({state.get('Reason', 'for no given reason')}): delete it")
        if state["Code"] == "provisioning":
            return Presence.BUSY  # its name has no address yet, and resolvers would remember that
        return await _attribute(context.aws, "LoadBalancer", balancer, CROSS_ZONE)

    async def create() -> None:
        await context.aws.call(
            "elbv2",
            "CreateLoadBalancer",
            Name=name,
            Type="network",
            Scheme="internet-facing" if public else "internal",
            Subnets=given or [context.found[subnet]["SubnetId"] for subnet in subnets],
            SecurityGroups=[context.found[group]["GroupId"]],
            Tags=listed(context.tags(name)),
        )

    needs = [group, *subnets]
    if public and subnets:
        needs.append(network.gateway_title(context))
    return infra_resource(title, look, create, needs)


def _target_group(context: BuildContext, name: str, port: int, *, internal: bool) -> InfraResource:
    title = f"target group {name}"

    async def look() -> Presence | Step:
        if not (group := await _read_own(context, title, "TargetGroup", name)):
            return Presence.ABSENT
        return await _attribute(context.aws, "TargetGroup", group, HAIRPIN) if internal else Presence.READY

    async def create() -> None:
        await context.aws.call(
            "elbv2",
            "CreateTargetGroup",
            Name=name,
            VpcId=context.vpc_id,
            TargetType="instance",  # instances leave the group by themselves when they are terminated
            Protocol="TCP",
            Port=port,
            HealthCheckProtocol="HTTPS",
            HealthCheckPath=HEALTH_PATHS[port],
            HealthCheckIntervalSeconds=10,
            HealthCheckTimeoutSeconds=9,
            HealthyThresholdCount=2,
            UnhealthyThresholdCount=2,
            Tags=listed(context.tags(name)),
        )

    return infra_resource(title, look, create, context.vpc_needs)


def _listener(context: BuildContext, kind: str, port: int, targets: str) -> InfraResource:
    balancer, name = balancer_title(context, kind), f"{context.name(kind)}:{port}"

    async def look() -> Presence:
        arn = context.found[balancer]["LoadBalancerArn"]
        listeners = (await context.aws.call("elbv2", "DescribeListeners", LoadBalancerArn=arn))["Listeners"]
        return Presence.READY if any(listener["Port"] == port for listener in listeners) else Presence.ABSENT

    async def create() -> None:
        await context.aws.call(
            "elbv2",
            "CreateListener",
            LoadBalancerArn=context.found[balancer]["LoadBalancerArn"],
            Protocol="TCP",
            Port=port,
            DefaultActions=[{"Type": "forward", "TargetGroupArn": context.found[targets]["TargetGroupArn"]}],
        )

    return infra_resource(f"listener {name}", look, create, [balancer, targets])
