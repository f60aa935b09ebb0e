"""Creates a VPC with a private and a public subnet in each zone, or tags the user's own subnets."""

from collections.abc import Sequence
from functools import partial
from ipaddress import IPv4Network

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration, NoCapacity
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import exactly, listed, tags_of
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.config import Role
from nodesmith.providers.aws.install.context import BuildContext, Step, infra_resource, token
from nodesmith.providers.aws.install.specs import needs_subnet_tag

ANYWHERE = "0.0.0.0/0"
SMALLEST_SUBNET = 28


def split(network: IPv4Network, zones: int) -> tuple[list[IPv4Network], list[IPv4Network]]:
    """Divide the network into a private and a public block for each zone.

    One more block stays free, for edge zones. Raises ValueError if they do not fit.
    """
    outer, inner = (zones + 1).bit_length(), (zones - 1).bit_length()
    if network.prefixlen + outer + inner > SMALLEST_SUBNET:
        raise ValueError(
            f"{network} is too small for {zones} zones: it must be /{SMALLEST_SUBNET - outer - inner} or larger"
        )
    blocks = list(network.subnets(outer))
    return blocks[:zones], list(blocks[zones].subnets(inner))[:zones]


def subnet_title(context: BuildContext, zone: str, *, public: bool) -> str:
    return f"subnet {names.subnet(context.cluster.infra_id, zone, public=public)}"


def gateway_title(context: BuildContext) -> str:
    return f"internet gateway {context.name('igw')}"


def resources(context: BuildContext, zones: Sequence[str]) -> list[InfraResource]:
    if context.config.settings.vpc.subnets:
        return _shared_subnets(context)
    network = IPv4Network(context.config.machine_networks[0])
    gateway = _gateway(context)
    made, public_subnets = [_vpc(context, network), gateway], []
    for zone, private_block, public_block in zip(zones, *split(network, len(zones)), strict=True):
        private, public = _subnet(context, zone, private_block, False), _subnet(context, zone, public_block, True)
        address = _address(context, zone)
        nat = _nat(context, zone, public.name, address.name)
        routes = _routes(context, f"private-{zone}", [private.name], nat.name, "NatGatewayId")
        made += [private, public, address, nat, routes]
        public_subnets.append(public.name)
    return [*made, _routes(context, "public", public_subnets, gateway.name, "InternetGatewayId")]


def _vpc(context: BuildContext, network: IPv4Network) -> InfraResource:
    name, aws = context.name("vpc"), context.aws

    async def look() -> Presence | Step:
        if not (vpc := await context.one(context.vpc, "Vpcs", name, "VpcId")):
            return Presence.ABSENT
        if vpc["State"] != "available":
            return Presence.BUSY
        # Without host names, a private zone is not resolved.
        reply = await aws.ec2("DescribeVpcAttribute", VpcId=vpc["VpcId"], Attribute="enableDnsHostnames")
        if reply["EnableDnsHostnames"]["Value"]:
            return Presence.READY
        return partial(aws.ec2, "ModifyVpcAttribute", VpcId=vpc["VpcId"], EnableDnsHostnames={"Value": True})

    return infra_resource(
        context.vpc, look, partial(aws.ec2, "CreateVpc", CidrBlock=str(network), **context.tagged("vpc", name))
    )


def _gateway(context: BuildContext) -> InfraResource:
    name, title, aws = context.name("igw"), gateway_title(context), context.aws

    async def look() -> Presence | Step:
        if not (gateway := await context.one(title, "InternetGateways", name, "InternetGatewayId")):
            return Presence.ABSENT
        if gateway.get("Attachments"):
            return Presence.READY
        return partial(
            aws.ec2, "AttachInternetGateway", InternetGatewayId=gateway["InternetGatewayId"], VpcId=context.vpc_id
        )

    create = partial(aws.ec2, "CreateInternetGateway", **context.tagged("internet-gateway", name))
    return infra_resource(title, look, create, [context.vpc])


def _subnet(context: BuildContext, zone: str, block: IPv4Network, public: bool) -> InfraResource:
    name, title = (
        names.subnet(context.cluster.infra_id, zone, public=public),
        subnet_title(context, zone, public=public),
    )

    async def look() -> Presence:
        if not (subnet := await context.one(title, "Subnets", name, "SubnetId")):
            return Presence.ABSENT
        return Presence.READY if subnet["State"] == "available" else Presence.BUSY

    async def create() -> None:
        # Kubernetes puts its Services' balancers where this tag says.
        tags = context.tagged("subnet", name, {f"kubernetes.io/role/{'elb' if public else 'internal-elb'}": "1"})
        await context.aws.ec2("CreateSubnet", VpcId=context.vpc_id, CidrBlock=str(block), AvailabilityZone=zone, **tags)

    return infra_resource(title, look, create, [context.vpc])


