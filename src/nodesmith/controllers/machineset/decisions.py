"""Decides how many Machines a set creates, which it deletes first, and what its status says."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime

from nodesmith.api import conditions, keys
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Json, Node
from nodesmith.api.holds import machine_hold
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MACHINE_SETS, MachineSet, MachineSetStatus, excess_of
from nodesmith.api.policy import REPLACES_ANNOTATION, TEMPLATE_ANNOTATION
from nodesmith.api.reasons import Relayed
from nodesmith.api.startup_taints import is_startup_taint
from nodesmith.api.upgrade import reversions
from nodesmith.controllers.state import surge
from nodesmith.controllers.state.readiness import awaits_agent, has_started
from nodesmith.controllers.state.sets import Claims, NodeOf, is_being_emptied, is_marked, trouble_of, until_available
from nodesmith.kube.meta import OwnerReference
from nodesmith.specs.model import lookup
from nodesmith.wording import first_few

LARGEST_BATCH = 64
WORKING = 6  # the most useful that a Machine can be
LONG_AGO = datetime.fromtimestamp(0, UTC)  # when no hold had ended yet


def problem(machine_set: MachineSet) -> str | None:
    """Say why acting on this set would do harm, if it would."""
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
    provider_spec = lookup(spec.template.spec, "providerSpec", "value")
    if reverted := reversions(machine_set.metadata.annotations, provider_spec):
        field = min(reverted)
        return f"spec.template.spec.providerSpec.value.{field}: {reverted[field]}"
    return None


def owner_reference(machine_set: MachineSet) -> OwnerReference:
    return OwnerReference(
        MACHINE_SETS.api_version, MACHINE_SETS.kind, machine_set.name, machine_set.uid, True, block_owner_deletion=True
    )


def new_machine(machine_set: MachineSet, *, rolled: bool = False, replaces: str = "") -> Json:
    """Return the body of a new Machine of the set. `rolled` says that a policy's rollout governs the set."""
    template = machine_set.spec.template
    notes = {}
    if rolled:
        # The digest keeps a Machine that a webhook alters from being replaced for ever.
        notes[TEMPLATE_ANNOTATION] = surge.digest(surge.rolled_part(machine_set))
    if replaces:
        notes[REPLACES_ANNOTATION] = replaces
    metadata = {
        "generateName": f"{machine_set.name}-",
        "labels": template.metadata.labels,
        "annotations": template.metadata.annotations | notes,
        "ownerReferences": [owner_reference(machine_set)],
        "finalizers": [keys.FINALIZER],  # saves the Machine controller a write
    }
    return {"metadata": metadata, "spec": template.spec}


def scaling(
    machine_set: MachineSet, claimed: Claims, node_of: NodeOf, *, rolled: bool = False, now: datetime = LONG_AGO
) -> tuple[int, list[Machine]]:
    """Return how many Machines to create, and which to delete. `rolled` says that a rollout governs the set.

    During a rollout, an old Machine and its successor count as one replica, and scaling down removes both.
    """
    spec, members = machine_set.spec, claimed.members
    slots = surge.slots_of(members)
    filled = len(slots) if rolled else len(members)
    retiring = len(surge.retiring(claimed.leaving)) if rolled else 0
    if filled + retiring <= spec.replicas:
        return spec.replicas - filled - retiring, []
    excess = filled - spec.replicas
    order = removal_order(members, spec.delete_policy, node_of, now)
    if rolled:
        return 0, _surplus_slots(slots, order, excess, retiring, now)
    return 0, _spares_first(slots, order, node_of, now)[:excess]


def _spares_first(
    slots: Sequence[surge.Slot], order: Sequence[Machine], node_of: NodeOf, now: datetime
) -> list[Machine]:
    """Put one Machine of each pair before all but the marked ones, unless it is held.

    A rollout whose policy has gone leaves pairs. It may have had reason to keep the old Machine, such as a pod's hold
    or an agent that crashes on the new one, so the successor is the spare unless it is of more use or is held itself.
    """
    spares = set()
    for slot in slots:
        old, new = slot.machine, slot.successor
        if new is None:
            continue
        new_works = _usefulness(new, node_of(new)) == WORKING
        old_goes = new_works and (_usefulness(old, node_of(old)) < WORKING or _goes_last(new, now))
        spares.add(old.name if old_goes else new.name)
    return sorted(
        order, key=lambda machine: (not is_marked(machine), _goes_last(machine, now), machine.name not in spares)
    )


def _surplus_slots(
    slots: Sequence[surge.Slot], order: Sequence[Machine], excess: int, retiring: int, now: datetime
) -> list[Machine]:
    """Return all the Machines of the replicas that a scale-down takes during a rollout."""
    place = _places(order)

    # A pair ranks by its older Machine, since the newer is bound to be starting, unless the newer is marked.
    def rank(slot: surge.Slot) -> tuple[bool, int]:
        if any(map(is_marked, slot.machines)):
            return False, min(place[machine.name] for machine in slot.machines if is_marked(machine))
        return any(_goes_last(machine, now) for machine in slot.machines), place[slot.machine.name]

    # A replica that is being retired need not come back, unless the scale-down has named another.
    marked = [slot for slot in slots if any(map(is_marked, slot.machines))]
    count = max(excess, min(len(marked), excess + retiring))
    return [machine for slot in sorted(slots, key=rank)[:count] for machine in slot.machines]


