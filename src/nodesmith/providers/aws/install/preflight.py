"""Checks the config against the account, to find every mistake that can be known before anything is made."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from ipaddress import IPv4Network

from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.install.builder import Placement
from nodesmith.install.config.model import MASTER, Pool
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import exactly
from nodesmith.providers.aws.inspection import ARCHITECTURES
from nodesmith.providers.aws.install import network, route53, specs
from nodesmith.providers.aws.install.config import AwsPool, Role
from nodesmith.providers.aws.install.context import BuildContext
from nodesmith.providers.aws.lookups import Lookups
from nodesmith.providers.aws.ownership import CLUSTER_PREFIX
from nodesmith.providers.aws.spec import Authentication
from nodesmith.specs.fields import Field


async def check(context: BuildContext, lookups: Lookups, placements: Mapping[str, Sequence[Placement]]) -> None:
    await context.offers.load()
    zones = sorted({placement.zone for pool in placements.values() for placement in pool})
    if context.config.settings.vpc.subnets:
        await _given_subnets(context, {placement.zone for placement in placements[MASTER]})
    else:
        try:
            network.split(IPv4Network(context.config.machine_networks[0]), len(zones))
        except ValueError as error:
            context.config.root.at(["networking", "machineNetwork", 0, "cidr"]).refuse(str(error))
    for pool in context.config.pools:
        _zones(context, pool, placements[pool.role])
        await _type(context, lookups, pool, placements[pool.role])
        await _image(context, pool)
        await _given_identities_and_groups(context, pool)
    _metadata_service(context)
    await _private_zone(context)
    if context.config.external:
        await _public_zone(context)


def _metadata_service(context: BuildContext) -> None:
    masters = context.config.masters
    is_optional = masters.settings.metadata_service.authentication is Authentication.OPTIONAL
    if context.cluster.distribution.needs_cloud_access and is_optional:
        context.config.origin(masters, "metadataService", "authentication").warn(
            "lets any pod on a master take the master's role, which launches and terminates instances",
            "set it to Required for controlPlane",
        )


def _zones(context: BuildContext, pool: Pool[AwsPool], placements: Sequence[Placement]) -> None:
    field = context.config.origin(pool, "zones")
    with_subnet = {subnet.zone for subnet in context.offers.subnets_for(Role.NODE)}
    for zone in (placement.zone for placement in placements):
        if zone not in context.offers.zones:
            field.refuse(f"{zone} is not available", f"choose from {', '.join(context.offers.zones)}")
        elif context.offers.subnets and zone not in with_subnet:
            field.refuse(f"platform.aws.vpc.subnets has no private subnet for nodes in {zone}")


async def _type(context: BuildContext, lookups: Lookups, pool: Pool[AwsPool], placements: Sequence[Placement]) -> None:
    field, name = context.config.origin(pool, "type"), placements[0].provider_spec["instanceType"]
    try:
        size = await lookups.instance_type(name)
    except InvalidConfiguration as error:
        field.refuse(error.explanation)
        return
    cpus, memory = context.cluster.distribution.minimum_sizes[pool.role]
    if size.cpus < cpus or size.memory_mib < memory:
        field.refuse(f"{name} has {size.cpus} vCPUs and {size.memory_mib} MiB; a {pool.role} needs {cpus} and {memory}")
    if size.architecture != pool.architecture:
        field.refuse(f"{name} is {size.architecture}, but the pool's architecture is {pool.architecture}")
    zones = {placement.zone for placement in placements}.intersection(context.offers.zones)
    if lacking := zones - context.offers.offering(name):
        field.refuse(f"{name} is not offered in {', '.join(sorted(lacking))}", "choose another type, or other zones")


async def _image(context: BuildContext, pool: Pool[AwsPool]) -> None:
    settings, source = context.config.settings, context.config.source
    field = context.config.origin(pool, "amiID")
    if settings.ami_id and not pool.settings.ami_id:
        field = source["amiID"]
    if not (ami := specs.image(context.cluster, pool)):
        advice = "name the boot image"
        if context.cluster.distribution.boots_coreos:
            advice += f", or give a CoreOS stream that has one for {settings.region}"
        field.refuse("is required", advice)
        return
    images = await context.aws.describe("Images", exactly("image-id", ami), IncludeDeprecated=True)
    if not images:
        field.refuse(f"{ami} is not an image that the account can use in {settings.region}")
    elif (found := ARCHITECTURES.get(images[0].get("Architecture"), pool.architecture)) != pool.architecture:
        field.refuse(f"{ami} is for {found}, but the pool's architecture is {pool.architecture}")


async def _given_identities_and_groups(context: BuildContext, pool: Pool[AwsPool]) -> None:
    aws, settings, origin = context.aws, pool.settings, partial(context.config.origin, pool)
    if settings.iam_role and not await aws.iam_get("Role", settings.iam_role):
        origin("iamRole").refuse(f"there is no role {settings.iam_role}")
    if settings.iam_profile and not (await aws.iam_get("InstanceProfile", settings.iam_profile)).get("Roles"):
        origin("iamProfile").refuse(f"there is no instance profile {settings.iam_profile} that has a role")
    if (wanted := settings.additional_security_group_ids) and context.offers.subnets:
        groups = await aws.describe("SecurityGroups", exactly("group-id", *wanted), exactly("vpc-id", context.vpc_id))
        if missing := set(wanted) - {group["GroupId"] for group in groups}:
            origin("additionalSecurityGroupIDs").refuse(f"{context.vpc_id} has no group {', '.join(sorted(missing))}")


async def _given_subnets(context: BuildContext, master_zones: set[str]) -> None:
    config, offers, field = context.config, context.offers, context.config.source["vpc"]["subnets"]
    found = {subnet.id: subnet for subnet in offers.subnets}
    for index, given in enumerate(config.settings.vpc.subnets):
        entry = field.at([index, "id"])
        if not (subnet := found.get(given.id)):
            entry.refuse(f"there is no subnet {given.id} in {context.aws.region}")
        elif subnet.vpc_id != context.vpc_id:
            entry.refuse(f"{subnet.id} is in {subnet.vpc_id}, but the first subnet is in {context.vpc_id}")
        elif not any(subnet.cidr.network_address in cidr for cidr in config.machine_networks):
            entry.refuse(f"{subnet.id} ({subnet.cidr}) is outside networking.machineNetwork")
        elif owners := [
            key for key, value in subnet.tags.items() if key.startswith(CLUSTER_PREFIX) and value == ownership.OWNED
        ]:
            entry.refuse(f"{subnet.id} is tagged {owners[0]}=owned, and would be destroyed with that cluster")
    if len(found) < len(config.settings.vpc.subnets):
        return
    _subnet_roles(context, master_zones, field)
    for attribute in ("EnableDnsSupport", "EnableDnsHostnames"):
        name = "e" + attribute[1:]
        if not (await context.aws.ec2("DescribeVpcAttribute", VpcId=context.vpc_id, Attribute=name))[attribute][
            "Value"
        ]:
            field.refuse(f"{context.vpc_id} would not resolve the private zone", f"turn on its {name}")


def _subnet_roles(context: BuildContext, master_zones: set[str], field: Field) -> None:
    external = [Role.EXTERNAL] if context.config.external else []
    for role in (Role.NODE, Role.INTERNAL, *external):
        subnets = context.offers.subnets_for(role)
        kind = "public" if role is Role.EXTERNAL else "private"
        if context.config.settings.vpc.has_roles:
            kind = role
        zones = Counter(subnet.zone for subnet in subnets)
        if doubled := sorted(zone for zone, count in zones.items() if count > 1):
            field.refuse(f"has several {kind} subnets in {', '.join(doubled)}", "keep one for each zone")
        # A balancer sends nothing to a zone in which it has no subnet.
        if role is not Role.NODE and (lacking := sorted(master_zones - zones.keys())):
            field.refuse(f"has no {kind} subnet in {', '.join(lacking)}, which the masters' load balancer needs")
        if role is Role.EXTERNAL and (private := [subnet.id for subnet in subnets if not subnet.public]):
            field.refuse(f"{private[0]} has the role {role}, but no route to an internet gateway")


async def _private_zone(context: BuildContext) -> None:
    config, field = context.config, context.config.source["hostedZone"]
    if not context.offers.subnets:
        return
    if not config.settings.hosted_zone:
        for zone in await route53.zones_named(context.aws, config.domain):
            if zone.private and not zone.was_made_for(context.cluster.infra_id):
                found = await route53.zone_by_id(context.aws, zone.id)
                if found and context.vpc_id in found[1]:
                    advice = "choose another name, or give that zone as platform.aws.hostedZone"
                    _name(context).refuse(
                        f"{context.vpc_id} already has the zone {zone.id} for {config.domain}", advice
                    )
        return
    if not (found := await route53.zone_by_id(context.aws, config.settings.hosted_zone)):
        field.refuse(f"there is no hosted zone {config.settings.hosted_zone}")
    elif context.vpc_id not in found[1]:
        field.refuse(f"is not a private zone that is associated with {context.vpc_id}")
    elif not route53.is_within(config.domain, found[0].name):
        field.refuse(f"is the zone of {found[0].name}, which cannot hold {config.domain}")
    else:
        await _api_names_are_free(context, found[0])


async def _public_zone(context: BuildContext) -> None:
    domain, field = context.config.base_domain, context.config.root["baseDomain"]
    zones = await route53.public_zones(context.aws, domain)
    if not zones:
        field.refuse(f"Route 53 has no public zone {domain}", "create it, or set publish: Internal")
    else:
        await _api_names_are_free(context, zones[0])
    if len(zones) > 1:
        field.warn(f"Route 53 has {len(zones)} public zones of this name, and {zones[0].id} will be used")


async def _api_names_are_free(context: BuildContext, zone: route53.Zone) -> None:
    domain = context.config.domain
    for record in await zone.records(domain):
        name = route53.plain(record["Name"])
        taken = name in (f"api.{domain}", f"api-int.{domain}") and record["Type"] in ("A", "CNAME")
        if taken and not route53.reaches_api_of(record, context.cluster.infra_id):
            advice = "destroy the cluster that has it, or choose another name"
            _name(context).refuse(f"the zone {zone.id} already has a record {name}", advice)


def _name(context: BuildContext) -> Field:
    return context.config.root["metadata"]["name"]
