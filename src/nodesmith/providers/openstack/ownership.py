"""The tags, descriptions and metadata that say which cluster a resource belongs to.

The controllers, the orphan scan and the installer all write and read them through this module. It says only whose mark
a resource bears. Whether that is enough to delete it is each caller's decision.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

PROVIDER_TAG = "cluster-api-provider-openstack"
INSTALLER_KEY = "openshiftClusterID"
DESCRIPTION_PREFIX = f"Created by {PROVIDER_TAG} cluster "
VOLUME_KEY = "nodesmith-cluster"  # of a volume's metadata, since Cinder has no tags


@dataclass(frozen=True)
class Marks:
    """The marks of the cluster whose Machines are in this namespace."""

    namespace: str
    cluster: str

    @property
    def tag(self) -> str:
        return f"{self.namespace}-{self.cluster}"

    @property
    def installer_tag(self) -> str:
        return installer_tag(self.cluster)

    @property
    def description(self) -> str:
        return DESCRIPTION_PREFIX + self.tag

    @property
    def volume_metadata(self) -> dict[str, str]:
        return {VOLUME_KEY: self.tag}

    def tags(self, *given: str) -> list[str]:
        """Return the given tags, followed by those that a controller adds."""
        return list(dict.fromkeys([*given, PROVIDER_TAG, self.tag]))

    def is_mark(self, tag: str) -> bool:
        """Say whether a tag tells whose resource it is."""
        return tag in (PROVIDER_TAG, self.tag) or tag.startswith(installer_tag(""))

    def are_on(self, tags: Collection[str], description: str = "") -> bool:
        """Say whether a resource bears these marks, be it a controller's or the installer's.

        A controller's marks outrank the installer's tag, which a copied spec carries into other clusters.
        """
        if by_a_controller(tags, description):
            return self.tag in tags or description == self.description
        return self.tag in tags or self.installer_tag in tags

    def controller_tags_are_on(self, tags: Collection[str]) -> bool:
        """Say whether a resource has both tags that this cluster's controller gives."""
        return self.tag in tags and PROVIDER_TAG in tags

    def are_on_volume(self, metadata: Mapping[str, str]) -> bool:
        return metadata.get(VOLUME_KEY) == self.tag

    def cluster_in(self, tags: Collection[str]) -> str:
        """Return the cluster that the tags name, by the ranking of `are_on`. It is empty if they name none."""
        prefix = f"{self.namespace}-" if PROVIDER_TAG in tags else f"{INSTALLER_KEY}="
        return min((tag.removeprefix(prefix) for tag in tags if tag.startswith(prefix)), default="")


def installer_tag(cluster: str) -> str:
    return f"{INSTALLER_KEY}={cluster}"


def by_a_controller(tags: Collection[str], description: str) -> bool:
    """Say whether any cluster's controller made the resource."""
    return PROVIDER_TAG in tags or description.startswith(DESCRIPTION_PREFIX)
