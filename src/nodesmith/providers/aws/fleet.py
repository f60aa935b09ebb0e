"""One cluster's instances in one account and region."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from nodesmith.api.core import Json
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Environment
from nodesmith.providers.aws import ownership, tags
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.claim import Claim
from nodesmith.providers.aws.filters import MAX_VALUES, exactly
from nodesmith.providers.aws.instance import Ec2Instance

Instances = tuple[Ec2Instance, ...]

UNENDED_STATES = ("pending", "running", "stopping", "stopped", "shutting-down")


class Key(NamedTuple):
    """A Machine's name finds its duplicates too. An id finds an instance whose tags were changed."""

    by: Literal["name", "id"]
    value: str


class Fleet:
    def __init__(self, env: Environment, account: Account, cluster: str) -> None:
        self._account = account
        self._inventory = Inventory(env, _Source(account, cluster))

    async def instances(self, claim: Claim) -> list[Ec2Instance]:
        """Return the Machine's instances, with the one to follow first. None are reported without a direct read."""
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
        """Read again what was listed while the Secret opened another account."""
        found = await self._inventory.get(key, claim.name)
        if found and self._account.last_id not in ("", found[0].account):
            return await self._inventory.get(key, claim.name, fresh=True)
        return found

    def expect_launch(self, claim: Claim) -> None:
        self._inventory.expect(Key("name", claim.name), claim.name, lambda found: bool(claim.among(found or ())))

    def expect_change(self, claim: Claim, instance: Ec2Instance, changed: Callable[[Ec2Instance], bool]) -> None:
        """Poll until the instance has changed so, or has vanished."""

        def arrived(found: Instances | None) -> bool:
            return all(changed(each) for each in found or () if each.id == instance.id)

        key = Key("name", claim.name) if claim.is_tagged(instance) else Key("id", instance.id)
        self._inventory.expect(key, claim.name, arrived)


class _Source:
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
            found |= _by_name(await self._describe(self._owned, exactly(f"tag:{tags.NAME}", *names)))
        # As a filter, since one unknown id among `InstanceIds` fails the whole call.
        if ids := [key.value for key in keys if key.by == "id"]:
            found |= {Key("id", each.id): (each,) for each in await self._describe(exactly("instance-id", *ids))}
        return found

    def in_flight(self, item: Instances) -> bool:
        return any(instance.in_transition for instance in item)

    async def _describe(self, *filters: Json) -> list[Ec2Instance]:
        return await self._account.collect("DescribeInstances", "Instances", Filters=filters, MaxResults=self.page_size)


def _by_name(instances: Iterable[Ec2Instance]) -> dict[Key, Instances]:
    groups: dict[Key, Instances] = defaultdict(tuple)
    # EC2's order varies, and must not look like a change.
    for instance in sorted(instances, key=lambda each: each.id):
        groups[Key("name", instance.tags.get(tags.NAME, ""))] += (instance,)
    return dict(groups)
