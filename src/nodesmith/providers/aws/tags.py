"""Tags, in the forms in which AWS's calls take them and its replies give them."""

from collections.abc import Iterable, Mapping
from typing import Any

from nodesmith.api.core import Json

NAME = "Name"


def tags_of(resource: Mapping[str, Any], key: str = "Tags") -> dict[str, str]:
    entries: Iterable[Json] = resource.get(key) or ()
    return {tag["Key"]: tag.get("Value", "") for tag in entries}


def listed(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def on_creation(tags: Mapping[str, str], *resource_types: str) -> list[Json]:
    return [{"ResourceType": resource_type, "Tags": listed(tags)} for resource_type in resource_types]
