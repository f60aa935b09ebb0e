"""Labels, which say whose an instance is, and resource-manager tags."""

import re
from collections.abc import Mapping, Sequence

from nodesmith.providers.gcp.spec import ResourceTag
from nodesmith.specs.model import invalid

OWNER_PREFIX, OWNED = "kubernetes-io-cluster-", "owned"
LABEL_KEY = re.compile(r"[a-z][-_a-z0-9]{0,62}")
MAX_USER_LABELS = 32  # OpenShift keeps the other half of GCE's 64 for itself
MAX_TAGS = 50
CLUSTER_ID_RULE = (
    "goes into a GCE label, and so must have at most 41 lower-case letters, digits, hyphens and underscores"
)


def owner_key(cluster: str) -> str | None:
    """None if no label can spell this cluster's id."""
    return key if LABEL_KEY.fullmatch(key := OWNER_PREFIX + cluster) else None


def owners(labels: Mapping[str, str]) -> set[str]:
    owned = (key for key, value in labels.items() if key.startswith(OWNER_PREFIX) and value == OWNED)
    return {key.removeprefix(OWNER_PREFIX) for key in owned}


def merged_labels(cluster: str, of_cluster: Mapping[str, str], own: Mapping[str, str], field: str) -> dict[str, str]:
    labels = {**of_cluster, **own, OWNER_PREFIX + cluster: OWNED}
    if (count := len(labels) - 1) > MAX_USER_LABELS:
        raise invalid(field, f"with the cluster's own there are {count}, and {MAX_USER_LABELS} is the most")
    return labels


def merged_tags(of_cluster: Sequence[ResourceTag], own: Sequence[ResourceTag]) -> list[str]:
    """Namespaced names: PARENT/KEY/VALUE."""
    values = {f"{tag.parent_id}/{tag.key}": tag.value for tag in (*of_cluster, *own)}
    if (count := len(values)) > MAX_TAGS:
        raise invalid("resourceManagerTags", f"with the cluster's own there are {count}, and {MAX_TAGS} is the most")
    return [f"{key}/{value}" for key, value in values.items()]
