"""The cluster's tag category in one vCenter, and its tags."""

import contextlib
from collections.abc import Sequence

from nodesmith.cloud.errors import MissingInput
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.vsphere.install.names import shared_tag
from nodesmith.providers.vsphere.ownership import category_name
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import Ref

DESCRIPTION = "Added by nodesmith install; do not remove"  # stored data: a destroy compares it
# The list is upstream's. OpenShift's storage operator puts the cluster's tag on datastores.
TAGGABLE = [f"urn:vim25:{kind}" for kind in ("VirtualMachine", "ResourcePool", "Folder", "Datastore", "StoragePod")]


class ClusterTags:
    """Finds, makes and deletes the cluster's tag category and its tags. It never reads anybody else's."""

    def __init__(self, scope: Scope, host: str) -> None:
        self.scope = scope
        self.host = host
        self.infra_id = scope.env.cluster_id
        self.category: str | None = None
        self._tags: dict[str, str] = {}  # ids by name

    @property
    def owned(self) -> str | None:
        """The id of the tag that marks what belongs to the cluster."""
        return self._tags.get(self.infra_id)

    @property
    def shared(self) -> str | None:
        """The id of the tag that marks a user's folder which the cluster uses."""
        return self._tags.get(shared_tag(self.infra_id))

    @property
    def category_title(self) -> str:
        return self.title("tag category", category_name(self.infra_id))

    def title(self, kind: str, name: str) -> str:
        return f"{kind} {name} on {self.host}"

    async def refresh(self) -> None:
        tagging = self.scope.tagging
        self.category = self.category or await self.scope.tags.category_of(self.infra_id)
        tags = {}
        try:
            tag_ids = await tagging.tags_in(self.category) if self.category else []
            for tag_id in tag_ids:
                with contextlib.suppress(MissingInput):
                    tags[(await tagging.tag(tag_id)).name] = tag_id
        except MissingInput:
            self.category = None
        self._tags = tags

    async def is_of_our_making(self) -> bool:
        return bool(self.category and (await self.scope.tagging.category(self.category)).description == DESCRIPTION)

    async def delete(self) -> None:
        """Delete the category. Its tags go with it, from whatever they are on."""
        if self.category:
            with contextlib.suppress(MissingInput):
                await self.scope.tagging.delete_category(self.category)
            self.category = None

    async def tags_on(self, entity: Ref) -> Sequence[str]:
        return (await self.scope.tagging.attached([entity]))[entity]

    async def attach(self, tag_id: str | None, entity: Ref) -> None:
        assert tag_id, "the resource does not need its tag"
        await self.scope.tagging.attach(tag_id, [entity])

    def category_resource(self) -> InfraResource:
        async def find() -> Presence:
            await self.refresh()
            return Presence.READY if self.category else Presence.ABSENT

        async def make() -> None:
            self.category = await self.scope.tagging.create_category(
                category_name(self.infra_id), DESCRIPTION, TAGGABLE
            )

        return InfraResource(name=self.category_title, find=find, make=make)

    def tag_resource(self, name: str, after: InfraResource) -> InfraResource:
        async def find() -> Presence:
            if name not in self._tags:
                await self.refresh()
            return Presence.READY if name in self._tags else Presence.ABSENT

        async def make() -> None:
            assert self.category
            await self.scope.tagging.create_tag(self.category, name, DESCRIPTION)

        return InfraResource(name=self.title("tag", name), find=find, make=make, needs=[after.name])
