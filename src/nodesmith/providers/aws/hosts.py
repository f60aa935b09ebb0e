"""Allocates and releases dedicated hosts.

A host that is allocated for a Machine carries its tags, so it is found even if its id was lost. OpenShift's role may
not list hosts. Then the recorded id stands in for the listing, and repeating the allocation recovers an id that was
lost.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import structlog

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.record import Existence
from nodesmith.clock import parse_time
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, NoCapacity, Transient
from nodesmith.cloud.provider import Environment, launch_token
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.errors import TOKEN_MISMATCH
from nodesmith.providers.aws.formats import exactly, listed, on_creation, tags_of
from nodesmith.providers.aws.instance import Ec2Instance
from nodesmith.providers.aws.permissions import HOST_SEARCH, has_dynamic_host
from nodesmith.providers.aws.plan import LaunchPlan
from nodesmith.providers.aws.spec import Tag
from nodesmith.providers.aws.waits import WaitTracker
from nodesmith.specs.model import text_at, valid_entries_at

log = structlog.get_logger()

PAGE_SIZE = 500
UNUSABLE = {"permanent-failure", "released", "released-permanent-failure"}
HOST_TAGS = ("placement", "host", "dedicatedHost", "dynamicHostAllocation", "tags")
STILL_HELD = ("Occupied", "MinAllocationPeriod")  # in the codes of refusals that show a host to exist
RELEASE_LIMIT = 3600.0  # seconds for which any other refusal to release a host that cannot be read is retried


@dataclass(frozen=True)
class DynamicHost:
    id: str | None  # None between the release of one and the allocation of the next
    token: str = ""
    available: bool = False

    def status(self) -> Json:
        return {"dedicatedHost": {"id": self.id, "clientToken": self.token} if self.id else None}


@dataclass
class _HostMemory:
    """What this process has learnt of one Machine's hosts. A role that may not list hosts has no other way to know."""

    refused: str = ""  # the token of an allocation that certainly gave no host
    unanswered: str = ""  # the token of an allocation that may have given one
    released: str = ""  # the id of a host that has been released


def may_have_host(machine: Machine) -> bool:
    plan = LaunchPlan.of(machine)
    return bool(_recorded_id(machine) or (plan and plan.dynamic_host) or has_dynamic_host(machine.provider_spec()))


def unrecorded_host(machine: Machine, instance: Ec2Instance) -> Json:
    """Return the status that upstream would have written, had it not been stopped right after the launch.

    Only a spec that was never edited shows that the instance's host was allocated for it, and is not the user's.
    An instance that is older than the Machine was launched for an earlier one of that name, whose spec is unknown.
    """
    as_created = machine.metadata.generation == 1 and not machine.spec.provider_id
    if not instance.host_id or not as_created or LaunchPlan.of(machine) or _recorded_id(machine):
        return {}
    created, launched = machine.metadata.creation_timestamp, parse_time(instance.launch_time)
    if created is None or launched is None or launched < created:
        return {}
    if has_dynamic_host(machine.provider_spec()):
        return {"dedicatedHost": {"id": instance.host_id}}
    return {}