def _address(context: BuildContext, zone: str) -> InfraResource:
    name = context.name(f"eip-{zone}")
    title = f"elastic IP {name}"

    async def look() -> Presence:
        return Presence.READY if await context.one(title, "Addresses", name, "AllocationId") else Presence.ABSENT

    create = partial(context.aws.ec2, "AllocateAddress", Domain="vpc", **context.tagged("elastic-ip", name))
    return infra_resource(title, look, create, [context.vpc])  # if there is no room for a VPC, nothing is billed


def _nat(context: BuildContext, zone: str, subnet: str, address: str) -> InfraResource:
    name = context.name(f"nat-{zone}")
    title = f"NAT gateway {name}"
    ours: list[str] = []  # what this run has made
    dead: list[str] = []  # failed and deleted gateways stay listed for an hour, and their tokens are spent

    async def look() -> Presence:
        gateways = await context.named("NatGateways", name)
        dead[:] = sorted(gateway["NatGatewayId"] for gateway in gateways if gateway["State"] in ("failed", "deleted"))
        if live := next((gateway for gateway in gateways if gateway["NatGatewayId"] not in dead), None):
            context.found[title] = live
            return Presence.READY if live["State"] == "available" else Presence.BUSY
        if failed := next((gateway for gateway in gateways if gateway["NatGatewayId"] in ours), None):
            raise NoCapacity(f"it failed: {failed.get('FailureMessage', failed['State'])}")
        return Presence.ABSENT

    async def create() -> None:
        subnet_id = context.found[subnet]["SubnetId"]
        reply = await context.aws.ec2(
            "CreateNatGateway",
            SubnetId=subnet_id,
            AllocationId=context.found[address]["AllocationId"],
            ClientToken=token(subnet_id, *dead),
            **context.tagged("natgateway", name),
        )
        ours.append(reply["NatGateway"]["NatGatewayId"])

    # In a VPC that has no internet gateway yet, EC2 accepts the call and the NAT gateway fails later.
    return infra_resource(title, look, create, [subnet, address, gateway_title(context)])


def _routes(
    context: BuildContext, suffix: str, subnets: Sequence[str], gateway: str, gateway_key: str
) -> InfraResource:
    name, aws = context.name(f"rt-{suffix}"), context.aws
    title = f"route table {name}"

    async def look() -> Presence | Step:
        if not (table := await context.one(title, "RouteTables", name, "RouteTableId")):
            return Presence.ABSENT
        steps: list[tuple[str, Json]] = []
        if all(route.get("DestinationCidrBlock") != ANYWHERE for route in table["Routes"]):
            target = {gateway_key.removeprefix("Internet"): context.found[gateway][gateway_key]}
            steps.append(("CreateRoute", {"DestinationCidrBlock": ANYWHERE, **target}))
        linked = {link.get("SubnetId") for link in table["Associations"]}
        ids = (context.found[subnet]["SubnetId"] for subnet in subnets)
        steps += [("AssociateRouteTable", {"SubnetId": subnet_id}) for subnet_id in ids if subnet_id not in linked]

        async def finish() -> None:
            for action, parameters in steps:
                await aws.ec2(action, RouteTableId=table["RouteTableId"], **parameters)

        return finish if steps else Presence.READY

    async def create() -> None:
        once = token(context.vpc_id, name)
        await aws.ec2("CreateRouteTable", VpcId=context.vpc_id, ClientToken=once, **context.tagged("route-table", name))

    return infra_resource(title, look, create, [*subnets, gateway])


def _shared_subnets(context: BuildContext) -> list[InfraResource]:
    """Return the tags to put on the user's subnets.

    Kubernetes looks for the cluster's tag. If subnets have roles, it belongs only where Services' balancers may go.
    """
    infra_id, vpc = context.cluster.infra_id, context.config.settings.vpc
    ids = vpc.with_role(Role.INGRESS) if vpc.has_roles else [subnet.id for subnet in vpc.subnets]
    wanted = {ownership.cluster_key(infra_id): ids}
    if needs_subnet_tag(context.config):
        wanted[names.node_subnet_key(infra_id)] = [subnet.id for subnet in context.offers.subnets_for(Role.NODE)]
    return [_subnet_tag(context, key, ids) for key, ids in wanted.items() if ids]


def _subnet_tag(context: BuildContext, key: str, ids: Sequence[str]) -> InfraResource:
    async def look() -> Presence | Step:
        subnets = await context.aws.describe("Subnets", exactly("subnet-id", *ids))
        if len(subnets) < len(ids):
            raise InvalidConfiguration("one of platform.aws.vpc.subnets has gone")
        if untagged := [subnet["SubnetId"] for subnet in subnets if key not in tags_of(subnet)]:
            return partial(context.aws.ec2, "CreateTags", Resources=untagged, Tags=listed({key: ownership.SHARED}))
        return Presence.READY

    return infra_resource(f"tag {key} on the given subnets", look)
