"""Finds the leftovers in EC2: what carries the cluster's tag, and what stands in a VPC that does."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from nodesmith.api.core import Json
from nodesmith.cloud.batch import chunks, together
from nodesmith.cloud.errors import Transient
from nodesmith.install.assembly import AT_ONCE
from nodesmith.install.errors import InfrastructureError
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import MAX_VALUES, NAME, exactly, tags_of
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.leftovers import Order, ebs
from nodesmith.providers.aws.instance import Ec2Instance

GONE = {"deleted", "failed", "deregistered", "released", "released-permanent-failure"}
GOING = {"deleting"}
STORAGE = ("vol-", "snap-", "ami-")
SHARED = "it is tagged as shared, and stands in the cluster's VPC"


@dataclass(frozen=True)
class Kind:
    """How one kind of EC2 resource is listed and removed."""

    title: str
    listing: str  # the name of the call that lists them, without "Describe"
    id_key: str
    id_filter: str
    removal: str
    order: Order
    in_vpc: bool = False  # it goes with the cluster's VPC, even without a tag
    delete_last: bool = False


# The key is the prefix of a resource's id.
KINDS = {
    "vol": Kind("volume", "Volumes", "VolumeId", "volume-id", "DeleteVolume", Order.ATTACHED, delete_last=True),
    "ami": Kind("image", "Images", "ImageId", "image-id", "DeregisterImage", Order.ATTACHED),
    "snap": Kind("snapshot", "Snapshots", "SnapshotId", "snapshot-id", "DeleteSnapshot", Order.LAST),
    "h": Kind("dedicated host", "Hosts", "HostId", "", "ReleaseHosts", Order.LAST),
    "nat": Kind(
        "NAT gateway", "NatGateways", "NatGatewayId", "nat-gateway-id", "DeleteNatGateway", Order.ATTACHED, in_vpc=True
    ),
    "vpce": Kind(
        "endpoint",
        "VpcEndpoints",
        "VpcEndpointId",
        "vpc-endpoint-id",
        "DeleteVpcEndpoints",
        Order.ATTACHED,
        in_vpc=True,
    ),
    "eni": Kind(
        "network interface",
        "NetworkInterfaces",
        "NetworkInterfaceId",
        "network-interface-id",
        "DeleteNetworkInterface",
        Order.ATTACHED,
        in_vpc=True,
    ),
    "eipalloc": Kind("elastic IP", "Addresses", "AllocationId", "allocation-id", "ReleaseAddress", Order.RULES),
    "rtb": Kind(
        "route table", "RouteTables", "RouteTableId", "route-table-id", "DeleteRouteTable", Order.RULES, in_vpc=True
    ),
    "sg": Kind(
        "security group",
        "SecurityGroups",
        "GroupId",
        "group-id",
        "DeleteSecurityGroup",
        Order.NETWORK,
        in_vpc=True,
        delete_last=True,
    ),
    "subnet": Kind(
        "subnet", "Subnets", "SubnetId", "subnet-id", "DeleteSubnet", Order.NETWORK, in_vpc=True, delete_last=True
    ),
    "igw": Kind(
        "internet gateway",
        "InternetGateways",
        "InternetGatewayId",
        "internet-gateway-id",
        "DeleteInternetGateway",
        Order.NETWORK,
        delete_last=True,
    ),
    "vpc": Kind("VPC", "Vpcs", "VpcId", "vpc-id", "DeleteVpc", Order.LAST, delete_last=True),
    "dopt": Kind("DHCP options", "DhcpOptions", "DhcpOptionsId", "dhcp-options-id", "DeleteDhcpOptions", Order.LAST),
}


class Instances:
    """Turns instances into leftovers.

    Termination protection takes a call for each instance, so it is read once a run.
    """

    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._protected: dict[str, bool] = {}
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def leftovers(self, found: Iterable[Ec2Instance]) -> dict[str, Leftover]:
        """Return the instances that still exist, by id."""
        existing = [instance for instance in found if not instance.gone]
        await together(
            self._read(instance.id) for instance in existing if instance.alive and instance.id not in self._protected
        )
        return {
            instance.id: Leftover(
                name=_title("instance", instance.id, instance.tags),
                remove=partial(self._terminate, instance.id) if instance.alive else None,
                order=Order.INSTANCES,
                keep="it has termination protection" if instance.alive and self._protected[instance.id] else "",
            )
            for instance in existing
        }

    async def _read(self, instance_id: str) -> None:
        async with self._turns:
            reply = await self._aws.if_present(
                "ec2", "DescribeInstanceAttribute", InstanceId=instance_id, Attribute="disableApiTermination"
            )
        self._protected[instance_id] = bool(reply.get("DisableApiTermination", {}).get("Value"))

    async def _terminate(self, instance_id: str) -> None:
        call = partial(self._aws.if_present, "ec2")
        if self._protected[instance_id]:
            await call("ModifyInstanceAttribute", InstanceId=instance_id, DisableApiTermination={"Value": False})
        await call("TerminateInstances", InstanceIds=[instance_id])


class TaggedResources:
    """Holds one listing of the cluster's EC2 resources, and turns it into leftovers.

    Tags outlive their resources for a while, so each id that they give is looked up.
    """

    def __init__(self, aws: Aws, infra_id: str) -> None:
        self._aws = aws
        self._infra_id = infra_id
        self._instances: dict[str, Leftover] = {}  # by id
        self._locked: set[str] = set()  # ids of snapshots
        self._boot_snapshot_ids: set[str] = set()  # also ids of snapshots
        self._found: dict[str, Json] = {}  # by id
        self._shared: dict[str, list[str]] = defaultdict(list)  # the cluster's keys on the user's resources

    @classmethod
    async def find(cls, aws: Aws, infra_id: str, cluster_id: str, instances: Instances) -> Self:
        resources = cls(aws, infra_id)
        owned = await resources._read_tags(cluster_id)
        resources._instances = await instances.leftovers(await resources._by_id("Instances", "instance-id", owned["i"]))
        for prefix, kind in KINDS.items():
            if prefix == "snap":  # images come earlier in KINDS, so they have been found
                resources._boot_snapshot_ids = resources._boot_snapshots()
                owned[prefix] = sorted({*owned[prefix], *resources._boot_snapshot_ids})
            found = await resources._by_id(kind.listing, kind.id_filter, owned[prefix])
            resources._found |= {
                described[kind.id_key]: described for described in found if described[kind.id_key] in owned[prefix]
            }
        if vpcs := [key for key in resources._found if key.startswith("vpc-")]:
            await resources._add_contents(vpcs)
            await resources._add_shared_instances(vpcs)
        if owned["snap"]:
            resources._locked = await ebs.locked_snapshots(aws)
        return resources

    @property
    def domain(self) -> str:
        return next(filter(None, (tags_of(described).get(names.DOMAIN_KEY) for described in self._found.values())), "")

    @property
    def vpc_ids(self) -> set[str]:
        return {described["VpcId"] for described in self._found.values() if described.get("VpcId")}

    @property
    def ids(self) -> set[str]:
        return set(self._found)

    def network(self) -> list[Leftover]:
        """Return every leftover but instances and storage."""
        found = []
        for resource_id, described in self._found.items():
            if not resource_id.startswith(STORAGE):
                keep = SHARED if resource_id in self._shared else ""
                found += [replace(leftover, keep=keep) for leftover in self._leftovers_of(resource_id, described)]
        return found

    def leftovers(self) -> list[Leftover]:
        storage = self._storage()
        found = [*self.network(), *storage.values()]
        volumes = defaultdict(list)  # their names, by instance
        for resource_id, leftover in storage.items():
            for attachment in self._found[resource_id].get("Attachments", ()):
                volumes[attachment.get("InstanceId")].append(leftover.name)
        found += [replace(leftover, needs=tuple(volumes[key])) for key, leftover in self._instances.items()]
        for resource_id, keys in self._shared.items():
            if resource_id in self._found or resource_id in self._instances:
                continue  # without the tag, the next listing would not know to keep it
            untag = partial(
                self._aws.if_present, "ec2", "DeleteTags", Resources=[resource_id], Tags=[{"Key": key} for key in keys]
            )
            found.append(Leftover(name=f"shared {resource_id}", remove=untag, order=Order.LAST, verb="untag"))
        return found

    def _storage(self) -> dict[str, Leftover]:
        """Return volumes, snapshots and images, by id."""
        found = {}
        for resource_id, described in self._found.items():
            if resource_id.startswith(STORAGE):
                for leftover in self._leftovers_of(resource_id, described):
                    found[resource_id] = self._with_marks(resource_id, leftover, described)
        for resource_id, leftover in found.items():
            snapshots = ebs.snapshots_of(self._found[resource_id])  # only an image has any
            found[resource_id] = replace(leftover, needs=tuple(found[key].name for key in snapshots if key in found))
        return found

    def _boot_snapshots(self) -> set[str]:
        images = (described for described in self._found.values() if ebs.is_boot_image(described, self._infra_id))
        return {key for image in images for key in ebs.snapshots_of(image)} - self._shared.keys()

    def _with_marks(self, resource_id: str, leftover: Leftover, described: Json) -> Leftover:
        if resource_id.startswith("vol-"):
            return ebs.volume(leftover, described, self._aws, self._infra_id)
        if resource_id.startswith("snap-"):
            return ebs.snapshot(leftover, described, self._aws, self._infra_id, self._locked, self._boot_snapshot_ids)
        return ebs.image(leftover, described, self._infra_id)

    async def _add_shared_instances(self, vpcs: Sequence[str]) -> None:
        shared = [key for key in self._shared if key.startswith("i-")]
        for instance in await self._by_id("Instances", "instance-id", shared):
            if instance.alive and instance.vpc_id in vpcs:
                name = _title("instance", instance.id, instance.tags)
                self._instances[instance.id] = Leftover(name=name, remove=None, order=Order.INSTANCES, locked=SHARED)

    async def _read_tags(self, cluster_id: str) -> dict[str, list[str]]:
        """Return the ids of what the cluster owns, by prefix, and record what it shares."""
        keys = ownership.installer_keys(self._infra_id)
        owning = {(key, ownership.OWNED) for key in keys}
        if cluster_id:
            owning.add((names.CLUSTER_ID_KEY, cluster_id))
        sharing = {(key, ownership.SHARED) for key in (*keys, names.node_subnet_key(self._infra_id))}
        all_keys = sorted({key for key, _ in owning | sharing})
        all_values = sorted({value for _, value in owning | sharing})
        tags = await self._aws.describe(
            "Tags", exactly("key", *all_keys), exactly("value", *all_values), MaxResults=1000
        )
        for tag in tags:
            if (tag["Key"], tag["Value"]) in sharing:
                self._shared[tag["ResourceId"]].append(tag["Key"])
        owned = defaultdict(list)
        for resource_id in sorted({tag["ResourceId"] for tag in tags if (tag["Key"], tag["Value"]) in owning}):
            if resource_id not in self._shared:
                owned[resource_id.partition("-")[0]].append(resource_id)
        return owned

    async def _by_id(self, listing: str, id_filter: str, ids: Sequence[str]) -> list[Any]:
        if ids and not id_filter:
            return await self._aws.describe(listing, exactly("tag-key", ownership.cluster_key(self._infra_id)))
        found = []
        for batch in chunks(ids, MAX_VALUES):
            found += await self._aws.describe(listing, exactly(id_filter, *batch))
        return found

    async def _add_contents(self, vpcs: list[str]) -> None:
        for kind in KINDS.values():
            if not kind.in_vpc:
                continue
            for described in await self._aws.describe(kind.listing, exactly("vpc-id", *vpcs)):
                # OpenShift marks the subnets that it must leave alone with the cluster name "unmanaged".
                if others := ownership.other_cluster_keys(_tags(described), self._infra_id, "unmanaged"):
                    raise InfrastructureError(
                        f"{kind.title} {described[kind.id_key]} is in this cluster's VPC, and tagged {others[0]}:"
                        " destroy that cluster first, or remove the tag"
                    )
                self._found[described[kind.id_key]] = described

    def _leftovers_of(self, resource_id: str, described: Json) -> Iterator[Leftover]:
        kind = KINDS[resource_id.partition("-")[0]]
        name, state = _title(kind.title, resource_id, _tags(described)), str(described.get("State")).lower()
        if rules := _references(described):
            revoke = partial(self._revoke_all, resource_id, rules)
            yield Leftover(name=f"rules of {name}", remove=revoke, order=Order.RULES)
        if state not in GONE and not _goes_with_another(described):
            remove = None if state in GOING else partial(self._remove, kind, resource_id, described)
            yield Leftover(name=name, remove=remove, order=kind.order, delete_last=kind.delete_last)

    async def _revoke_all(self, group_id: str, rules: dict[str, list[Json]]) -> None:
        for direction, permissions in rules.items():
            await revoke(self._aws, group_id, direction, permissions)

    async def _remove(self, kind: Kind, resource_id: str, described: Json) -> None:
        call: Callable[..., Any] = partial(self._aws.if_present, "ec2")
        if kind is KINDS["ami"] and ebs.is_boot_image(described, self._infra_id):
            await ebs.mark_snapshots(self._aws, self._boot_snapshot_ids, self._infra_id)
        if kind is KINDS["rtb"]:
            for link in described["Associations"]:
                await call("DisassociateRouteTable", AssociationId=link["RouteTableAssociationId"])
        if kind is KINDS["igw"]:
            for link in described.get("Attachments", ()):
                await call("DetachInternetGateway", InternetGatewayId=resource_id, VpcId=link["VpcId"])
        # Calls that take several ids tell of failures in their replies.
        takes_several = kind in (KINDS["h"], KINDS["vpce"])
        subject = {f"{kind.id_key}s": [resource_id]} if takes_several else {kind.id_key: resource_id}
        for failure in (await call(kind.removal, **subject)).get("Unsuccessful", ()):
            raise Transient(f"{kind.removal}: {failure['Error']['Code']}: {failure['Error']['Message']}")


async def revoke(aws: Aws, group_id: str, direction: str, permissions: list[Json]) -> None:
    await aws.if_present("ec2", f"RevokeSecurityGroup{direction}", GroupId=group_id, IpPermissions=permissions)


def _title(kind: str, resource_id: str, tags: Mapping[str, str]) -> str:
    return f"{kind} {tags[NAME]} ({resource_id})" if tags.get(NAME) else f"{kind} {resource_id}"


def _tags(described: Json) -> dict[str, str]:
    return tags_of(described) or tags_of(described, "TagSet")


def _goes_with_another(described: Json) -> bool:
    """Say whether EC2 deletes the resource along with another.

    That is true of a VPC's default group and main route table, and of an interface that an instance or a service holds.
    """
    is_main = any(link.get("Main") for link in described.get("Associations", ()))
    is_held = "NetworkInterfaceId" in described and described.get("Status", "available") != "available"
    return is_main or is_held or described.get("GroupName") == "default"


def _references(group: Json) -> dict[str, list[Json]]:
    """Return a security group's rules that name another group, by direction. They block that group's deletion."""
    found = defaultdict(list)
    for direction, key in (("Ingress", "IpPermissions"), ("Egress", "IpPermissionsEgress")):
        for rule in group.get(key, ()):
            others = [pair["GroupId"] for pair in rule["UserIdGroupPairs"] if pair["GroupId"] != group["GroupId"]]
            if others:
                ports = {field: rule[field] for field in ("IpProtocol", "FromPort", "ToPort") if field in rule}
                found[direction].append(ports | {"UserIdGroupPairs": [{"GroupId": other} for other in others]})
    return found
