"""From API objects to what the decisions need: each Machine's index, domain, health and differences."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodesmith.admission.normal_form import canonical_form
from nodesmith.admission.placement import DomainPlacement, placement_of
from nodesmith.admission.review import Reviewer
from nodesmith.api.conditions import INSTANCE_CONFIGURED
from nodesmith.api.controlplane import (
    ADMITTED_ANNOTATION,
    CONTROL_PLANE_SETS,
    ETCD_HOOK,
    NAME,
    ControlPlaneSet,
)
from nodesmith.api.core import Json, Node
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.controllers.controlplane.decisions import Degraded, Health, MachineIndex, Member, Seen, Step, decide
from nodesmith.controllers.state.masters import stated_index
from nodesmith.controllers.state.surge import digest

GRACE = timedelta(minutes=20)  # for which an unready Node may only be rebooting


@dataclass(frozen=True, kw_only=True)
class ControlPlaneState:
    seen: Seen
    step: Step  # what an Active set does next
    machines: dict[int, list[Machine]]  # by index, oldest first
    provider_specs: dict[int, Json]  # for a new Machine of each index
    spread: DomainPlacement | None  # none if the set is invalid
    changes_at: datetime | None  # when a grace runs out


def survey(
    subject: ControlPlaneSet,
    machines: Iterable[Machine],
    nodes: Iterable[Node],
    node_of: Callable[[Machine], Node | None],
    reviewer: Reviewer,
    now: datetime,
    been_ready: Collection[str] = (),
    held: Callable[[Machine], str] = lambda _machine: "",
) -> ControlPlaneState:
    """`machines` and `nodes` may hold others too. `been_ready` has the UIDs of Nodes that were once seen Ready.

    `held` says why the disruption gate would keep a Machine.
    """
    spec = subject.spec
    selected = sorted(
        (machine for machine in machines if spec.selector.matches(machine.metadata.labels)),
        key=lambda machine: (machine.metadata.creation_timestamp or now, machine.name),
    )
    spread, halt = _read(subject, reviewer)
    by_index = _by_index(selected, spec.replicas, spread)
    wanted = _deal(by_index, spread) if spread else {}
    own_nodes = {machine.name: node_of(machine) for machine in selected}

    def member(machine: Machine, index: int) -> Member:
        node, owner = own_nodes[machine.name], machine.controller
        admitted = machine.metadata.annotations.get(ADMITTED_ANNOTATION, "").split()
        differing = departures(machine, wanted[index], spread) if spread else {}
        health = _health(machine, node, now, been_ready)
        return Member(
            name=machine.name,
            health=health,
            changes=tuple(field for field, mark in differing.items() if mark not in admitted),
            deleting=machine.deleting,
            joined=bool(node or machine.status.node_ref),
            hooked=any(hook.name == ETCD_HOOK for hook in machine.spec.lifecycle_hooks.pre_drain),
            error=(machine.status.error_message or "no reason given") if machine.failed else "",
            other_owner=f"{owner.kind} {owner.name}" if owner and owner.kind != CONTROL_PLANE_SETS.kind else "",
            held=held(machine) or (_awaited_successor(machine, by_index[index]) if health is not Health.DOWN else ""),
        )

    managed = {node.name for node in own_nodes.values() if node}
    seen = Seen(
        replicas=spec.replicas,
        strategy=spec.strategy.type,
        slots=tuple(
            MachineIndex(index, tuple(member(each, index) for each in group)) for index, group in by_index.items()
        ),
        stray_nodes=tuple(sorted(node.name for node in nodes if node.control_plane and node.name not in managed)),
    )
    graces = (end for node in own_nodes.values() if node and (end := _grace_end(node)) and end > now)
    step, changes_at = halt or decide(seen), min(graces, default=None)
    return ControlPlaneState(
        seen=seen, step=step, machines=by_index, provider_specs=wanted, spread=spread, changes_at=changes_at
    )


def departures(machine: Machine, wanted: Json, spread: DomainPlacement) -> dict[str, str]:
    """The fields in which it differs, each with a digest that lasts while neither side's value changes."""
    fields = spread.changes(actual := machine.provider_spec(), wanted)
    forms = [canonical_form(each, spread.context) for each in (wanted, actual)] if fields else []
    return {field: digest([field, *(form.get(field.partition(".")[0]) for form in forms)]) for field in fields}


