"""Three-way merges of JSON: the installer's change from a base, laid over what someone else has made of that base.

Mappings are merged by key. Lists of mappings are merged by `name` if their items have distinct ones, and by position
if they are equally long. Any other list is one value. None stands for a field that is absent.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

LONGEST_SHOWN = 60
FREE_FORM = ("labels", "annotations", "nodeSelector")  # any of their keys makes sense alone


class Merged(NamedTuple):
    value: Any
    conflicts: list[str]  # the fields that both sides changed; they keep the current value


class Difference(NamedTuple):
    field: str
    old: object
    new: object

    def __str__(self) -> str:
        return f"{self.field} was {shown(self.old)}, and is now {shown(self.new)}"


def merge(base: Any, current: Any, new: Any, field: str = "") -> Merged:
    """Carry the change from `base` to `new` into `current`. `field` is where they are, to name conflicts."""
    if new in (base, current):
        return Merged(current, [])
    if current == base:
        return Merged(new, [])
    # Where a whole mapping such as `annotations` is added or dropped, the other side's keys in it still count.
    if isinstance(current, dict) and (new is not None or field.endswith(FREE_FORM)):
        base, new = base or {}, new or {}
    elif isinstance(current, list) and base is None:
        base = []
    keyed = _keyed([base, current, new])
    if keyed is None:
        return Merged(current, [field])
    bases, currents, news = keyed
    merged, conflicts = {}, []
    for key in currents | news:
        value, more = merge(bases.get(key), currents.get(key), news.get(key), _below(field, key, current))
        conflicts += more
        if value is not None:
            merged[key] = value
    return Merged(merged if isinstance(current, dict) else list(merged.values()), conflicts)


def next_base(base: Any, merged: Any, new: Any) -> Any:
    """Return the base of the next merge: `new`, but with the earlier value wherever its change was not taken."""
    if new in (base, merged):
        return new
    keyed = _keyed([base, merged, new])
    if keyed is None:
        return base
    bases, taken, news = keyed
    values = {key: next_base(bases.get(key), taken.get(key), news.get(key)) for key in news | bases}
    present = {key: value for key, value in values.items() if value is not None}
    return present if isinstance(new, dict) else list(present.values())


def differences(old: Any, new: Any, field: str = "") -> Iterator[Difference]:
    """Yield the smallest fields in which two values differ."""
    if old == new:
        return
    keyed = _keyed([old, new])
    if keyed is None:
        yield Difference(field, old, new)
        return
    olds, news = keyed
    for key in olds | news:
        yield from differences(olds.get(key), news.get(key), _below(field, key, old))


def fields_between(old: object, new: object) -> str:
    """Return the differing fields' names, without their values, which may be secret."""
    return ", ".join(difference.field or "all of it" for difference in differences(old, new))


def shown(value: object) -> str:
    if value in (None, "", [], {}):
        return "not set"
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."


def _keyed(values: Sequence[Any]) -> list[dict[Any, Any]] | None:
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


def _below(field: str, key: object, container: object) -> str:
    return f"{field}.{key}".removeprefix(".") if isinstance(container, dict) else f"{field}[{key}]"
