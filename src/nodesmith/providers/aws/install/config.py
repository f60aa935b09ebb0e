"""Models and validates `platform.aws` of an install config."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator
from pydantic import Field as Key

from nodesmith.api.core import Json
from nodesmith.install.config.model import Config, Pool, PoolSettings, Schema
from nodesmith.install.config.section import Section, convert
from nodesmith.install.sweeper import DestroyFlag
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.location import REGION_OF_ZONE
from nodesmith.providers.aws.spec import Authentication, ConfidentialCompute
from nodesmith.specs.fields import Field
from nodesmith.specs.model import Choice

MOST_TAGS, MOST_GROUPS = 25, 10
TAG_TEXT = r"[\w .:/=+@-]"
RESERVED_TAG = re.compile(
    r"name$|aws:|sigs\.k8s\.io/cluster-api-provider-aws/|([^/]*\.)?(kubernetes\.io|openshift\.io|nodesmith\.dev)/",
    re.IGNORECASE,
)
VPC_PREFIXES = range(16, 29)


def _as_tag_value(value: object) -> object:
    """Undo YAML's reading of `true` as a boolean, and of an empty value as null."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else value


TagValue = Annotated[str, BeforeValidator(_as_tag_value)]


class Role(Choice):
    NODE = "ClusterNode"
    EDGE = "EdgeNode"
    BOOTSTRAP = "BootstrapNode"
    INGRESS = "IngressControllerLB"
    EXTERNAL = "ControlPlaneExternalLB"
    INTERNAL = "ControlPlaneInternalLB"


class VolumeType(Choice):
    """The types of volume that an instance can boot from."""

    GP2 = "gp2"
    GP3 = "gp3"
    IO1 = "io1"
    IO2 = "io2"
    STANDARD = "standard"


class RootVolume(Section):
    size: int = 0
    type: VolumeType = VolumeType.GP3
    iops: int = 0
    throughput: int = 0
    kms_key_arn: str = Key("", alias="kmsKeyARN")


class MetadataService(Section):
    authentication: Authentication | None = None


class CpuOptions(Section):
    confidential_compute: ConfidentialCompute | None = None


class AwsPool(PoolSettings):
    unsupported = "hostPlacement"

    type: str = ""
    ami_id: str = Key("", alias="amiID")
    root_volume: RootVolume = RootVolume()
    metadata_service: MetadataService = MetadataService()
    cpu_options: CpuOptions = CpuOptions()
    iam_role: str = ""
    iam_profile: str = ""
    additional_security_group_ids: tuple[str, ...] = Key((), alias="additionalSecurityGroupIDs")


class SubnetRole(Section):
    type: Role


class Subnet(Section):
    id: str
    roles: tuple[SubnetRole, ...] = ()


class Vpc(Section):
    subnets: tuple[Subnet, ...] = ()

    @property
    def has_roles(self) -> bool:
        return any(subnet.roles for subnet in self.subnets)

    def with_role(self, role: Role) -> list[str]:
        return [subnet.id for subnet in self.subnets if any(given.type is role for given in subnet.roles)]


class Endpoint(Section):
    name: str
    url: Annotated[str, BeforeValidator(lambda url: url if "://" in str(url) else f"https://{url}")]


class AwsSettings(Section):
    passed_over = "lbType propagateUserTags experimentalPropagateUserTags"
    retired = "subnets preserveBootstrapIgnition"
    unsupported = "publicIpv4Pool"

    region: str
    ami_id: str = Key("", alias="amiID")
    vpc: Vpc = Vpc()
    hosted_zone: str = ""
    hosted_zone_role: str = ""
    user_tags: dict[str, TagValue] = {}
    service_endpoints: tuple[Endpoint, ...] = ()
    best_effort_delete_ignition: bool = False
    user_provisioned_dns: str = Key("Disabled", alias="userProvisionedDNS")
    ip_family: str = "IPv4"
    default_machine_platform: AwsPool = AwsPool()

    @classmethod
    def modernise(cls, section: Field) -> None:
        def as_vpc(ids: object) -> object:
            subnets = [{"id": subnet_id} for subnet_id in ids] if type(ids) is list else ids
            return {"subnets": subnets}

        convert(section, "subnets", "vpc", as_vpc)
        convert(section, "preserveBootstrapIgnition", "bestEffortDeleteIgnition")

    @property
    def endpoints(self) -> list[Json]:
        return [endpoint.model_dump() for endpoint in self.service_endpoints]


