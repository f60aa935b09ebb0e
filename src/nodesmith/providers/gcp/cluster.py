"""Cluster-wide settings: API endpoints, the project, and the labels and tags that every instance gets.

They come from the Infrastructure object and the process's environment, and all of them are optional.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Self

from nodesmith.cloud.provider import Environment
from nodesmith.providers.gcp.ownership import owner_label
from nodesmith.providers.gcp.spec import ResourceTag
from nodesmith.specs.model import invalid, valid_entries_at

MAX_USER_LABELS = 32  # OpenShift keeps the other half of GCE's 64 for itself
MAX_TAGS = 50


class Service(Enum):
    """A Google API: its host's first label, its root path, and the variable that overrides its endpoint."""

    COMPUTE = ("compute", "/compute/v1", "NODESMITH_GCP_COMPUTE_ENDPOINT")
    RESOURCE_MANAGER = ("cloudresourcemanager", "/v3", "NODESMITH_GCP_RESOURCE_MANAGER_ENDPOINT")
    IAM = ("iam", "/v1", "NODESMITH_GCP_IAM_ENDPOINT")
    # Only the installer calls these.
    DNS = ("dns", "/dns/v1", "NODESMITH_GCP_DNS_ENDPOINT")
    FILESTORE = ("file", "/v1", "NODESMITH_GCP_FILESTORE_ENDPOINT")
    STORAGE = ("storage", "", "NODESMITH_GCP_STORAGE_ENDPOINT")  # uploads and downloads have roots of their own

    def __init__(self, host: str, root: str, variable: str) -> None:
        self.host = host
        self.root = root
        self.variable = variable


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """The settings in the Infrastructure object's `status.platformStatus.gcp`."""

    openshift: bool
    project: str
    labels: dict[str, str]
    tags: list[ResourceTag]

    @classmethod
    def read(cls, env: Environment) -> Self:
        status = env.platform_status("gcp")
        return cls(
            openshift=bool(status),
            project=status.get("projectID", ""),
            labels={entry["key"]: entry.get("value", "") for entry in status.get("resourceLabels") or ()},
            tags=valid_entries_at(ResourceTag, status, "resourceTags"),
        )


def base_url(env: Environment, service: Service, universe: str) -> str:
    """Return a service's URL: the process's override, else the cluster's, else the universe's own.

    An override may leave out the API's root.
    """
    listed = env.platform_status("gcp").get("serviceEndpoints") or ()
    in_cluster = next((entry["url"] for entry in listed if entry["name"].lower() == service.host), "")
    url = os.environ.get(service.variable, "").strip() or in_cluster or f"{service.host}.{universe}"
    origin = url if re.match(r"https?://", url, re.IGNORECASE) else f"https://{url}"
    return origin.rstrip("/").removesuffix(service.root) + service.root


def merged_labels(cluster: str, of_cluster: Mapping[str, str], own: Mapping[str, str], field: str) -> dict[str, str]:
    """Merge the cluster's labels, the spec's and the ownership label. The later ones win."""
    labels = {**of_cluster, **own, **owner_label(cluster)}
    if (count := len(labels) - 1) > MAX_USER_LABELS:
        raise invalid(field, f"add up to {count} with the cluster's labels, but the limit is {MAX_USER_LABELS}")
    return labels


def merged_tags(of_cluster: Sequence[ResourceTag], own: Sequence[ResourceTag]) -> list[str]:
    """Merge the cluster's resource-manager tags with the spec's, and return their names as PARENT/KEY/VALUE."""
    values = {f"{tag.parent_id}/{tag.key}": tag.value for tag in (*of_cluster, *own)}
    if (count := len(values)) > MAX_TAGS:
        raise invalid("resourceManagerTags", f"add up to {count} with the cluster's tags, but the limit is {MAX_TAGS}")
    return [f"{key}/{value}" for key, value in values.items()]
