"""Holds what the resources of one cluster share while they are created."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence

from nodesmith.api.core import Json
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import NAME, exactly, on_creation
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.offers import RegionOffers
from nodesmith.providers.aws.install.specs import AwsCluster

Step = Callable[[], Awaitable[object]]
Look = Callable[[], Awaitable[Presence | Step]]


class BuildContext:
    """Gives each resource of a cluster the client, the tags, and the ids that have been found so far."""

    def __init__(self, cluster: AwsCluster, aws: Aws, offers: RegionOffers) -> None:
        self.cluster = cluster
        self.config = cluster.config
        self.aws = aws
        self.offers = offers
        self.found: dict[str, Json] = {}  # AWS's description of each resource, by its title
        self.vpc = f"VPC {self.name('vpc')}"

    def name(self, suffix: str) -> str:
        return f"{self.cluster.infra_id}-{suffix}"

    @property
    def vpc_id(self) -> str:
        return self.offers.subnets[0].vpc_id if self.offers.subnets else str(self.found[self.vpc]["VpcId"])

    @property
    def vpc_needs(self) -> list[str]:
        """What a resource in the VPC must wait for: the VPC, unless it is the user's."""
        return [] if self.config.settings.vpc.subnets else [self.vpc]

    def tags(self, name: str) -> dict[str, str]:
        owners = dict.fromkeys(ownership.installer_keys(self.cluster.infra_id), ownership.OWNED)
        return {NAME: name, **owners, **self.config.settings.user_tags}

    def is_ours(self, tags: Mapping[str, str]) -> bool:
        return ownership.has_installer_mark(tags, self.cluster.infra_id)

    def tagged(self, resource_type: str, name: str, more: Mapping[str, str] | None = None) -> Json:
        """Return the parameter that tags a resource in the EC2 call that creates it."""
        return {"TagSpecifications": on_creation({**self.tags(name), **(more or {})}, resource_type)}

    async def named(self, kind: str, name: str) -> list[Json]:
        """Return the cluster's EC2 resources of this name."""
        owned = exactly(f"tag:{ownership.cluster_api_key(self.cluster.infra_id)}", ownership.OWNED)
        return await self.aws.describe(kind, owned, exactly(f"tag:{NAME}", name))

    async def one(self, title: str, kind: str, name: str, id_key: str) -> Json | None:
        """Find the cluster's EC2 resource of this name, and record it in `found` under `title`.

        Most of EC2's creating calls take no token. If one ever made a duplicate, every run picks the same of the two.
        """
        if found := await self.named(kind, name):
            self.found[title] = min(found, key=lambda described: str(described[id_key]))
            return self.found[title]
        return None


def token(*identity: str) -> str:
    """Return a client token for this identity.

    Include an id that this installation made, so that a later one of the same infraID gets another token.
    """
    return hashlib.sha256("\0".join(identity).encode()).hexdigest()


def infra_resource(name: str, look: Look, create: Step | None = None, needs: Sequence[str] = ()) -> InfraResource:
    """Build an InfraResource from the functions that look for it and create it.

    `look` returns the resource's presence or, if it is unfinished, the next step. That step must be safe to repeat.
    """
    step = create

    async def find() -> Presence:
        nonlocal step
        seen = await look()
        step = create if isinstance(seen, Presence) else seen
        return seen if isinstance(seen, Presence) else Presence.UNFINISHED

    async def make() -> None:
        assert step, f"{name} cannot be absent"
        await step()

    return InfraResource(name=name, find=find, make=make, needs=needs)