class Hosts:
    """Manages the dedicated hosts of one cluster's Machines: it allocates and releases dynamic ones, and tags the
    user's.
    """

    def __init__(self, env: Environment, account: Account, cluster: str, waits: WaitTracker) -> None:
        self._env = env
        self._account = account
        self._cluster = cluster
        self._waits = waits
        self._listing: Batcher[str, list[Json]] = Batcher(env, self._list_by_owner, sys.maxsize)
        self._memory: dict[str, _HostMemory] = defaultdict(_HostMemory)  # by the Machine's name
        env.on_machine_gone(self._forget)

    async def share(self, machine: Machine, host_id: str) -> None:
        """Mark a user's host as used by the cluster. The tag only informs, so no launch waits for it."""
        shared = listed({ownership.cluster_key(self._cluster): ownership.SHARED})
        try:
            await self._account.call("ec2", "CreateTags", Resources=[host_id], Tags=shared)
        except Forbidden as refusal:
            self._env.go_without(machine, refusal, "your dedicated hosts are not tagged as shared")
        except CloudError as error:
            log.warning("cannot tag the dedicated host", host=host_id, error=str(error))

    async def obtain(self, machine: Machine, plan: LaunchPlan) -> DynamicHost:
        """Return the Machine's host, which is allocated if it has none. Repeating the call never allocates a second."""
        token, unreadable = launch_token(machine), None
        try:
            hosts = await self._allocated_for(machine)
        except Forbidden as refusal:
            self._env.go_without(machine, refusal, HOST_SEARCH.without)
            hosts, unreadable = [], refusal
        if unreadable and (recorded := _recorded_id(machine)):
            if _recorded_token(machine) == token:  # a plan changes only with the token
                return DynamicHost(recorded, token, available=True)
            await self._release_recorded(machine, recorded, unreadable)
            return DynamicHost(None)
        if unreadable and self._memory[machine.name].unanswered not in ("", token):
            self._report_leftover(machine, "a dedicated host", unreadable)
        if suitable := next((host for host in hosts if _suits(host, plan)), None):
            return DynamicHost(suitable["HostId"], suitable.get("ClientToken", ""), suitable["State"] == "available")
        await self._release(hosts)  # they have failed, or suit an earlier plan
        if any(host.get("ClientToken") == token for host in hosts):
            # This attempt's token would only give that host again.
            raise Transient("the dedicated host is lost, and another will be allocated", ends_attempt=True)
        try:
            return DynamicHost(await self._allocate(machine, plan), token)
        except Transient as error:
            # A refused allocation spends its token. By now the listing would show the host of an accepted one.
            if error.code == TOKEN_MISMATCH and self._waits.has_run_out(machine, "spent host token"):
                if unreadable and self._memory[machine.name].refused != token:
                    self._report_leftover(machine, "a dedicated host", unreadable)
                raise replace(error, ends_attempt=True) from None
            raise

    async def release(self, machine: Machine, *, vouched: bool = False) -> None:
        """Return only once every host that was allocated for the Machine is released, or the user has been told.

        `vouched` says that the Machine's instance bears this cluster's mark.
        """
        try:
            hosts = await self._allocated_for(machine)
        except Forbidden as refusal:
            self._env.go_without(machine, refusal, HOST_SEARCH.without)
            if recorded := _recorded_id(machine):
                await self._release_recorded(machine, recorded, refusal, vouched=vouched)
            elif lost := await self._recover_id(machine, refusal):
                await self._release_unread(machine, lost, refusal, may_be_new=True)
            elif machine.provisioned:  # upstream records the id only after the launch, and a restore drops it
                self._report_leftover(machine, "a dedicated host", refusal)
        else:
            await self._release(hosts)

    async def _allocate(self, machine: Machine, plan: LaunchPlan) -> str:
        from_spec = valid_entries_at(Tag, machine.provider_spec(), *HOST_TAGS)
        host_tags = ownership.machine_tags(machine.name, self._cluster, from_spec, ClusterSettings.read(self._env))
        token, memory = launch_token(machine), self._memory[machine.name]
        try:
            reply = await self._account.call(
                "ec2",
                "AllocateHosts",
                ClientToken=token,
                InstanceType=plan.instance_type,
                AvailabilityZone=plan.zone,
                Quantity=1,
                AutoPlacement="off",
                TagSpecifications=on_creation(host_tags, "dedicated-host"),
            )
        except CloudError as error:
            if isinstance(error, NoCapacity):  # a token that had a host would have been answered with it
                memory.refused, memory.unanswered = token, ""
            elif error.may_have_acted and error.code != TOKEN_MISMATCH:
                memory.refused, memory.unanswered = "", token
            raise
        memory.refused = memory.unanswered = ""
        return str(reply["HostIds"][0])

    async def _recover_id(self, machine: Machine, unreadable: Forbidden) -> str | None:
        """Repeat an allocation whose reply may have been lost. If there was none, the new host is released at once."""
        plan, record = LaunchPlan.of(machine), machine.record()
        if not (plan and plan.dynamic_host and record and record.existence is Existence.IN_DOUBT):
            return None
        if self._memory[machine.name].refused == launch_token(machine):
            return None
        if not plan.instance_type.startswith("mac"):  # a Mac host cannot be released for a day
            try:
                return await self._allocate(machine, plan)
            except (NoCapacity, InvalidConfiguration, Forbidden):
                return None
            except Transient as error:
                if error.code != TOKEN_MISMATCH:
                    raise
        self._report_leftover(machine, "a dedicated host", unreadable)
        return None

    async def _release_recorded(
        self, machine: Machine, host_id: str, unreadable: Forbidden, *, vouched: bool = False
    ) -> None:
        """Release the host that the status names, if it is provably ours.

        A status can be copied from another cluster, so the id alone is no evidence.
        """
        record = machine.record()
        if (
            vouched
            or _recorded_token(machine).rpartition("-")[0] == machine.uid
            or (record and record.proof and record.proof.cluster == self._env.cluster_id)
            or self._env.vouches_for(machine, machine.spec.provider_id)
        ):
            await self._release_unread(machine, host_id, unreadable)
        else:
            self._report_leftover(machine, f"the dedicated host {host_id}", unreadable)

    async def _release_unread(
        self, machine: Machine, host_id: str, unreadable: Forbidden, *, may_be_new: bool = False
    ) -> None:
        """Release a host that the role is not allowed to read.

        The host may have been released already, and only the refusal can tell. EC2 may also deny that a new one exists.
        """
        memory = self._memory[machine.name]
        if memory.released == host_id:
            return
        try:
            await release(self._account, [host_id])
            memory.released = host_id
        except Transient as error:
            if error.code.lower().endswith(("invalidhostid.notfound", "invalidhostid.malformed")):
                if may_be_new and not self._waits.has_run_out(machine, host_id):
                    raise
                return
            unexplained = "InvalidHost" in error.code and not any(word in error.code for word in STILL_HELD)
            if not (unexplained and self._waits.has_run_out(machine, host_id, RELEASE_LIMIT)):
                raise
            self._report_leftover(machine, f"the dedicated host {host_id}", unreadable)

    def _forget(self, machine_name: str) -> None:
        self._memory.pop(machine_name, None)

    def _report_leftover(self, machine: Machine, host: str, unreadable: Forbidden) -> None:
        consequence = f"{host} of {machine.name} may be left, and billed until you release it"
        # A refusal that names no permission is reported for each Machine.
        self._env.go_without(machine, replace(unreadable, permission=""), consequence)

    async def _allocated_for(self, machine: Machine) -> list[Json]:
        hosts = await self._listing.submit(machine.name)
        if (recorded := _recorded_id(machine)) and all(host["HostId"] != recorded for host in hosts):
            # A status can be copied from another cluster, whose tag the host then bears.
            named = await by_id(self._account, recorded)
            hosts = hosts + [host for host in named if self._is_ours(host, machine)]
        return hosts

    def _is_ours(self, host: Json, machine: Machine) -> bool:
        return (
            ownership.is_owned(tags_of(host), self._cluster)
            or host.get("ClientToken") == launch_token(machine)
            or self._env.vouches_for(machine, machine.spec.provider_id)
        )

    async def _list_by_owner(self, machine_names: Sequence[str]) -> dict[str, list[Json]]:
        by_owner: dict[str, list[Json]] = {name: [] for name in machine_names}
        for host in await in_cluster(self._account, self._cluster):
            if (owner := ownership.owning_machine(tags_of(host), self._cluster)) in by_owner:
                by_owner[owner].append(host)
        return by_owner

    async def _release(self, hosts: list[Json]) -> None:
        if ids := [host["HostId"] for host in hosts if is_held(host)]:
            await release(self._account, ids)


async def in_cluster(account: Account, cluster: str) -> list[Json]:
    """List the cluster's hosts, shared ones too: DescribeHosts filters on a tag's key, but not on its value."""
    tagged = [exactly("tag-key", ownership.cluster_key(cluster))]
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
        raise Transient(
            f"the dedicated host {host_id} cannot be released yet: {error['Code']}: {error['Message']}",
            code=error["Code"],
        )


def is_held(host: Json) -> bool:
    return not host["State"].startswith("released")


def _recorded_token(machine: Machine) -> str:
    return text_at(machine.provider_status(), "dedicatedHost", "clientToken") or ""


def _recorded_id(machine: Machine) -> str | None:
    return text_at(machine.provider_status(), "dedicatedHost", "id")


def _suits(host: Json, plan: LaunchPlan) -> bool:
    made_for = host["AvailabilityZone"], host.get("HostProperties", {}).get("InstanceType")
    return made_for == (plan.zone, plan.instance_type) and host["State"] not in UNUSABLE
