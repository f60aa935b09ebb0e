"""The tags and descriptions that say which cluster a resource belongs to."""

from collections.abc import Collection
from dataclasses import dataclass

PROVIDER_TAG = "cluster-api-provider-openstack"
INSTALLER_KEY = "openshiftClusterID"
DESCRIPTION_PREFIX = f"Created by {PROVIDER_TAG} cluster "


@dataclass(frozen=True)
class Marks:
    namespace: str
    cluster: str

    @property
    def tag(self) -> str:
        return f"{self.namespace}-{self.cluster}"

    @property
    def installer_tag(self) -> str:
        return f"{INSTALLER_KEY}={self.cluster}"

    @property
    def description(self) -> str:
        return DESCRIPTION_PREFIX + self.tag

    def tags(self, *given: str) -> list[str]:
        return list(dict.fromkeys([*given, PROVIDER_TAG, self.tag]))

    def are_on(self, tags: Collection[str], description: str = "") -> bool:
        """A controller's marks outrank the installer's tag, which a copied spec carries into other clusters."""
        if by_a_controller(tags, description):
            return self.tag in tags or description == self.description
        return self.tag in tags or self.installer_tag in tags

    def cluster_in(self, tags: Collection[str]) -> str:
        """The cluster that the tags name, by the same ranking; empty if they name none."""
        prefix = f"{self.namespace}-" if PROVIDER_TAG in tags else f"{INSTALLER_KEY}="
        return min((tag.removeprefix(prefix) for tag in tags if tag.startswith(prefix)), default="")


def by_a_controller(tags: Collection[str], description: str) -> bool:
    return PROVIDER_TAG in tags or description.startswith(DESCRIPTION_PREFIX)
