"""Decides who may set a MachineSet's bounds, and finds what keeps the autoscaler from using them."""

from collections.abc import Callable

from nodesmith.api import capacity
from nodesmith.api.autoscaling import MAX_SIZE, MIN_SIZE, OWNER, MachineAutoscaler, is_label_value
from nodesmith.api.core import Json
from nodesmith.api.machineset import MAX_REPLICAS, MachineSet


def identity(autoscaler: MachineAutoscaler) -> str:
    return f"{autoscaler.namespace}/{autoscaler.name}"


def targets(autoscaler: MachineAutoscaler) -> set[str]:
    """Return the names of the sets that may carry the autoscaler's bounds."""
    names = {autoscaler.spec.scale_target_ref.name}
    if last := autoscaler.status.last_target_ref:
        names.add(last.name)
    return names


def rival(
    autoscaler: MachineAutoscaler, machine_set: MachineSet, named: Callable[[str], MachineAutoscaler | None]
) -> MachineAutoscaler | None:
    """Return the other autoscaler that holds the set, if one does.

    A claim is void if its maker is gone, or if it was copied from another set.
    """
    namespace, _, name = machine_set.metadata.annotations.get(OWNER, "").partition("/")
    other = named(name) if namespace == autoscaler.namespace and name != autoscaler.name else None
    return other if other and machine_set.name in targets(other) else None


def maximum_of(autoscaler: MachineAutoscaler) -> int:
    """Return the bound that the cluster autoscaler is given. Past the limit, the set would stop scaling."""
    return min(autoscaler.spec.max_replicas, MAX_REPLICAS)


def claim(autoscaler: MachineAutoscaler, machine_set: MachineSet) -> Json | None:
    spec = autoscaler.spec
    wanted = {MIN_SIZE: str(spec.min_replicas), MAX_SIZE: str(maximum_of(autoscaler)), OWNER: identity(autoscaler)}
    return None if wanted.items() <= machine_set.metadata.annotations.items() else {"metadata": {"annotations": wanted}}


def release(autoscaler: MachineAutoscaler, machine_set: MachineSet) -> Json | None:
    if machine_set.metadata.annotations.get(OWNER) != identity(autoscaler):
        return None
    return {"metadata": {"annotations": dict.fromkeys((MIN_SIZE, MAX_SIZE, OWNER))}}


def strands_at_zero(autoscaler: MachineAutoscaler, machine_set: MachineSet) -> bool:
    """Say whether the set is at zero or may be taken there, and the autoscaler would then pass over it."""
    annotations = machine_set.metadata.annotations
    sized = all(
        capacity.parse_quantity(annotations.get(new) or annotations.get(old, ""))
        for new, old in ((capacity.CPU, capacity.VCPU), (capacity.MEMORY, capacity.MEMORY_MIB))
    )
    return not sized and 0 in (autoscaler.spec.min_replicas, machine_set.spec.replicas)


def lacks_accelerator_label(machine_set: MachineSet) -> bool:
    labels = machine_set.spec.template.spec.get("metadata", {}).get("labels", {})
    gpus = capacity.parse_count(machine_set.metadata.annotations.get(capacity.GPU, ""))
    return bool(gpus) and not is_label_value(labels.get(capacity.ACCELERATOR_LABEL, ""))
