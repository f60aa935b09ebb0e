"""Checks that a spec's type, image, subnet and groups exist and fit together."""

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, InvalidConfiguration
from nodesmith.providers.aws.formats import exactly
from nodesmith.providers.aws.scope import Scope
from nodesmith.providers.aws.spec import AwsSpec
from nodesmith.specs.inspection import expect_architecture, faults_of
from nodesmith.specs.model import invalid

ARCHITECTURES = {"x86_64": "amd64", "x86_64_mac": "amd64", "arm64": "arm64", "arm64_mac": "arm64"}


async def inspect(scope: Scope, spec: AwsSpec) -> list[CloudError]:
    return await faults_of(_image(scope, spec), _zone(scope, spec), _offering(scope, spec), _groups(scope, spec))


async def _image(scope: Scope, spec: AwsSpec) -> None:
    image_id = (await scope.lookups.image(spec.ami)).id
    size = await scope.lookups.instance_type(spec.instance_type)
    for image in await scope.account.collect("DescribeImages", "Images", ImageIds=[image_id]):
        expect_architecture("ami", ARCHITECTURES.get(image.get("Architecture")), size.type, size.architecture)


async def _zone(scope: Scope, spec: AwsSpec) -> None:
    zone = spec.placement.availability_zone
    subnet = await scope.lookups.subnet(spec.subnet, zone)
    if zone and zone != subnet.zone:
        raise invalid(
            "placement.availabilityZone", f"{subnet.id} is in {subnet.zone}, not {zone}", "change one of them"
        )


async def _offering(scope: Scope, spec: AwsSpec) -> None:
    zone = (await scope.lookups.subnet(spec.subnet, spec.placement.availability_zone)).zone
    name = (await scope.lookups.instance_type(spec.instance_type)).type
    query: Json = {"LocationType": "availability-zone", "Filters": [exactly("instance-type", name)]}
    offerings = await scope.account.collect("DescribeInstanceTypeOfferings", "InstanceTypeOfferings", **query)
    zones = sorted(offering["Location"] for offering in offerings)
    if zone not in zones:
        advice = f"use a subnet in {', '.join(zones)}" if zones else "use another type"
        raise invalid("instanceType", f"{name} is not offered in {zone}", advice)


async def _groups(scope: Scope, spec: AwsSpec) -> None:
    ids = await scope.lookups.group_ids(spec.security_groups)
    try:
        groups = await scope.account.collect("DescribeSecurityGroups", "SecurityGroups", GroupIds=ids)
    except InvalidConfiguration as error:
        raise invalid("securityGroups", str(error)) from None
    subnet_id = (await scope.lookups.subnet(spec.subnet, spec.placement.availability_zone)).id
    for subnet in await scope.account.collect("DescribeSubnets", "Subnets", SubnetIds=[subnet_id]):
        if strays := [group["GroupId"] for group in groups if group.get("VpcId") != subnet["VpcId"]]:
            problem = f"{subnet_id} is in {subnet['VpcId']}, unlike {', '.join(strays)}"
            raise invalid("securityGroups", problem, "name groups of that VPC")
