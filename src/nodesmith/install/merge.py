"""Three-way merges of JSON: the installer's change from a base, laid over what someone else has made of that base.

The parts of a value are paired as `nodesmith.differences` pairs them. None stands for a field that is absent.
"""

from typing import Any, NamedTuple

from nodesmith.differences import field_below, paired

FREE_FORM = ("labels", "annotations", "nodeSelector")  # any of their keys makes sense alone


class Merged(NamedTuple):
    value: Any
    conflicts: list[str]  # the fields that both sides changed; they keep the current value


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
    keyed = paired([base, current, new])
    if keyed is None:
        return Merged(current, [field])
    bases, currents, news = keyed
    merged, conflicts = {}, []
    for key in currents | news:
        value, more = merge(bases.get(key), currents.get(key), news.get(key), field_below(field, key, current))
        conflicts += more
        if value is not None:
            merged[key] = value
    return Merged(merged if isinstance(current, dict) else list(merged.values()), conflicts)


def next_base(base: Any, merged: Any, new: Any) -> Any:
    """Return the base of the next merge: `new`, but with the earlier value wherever its change was not taken."""
    if new in (base, merged):
        return new
    keyed = paired([base, merged, new])
    if keyed is None:
        return base
    bases, taken, news = keyed
    values = {key: next_base(bases.get(key), taken.get(key), news.get(key)) for key in news | bases}
    present = {key: value for key, value in values.items() if value is not None}
    return present if isinstance(new, dict) else list(present.values())