def _places(order: Sequence[Machine]) -> dict[str, int]:
    return {machine.name: index for index, machine in enumerate(order)}


def batch_sizes(total: int) -> Iterator[int]:
    """Yield 1, 2, 4 and so on, so that a request that cannot succeed is made once and not a thousand times."""
    size = 1
    while total > 0:
        yield min(size, total)
        total -= size
        size = min(size * 2, LARGEST_BATCH)


def has_empty_mark(machine: Machine) -> bool:
    return not is_marked(machine) and any(key in machine.metadata.annotations for key in keys.DELETE_ANNOTATIONS)


def removal_order(members: Iterable[Machine], policy: str, node_of: NodeOf, now: datetime = LONG_AGO) -> list[Machine]:
    """Sort the Machines so that those that would be missed least come first. Upstream's Random is name order."""

    def rank(machine: Machine) -> tuple[bool, int, float, str]:
        usefulness = _usefulness(machine, node_of(machine))
        return _goes_last(machine, now), usefulness, _by_age(machine, policy), machine.name

    return sorted(members, key=rank)


def _goes_last(machine: Machine, now: datetime) -> bool:
    """Tell whether a hold spares the Machine.

    A mark outranks it: the autoscaler has emptied that Node, and a busy one would go in its place.
    """
    return not is_marked(machine) and machine_hold(machine, now) is not None


def _usefulness(machine: Machine, node: Node | None) -> int:
    if is_marked(machine):
        return 0 if node and is_being_emptied(node) else 1
    if machine.failed:
        return 2
    if node is None:
        return 3
    if not node.ready or awaits_agent(machine):
        # In an outage every Node is unready, but only those that once took pods hold work.
        return 5 if has_started(machine) else 4
    return WORKING


def _by_age(machine: Machine, policy: str) -> float:
    created = machine.metadata.creation_timestamp
    if created and policy == "Oldest":
        return created.timestamp()
    if created and policy == "Newest":
        return -created.timestamp()
    return 0


def status(
    machine_set: MachineSet,
    claimed: Claims,
    node_of: NodeOf,
    scalable: Condition,
    now: datetime,
    named: Collection[str] = (),
) -> tuple[MachineSetStatus, float | None]:
    """Return the set's status, and in how many seconds the next ready Machine becomes available.

    `named` has the startup taints that a policy adds to the well-known ones.
    """
    spec, old = machine_set.spec, machine_set.status
    ready = [(machine, node) for machine in claimed.members if (node := node_of(machine)) and node.ready]
    untainted = [node for machine, node in ready if not _has_startup_taint(machine, node, named)]
    waits = [until_available(node, spec.min_ready_seconds, now) for node in untainted]
    wanted = [
        scalable,
        _summary(conditions.MACHINES_UNBLOCKED, claimed.members),
        _summary(conditions.REMOVALS_UNBLOCKED, claimed.leaving),
    ]
    if old.authoritative_api:
        wanted.append(conditions.paused(old.authoritative_api))
    labels = spec.template.metadata.labels.items()
    fully_labelled = [machine for machine in claimed.members if labels <= machine.metadata.labels.items()]
    new = MachineSetStatus(
        replicas=len(claimed.members),
        fully_labeled_replicas=len(fully_labelled),
        ready_replicas=len(ready),
        available_replicas=waits.count(0),
        label_selector=str(spec.selector),
        observed_generation=machine_set.metadata.generation,
        conditions=conditions.merged(old.conditions, wanted, now),
        authoritative_api=old.authoritative_api,
    )
    return new, min(filter(None, waits), default=None)


def _has_startup_taint(machine: Machine, node: Node, named: Collection[str]) -> bool:
    """Tell whether the Node has a startup taint, or is about to get one as it is linked."""
    coming = () if machine.status.node_ref else machine.spec.taints
    return any(is_startup_taint(taint.key, named) for taint in (*node.spec.taints, *coming))


def _summary(kind: str, machines: Sequence[Machine]) -> Condition:
    """Return a condition that gives the gravest trouble of these Machines, and names the others that have any."""
    troubles = {machine.name: trouble for machine in machines if (trouble := trouble_of(machine))}
    if not troubles:
        return conditions.met(kind)
    worst, *others = sorted(troubles, key=lambda name: (troubles[name].severity != conditions.Severity.ERROR, name))
    message = f"Machine {worst}: {troubles[worst].message}."
    if others:
        message += f" Also held up: {first_few(others)}"
    return conditions.unmet(kind, Relayed(troubles[worst].reason), message)