def _read(subject: ControlPlaneSet, reviewer: Reviewer) -> tuple[DomainPlacement | None, Degraded | None]:
    """The webhook refuses all this, but may be off."""
    spec = subject.spec
    problem = spec.selector.problem()
    if subject.name != NAME:
        problem = f"metadata.name: only the set named {NAME} is acted on"
    elif problem:
        problem = f"spec.selector.{problem}"
    elif spec.selector.empty or not spec.selector.matches(spec.template.machine.metadata.labels):
        problem = "spec.selector: must not be empty, and must match the template's labels"
    else:
        try:
            return placement_of(spec.template.machine, reviewer.plugins, reviewer.context), None
        except InvalidConfiguration as error:
            problem = f"spec.template: {error}"
    return None, Degraded("InvalidSpec", problem)


def _by_index(machines: Sequence[Machine], replicas: int, spread: DomainPlacement | None) -> dict[int, list[Machine]]:
    """A Machine with no number gets an index to itself. A shared one would make it look replaced."""
    groups: dict[int, list[Machine]] = {}
    for machine in machines:
        if (index := stated_index(machine)) is not None:
            groups.setdefault(index, []).append(machine)
    free = (index for index in itertools.count() if index not in groups)
    for machine in machines:
        if stated_index(machine) is None:
            home = spread.position_of(machine.provider_spec()) if spread else None
            groups[home if home is not None and home not in groups else next(free)] = [machine]
    while len(groups) < replicas:
        groups[next(free)] = []
    return dict(sorted(groups.items()))


def _deal(by_index: dict[int, list[Machine]], spread: DomainPlacement) -> dict[int, Json]:
    """An index keeps its domain unless that was dropped or is crowded. The rest go where there are fewest."""
    newest = {
        index: max(reversed(group), key=lambda machine: not machine.deleting)
        for index, group in by_index.items()
        if group
    }
    homes = {index: spread.position_of(machine.provider_spec()) for index, machine in newest.items()}
    most = math.ceil(len(by_index) / len(spread.specs))
    dealt: dict[int, int] = {}
    load = Counter[int]()
    for index in sorted(newest, key=lambda index: newest[index].deleting):
        if (home := homes[index]) is not None and load[home] < most:
            dealt[index] = home
            load[home] += 1

    def rank(index: int, position: int) -> tuple[int, int, bool]:
        # Of equally empty domains, the most similar: a new subnet should not also move a Machine to another zone.
        distance = len(spread.changes(newest[index].provider_spec(), spread.specs[position])) if index in newest else 0
        return load[position], distance, position not in homes.values()

    for index in sorted(by_index.keys() - dealt.keys(), key=lambda index: (index not in newest, index)):
        _, dealt[index] = min((rank(index, position), position) for position in range(len(spread.specs)))
        load[dealt[index]] += 1
    return {index: spread.specs[position] for index, position in dealt.items()}


def _awaited_successor(machine: Machine, group: Sequence[Machine]) -> str:
    """A Node can be Ready outside the API's load balancer, and a roll would then leave that with no master."""
    for newer in group[group.index(machine) + 1 :]:
        if not newer.deleting and (unmet := newer.condition(INSTANCE_CONFIGURED)):
            return f"{machine.name} is kept, as {newer.name} may not be behind the API's load balancer: {unmet.message}"
    return ""


def _health(machine: Machine, node: Node | None, now: datetime, been_ready: Collection[str]) -> Health:
    if node is None or machine.failed:
        return Health.DOWN
    if node.ready:
        return Health.READY
    if (end := _grace_end(node)) is None or end <= now:
        return Health.DOWN
    return Health.LAPSED if node.uid in been_ready else Health.DOUBTFUL


def _grace_end(node: Node) -> datetime | None:
    since = (node.readiness and node.readiness.last_transition_time) or node.metadata.creation_timestamp
    return since + GRACE if since and not node.ready else None
