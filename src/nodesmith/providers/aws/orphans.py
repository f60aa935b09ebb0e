"""Lists the cluster's instances and dynamic hosts in one region, for the orphan scan.

Volumes are not listed, since none outlives its instance unless it is meant to.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from nodesmith.api.core import Json
from nodesmith.clock import parse_time
from nodesmith.cloud.orphans import CloudResource, Kind, shared_with
from nodesmith.providers.aws import hosts, ownership
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.formats import NAME, exactly, tags_of
from nodesmith.providers.aws.instance import Ec2Instance

PAGE_SIZE = 1000
LAUNCH_TOKEN = re.compile(r"(?P<uid>[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})-\d+")
# These managers give their instances the cluster's tag too. Each is known by the start of a tag's key.
MANAGERS = {
    "sigs.k8s.io/cluster-api-provider-aws/": "Cluster API",
    "karpenter.sh/": "Karpenter",
    "aws:autoscaling:": "an Auto Scaling group",
    "aws:cloudformation:": "a CloudFormation stack",
    "aws:ec2:fleet-id": "an EC2 Fleet",
    "aws:ec2spot:": "a Spot Fleet",
    "eks:": "EKS",
}


@dataclass(frozen=True)
class _Region:
    """What both listers share: where to look, and how to read a resource's tags."""

    account: Account
    region: str
    cluster: str

    @property
    def _evidence(self) -> str:
        return f"tag {ownership.cluster_key(self.cluster)}={ownership.OWNED}"

    def _keep(self, found: Mapping[str, str]) -> str:
        """Return why a resource with these tags must be kept, or an empty string."""
        for prefix, manager in MANAGERS.items():
            if any(key.startswith(prefix) for key in found):
                return f"its tags show that {manager} made it"
        return shared_with(sorted(ownership.owners(found) - {self.cluster}))


class InstanceLister(_Region):
    @property
    def title(self) -> str:
        return f"instances in {self.region}"

    async def listing(self) -> list[CloudResource]:
        return await self._describe(ownership.owned_filter(self.cluster))

    async def read(self, resource: CloudResource) -> CloudResource | None:
        return next(iter(await self._describe(exactly("instance-id", resource.id))), None)

    async def delete(self, resource: CloudResource) -> None:
        await self.account.call("ec2", "TerminateInstances", InstanceIds=[resource.id])

    async def _describe(self, wanted: Json) -> list[CloudResource]:
        found = await self.account.collect("DescribeInstances", "Instances", Filters=[wanted], MaxResults=PAGE_SIZE)
        return [
            self._resource(instance)
            for instance in found
            if instance.alive and ownership.is_owned(instance.tags, self.cluster)
        ]

    def _resource(self, instance: Ec2Instance) -> CloudResource:
        name, token = instance.tags.get(NAME, ""), LAUNCH_TOKEN.fullmatch(instance.client_token)
        addresses = (*instance.interface_ips, instance.private_ip, instance.public_ip, instance.private_dns)
        return CloudResource(
            kind=Kind.INSTANCE,
            id=instance.id,
            name=name,
            owner=name,
            owner_uid=token["uid"] if token else "",
            proven=token is not None,
            evidence=self._evidence,
            created=parse_time(instance.launch_time),
            provider_id=instance.provider_id,
            addresses=tuple(sorted(set(filter(None, addresses)))),
            keep=self._keep(instance.tags),
        )


class HostLister(_Region):
    @property
    def title(self) -> str:
        return f"dedicated hosts in {self.region}"

    async def listing(self) -> list[CloudResource]:
        return self._resources(await hosts.in_cluster(self.account, self.cluster))

    async def read(self, resource: CloudResource) -> CloudResource | None:
        return next(iter(self._resources(await hosts.by_id(self.account, resource.id))), None)

    async def delete(self, resource: CloudResource) -> None:
        await hosts.release(self.account, [resource.id])

    def _resources(self, found: list[Json]) -> list[CloudResource]:
        held = filter(hosts.is_held, found)
        return [self._resource(host) for host in held if ownership.is_owned(tags_of(host), self.cluster)]

    def _resource(self, host: Json) -> CloudResource:
        host_tags, token = tags_of(host), LAUNCH_TOKEN.fullmatch(host.get("ClientToken", ""))
        return CloudResource(
            kind=Kind.HOST,
            id=host["HostId"],
            name=host_tags.get(NAME, ""),
            owner=host_tags.get(NAME, ""),
            owner_uid=token["uid"] if token else "",
            proven=token is not None,
            evidence=self._evidence,
            created=host.get("AllocationTime"),
            user=min((instance["InstanceId"] for instance in host.get("Instances", ())), default=""),
            keep=self._keep(host_tags),
        )