AwsConfig = Config[AwsSettings, AwsPool]


def review(config: AwsConfig) -> None:
    settings, source = config.settings, config.source
    if not REGION_OF_ZONE.fullmatch(settings.region):
        source["region"].refuse(f"{settings.region!r} is not the name of a region, such as us-east-1")
    elif re.match("[a-z]+-iso", settings.region):
        # Their load balancers may take no security group, and EC2 has another principal there.
        source["region"].refuse("the ISO regions are not supported by nodesmith", "use openshift-install")
    if re.match(r"internal($|[-.])", config.name):
        config.root["metadata"]["name"].refuse("cannot begin with `internal`, which AWS bans in load balancers' names")
    if settings.user_provisioned_dns.lower() != "disabled":
        source["userProvisionedDNS"].refuse("is not supported by nodesmith", "remove it, or use openshift-install")
    if settings.ip_family.lower() != "ipv4":
        source["ipFamily"].refuse("only IPv4 is supported by nodesmith", "remove it, or use openshift-install")
    if settings.best_effort_delete_ignition:
        source["bestEffortDeleteIgnition"].warn("has no effect: a bucket that cannot be deleted is always reported")
    if settings.hosted_zone and not settings.vpc.subnets:
        source["hostedZone"].refuse("needs existing subnets", "give vpc.subnets, or remove it")
    if settings.hosted_zone_role and not settings.hosted_zone:
        source["hostedZoneRole"].refuse("needs a hostedZone")
    _review_tags(settings, source["userTags"])
    _review_endpoints(settings, source["serviceEndpoints"])
    _review_subnets(config, source["vpc"]["subnets"])
    _review_network(config, config.root["networking"]["machineNetwork"])
    for pool in config.pools:
        _review_pool(config, pool)


def _review_tags(settings: AwsSettings, field: Field) -> None:
    if len(settings.user_tags) > MOST_TAGS:
        field.refuse(f"has {len(settings.user_tags)} tags, and at most {MOST_TAGS} are allowed")
    for key, value in settings.user_tags.items():
        if RESERVED_TAG.match(key):
            field[key].refuse("is a tag that AWS or the cluster sets", "use another key")
        elif not (re.fullmatch(TAG_TEXT + "{1,128}", key) and re.fullmatch(TAG_TEXT + "{0,256}", value)):
            field[key].refuse("may hold only letters, digits, spaces and _.:/=+-@: 128 in a key, and 256 in a value")


def _review_endpoints(settings: AwsSettings, field: Field) -> None:
    counts = Counter(endpoint.name.lower() for endpoint in settings.service_endpoints)
    for index, endpoint in enumerate(settings.service_endpoints):
        if counts[endpoint.name.lower()] > 1:
            field.at([index, "name"]).refuse(f"{endpoint.name} is given more than once")
        if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", endpoint.url):
            field.at([index, "url"]).refuse("must be a host with no path, such as https://ec2.example.com")
        elif endpoint.url.startswith("http:"):
            field.at([index, "url"]).warn("is not encrypted", "use https")


