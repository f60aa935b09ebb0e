"""A VPC with a private and a public subnet in each zone, or the tags on the user's own subnets."""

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
from nodesmith.providers.aws.install.context import BuildContext, Step, part, token
from nodesmith.providers.aws.install.specs import needs_subnet_tag

ANYWHERE = "0.0.0.0/0"
SMALLEST_SUBNET = 28


def split(network: IPv4Network, zones: int) -> tuple[list[IPv4Network], list[IPv4Network]]:
    """The private and the public blocks. One more stays free, for edge zones. Raises ValueError if they do not fit."""
    outer, inner = (zones + 1).bit_length(), (zones - 1).bit_length()
    if network.prefixlen + outer + inner > SMALLEST_SUBNET:
        raise ValueError(
            f"{network} is too small for {zones} zones: it must be /{SMALLEST_SUBNET - outer - inner} or larger"
        )
    blocks = list(network.subnets(outer))
    return blocks[:zones], list(blocks[zones].subnets(inner))[:zones]


def subnet_part(works: BuildContext, zone: str, *, public: bool) -> str:
    return f"subnet {names.subnet(works.cluster.infra_id, zone, public=public)}"


def gateway_part(works: BuildContext) -> str:
    return f"internet gateway {works.name('igw')}"


def parts(works: BuildContext, zones: Sequence[str]) -> list[InfraResource]:
    if works.config.settings.vpc.subnets:
        return _shared_subnets(works)
    network = IPv4Network(works.config.machine_networks[0])
    gateway = _gateway(works)
    made, public_subnets = [_vpc(works, network), gateway], []
    for zone, private_block, public_block in zip(zones, *split(network, len(zones)), strict=True):
        private, public = _subnet(works, zone, private_block, False), _subnet(works, zone, public_block, True)
        address = _address(works, zone)
        nat = _nat(works, zone, public.name, address.name)
        routes = _routes(works, f"private-{zone}", [private.name], nat.name, "NatGatewayId")
        made += [private, public, address, nat, routes]
        public_subnets.append(public.name)
    return [*made, _routes(works, "public", public_subnets, gateway.name, "InternetGatewayId")]


def _vpc(works: BuildContext, network: IPv4Network) -> InfraResource:
    name, aws = works.name("vpc"), works.aws

    async def look() -> Presence | Step:
        if not (vpc := await works.one(works.vpc, "Vpcs", name, "VpcId")):
            return Presence.ABSENT
        if vpc["State"] != "available":
            return Presence.BUSY
        # Without host names, a private zone is not resolved.
        reply = await aws.ec2("DescribeVpcAttribute", VpcId=vpc["VpcId"], Attribute="enableDnsHostnames")
        if reply["EnableDnsHostnames"]["Value"]:
            return Presence.READY
        return partial(aws.ec2, "ModifyVpcAttribute", VpcId=vpc["VpcId"], EnableDnsHostnames={"Value": True})

    return part(works.vpc, look, partial(aws.ec2, "CreateVpc", CidrBlock=str(network), **works.tagged("vpc", name)))


def _gateway(works: BuildContext) -> InfraResource:
    name, title, aws = works.name("igw"), gateway_part(works), works.aws

    async def look() -> Presence | Step:
        if not (gateway := await works.one(title, "InternetGateways", name, "InternetGatewayId")):
            return Presence.ABSENT
        if gateway.get("Attachments"):
            return Presence.READY
        return partial(
            aws.ec2, "AttachInternetGateway", InternetGatewayId=gateway["InternetGatewayId"], VpcId=works.vpc_id
        )

    create = partial(aws.ec2, "CreateInternetGateway", **works.tagged("internet-gateway", name))
    return part(title, look, create, [works.vpc])


def _subnet(works: BuildContext, zone: str, block: IPv4Network, public: bool) -> InfraResource:
    name, title = names.subnet(works.cluster.infra_id, zone, public=public), subnet_part(works, zone, public=public)

    async def look() -> Presence:
        if not (subnet := await works.one(title, "Subnets", name, "SubnetId")):
            return Presence.ABSENT
        return Presence.READY if subnet["State"] == "available" else Presence.BUSY

    async def create() -> None:
        # Kubernetes puts its Services' balancers where this tag says.
        tags = works.tagged("subnet", name, {f"kubernetes.io/role/{'elb' if public else 'internal-elb'}": "1"})
        await works.aws.ec2("CreateSubnet", VpcId=works.vpc_id, CidrBlock=str(block), AvailabilityZone=zone, **tags)

    return part(title, look, create, [works.vpc])


