"""Instances as remnants, and their termination protection."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial

from nodesmith.cloud.batch import together
from nodesmith.install.assembly import AT_ONCE
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.leftovers.order import Order
from nodesmith.providers.aws.instance import Ec2Instance
from nodesmith.providers.aws.tags import NAME


def title(kind: str, resource_id: str, tags: Mapping[str, str]) -> str:
    return f"{kind} {tags[NAME]} ({resource_id})" if tags.get(NAME) else f"{kind} {resource_id}"


class Instances:
    """Protection takes one call for each instance, so it is read once in a run."""

    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._protected: dict[str, bool] = {}
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def leftovers(self, found: Iterable[Ec2Instance]) -> dict[str, Leftover]:
        """Return those that still exist, by id."""
        existing = [each for each in found if not each.gone]
        await together(self._read(each.id) for each in existing if each.alive and each.id not in self._protected)
        return {
            each.id: Leftover(
                name=title("instance", each.id, each.tags),
                remove=partial(self._terminate, each.id) if each.alive else None,
                order=Order.INSTANCES,
                keep="it has termination protection" if each.alive and self._protected[each.id] else "",
            )
            for each in existing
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
