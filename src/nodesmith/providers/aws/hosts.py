"""Dedicated hosts. One that is allocated for a Machine carries its tags, so it is found even if its id was lost."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import structlog

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.cloud.provider import Environment, launch_token
from nodesmith.cloud.spec import salvage
from nodesmith.providers.aws import tags
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.filters import exactly
from nodesmith.providers.aws.plan import Plan
from nodesmith.providers.aws.spec import Allocation

log = structlog.get_logger()

PAGE_SIZE = 500
UNUSABLE = {"permanent-failure", "released", "released-permanent-failure"}


@dataclass(frozen=True)
class DynamicHost:
    id: str
    available: bool

    def status(self) -> Json:
        return {"dedicatedHost": {"id": self.id}}


def may_have_host(machine: Machine) -> bool:
    strategy = salvage(machine.provider_spec(), "placement", "host", "dedicatedHost", "allocationStrategy") or ""
    plan = Plan.of(machine)
    return bool(_recorded_id(machine) or (plan and plan.dynamic_host) or strategy.lower() == Allocation.DYNAMIC.lower())


class Hosts:
    def __init__(self, env: Environment, account: Account, cluster: str) -> None:
        self._env = env
        self._account = account
        self._cluster = cluster
        self._listing: Batcher[str, list[Json]] = Batcher(env, self._list_by_owner, sys.maxsize)

    async def share(self, host_id: str) -> None:
        """Mark a user's host as used by the cluster. The tag only informs, so no launch waits for it."""
        shared = tags.listed({tags.cluster_key(self._cluster): tags.SHARED})
        try:
            await self._account.call("ec2", "CreateTags", Resources=[host_id], Tags=shared)
        except CloudError as error:
            log.warning("cannot tag the dedicated host", host=host_id, error=str(error))

    async def obtain(self, machine: Machine, plan: Plan, host_tags: Mapping[str, str]) -> DynamicHost:
        """The Machine's host, which is allocated if it has none. Repeating the call never allocates a second."""
        hosts, token = await self._allocated_for(machine), launch_token(machine)
        if suitable := next((host for host in hosts if _suits(host, plan)), None):
            return DynamicHost(suitable["HostId"], available=suitable["State"] == "available")
        await self._release(hosts)  # they have failed, or suit an earlier plan
        if any(host.get("ClientToken") == token for host in hosts):
            # This attempt's token would only give that host again.
            raise Transient("the dedicated host is lost, and another will be allocated", ends_attempt=True)
        reply = await self._account.call(
            "ec2",
            "AllocateHosts",
            ClientToken=token,
            InstanceType=plan.instance_type,
            AvailabilityZone=plan.zone,
            Quantity=1,
            AutoPlacement="off",
            TagSpecifications=tags.on_creation(host_tags, "dedicated-host"),
        )
        return DynamicHost(reply["HostIds"][0], available=False)

    async def release(self, machine: Machine) -> None:
        """Return only once every host that was allocated for the Machine is released."""
        await self._release(await self._allocated_for(machine))

    async def _allocated_for(self, machine: Machine) -> list[Json]:
        hosts = await self._listing.submit(machine.name)
        if (recorded := _recorded_id(machine)) and all(host["HostId"] != recorded for host in hosts):
            # A status can be copied from another cluster, whose tag the host then bears.
            named = await by_id(self._account, recorded)
            hosts = hosts + [host for host in named if self._is_ours(host, machine)]
        return hosts

    def _is_ours(self, host: Json, machine: Machine) -> bool:
        return (
            self._cluster in tags.clusters(tags_of(host))
            or host.get("ClientToken") == launch_token(machine)
            or self._env.vouches_for(machine, machine.spec.provider_id)
        )

    async def _list_by_owner(self, machine_names: Sequence[str]) -> dict[str, list[Json]]:
        by_owner: dict[str, list[Json]] = {name: [] for name in machine_names}
        for host in await in_cluster(self._account, self._cluster):
            if (owner := tags.owner(tags_of(host), self._cluster)) in by_owner:
                by_owner[owner].append(host)
        return by_owner

    async def _release(self, hosts: list[Json]) -> None:
        if ids := [host["HostId"] for host in hosts if is_held(host)]:
            await release(self._account, ids)


async def in_cluster(account: Account, cluster: str) -> list[Json]:
    """Shared ones too: DescribeHosts filters on a tag's key, but not on its value."""
    tagged = [exactly("tag-key", tags.cluster_key(cluster))]
    return await account.collect("DescribeHosts", "Hosts", Filter=tagged, MaxResults=PAGE_SIZE)


async def by_id(account: Account, host_id: str) -> list[Json]:
    try:
        return await account.collect("DescribeHosts", "Hosts", HostIds=[host_id])
    except CloudError as error:
        if error.code.lower() in ("invalidhostid.notfound", "invalidhostid.malformed"):
            return []
        raise


async def release(account: Account, ids: list[str]) -> None:
    reply = await account.call("ec2", "ReleaseHosts", HostIds=ids)
    if refusals := reply.get("Unsuccessful"):
        host_id, error = refusals[0]["ResourceId"], refusals[0]["Error"]
        raise Transient(f"the dedicated host {host_id} cannot be released yet: {error['Code']}: {error['Message']}")


def is_held(host: Json) -> bool:
    return not host["State"].startswith("released")


def _recorded_id(machine: Machine) -> str | None:
    return salvage(machine.provider_status(), "dedicatedHost", "id")


def tags_of(host: Json) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in host.get("Tags", ())}


def _suits(host: Json, plan: Plan) -> bool:
    made_for = host["AvailabilityZone"], host.get("HostProperties", {}).get("InstanceType")
    return made_for == (plan.zone, plan.instance_type) and host["State"] not in UNUSABLE
