"""What `nodesmith upgrade` stores while it takes a kubeadm cluster to another version of Kubernetes."""

from collections.abc import Iterator, Mapping

import msgspec

from nodesmith.api.controlplane import ControlPlaneSet
from nodesmith.kube.meta import Json, Struct

UPGRADE_ANNOTATION = "nodesmith.dev/upgrade"  # on the ControlPlaneMachineSet, until the upgrade is finished
# The user writes this on a set of either kind. It is JSON, with a merge patch of the providerSpec for each version.
PATCHES_ANNOTATION = "nodesmith.dev/upgrade-patches"
UPGRADING_LABEL = "nodesmith.dev/upgrading"  # on a MachineSet that rolls under the upgrade's own policy
# This stays on a MachineSet. It is JSON, with the values that upgrades took each field of the providerSpec through.
REPLACED_ANNOTATION = "nodesmith.dev/upgraded-fields"
DEEPEST_FIELD = 16  # no providerSpec nests further, and a malformed one must not exhaust the stack


class Upgrade(Struct, frozen=True):
    """An unfinished upgrade. It holds only what the cluster's other objects cannot tell."""

    source: str
    target: str
    going_back: bool = False
    undo: Json = {}  # the merge patch that gives the masters' template the providerSpec that it had
    configured: bool = False  # the new kubeadm has upgraded its configuration and add-ons
    halt: str = ""  # why the command last stopped

    @property
    def wanted(self) -> str:
        """The version that the cluster is headed for."""
        return self.source if self.going_back else self.target


def upgrade_of(subject: ControlPlaneSet) -> Upgrade | None:
    """Return the set's unfinished upgrade. A damaged record counts as none, and the command begins anew."""
    try:
        return msgspec.json.decode(subject.metadata.annotations.get(UPGRADE_ANNOTATION, ""), type=Upgrade)
    except (msgspec.DecodeError, RecursionError):
        return None


def recording(upgrade: Upgrade | None) -> Json:
    """Return the annotations of a merge patch that stores the record, or removes it."""
    return {UPGRADE_ANNOTATION: msgspec.json.encode(upgrade).decode() if upgrade else None}


def noting_replaced(annotations: Mapping[str, str], old: Json, new: Json) -> dict[str, str]:
    """Return the annotation that adds an upgrade's change of a providerSpec to those that the set has had."""
    history, before = _history(annotations), dict(_texts(old))
    for field, value in _texts(new):
        if (replaced := before.get(field, value)) != value:
            earlier = dict.fromkeys([*history.get(field, ()), replaced])
            history[field] = [*(each for each in earlier if each != value), value]
    return {REPLACED_ANNOTATION: msgspec.json.encode(history).decode()} if history else {}


def later_note(stored: Mapping[str, str], written: Mapping[str, str]) -> Mapping[str, str]:
    """Return the annotations that an update is judged by.

    An upgrade only adds to the note. `kubectl replace` drops it, and an export of the set brings an earlier one.
    """
    added = _history(written)
    has_all = all(set(values) <= set(added.get(field, ())) for field, values in _history(stored).items())
    return written if has_all else stored


def reversions(annotations: Mapping[str, str], provider_spec: object) -> dict[str, str]:
    """Return what is wrong with each field that has a value which an upgrade replaced, as an old manifest would."""
    history = _history(annotations)
    return {
        field: (
            f"`nodesmith upgrade` replaced {value!r} with {history[field][-1]!r}, so this would take the "
            "workers back to an older Kubernetes; update your manifest or, to go back on purpose, first remove the "
            f"set's annotation {REPLACED_ANNOTATION}"
        )
        for field, value in (_texts(provider_spec) if history else ())
        if value in history.get(field, [])[:-1]
    }


def _history(annotations: Mapping[str, str]) -> dict[str, list[str]]:
    try:
        return msgspec.json.decode(annotations.get(REPLACED_ANNOTATION, "{}"), type=dict[str, list[str]])
    except (msgspec.DecodeError, RecursionError):
        return {}


def _texts(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield each string with its dotted path. Whole lists would not compare, as they gain defaults."""
    if isinstance(value, str) and value:
        yield ".".join(path), value
    elif isinstance(value, dict | list) and len(path) < DEEPEST_FIELD:
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, (*path, str(step)))
