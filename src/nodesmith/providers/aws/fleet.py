"""Finds and terminates one cluster's instances in one account and region, and decides which are a Machine's."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, Self

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Environment, launch_token
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.formats import MAX_VALUES, NAME, exactly
from nodesmith.providers.aws.instance import Ec2Instance
from nodesmith.providers.aws.location import PROVIDER_ID
from nodesmith.specs.model import text_at

Instances = tuple[Ec2Instance, ...]

UNENDED_STATES = ("pending", "running", "stopping", "stopped", "shutting-down")

TERMINATION_BATCH_SIZE = 1000
REPEAT_AFTER = 20.0  # reads go on showing an instance as running for a moment after its termination
UNKNOWN_ID = "InvalidInstanceID.NotFound"
PROTECTED = "OperationNotPermitted"
# One instance can cause these refusals for its whole batch. IAM policies may depend on an instance's tags.
INDIVIDUAL_REFUSALS = {UNKNOWN_ID, PROTECTED, "IncorrectInstanceState", "UnauthorizedOperation"}


@dataclass(frozen=True, kw_only=True)
class Claim:
    """Decides which instances are a Machine's, and which of them its status follows.

    It holds what the Machine knows of its instance, whichever controller launched it.
    """

    name: str
    cluster: str  # the cluster whose tag is looked for; the Machine's label may have chosen it
    this_cluster: str
    named_id: str | None  # in spec.providerID, which a copy of a Machine inherits
    recorded_id: str | None  # in providerStatus, which only a controller writes
    token: str
    deleting: bool
    vouched: Callable[[str], bool]  # whether the cluster vouches for a providerID

    @classmethod
    def of(cls, machine: Machine, cluster: str, env: Environment) -> Self:
        provider_id = PROVIDER_ID.fullmatch(machine.spec.provider_id)
        return cls(
            name=machine.name,
            cluster=cluster,
            this_cluster=env.cluster_id,
            named_id=provider_id["id"] if provider_id else None,
            recorded_id=text_at(machine.provider_status(), "instanceId"),
            token=launch_token(machine),
            deleting=machine.deleting,
            vouched=partial(env.vouches_for, machine),
        )

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.named_id, self.recorded_id))))

    def is_tagged(self, instance: Ec2Instance) -> bool:
        return ownership.owning_machine(instance.tags, self.cluster) == self.name

    def is_marked(self, instance: Ec2Instance) -> bool:
        """Say whether the instance bears this cluster's mark.

        Two clusters' tags settle nothing: an earlier release added its own to whatever it had adopted.
        """
        return ownership.owners(instance.tags) == {self.this_cluster} or instance.client_token == self.token

    def is_proven(self, instance: Ec2Instance) -> bool:
        """Say whether the instance may be changed."""
        return self.is_marked(instance) or self.vouched(instance.provider_id)

    def among(self, candidates: Iterable[Ec2Instance]) -> list[Ec2Instance]:
        """Return the candidates that the Machine points at, with the one to follow first.

        The candidates are instances that have the Machine's tags or ids.
        """
        return sorted(filter(self._covers, candidates), key=self._rank, reverse=True)

    def _covers(self, instance: Ec2Instance) -> bool:
        if instance.id == self.recorded_id or instance.client_token == self.token:
            return True
        if instance.id == self.named_id:
            # An instance that this cluster owns under another name is another Machine's.
            return instance.tags.get(NAME) == self.name or self.this_cluster not in ownership.owners(instance.tags)
        # An instance of this name that is shutting down was an earlier Machine's, unless it is a duplicate that this
        # deletion terminated.
        return not instance.gone if self.deleting else instance.alive

    def _rank(self, instance: Ec2Instance) -> tuple[object, ...]:
        recorded = [instance.id == known for known in self.ids]
        running = instance.state == "running"
        return (
            self.is_proven(instance),
            instance.alive,
            not instance.gone,
            recorded,
            running,
            instance.launch_time,
            instance.id,
        )


class Key(NamedTuple):
    """What instances are looked up by.

    A Machine's name finds its duplicates too. An id finds an instance whose tags were changed.
    """

    by: Literal["name", "id"]
    value: str


class Fleet:
    """Finds the instances of one cluster's Machines, in an inventory that all of them share."""

    def __init__(self, env: Environment, account: Account, cluster: str) -> None:
        self._account = account
        self._inventory = Inventory(env, _Source(account, cluster))

    async def instances(self, claim: Claim) -> list[Ec2Instance]:
        """Return the Machine's instances, with the one to follow first. An empty list always rests on a direct read."""
        name = Key("name", claim.name)
        namesakes = await self._get(name, claim)
        if namesakes and not claim.among(namesakes):
            namesakes = await self._inventory.get(name, claim.name, fresh=True)
        found = list(namesakes or ())
        for instance_id in claim.ids:
            if all(instance.id != instance_id for instance in found):
                found += await self._get(Key("id", instance_id), claim) or ()
        return claim.among(found)

    async def reread(self, claim: Claim) -> None:
        """Read the Machine's instances now. The inventory wakes the Machine if a read shows a change."""
        namesakes = await self._inventory.get(Key("name", claim.name), claim.name, fresh=True)
        for instance_id in claim.ids:
            if all(instance.id != instance_id for instance in namesakes or ()):
                await self._inventory.get(Key("id", instance_id), claim.name, fresh=True)

    async def made_with(self, token: str) -> Ec2Instance | None:
        """Ask directly for the instance of a client token, whatever its tags and state."""
        found = await self._account.collect("DescribeInstances", "Instances", Filters=[exactly("client-token", token)])
        return next(iter(found), None)

    async def _get(self, key: Key, claim: Claim) -> Instances | None:
        """Return the inventory's entry. It is read again if it was listed while the Secret opened another account."""
        found = await self._inventory.get(key, claim.name)
        if found and self._account.last_id not in ("", found[0].account):
            return await self._inventory.get(key, claim.name, fresh=True)
        return found

    def expect_launch(self, claim: Claim) -> None:
        """Poll until an instance of the Machine is listed."""
        self._inventory.expect(Key("name", claim.name), claim.name, lambda found: bool(claim.among(found or ())))

    def expect_change(self, claim: Claim, instance: Ec2Instance, changed: Callable[[Ec2Instance], bool]) -> None:
        """Poll until `changed` is true of the instance, or it has vanished."""

        def arrived(found: Instances | None) -> bool:
            return all(changed(listed) for listed in found or () if listed.id == instance.id)

        key = Key("name", claim.name) if claim.is_tagged(instance) else Key("id", instance.id)
        self._inventory.expect(key, claim.name, arrived)


