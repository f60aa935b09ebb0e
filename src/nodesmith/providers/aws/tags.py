"""The tags that say whose a resource is, and those that users add."""

from collections.abc import Iterable, Mapping

from nodesmith.api.core import Json
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.spec import Tag

NAME = "Name"
CLUSTER_PREFIX = "kubernetes.io/cluster/"
OWNED, SHARED = "owned", "shared"


def cluster_key(cluster: str) -> str:
    return CLUSTER_PREFIX + cluster


def owner(tags: Mapping[str, str], cluster: str) -> str | None:
    """The name of the cluster's Machine that a resource with these tags belongs to."""
    return tags.get(NAME) if tags.get(cluster_key(cluster)) == OWNED else None


def clusters(tags: Mapping[str, str]) -> set[str]:
    """The clusters that own a resource with these tags."""
    owned = (key for key, value in tags.items() if key.startswith(CLUSTER_PREFIX) and value == OWNED)
    return {key.removeprefix(CLUSTER_PREFIX) for key in owned}


def wanted(machine_name: str, cluster: str, from_spec: Iterable[Tag], settings: ClusterSettings) -> dict[str, str]:
    """The first value of each key wins, and no user's tag can claim the resource for another Machine or cluster."""
    tags = {NAME: machine_name, cluster_key(cluster): OWNED}
    for key, value in (*((tag.name, tag.value) for tag in from_spec), *settings.tags):
        if not key.startswith(CLUSTER_PREFIX):
            tags.setdefault(key, value)
    return tags


def listed(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def on_creation(tags: Mapping[str, str], *resource_types: str) -> list[Json]:
    return [{"ResourceType": resource_type, "Tags": listed(tags)} for resource_type in resource_types]
