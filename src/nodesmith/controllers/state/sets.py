"""Says which Machines belong to a MachineSet, and what state each of them is in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from nodesmith.api import conditions, keys
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Node
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.trial import is_trial

NodeOf = Callable[[Machine], Node | None]


INSTANCE_LABELS = {keys.REGION_LABEL, keys.ZONE_LABEL, keys.INSTANCE_TYPE_LABEL, keys.INTERRUPTIBLE_LABEL}


@dataclass
class Claims:
    members: list[Machine] = field(default_factory=list)
    leaving: list[Machine] = field(default_factory=list)
    to_adopt: list[Machine] = field(default_factory=list)
    to_release: list[Machine] = field(default_factory=list)


def claims(machine_set: MachineSet, candidates: Iterable[Machine]) -> Claims:
    result = Claims()
    for machine in candidates:
        owner = machine.controller
        if owner is None:
            if machine_set.spec.selector.matches(machine.metadata.labels) and not (
                machine.deleting or is_trial(machine)
            ):
                result.to_adopt.append(machine)
        elif owner.uid == machine_set.uid:
            matches = still_matches(machine_set, machine)
            group = result.leaving if machine.deleting else result.members if matches else result.to_release
            group.append(machine)
    return result


def still_matches(machine_set: MachineSet, machine: Machine) -> bool:
    """The labels that an instance gives are left out of it, or a set that selects on one would launch for ever."""
    selector, labels = machine_set.spec.selector, machine.metadata.labels
    if selector.matches(labels):
        return True
    template = machine_set.spec.template.metadata.labels
    own = {key: value for key, value in labels.items() if key not in INSTANCE_LABELS}
    return selector.matches(own | {key: template[key] for key in INSTANCE_LABELS & template.keys()})


def is_marked(machine: Machine) -> bool:
    return any(machine.metadata.annotations.get(key) for key in keys.DELETE_ANNOTATIONS)


def is_being_emptied(node: Node) -> bool:
    return any(taint.key == keys.AUTOSCALER_REMOVAL_TAINT for taint in node.spec.taints)


def until_available(node: Node, min_ready_seconds: int, now: datetime) -> float:
    since = node.readiness.last_transition_time if node.readiness else None
    if not min_ready_seconds:
        return 0
    return max(min_ready_seconds - (now - (since or now)).total_seconds(), 0)


def trouble_of(machine: Machine) -> Condition | None:
    for kind in (conditions.DRAINED, conditions.SETTLED, conditions.INSTANCE_CONFIGURED, conditions.NODE_LINKED):
        if (condition := machine.condition(kind)) and condition.troubled:
            return condition
    if machine.failed:  # by a controller that wrote none of our conditions
        reason = machine.status.error_reason or "Failed"
        return conditions.unmet(conditions.SETTLED, reason, machine.status.error_message, conditions.Severity.ERROR)
    return None


def stand_in(machine_set: MachineSet) -> Machine:
    """A Machine as the set would make it."""
    template = machine_set.spec.template
    metadata = {"name": machine_set.name, "namespace": machine_set.namespace, "labels": template.metadata.labels}
    spec = {field: value for field, value in template.spec.items() if field != "providerID"}
    return MACHINES.decode(msgspec.json.encode({"metadata": metadata, "spec": spec}))
