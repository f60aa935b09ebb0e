"""The filters of EC2's Describe calls."""

import re
from collections.abc import Iterable

from nodesmith.api.core import Json
from nodesmith.providers.aws.spec import Filter

MAX_VALUES = 200  # in all the filters of one call


def exactly(name: str, *values: str) -> Json:
    """Return a filter whose values are plain text: EC2 would read * and ? as wildcards."""
    return {"Name": name, "Values": [re.sub(r"[\\*?]", r"\\\g<0>", value) for value in values]}


def as_written(filters: Iterable[Filter]) -> list[Json]:
    """Return a spec's own filters, in which wildcards are meant."""
    return [{"Name": entry.name, "Values": list(entry.values)} for entry in filters]
