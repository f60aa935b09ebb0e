"""File systems, their access points, and the mount targets that they have in the cluster's network."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from nodesmith.api.core import Json
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.leftovers.order import Order
from nodesmith.providers.aws.tags import tags_of


async def access_point(aws: Aws, infra_id: str, point_id: str) -> list[Leftover]:
    remove = partial(aws.if_present, "efs", "DeleteAccessPoint", AccessPointId=point_id)
    return [
        Leftover(
            name=f"access-point {point_id}",
            remove=None if each["LifeCycleState"] == "deleting" else remove,
            order=Order.ATTACHED,
            ids=(point_id,),
            provisioned=True,
            needs=(f"file-system {each['FileSystemId']}",),
        )
        for each in await _owned(aws, infra_id, "AccessPoint", point_id)
    ]


async def file_system(aws: Aws, infra_id: str, system_id: str, network: Collection[str]) -> list[Leftover]:
    """`network` has the ids of the cluster's subnets and groups, which a file system that is kept must let go of."""
    if not (found := await _owned(aws, infra_id, "FileSystem", system_id)):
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


async def _owned(aws: Aws, infra_id: str, kind: str, resource_id: str) -> list[Json]:
    found = (await aws.if_present("efs", f"Describe{kind}s", **{f"{kind}Id": resource_id})).get(f"{kind}s", ())
    return [
        each
        for each in found
        if each["LifeCycleState"] != "deleted" and ownership.has_installer_mark(tags_of(each), infra_id)
    ]
