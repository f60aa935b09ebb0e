"""An instance's labels and resource-manager tags: the cluster's, merged with the spec's."""

from collections.abc import Mapping, Sequence

from nodesmith.providers.gcp.ownership import owner_label
from nodesmith.providers.gcp.spec import ResourceTag
from nodesmith.specs.model import invalid

MAX_USER_LABELS = 32  # OpenShift keeps the other half of GCE's 64 for itself
MAX_TAGS = 50


def merged_labels(cluster: str, of_cluster: Mapping[str, str], own: Mapping[str, str], field: str) -> dict[str, str]:
    labels = {**of_cluster, **own, **owner_label(cluster)}
    if (count := len(labels) - 1) > MAX_USER_LABELS:
        raise invalid(field, f"with the cluster's own there are {count}, and {MAX_USER_LABELS} is the most")
    return labels


def merged_tags(of_cluster: Sequence[ResourceTag], own: Sequence[ResourceTag]) -> list[str]:
    """Return the tags by their namespaced names: PARENT/KEY/VALUE."""
    values = {f"{tag.parent_id}/{tag.key}": tag.value for tag in (*of_cluster, *own)}
    if (count := len(values)) > MAX_TAGS:
        raise invalid("resourceManagerTags", f"with the cluster's own there are {count}, and {MAX_TAGS} is the most")
    return [f"{key}/{value}" for key, value in values.items()]
