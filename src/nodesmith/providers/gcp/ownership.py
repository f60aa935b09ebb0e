"""The label that says which cluster a resource belongs to.

The controllers, the orphan scan and the installer all write and read it through this module. It says only whose mark
a resource bears. The kinds that take no label are the installer's alone: see `install/unlabelled.py`.
"""

from collections.abc import Mapping

from nodesmith.providers.gcp.names import LABEL_KEY

OWNER_PREFIX, OWNED = "kubernetes-io-cluster-", "owned"
CLUSTER_ID_RULE = (
    "goes into a GCE label, and so must have at most 41 lower-case letters, digits, hyphens and underscores"
)


def owner_key(cluster: str) -> str | None:
    """Return the key of the cluster's label, or None if no label can spell its id."""
    key = OWNER_PREFIX + cluster
    return key if LABEL_KEY.fullmatch(key) else None


def owner_label(cluster: str) -> dict[str, str]:
    return {OWNER_PREFIX + cluster: OWNED}


def is_owned(labels: Mapping[str, str], cluster: str) -> bool:
    return labels.get(OWNER_PREFIX + cluster) == OWNED


def owners(labels: Mapping[str, str]) -> set[str]:
    """Return the clusters that own a resource with these labels."""
    owned = (key for key, value in labels.items() if key.startswith(OWNER_PREFIX) and value == OWNED)
    return {key.removeprefix(OWNER_PREFIX) for key in owned}