def _address(works: BuildContext, zone: str) -> InfraResource:
    name = works.name(f"eip-{zone}")
    title = f"elastic IP {name}"

    async def look() -> Presence:
        return Presence.READY if await works.one(title, "Addresses", name, "AllocationId") else Presence.ABSENT

    create = partial(works.aws.ec2, "AllocateAddress", Domain="vpc", **works.tagged("elastic-ip", name))
    return part(title, look, create, [works.vpc])  # if there is no room for a VPC, nothing is billed


def _nat(works: BuildContext, zone: str, subnet: str, address: str) -> InfraResource:
    name = works.name(f"nat-{zone}")
    title = f"NAT gateway {name}"
    ours: list[str] = []  # what this run has made
    dead: list[str] = []  # they stay listed for an hour, and their tokens are spent

    async def look() -> Presence:
        gateways = await works.named("NatGateways", name)
        dead[:] = sorted(each["NatGatewayId"] for each in gateways if each["State"] in ("failed", "deleted"))
        if live := next((each for each in gateways if each["NatGatewayId"] not in dead), None):
            works.found[title] = live
            return Presence.READY if live["State"] == "available" else Presence.BUSY
        if failed := next((each for each in gateways if each["NatGatewayId"] in ours), None):
            raise NoCapacity(f"it failed: {failed.get('FailureMessage', failed['State'])}")
        return Presence.ABSENT

    async def create() -> None:
        subnet_id = works.found[subnet]["SubnetId"]
        reply = await works.aws.ec2(
            "CreateNatGateway",
            SubnetId=subnet_id,
            AllocationId=works.found[address]["AllocationId"],
            ClientToken=token(subnet_id, *dead),
            **works.tagged("natgateway", name),
        )
        ours.append(reply["NatGateway"]["NatGatewayId"])

    # In a VPC that has no internet gateway yet, EC2 accepts the call and the NAT gateway fails later.
    return part(title, look, create, [subnet, address, gateway_part(works)])


def _routes(works: BuildContext, suffix: str, subnets: Sequence[str], gateway: str, gateway_key: str) -> InfraResource:
    name, aws = works.name(f"rt-{suffix}"), works.aws
    title = f"route table {name}"

    async def look() -> Presence | Step:
        if not (table := await works.one(title, "RouteTables", name, "RouteTableId")):
            return Presence.ABSENT
        steps: list[tuple[str, Json]] = []
        if all(route.get("DestinationCidrBlock") != ANYWHERE for route in table["Routes"]):
            target = {gateway_key.removeprefix("Internet"): works.found[gateway][gateway_key]}
            steps.append(("CreateRoute", {"DestinationCidrBlock": ANYWHERE, **target}))
        linked = {link.get("SubnetId") for link in table["Associations"]}
        ids = (works.found[subnet]["SubnetId"] for subnet in subnets)
        steps += [("AssociateRouteTable", {"SubnetId": each}) for each in ids if each not in linked]

        async def finish() -> None:
            for action, parameters in steps:
                await aws.ec2(action, RouteTableId=table["RouteTableId"], **parameters)

        return finish if steps else Presence.READY

    async def create() -> None:
        once = token(works.vpc_id, name)
        await aws.ec2("CreateRouteTable", VpcId=works.vpc_id, ClientToken=once, **works.tagged("route-table", name))

    return part(title, look, create, [*subnets, gateway])


def _shared_subnets(works: BuildContext) -> list[InfraResource]:
    """Kubernetes looks for the first tag. With roles, it belongs only where Services' balancers may go."""
    infra_id, vpc = works.cluster.infra_id, works.config.settings.vpc
    ids = vpc.with_role(Role.INGRESS) if vpc.has_roles else [subnet.id for subnet in vpc.subnets]
    wanted = {ownership.cluster_key(infra_id): ids}
    if needs_subnet_tag(works.config):
        wanted[names.node_subnet_key(infra_id)] = [subnet.id for subnet in works.survey.subnets_for(Role.NODE)]
    return [_subnet_tag(works, key, ids) for key, ids in wanted.items() if ids]


def _subnet_tag(works: BuildContext, key: str, ids: Sequence[str]) -> InfraResource:
    async def look() -> Presence | Step:
        subnets = await works.aws.describe("Subnets", exactly("subnet-id", *ids))
        if len(subnets) < len(ids):
            raise InvalidConfiguration("one of platform.aws.vpc.subnets has gone")
        if untagged := [subnet["SubnetId"] for subnet in subnets if key not in tags_of(subnet)]:
            return partial(works.aws.ec2, "CreateTags", Resources=untagged, Tags=listed({key: ownership.SHARED}))
        return Presence.READY

    return part(f"tag {key} on the given subnets", look)
