"""The names of a cluster's resources, and the tags that say whose one is."""

import re
from dataclasses import dataclass

from nodesmith.api.core import Json
from nodesmith.providers.azure.tags import CLUSTER_PREFIX, OWNED

SHARED = "shared"
LONGEST_ACCOUNT_STEM, RANDOM_PART = 22, 5
IGNITION_CONTAINER = "ignition"
NODES_IDENTITY, MASTERS_IDENTITY = "identity", "control-plane"  # after the infraID
WORDS = {
    "a": "A record",
    "aaaa": "AAAA record",
    "cname": "CNAME record",
    "galleries": "gallery",
    "publicipaddresses": "public address",
    "privatednszones": "private zone",
    "userassignedidentities": "identity",
    "images": "image",
    "versions": "image version",
}


@dataclass(frozen=True)
class Names:
    infra_id: str

    def of(self, suffix: str) -> str:
        return f"{self.infra_id}-{suffix}"

    @property
    def tag(self) -> str:
        return CLUSTER_PREFIX + self.infra_id

    @property
    def ssh_rule(self) -> str:
        return f"{self.infra_id}_ssh_in"

    @property
    def gallery(self) -> str:
        return f"gallery_{self.infra_id.replace('-', '_')}"

    @property
    def storage_account(self) -> str:
        """It must be unique in all of Azure, so a long one loses its middle, and not its random end as upstream's."""
        stem = self.infra_id.replace("-", "").lower()
        if len(stem) > LONGEST_ACCOUNT_STEM:
            stem = stem[: LONGEST_ACCOUNT_STEM - RANDOM_PART] + stem[-RANDOM_PART:]
        return f"{stem}sa"

    def claim(self, resource: Json) -> str | None:
        """The value of this cluster's tag on it."""
        return marks_of(resource).get(self.tag.lower())

    def owns(self, resource: Json) -> bool:
        """By our tag, by Cluster API's, or by that which the cloud controller puts on a Service's address."""
        marks, infra_id = marks_of(resource), self.infra_id.lower()
        if claim := self.claim(resource):
            return claim == OWNED
        return not owners_of(resource) and (
            marks.get(f"sigs.k8s.io_cluster-api-provider-azure_cluster_{infra_id}") == OWNED
            or infra_id in (marks.get("k8s-azure-cluster-name"), marks.get("kubernetes-cluster-name"))
        )


def marks_of(resource: Json) -> dict[str, str]:
    """Its tags, or a record's metadata, in lower case."""
    marks = resource.get("tags") or properties_of(resource).get("metadata") or {}
    return {key.lower(): str(value).lower() for key, value in marks.items()}


def owners_of(resource: Json) -> list[str]:
    claims = (key for key, value in marks_of(resource).items() if key.startswith(CLUSTER_PREFIX) and value == OWNED)
    return [key.removeprefix(CLUSTER_PREFIX) for key in claims]


def properties_of(resource: Json) -> Json:
    return resource.get("properties") or {}


def is_within(inner: str, outer: str) -> bool:
    """Return whether one id is the other, or lies below it."""
    return f"{inner}/".lower().startswith(f"{outer}/".lower())


def title(resource_id: str) -> str:
    """What the user is shown."""
    *_, parent, collection, name = resource_id.split("/")
    word = WORDS.get(collection.lower()) or re.sub("(?=[A-Z])", " ", collection).lower().removesuffix("s")
    return f"{word} {name}.{parent}" if word.endswith("record") else f"{word} {name}"
