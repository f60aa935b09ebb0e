"""The tags that say which cluster a resource belongs to.

The controllers, the orphan scan and the installer all write and read them through this module. It says only whose mark
a resource bears. Whether that is enough to delete it is each caller's decision.
"""

from collections.abc import Iterable, Mapping

from nodesmith.api.core import Json
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.formats import NAME, exactly
from nodesmith.providers.aws.spec import Tag

CLUSTER_PREFIX = "kubernetes.io/cluster/"
OWNED, SHARED = "owned", "shared"


def cluster_key(cluster: str) -> str:
    return CLUSTER_PREFIX + cluster


def cluster_api_key(cluster: str) -> str:
    """Return the key by which Cluster API, and so openshift-install, marks what it makes."""
    return f"sigs.k8s.io/cluster-api-provider-aws/cluster/{cluster}"


def installer_keys(cluster: str) -> tuple[str, str]:
    """Return both keys that an installer sets to `owned`. A controller sets only the first."""
    return cluster_key(cluster), cluster_api_key(cluster)


def machine_tags(
    machine_name: str, cluster: str, from_spec: Iterable[Tag], settings: ClusterSettings
) -> dict[str, str]:
    """Return the tags of a Machine's resources.

    The first value of each key wins, and no user's tag can claim the resource for another Machine or cluster.
    """
    tags = {NAME: machine_name, cluster_key(cluster): OWNED}
    spec_tags = [(tag.name, tag.value) for tag in from_spec]
    for key, value in (*spec_tags, *settings.tags):
        if not key.startswith(CLUSTER_PREFIX):
            tags.setdefault(key, value)
    return tags


def is_mark(key: str) -> bool:
    """Say whether a tag of this key tells whose resource it is."""
    return key == NAME or key.startswith((CLUSTER_PREFIX, cluster_api_key("")))


def is_owned(tags: Mapping[str, str], cluster: str) -> bool:
    """Say whether the tags have the cluster's own mark."""
    return tags.get(cluster_key(cluster)) == OWNED


def owned_filter(cluster: str) -> Json:
    """Return the filter with which EC2 lists what `is_owned`."""
    return exactly(f"tag:{cluster_key(cluster)}", OWNED)


def has_installer_mark(tags: Mapping[str, str], cluster: str) -> bool:
    """Say whether the tags have the cluster's own mark or Cluster API's. An installer may set just one."""
    return any(tags.get(key) == OWNED for key in installer_keys(cluster))


def owners(tags: Mapping[str, str]) -> set[str]:
    """Return the clusters that own a resource with these tags."""
    owned = (key for key, value in tags.items() if key.startswith(CLUSTER_PREFIX) and value == OWNED)
    return {key.removeprefix(CLUSTER_PREFIX) for key in owned}


def owning_machine(tags: Mapping[str, str], cluster: str) -> str | None:
    """Return the name of the cluster's Machine that a resource with these tags belongs to."""
    return tags.get(NAME) if is_owned(tags, cluster) else None


def other_cluster_keys(tags: Mapping[str, str], *clusters: str) -> list[str]:
    """Return the sorted keys by which any cluster but these owns or shares a resource."""
    keys = {key for key in tags if key.startswith(CLUSTER_PREFIX)}
    return sorted(keys - set(map(cluster_key, clusters)))
