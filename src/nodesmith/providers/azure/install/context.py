"""What the installer's modules share while they build, and how they find or create an ordinary resource."""

from collections.abc import Callable, Mapping, Sequence

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, Throttled, Unauthorized
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.cluster import Cluster
from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.errors import failure
from nodesmith.providers.azure.install.client import Client
from nodesmith.providers.azure.install.config import AzurePool, AzureSettings, EncryptionSet, Outbound
from nodesmith.providers.azure.install.kinds import ENCRYPTION_SETS
from nodesmith.providers.azure.install.names import Names, properties_of, title
from nodesmith.providers.azure.ownership import OWNED, SHARED
from nodesmith.providers.azure.replies import CANCELED, FAILED, SUCCEEDED
from nodesmith.providers.azure.resources import BALANCERS, GROUPS, NETWORKS, PUBLIC_IPS, Group, Kind, Target

STATES = {"": Presence.READY, SUCCEEDED: Presence.READY, FAILED: Presence.UNFINISHED, CANCELED: Presence.UNFINISHED}
ONLY_IF_NEW = {"If-None-Match": "*"}


class BuildContext:
    """Holds the config, the client, the names and what has been found, for all that builds one cluster.

    Its resource ids are complete only once the client has signed in.
    """

    def __init__(self, cluster: Cluster[AzureSettings, AzurePool], client: Client) -> None:
        self.client = client
        self.cluster = cluster
        self.config = cluster.config
        self.settings = settings = cluster.config.settings
        self.names = names = Names(cluster.infra_id)
        self.tags = settings.user_tags | {names.tag: OWNED}
        self.group_name = settings.resource_group_name or names.of("rg")
        self.network_group = settings.network_resource_group_name if settings.virtual_network else self.group_name
        self.has_public_balancer = self.config.external or settings.outbound_type is not Outbound.ROUTED
        # The storage account holds bootstrap.ign, and the disk from which a CoreOS image is made.
        self.has_storage = cluster.distribution.has_bootstrap_machine or cluster.distribution.boots_coreos
        self.found: dict[Target, Json] = {}
        self.named_images: list[tuple[str, Json]] = []  # the role and the image of each Machine in bootstrap.ign

    @property
    def group(self) -> Group:
        return self.client.group(self.group_name)

    @property
    def network(self) -> Target:
        return self.client.group(self.network_group).one(
            NETWORKS, self.settings.virtual_network or self.names.of("vnet")
        )

    @property
    def internal_balancer(self) -> Target:
        return self.own(BALANCERS, "internal")

    @property
    def public_address(self) -> Target:
        return self.own(PUBLIC_IPS, "pip-v4")

    def own(self, kind: Kind, suffix: str) -> Target:
        return self.group.one(kind, self.names.of(suffix))

    def subnet(self, role: str) -> Target:
        return self.network.below(
            "subnets", next(iter(self.settings.subnets_of(role)), self.names.of(f"{role}-subnet"))
        )

    def network_to_make(self) -> list[Target]:
        """Return the network if the installer makes it, for a resource to wait for. A supplied one needs no wait."""
        return [] if self.settings.virtual_network else [self.network]

    def located(self, properties: Json, **more: object) -> Json:
        """Return a request body with the cluster's region and tags."""
        return {"location": self.settings.region, "tags": self.tags, "properties": properties, **more}

    def group_resource(self) -> InfraResource:
        """Return the resource group: one to create, or the user's to tag as shared."""
        target = Target(GROUPS, self.group.id)
        if not self.settings.resource_group_name:
            return self.resource(target, lambda: {"location": self.settings.region, "tags": self.tags})

        # The tag leads a destroy here when it has only the infraID.
        async def find() -> Presence:
            return Presence.READY if self.names.claim(await self.client.get(target) or {}) else Presence.UNFINISHED

        return InfraResource(
            name=title(target.id),
            find=find,
            make=lambda: self.client.retag(target.id, "Merge", {self.names.tag: SHARED}),
        )

    def resource(
        self,
        target: Target,
        body: Callable[[], Json],
        needs: Sequence[Target] = (),
        *,
        tagged: bool = True,
        headers: Mapping[str, str] = {},
    ) -> InfraResource:
        """Return a resource that is found with a GET and made with a PUT.

        A PUT replaces the whole resource, including whatever the cluster has added. So `body` is only for a new one.
        """
        creation = Creation(self.client.account, target)

        async def find() -> Presence:
            found = self.found[target] = await self.client.get(target) or {}
            if not found:
                return await creation.presence_while_unseen()
            if tagged and not self.names.owns(found):
                raise InvalidConfiguration(f"it exists, and is not tagged {self.names.tag}={OWNED}")
            return STATES.get(properties_of(found).get("provisioningState", ""), Presence.BUSY)

        async def make() -> None:
            if found := self.found[target]:
                await creation.repair(found, body)
            else:
                await creation.begin(body(), headers)

        first = [] if target.kind == GROUPS else [self.group.id]
        needed = [title(arm_id) for arm_id in (*first, *(need.id for need in needs))]
        return InfraResource(name=title(target.id), find=find, make=make, needs=needed)


def encryption_set(context: BuildContext, given: EncryptionSet) -> Target:
    return Group(given.subscription_id or context.client.subscription, given.resource_group).one(
        ENCRYPTION_SETS, given.name
    )


class Creation:
    """Follows the latest PUT of one resource.

    Azure may accept a creation and fail it later without leaving a resource. Only the operation then has the cause.
    This state may be lost at any moment, since the next PUT gives a new operation.
    """

    def __init__(self, account: Account, target: Target) -> None:
        self._account = account
        self._target = target
        self._operation: str | None = None
        self._fault: CloudError | None = None  # why the last try left nothing

    async def presence_while_unseen(self) -> Presence:
        """Return the state of a resource that reads do not show. During a new try, the last one's fault is raised."""
        if not self._operation:
            return Presence.ABSENT
        try:
            operation = await self._account.operation(self._target.kind, self._operation)
        except Throttled:
            raise
        except CloudError as error:
            if error.absent or isinstance(error, Unauthorized):  # that says nothing of how it ended
                return Presence.ABSENT
            self._fault = error  # an operation without a status fails by refusing the read
            return Presence.UNFINISHED
        if operation.error:
            self._fault = failure("creating it", operation.error, from_spec=True)
            return Presence.UNFINISHED
        if operation.running and self._fault:
            raise self._fault.with_traceback(None)
        self._fault = None
        return Presence.BUSY if operation.running else Presence.ABSENT

    async def begin(self, body: Json, headers: Mapping[str, str]) -> None:
        """Ask for the resource. After a failure, ask again in case the cause has passed, and raise that failure."""
        self._operation = await self._account.write("PUT", self._target, body, headers)
        if self._fault:
            raise self._fault.with_traceback(None)

    async def repair(self, failed: Json, body: Callable[[], Json]) -> None:
        """Report why the resource failed, if that is known. Otherwise write it back, which makes Azure try again."""
        if self._operation:
            error = failure(
                "creating it", await self._account.outcome(self._target.kind, self._operation), from_spec=True
            )
            if not isinstance(error, InvalidConfiguration):
                self._operation = None
            raise error
        if etag := failed.get("etag"):
            self._operation = await self._account.write("PUT", self._target, failed, {"If-Match": etag})
        else:
            self._operation = await self._account.write("PUT", self._target, body())
