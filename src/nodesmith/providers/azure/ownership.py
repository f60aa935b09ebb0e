"""The tags that say which cluster a resource belongs to.

The controllers, the orphan scan and the installer all write and read them through this module. It says only whose mark
a resource bears. Whether that is enough to delete it is each caller's decision.

Azure ignores the letter case of a tag's key, so clusters are returned in lower case. A value is compared as it is
given: the installer, which accepts `Owned` too, lowers its values first.
"""

from collections.abc import Collection, Mapping

from nodesmith.providers.azure.replies import Resource
from nodesmith.specs.model import invalid

CLUSTER_PREFIX = "kubernetes.io_cluster."
CLUSTER_API_PREFIX = "sigs.k8s.io_cluster-api-provider-azure_cluster_"  # on masters that Cluster API made
SERVICE_KEYS = ("k8s-azure-cluster-name", "kubernetes-cluster-name")  # the cloud controller's, on a Service's address
OWNED, SHARED = "owned", "shared"
MOST_USER_TAGS = 45

Tags = Mapping[str, str | None]


def cluster_key(cluster: str) -> str:
    return CLUSTER_PREFIX + cluster


def machine_tags(cluster: str, from_cluster: Mapping[str, str], from_spec: Mapping[str, str]) -> dict[str, str]:
    """Return the tags of a Machine's resources.

    The last value of each key wins, in any letter case. No user's tag can claim the resource for a cluster.
    """
    by_key = {
        key.lower(): (key, value)
        for key, value in (*from_cluster.items(), *from_spec.items())
        if not _claims(key, value) and key.lower() != cluster_key(cluster).lower()
    }
    if len(by_key) > MOST_USER_TAGS:
        raise invalid("tags", f"add up to {len(by_key)} with the cluster's tags, but the limit is {MOST_USER_TAGS}")
    return dict(by_key.values()) | {cluster_key(cluster): OWNED}


def owners(tags: Tags | None) -> list[str]:
    """Return the clusters that own a resource by their own tag, in the order of the tags."""
    return [key[len(CLUSTER_PREFIX) :].lower() for key, value in (tags or {}).items() if _claims(key, value)]


def is_mark(key: str) -> bool:
    """Say whether a tag of this key tells whose resource it is."""
    return key.lower().startswith((CLUSTER_PREFIX, CLUSTER_API_PREFIX))


def is_claimed(resource: Resource) -> bool:
    """Say whether the resource has any cluster's `kubernetes.io_cluster` tag with the value `owned`."""
    return bool(owners(resource.tags))


def is_marked(resource: Resource, clusters: Collection[str]) -> bool:
    """Say whether a controller or an installer has tagged the resource as owned by one of these clusters."""
    return not _all_owners(resource.tags).isdisjoint(cluster.lower() for cluster in clusters)


def other_owner(resource: Resource, clusters: Collection[str]) -> str | None:
    """Return the cluster that owns the resource, unless one of these does too.

    An untagged resource has no other owner, since installers leave some resources untagged.
    """
    found = _all_owners(resource.tags)
    return min(found) if found and not is_marked(resource, clusters) else None


def claim_of(lowered: Tags, cluster: str) -> str | None:
    """Return the value of the cluster's own tag, given tags that are in lower case."""
    return lowered.get(cluster_key(cluster).lower())


def has_installer_mark(lowered: Tags, cluster: str) -> bool:
    """Say whether an install brought the resource about, given tags that are in lower case.

    A cluster's own tag settles it. Only without one does Cluster API's count, or that on a Service's address.
    """
    if claim := claim_of(lowered, cluster):
        return claim == OWNED
    if owners(lowered):
        return False
    cluster = cluster.lower()
    return cluster in _cluster_api_owners(lowered) or any(lowered.get(key) == cluster for key in SERVICE_KEYS)


def _all_owners(tags: Tags | None) -> set[str]:
    return {*owners(tags), *_cluster_api_owners(tags)}


def _cluster_api_owners(tags: Tags | None) -> set[str]:
    owned = (key.lower() for key, value in (tags or {}).items() if value == OWNED)
    return {key.removeprefix(CLUSTER_API_PREFIX) for key in owned if key.startswith(CLUSTER_API_PREFIX)}


def _claims(key: str, value: str | None) -> bool:
    return key.lower().startswith(CLUSTER_PREFIX) and value == OWNED
