"""Comparing two JSON values, field by field.

Mappings are paired by key. Lists of mappings are paired by `name` if their items have distinct ones, and by position
if they are equally long. Any other list is one value. None stands for a field that is absent.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

LONGEST_SHOWN = 60


class Difference(NamedTuple):
    field: str
    old: object
    new: object

    def __str__(self) -> str:
        return f"{self.field} was {shown(self.old)}, and is now {shown(self.new)}"


def differences(old: Any, new: Any, field: str = "") -> Iterator[Difference]:
    """Yield the smallest fields in which two values differ."""
    if old == new:
        return
    keyed = paired([old, new])
    if keyed is None:
        yield Difference(field, old, new)
        return
    olds, news = keyed
    for key in olds | news:
        yield from differences(olds.get(key), news.get(key), field_below(field, key, old))


def fields_between(old: object, new: object) -> str:
    """Return the differing fields' names, without their values, which may be secret."""
    return ", ".join(difference.field or "all of it" for difference in differences(old, new))


def shown(value: object) -> str:
    if value in (None, "", [], {}):
        return "not set"
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."


def paired(values: Sequence[Any]) -> list[dict[Any, Any]] | None:
    """Return each value as a mapping of its parts, or None if their parts cannot be paired."""
    if all(isinstance(value, dict) for value in values):
        return list(values)
    if not all(map(_is_list_of_mappings, values)):
        return None
    lengths = [len(value) for value in values]
    named = [_by_name(value) for value in values]
    if [len(items) for items in named] == lengths:  # every item has a name, and no two share one
        return named
    if len(set(lengths)) == 1:
        return [dict(enumerate(value)) for value in values]
    return None


def _is_list_of_mappings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _by_name(items: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
    return {item["name"]: item for item in items if isinstance(item.get("name"), str)}


def field_below(field: str, key: object, container: object) -> str:
    """Return the name of one part of the container at `field`."""
    return f"{field}.{key}".removeprefix(".") if isinstance(container, dict) else f"{field}[{key}]"
