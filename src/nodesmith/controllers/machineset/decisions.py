"""Which Machines belong to a set, which of them go first, and what the set's status says."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from nodesmith.api import conditions, keys
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MACHINE_SETS, MachineSet, MachineSetStatus, excess_of
from nodesmith.api.policy import REPLACES_ANNOTATION, TEMPLATE_ANNOTATION
from nodesmith.controllers.state import surge
from nodesmith.controllers.state.readiness import has_been_ready
from nodesmith.controllers.state.sets import Claims, NodeOf, is_being_emptied, is_marked, trouble_of, until_available
from nodesmith.kube.meta import OwnerReference
from nodesmith.wording import first_few

LARGEST_BATCH = 64


def problem(machine_set: MachineSet) -> str | None:
    """Why acting on this set would do harm."""
    spec = machine_set.spec
    if spec.replicas < 0:
        return f"spec.replicas: {spec.replicas} is negative"
    if excess := excess_of(spec.replicas):
        return f"spec.replicas: {excess}; the set creates and deletes nothing until you lower it"
    if spec.selector.empty:
        return "spec.selector: must not be empty, or it would claim every Machine"
    if malformed := spec.selector.problem():
        return f"spec.selector.{malformed}"
    if not spec.selector.matches(spec.template.metadata.labels):
        return (
            f"spec.template.metadata.labels: must match spec.selector ({spec.selector}), or no new Machine would count"
        )
    return None


def owner_reference(machine_set: MachineSet) -> OwnerReference:
    return OwnerReference(
        MACHINE_SETS.api_version, MACHINE_SETS.kind, machine_set.name, machine_set.uid, True, block_owner_deletion=True
    )


def new_machine(machine_set: MachineSet, *, rolled: bool = False, replaces: str = "") -> Json:
    """`rolled`: a policy's rollout governs the set."""
    template = machine_set.spec.template
    # The digest keeps a Machine that a webhook alters from being replaced for ever.
    notes = {TEMPLATE_ANNOTATION: surge.digest(surge.rolled_part(machine_set))} if rolled else {}
    notes |= {REPLACES_ANNOTATION: replaces} if replaces else {}
    metadata = {
        "generateName": f"{machine_set.name}-",
        "labels": template.metadata.labels,
        "annotations": template.metadata.annotations | notes,
        "ownerReferences": [owner_reference(machine_set)],
        "finalizers": [keys.FINALIZER],  # saves the Machine controller a write
    }
    return {"metadata": metadata, "spec": template.spec}


def scaling(
    machine_set: MachineSet, claimed: Claims, node_of: NodeOf, *, rolled: bool = False
) -> tuple[int, list[Machine]]:
    """How many Machines to create, and which to delete."""
    spec, members = machine_set.spec, claimed.members
    slots = surge.slots_of(members)
    held = len(surge.retiring(claimed.leaving)) if rolled else 0
    excess = (len(slots) if rolled else len(members)) - spec.replicas
    if excess + held <= 0:
        return -excess - held, []
    order = removal_order(members, spec.delete_policy, node_of)
    place = {machine.name: index for index, machine in enumerate(order)}
    if not rolled:
        # A rollout whose policy has gone leaves pairs. One of each goes before any Machine but a marked one.
        def spare(slot: surge.Slot) -> Machine:
            assert slot.successor
            node = node_of(slot.successor)
            return min(slot.machines, key=lambda each: place[each.name]) if node and node.ready else slot.successor

        spares = {spare(slot).name for slot in slots if slot.successor}
        return 0, sorted(order, key=lambda each: (not is_marked(each), each.name not in spares))[:excess]

    # A pair ranks by its older Machine, since the newer is bound to be starting, unless the newer is marked.
    def rank(slot: surge.Slot) -> int:
        return min(place[each.name] for each in slot.machines if each is slot.machine or is_marked(each))

    # A replica that is being retired need not come back, unless the scale-down has named another.
    marked = sum(any(map(is_marked, slot.machines)) for slot in slots)
    count = max(excess, min(marked, excess + held))
    return 0, [machine for slot in sorted(slots, key=rank)[:count] for machine in slot.machines]


def batch_sizes(total: int) -> Iterator[int]:
    """1, 2, 4 and so on, so that a request that cannot succeed is made once and not a thousand times."""
    size = 1
    while total > 0:
        yield min(size, total)
        total -= size
        size = min(size * 2, LARGEST_BATCH)


def has_empty_mark(machine: Machine) -> bool:
    return not is_marked(machine) and any(key in machine.metadata.annotations for key in keys.DELETE_ANNOTATIONS)


def removal_order(members: Iterable[Machine], policy: str, node_of: NodeOf) -> list[Machine]:
    """The least missed first. Upstream's Random is name order."""

    def rank(machine: Machine) -> tuple[int, float, str]:
        node = node_of(machine)
        emptied = node is not None and is_being_emptied(node)
        marked = is_marked(machine)
        unready = node is not None and not node.ready
        # In an outage every Node is unready, but only those that were once Ready hold work.
        unused = unready and not has_been_ready(machine)
        classes = [marked and emptied, marked, machine.failed, node is None, unused, unready, True]
        created = machine.metadata.creation_timestamp
        age = {"Oldest": 1, "Newest": -1}.get(policy, 0) * (created.timestamp() if created else 0)
        return classes.index(True), age, machine.name

    return sorted(members, key=rank)


def status(
    machine_set: MachineSet, claimed: Claims, node_of: NodeOf, scalable: Condition, now: datetime
) -> tuple[MachineSetStatus, float | None]:
    """The status, and in how many seconds the next ready Machine becomes available."""
    spec, old = machine_set.spec, machine_set.status
    waits = [
        until_available(node, spec.min_ready_seconds, now)
        for node in map(node_of, claimed.members)
        if node and node.ready
    ]
    wanted = [
        scalable,
        _summary(conditions.MACHINES_UNBLOCKED, claimed.members),
        _summary(conditions.REMOVALS_UNBLOCKED, claimed.leaving),
    ]
    if old.authoritative_api:
        wanted.append(conditions.paused(old.authoritative_api))
    labels = spec.template.metadata.labels.items()
    new = MachineSetStatus(
        replicas=len(claimed.members),
        fully_labeled_replicas=sum(labels <= machine.metadata.labels.items() for machine in claimed.members),
        ready_replicas=len(waits),
        available_replicas=waits.count(0),
        label_selector=str(spec.selector),
        observed_generation=machine_set.metadata.generation,
        conditions=conditions.merged(old.conditions, wanted, now),
        authoritative_api=old.authoritative_api,
    )
    return new, min(filter(None, waits), default=None)


def _summary(kind: str, machines: Sequence[Machine]) -> Condition:
    troubled = [(machine.name, trouble) for machine in machines if (trouble := trouble_of(machine))]
    if not troubled:
        return conditions.met(kind)
    troubled.sort(key=lambda entry: (entry[1].severity != conditions.Severity.ERROR, entry[0]))
    name, first = troubled[0]
    others = f" Also held up: {first_few([other for other, _ in troubled[1:]])}" if troubled[1:] else ""
    return conditions.unmet(kind, first.reason, f"Machine {name}: {first.message}.{others}")
