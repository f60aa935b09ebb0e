"""The tag that says whose a resource is, and those that users add."""

from collections.abc import Collection, Mapping

from nodesmith.providers.azure.replies import Resource
from nodesmith.specs.model import invalid

CLUSTER_PREFIX = "kubernetes.io_cluster."
INSTALLER_PREFIX = "sigs.k8s.io_cluster-api-provider-azure_cluster_"  # on masters that Cluster API made
OWNED = "owned"
MOST_USER_TAGS = 45


def wanted(cluster: str, from_cluster: Mapping[str, str], from_spec: Mapping[str, str]) -> dict[str, str]:
    """The last value of each key wins, in any letter case. No user's tag can claim the resource for a cluster."""
    by_key = {
        key.lower(): (key, value)
        for key, value in (*from_cluster.items(), *from_spec.items())
        if not _claims(key, value) and key.lower() != (CLUSTER_PREFIX + cluster).lower()
    }
    if len(by_key) > MOST_USER_TAGS:
        raise invalid("tags", f"with the cluster's own there are {len(by_key)}, and at most {MOST_USER_TAGS} fit")
    return dict(by_key.values()) | {CLUSTER_PREFIX + cluster: OWNED}


def other_owner(resource: Resource, clusters: Collection[str]) -> str | None:
    """The cluster that owns it, unless one of these does too. Installers leave some resources untagged."""
    found = _marks(resource)
    return min(found) if found and not is_marked(resource, clusters) else None


def is_marked(resource: Resource, clusters: Collection[str]) -> bool:
    """Whether a controller or an installer has tagged it as owned by one of these clusters."""
    return not _marks(resource).isdisjoint(cluster.lower() for cluster in clusters)


def owners(resource: Resource) -> set[str]:
    """In lower case."""
    return {key[len(CLUSTER_PREFIX) :].lower() for key, value in (resource.tags or {}).items() if _claims(key, value)}


def is_claimed(resource: Resource) -> bool:
    return any(_claims(key, value) for key, value in (resource.tags or {}).items())


def _marks(resource: Resource) -> set[str]:
    owned = (key.lower() for key, value in (resource.tags or {}).items() if value == OWNED)
    return owners(resource) | {key.removeprefix(INSTALLER_PREFIX) for key in owned if key.startswith(INSTALLER_PREFIX)}


def _claims(key: str, value: str | None) -> bool:
    return key.lower().startswith(CLUSTER_PREFIX) and value == OWNED
