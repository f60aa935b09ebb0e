"""The names of a cluster's resources, and the tags that say which cluster owns a resource."""

import re
from dataclasses import dataclass

from nodesmith.api.core import Json
from nodesmith.providers.azure import ownership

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
    """Names one cluster's resources, and recognises them by their tags."""

    infra_id: str

    def of(self, suffix: str) -> str:
        return f"{self.infra_id}-{suffix}"

    @property
    def tag(self) -> str:
        return ownership.cluster_key(self.infra_id)

    @property
    def ssh_rule(self) -> str:
        return f"{self.infra_id}_ssh_in"

    @property
    def gallery(self) -> str:
        return f"gallery_{self.infra_id.replace('-', '_')}"

    @property
    def storage_account(self) -> str:
        """The storage account's name, which must be unique in all of Azure.

        A long one therefore loses its middle, and not its random end as upstream's does.
        """
        stem = self.infra_id.replace("-", "").lower()
        if len(stem) > LONGEST_ACCOUNT_STEM:
            stem = stem[: LONGEST_ACCOUNT_STEM - RANDOM_PART] + stem[-RANDOM_PART:]
        return f"{stem}sa"

    def claim(self, resource: Json) -> str | None:
        """Return the value of this cluster's tag on a resource."""
        return ownership.claim_of(marks_of(resource), self.infra_id)

    def owns(self, resource: Json) -> bool:
        return ownership.has_installer_mark(marks_of(resource), self.infra_id)


def marks_of(resource: Json) -> dict[str, str]:
    """Return a resource's tags, or a DNS record's metadata, in lower case."""
    marks = resource.get("tags") or properties_of(resource).get("metadata") or {}
    return {key.lower(): str(value).lower() for key, value in marks.items()}


def owners_of(resource: Json) -> list[str]:
    return ownership.owners(marks_of(resource))


def properties_of(resource: Json) -> Json:
    return resource.get("properties") or {}


def is_within(inner: str, outer: str) -> bool:
    """Return whether one id is the other, or lies below it."""
    return f"{inner}/".lower().startswith(f"{outer}/".lower())


def title(resource_id: str) -> str:
    """Return the resource's kind and name, as the user is shown them."""
    *_, parent, collection, name = resource_id.split("/")
    word = WORDS.get(collection.lower()) or re.sub("(?=[A-Z])", " ", collection).lower().removesuffix("s")
    return f"{word} {name}.{parent}" if word.endswith("record") else f"{word} {name}"