def _review_subnets(config: AwsConfig, field: Field) -> None:
    vpc = config.settings.vpc
    counts = Counter(subnet.id for subnet in vpc.subnets)
    for index, subnet in enumerate(vpc.subnets):
        if not re.fullmatch("subnet-[0-9A-Za-z]+", subnet.id):
            field.at([index, "id"]).refuse(f"{subnet.id!r} is not the id of a subnet, such as subnet-0123456789abcdef0")
        elif counts[subnet.id] > 1:
            field.at([index, "id"]).refuse(f"{subnet.id} is given more than once")
        if vpc.has_roles and not subnet.roles:
            field.at([index, "roles"]).refuse("is required, since other subnets have roles")
    needed = [Role.NODE, Role.INTERNAL, *([Role.EXTERNAL] if config.external else [])]
    if vpc.has_roles and (missing := [role for role in needed if not vpc.with_role(role)]):
        field.refuse(f"no subnet has the role {' or '.join(missing)}")


def _review_network(config: AwsConfig, field: Field) -> None:
    for index, network in enumerate(config.machine_networks):
        if network.version != 4:
            field.at([index, "cidr"]).refuse("only IPv4 is supported by nodesmith on AWS")
        elif index == 0 and not config.settings.vpc.subnets and network.prefixlen not in VPC_PREFIXES:
            field.at([index, "cidr"]).refuse("a VPC must be between /16 and /28")


def _review_pool(config: AwsConfig, pool: Pool[AwsPool]) -> None:
    settings, platform, origin = pool.settings, config.settings, partial(config.origin, pool)
    for index, zone in enumerate(settings.zones):
        if not re.fullmatch(re.escape(platform.region) + "[a-z]", zone):
            origin("zones").at([index]).refuse(f"{zone!r} is not an availability zone of {platform.region}")
    if settings.iam_role and settings.iam_profile:
        origin("iamRole").refuse("cannot be combined with iamProfile", "remove one or the other")
    for key, name in (("iamRole", settings.iam_role), ("iamProfile", settings.iam_profile)):
        if not re.fullmatch(r"[\w+=,.@-]*", name, re.ASCII):
            origin(key).refuse("must be a name, and not an ARN or a path")
    if settings.additional_security_group_ids and not platform.vpc.subnets:
        origin("additionalSecurityGroupIDs").refuse("needs existing subnets, since a group belongs to one VPC")
    if len(settings.additional_security_group_ids) > MOST_GROUPS:
        origin("additionalSecurityGroupIDs").refuse(f"may name at most {MOST_GROUPS} groups")
    _review_volume(settings.root_volume, partial(origin, "rootVolume"))


def _review_volume(volume: RootVolume, origin: Callable[..., Field]) -> None:
    for key, value in (("size", volume.size), ("iops", volume.iops)):
        if value < 0:
            origin(key).refuse("must not be negative")
    if volume.type in (VolumeType.IO1, VolumeType.IO2):
        if not volume.iops:
            origin("iops", needed_by="type").refuse(f"is required for {volume.type} volumes")
    elif volume.iops and volume.type is not VolumeType.GP3:
        origin("iops").warn(f"has no effect on {volume.type} volumes", "remove it")
    if volume.throughput and (volume.type is not VolumeType.GP3 or not 125 <= volume.throughput <= 2000):
        origin("throughput").refuse("is only for gp3 volumes, and must be between 125 and 2000")


def metadata(config: AwsConfig, infra_id: str, cluster_id: str) -> Json:
    settings = config.settings
    kubernetes, cluster_api = ({key: ownership.OWNED} for key in ownership.installer_keys(infra_id))
    optional = {"serviceEndpoints": settings.endpoints, "hostedZoneRole": settings.hosted_zone_role}
    return {
        "region": settings.region,
        "identifier": [kubernetes, {names.CLUSTER_ID_KEY: cluster_id}, cluster_api],
        "clusterDomain": config.domain,
        **{key: value for key, value in optional.items() if value},
    }


SCHEMA = Schema(settings=AwsSettings, pool=AwsPool, review=review, metadata=metadata)
REGION_FLAG = DestroyFlag(name="--region", key="region")