class Terminator:
    """Terminates instances, many to a call."""

    def __init__(self, env: Environment, account: Account) -> None:
        self._account = account
        self._batcher: Batcher[str, None] = Batcher(env, self._send, TERMINATION_BATCH_SIZE)
        self._accepted: Cache[str, None] = Cache(env.clock, REPEAT_AFTER)

    async def terminate(self, instance_id: str) -> None:
        """Return once EC2 has accepted, or does not know the instance. Only a read proves that it is gone."""
        await self._accepted.get(instance_id, lambda: self._batcher.submit(instance_id))

    async def _send(self, ids: Sequence[str]) -> dict[str, CloudError | None]:
        try:
            await self._account.call("ec2", "TerminateInstances", InstanceIds=list(ids))
        except CloudError as error:
            if error.code in INDIVIDUAL_REFUSALS and len(ids) > 1:
                half = len(ids) // 2
                return await self._send(ids[:half]) | await self._send(ids[half:])
            return dict.fromkeys(ids, None if error.code == UNKNOWN_ID else error)
        return dict.fromkeys(ids)


class _Source:
    """Makes the inventory's calls to EC2."""

    page_size = 1000
    read_size = MAX_VALUES - 1  # the cluster's tag takes one value

    def __init__(self, account: Account, cluster: str) -> None:
        self._account = account
        self._owned = ownership.owned_filter(cluster)

    async def list_all(self) -> dict[Key, Instances]:
        """List the cluster's instances, except for terminated ones.

        EC2 would go on listing terminated instances for about an hour. A direct read shows them.
        """
        return _by_name(await self._describe(self._owned, exactly("instance-state-name", *UNENDED_STATES)))

    async def read(self, keys: Sequence[Key]) -> dict[Key, Instances]:
        found: dict[Key, Instances] = {}
        if names := [key.value for key in keys if key.by == "name"]:
            found |= _by_name(await self._describe(self._owned, exactly(f"tag:{NAME}", *names)))
        # The ids go in a filter, since one unknown id among `InstanceIds` fails the whole call.
        if ids := [key.value for key in keys if key.by == "id"]:
            found |= {
                Key("id", instance.id): (instance,) for instance in await self._describe(exactly("instance-id", *ids))
            }
        return found

    def in_flight(self, item: Instances) -> bool:
        return any(instance.in_transition for instance in item)

    async def _describe(self, *filters: Json) -> list[Ec2Instance]:
        return await self._account.collect("DescribeInstances", "Instances", Filters=filters, MaxResults=self.page_size)


def _by_name(instances: Iterable[Ec2Instance]) -> dict[Key, Instances]:
    groups: dict[Key, Instances] = defaultdict(tuple)
    # EC2's order varies, and must not look like a change.
    for instance in sorted(instances, key=lambda instance: instance.id):
        groups[Key("name", instance.tags.get(NAME, ""))] += (instance,)
    return dict(groups)
