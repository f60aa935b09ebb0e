"""Converts tags and filters to the forms that AWS's calls take, and tags from the form that its replies give."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from nodesmith.api.core import Json
from nodesmith.providers.aws.spec import Filter

NAME = "Name"

MAX_VALUES = 200  # in all the filters of one call


def tags_of(resource: Mapping[str, Any], key: str = "Tags") -> dict[str, str]:
    entries: Iterable[Json] = resource.get(key) or ()
    return {tag["Key"]: tag.get("Value", "") for tag in entries}


def listed(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def on_creation(tags: Mapping[str, str], *resource_types: str) -> list[Json]:
    """Return the `TagSpecifications` that tag these types of resource as EC2 creates them."""
    return [{"ResourceType": resource_type, "Tags": listed(tags)} for resource_type in resource_types]


def exactly(name: str, *values: str) -> Json:
    """Return a filter whose values are plain text: EC2 would read * and ? as wildcards."""
    return {"Name": name, "Values": [re.sub(r"[\\*?]", r"\\\g<0>", value) for value in values]}


def as_written(filters: Iterable[Filter]) -> list[Json]:
    """Return a spec's own filters, in which wildcards are meant."""
    return [{"Name": entry.name, "Values": list(entry.values)} for entry in filters]
