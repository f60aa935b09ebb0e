"""Finds the cluster's load balancers, buckets and file systems, with their access points and mount targets.

The tagging service finds those that the cluster made. It lags both ways, so all that it lists is read again, and
what the installer made is read by name.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, Forbidden, Transient
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import tags_of
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.balancers import read_named
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.leftovers import Order, or_unseen, unseen
from nodesmith.providers.aws.install.storage import bucket_tags

SERVICES = ["elasticloadbalancing", "s3", "elasticfilesystem"]
PROTECTION = "deletion_protection.enabled"


@dataclass
class Balancing:
    """Holds the cluster's load balancers and target groups as leftovers, with the balancers' addresses."""

    leftovers: list[Leftover] = field(default_factory=list)
    addresses: set[str] = field(default_factory=set)
    other_arns: list[str] = field(default_factory=list)  # tagged, and of other services

    @classmethod
    async def find(cls, aws: Aws, infra_id: str) -> Self:
        found, arns = cls(), []
        try:
            arns = await _tagged_arns(aws, infra_id)
        except Forbidden as refusal:
            kinds = "tagged balancers, buckets and file systems"
            found.leftovers.append(unseen(kinds, refusal, Order.BALANCERS, data=True))
        found.other_arns = [arn for arn in arns if arn.split(":")[2] != "elasticloadbalancing"]
        try:
            await found._add_all(aws, infra_id, arns)
        except Forbidden as refusal:
            found.leftovers.append(unseen("load balancers", refusal, Order.BALANCERS))
        return found

    async def _add_all(self, aws: Aws, infra_id: str, arns: list[str]) -> None:
        wanted = {("LoadBalancer", f"{infra_id}-{kind}") for kind in (names.INTERNAL, names.EXTERNAL)}
        wanted |= {("TargetGroup", f"{infra_id}-{suffix}") for suffix in names.TARGET_GROUPS.values()}
        for arn in arns:
            match arn.split(":", 5)[5].split("/"):
                case ["loadbalancer", name]:
                    await self._add_classic(aws, infra_id, name)
                case ["loadbalancer", _, name, _]:
                    wanted.add(("LoadBalancer", name))
                case ["targetgroup", name, _]:
                    wanted.add(("TargetGroup", name))
        groups: dict[str, Json] = {}
        for kind, name in sorted(wanted, reverse=True):  # target groups first
            if not (found := await read_named(aws, kind, name)):
                continue
            described, tags = found
            if not ownership.has_installer_mark(tags, infra_id):
                continue
            if kind == "LoadBalancer":
                await self._add(aws, name, described, groups)
                continue
            title = f"target group {name}"
            groups[title] = described
            remove = partial(aws.if_present, "elbv2", "DeleteTargetGroup", TargetGroupArn=described["TargetGroupArn"])
            self.leftovers.append(Leftover(name=title, remove=remove, order=Order.RULES, delete_last=True))

    async def _add(self, aws: Aws, name: str, described: Json, groups: Mapping[str, Json]) -> None:
        arn = described["LoadBalancerArn"]
        call = partial(aws.if_present, "elbv2", LoadBalancerArn=arn)
        attributes = (await call("DescribeLoadBalancerAttributes")).get("Attributes", ())
        is_protected = {"Key": PROTECTION, "Value": "true"} in attributes

        async def remove() -> None:
            if is_protected:
                await call("ModifyLoadBalancerAttributes", Attributes=[{"Key": PROTECTION, "Value": "false"}])
            await call("DeleteLoadBalancer")

        self.addresses.add(described["DNSName"].lower())
        self.leftovers.append(
            Leftover(
                name=f"load balancer {name}",
                remove=remove,
                order=Order.BALANCERS,
                delete_last=True,
                keep="it has deletion protection" if is_protected else "",
                needs=tuple(title for title, group in groups.items() if arn in group.get("LoadBalancerArns", ())),
            )
        )

    async def _add_classic(self, aws: Aws, infra_id: str, name: str) -> None:
        elb = partial(aws.if_present, "elb")
        reply = await elb("DescribeLoadBalancers", LoadBalancerNames=[name])
        for described in reply.get("LoadBalancerDescriptions", ()):
            tagged = (await elb("DescribeTags", LoadBalancerNames=[name])).get("TagDescriptions", ())
            if any(ownership.has_installer_mark(tags_of(description), infra_id) for description in tagged):
                self.addresses.add(described["DNSName"].lower())
                remove = partial(elb, "DeleteLoadBalancer", LoadBalancerName=name)
                title = f"classic load balancer {name}"
                self.leftovers.append(Leftover(name=title, remove=remove, order=Order.BALANCERS, delete_last=True))


async def storage(aws: Aws, infra_id: str, arns: list[str], network: Collection[str]) -> list[Leftover]:
    resources = defaultdict(list)  # by service
    for arn in arns:
        _, _, service, _, _, resource = arn.split(":", 5)
        resources[service].append(resource)
    return [
        *await or_unseen("buckets", Order.LAST, _buckets(aws, infra_id, resources["s3"]), data=True),
        *await or_unseen(
            "file systems", Order.ATTACHED, _files(aws, infra_id, resources["elasticfilesystem"], network), data=True
        ),
    ]


async def bootstrap_bucket(aws: Aws, infra_id: str) -> list[Leftover]:
    """Return the bootstrap bucket, if it exists.

    Its name says whose it is: a store that cannot tag as it creates may have left it untagged.
    """
    name = names.bucket(infra_id)
    return [] if await bucket_tags(aws, name) is None else [_bucket(aws, name)]


async def _tagged_arns(aws: Aws, infra_id: str) -> list[str]:
    query: Json = {
        "TagFilters": [{"Key": ownership.cluster_key(infra_id), "Values": [ownership.OWNED]}],
        "ResourceTypeFilters": SERVICES,
        "ResourcesPerPage": 100,
    }
    arns = []
    while True:
        page = await aws.call("resourcegroupstaggingapi", "GetResources", **query)
        arns += [mapping["ResourceARN"] for mapping in page["ResourceTagMappingList"]]
        if not page.get("PaginationToken"):
            return arns
        query["PaginationToken"] = page["PaginationToken"]


async def _buckets(aws: Aws, infra_id: str, resources: list[str]) -> list[Leftover]:
    found = await bootstrap_bucket(aws, infra_id)
    for resource in resources:
        is_another_bucket = "/" not in resource and resource != names.bucket(infra_id)
        if is_another_bucket and ownership.has_installer_mark(await bucket_tags(aws, resource) or {}, infra_id):
            keep = "it has Object Lock" if await _has_object_lock(aws, resource) else ""
            is_image_registry = resource.startswith(f"{infra_id}-image-registry-")
            found.append(replace(_bucket(aws, resource), ids=(resource,), provisioned=not is_image_registry, keep=keep))
    return found


async def _files(aws: Aws, infra_id: str, resources: list[str], network: Collection[str]) -> list[Leftover]:
    found = []
    for kind, _, resource_id in (resource.partition("/") for resource in resources):
        if kind == "access-point":
            found += await _access_point(aws, infra_id, resource_id)
        elif kind == "file-system":
            found += await _file_system(aws, infra_id, resource_id, network)
    return found


async def _has_object_lock(aws: Aws, name: str) -> bool:
    try:
        return bool(await aws.if_present("s3", "GetObjectLockConfiguration", Bucket=name))
    except CloudError as error:
        # Without the permission to ask, S3 itself still refuses to delete what is locked.
        if error.code not in ("ObjectLockConfigurationNotFoundError", "AccessDenied"):
            raise
        return False


def _bucket(aws: Aws, name: str) -> Leftover:
    async def remove() -> None:
        while True:
            page = await aws.if_present("s3", "ListObjectVersions", Bucket=name)
            versions = [*page.get("Versions", ()), *page.get("DeleteMarkers", ())]
            if objects := [{"Key": version["Key"], "VersionId": version["VersionId"]} for version in versions]:
                reply = await aws.if_present(
                    "s3", "DeleteObjects", Bucket=name, Delete={"Objects": objects, "Quiet": True}
                )
                for error in reply.get("Errors", ()):
                    raise Transient(f"DeleteObjects: {error['Code']}: {error['Key']}")
            if not page.get("IsTruncated"):
                break
        await aws.if_present("s3", "DeleteBucket", Bucket=name)

    return Leftover(name=f"bucket {name}", remove=remove, order=Order.LAST)


async def _access_point(aws: Aws, infra_id: str, point_id: str) -> list[Leftover]:
    remove = partial(aws.if_present, "efs", "DeleteAccessPoint", AccessPointId=point_id)
    return [
        Leftover(
            name=f"access-point {point_id}",
            remove=None if point["LifeCycleState"] == "deleting" else remove,
            order=Order.ATTACHED,
            ids=(point_id,),
            provisioned=True,
            needs=(f"file-system {point['FileSystemId']}",),
        )
        for point in await _owned_in_efs(aws, infra_id, "AccessPoint", point_id)
    ]


async def _file_system(aws: Aws, infra_id: str, system_id: str, network: Collection[str]) -> list[Leftover]:
    """Return a file system, and the mount targets that it has in the cluster's network.

    `network` has the ids of the cluster's subnets and groups, which a file system that is kept must let go of.
    """
    if not (found := await _owned_in_efs(aws, infra_id, "FileSystem", system_id)):
        return []
    efs = partial(aws.if_present, "efs")
    system = Leftover(name=f"file-system {system_id}", remove=None, order=Order.ATTACHED, ids=(system_id,))
    if found[0]["LifeCycleState"] == "deleting":
        return [system]
    targets = (await efs("DescribeMountTargets", FileSystemId=system_id, MaxItems=100)).get("MountTargets", ())

    async def remove() -> None:
        for target in targets:
            await efs("DeleteMountTarget", MountTargetId=target["MountTargetId"])
        await efs("DeleteFileSystem", FileSystemId=system_id)

    leftovers = [replace(system, remove=remove, provisioned=True)]
    for target in targets:
        if await _is_in(aws, target, network):
            unmount = partial(efs, "DeleteMountTarget", MountTargetId=target["MountTargetId"])
            leftovers.append(
                Leftover(name=f"mount target {target['MountTargetId']}", remove=unmount, order=system.order)
            )
    return leftovers


async def _is_in(aws: Aws, target: Json, network: Collection[str]) -> bool:
    if target["SubnetId"] in network:
        return True
    if target["LifeCycleState"] != "available":  # EFS would refuse the question
        return False
    reply = await aws.if_present("efs", "DescribeMountTargetSecurityGroups", MountTargetId=target["MountTargetId"])
    return any(group in network for group in reply.get("SecurityGroups", ()))


async def _owned_in_efs(aws: Aws, infra_id: str, kind: str, resource_id: str) -> list[Json]:
    found = (await aws.if_present("efs", f"Describe{kind}s", **{f"{kind}Id": resource_id})).get(f"{kind}s", ())
    return [
        described
        for described in found
        if described["LifeCycleState"] != "deleted" and ownership.has_installer_mark(tags_of(described), infra_id)
    ]
