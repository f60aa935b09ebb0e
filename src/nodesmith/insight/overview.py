"""What `nodesmith status` shows, as data."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from kubernetes.utils.quantity import parse_quantity

from nodesmith.api import keys
from nodesmith.api.controlplane import CONTROL_PLANE_SETS, ControlPlaneSet
from nodesmith.api.machine import Machine, Phase
from nodesmith.api.machineset import MACHINE_SETS, MachineSet
from nodesmith.insight import diagnosis
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.kinds import SizedNode
from nodesmith.insight.snapshot import ClusterSnapshot
from nodesmith.kube.meta import Json
from nodesmith.terminal import Target

RESOURCES = {"cpu": "cpu", "memory": "memory", "nvidia.com/gpu": "gpu", "amd.com/gpu": "gpu"}


@dataclass(frozen=True)
class MachineRow:
    name: str
    owner: str
    phase: str
    ready: bool
    zone: str
    type: str
    node: str
    created: datetime | None
    capacity: Counter[str]  # of its Node, if that is ready
    blocker: Blocker | None

    @property
    def stuck(self) -> bool:
        return self.blocker is not None and self.blocker.stuck


@dataclass(frozen=True)
class SetRow:
    kind: str
    name: str
    replicas: int
    machines: list[MachineRow]

    @property
    def ready(self) -> int:
        return sum(machine.ready for machine in self.machines)


@dataclass(frozen=True)
class Overview:
    target: Target
    now: datetime
    leader: str
    blockers: list[Blocker]  # of all but Machines
    sets: list[SetRow]
    machines: list[MachineRow]
    notes: list[str]

    @property
    def stuck(self) -> list[Blocker]:
        everything = [*self.blockers, *(machine.blocker for machine in self.machines)]
        return [blocker for blocker in everything if blocker and blocker.stuck]

    def as_json(self) -> Json:
        """Public."""
        return {
            "leader": self.leader,
            "stuck": [blocker.as_json() for blocker in self.stuck],
            "sets": [
                {"kind": row.kind, "name": row.name, "replicas": row.replicas, "ready": row.ready} for row in self.sets
            ],
            "machines": [
                {"name": row.name, "set": row.owner, "phase": row.phase, "ready": row.ready}
                | {"zone": row.zone, "type": row.type, "node": row.node}
                for row in self.machines
            ],
            "capacity": {name: capacity_of(self.machines)[name] for name in ("cpu", "memory", "gpu")},
            "notes": self.notes,
        }


def overview_of(survey: ClusterSnapshot) -> Overview:
    rows = {machine.uid: _row(survey, machine) for machine in sorted(survey.machines, key=lambda each: each.name)}

    def set_row(kind: str, owner: ControlPlaneSet | MachineSet) -> SetRow:
        return SetRow(kind, owner.name, owner.spec.replicas, [rows[each.uid] for each in survey.members[owner.uid]])

    sets = [set_row(CONTROL_PLANE_SETS.kind, each) for each in survey.control_planes]
    sets += sorted((set_row(MACHINE_SETS.kind, each) for each in survey.machine_sets), key=lambda row: row.name)
    leadership, notes = survey.leadership, list(survey.reader.notes)
    if leadership.blocker and not leadership.halt:
        notes.insert(0, leadership.blocker.message)
    blockers = [*filter(None, [leadership.halt]), *diagnosis.of_supervisors(survey)]
    return Overview(survey.target, survey.clock.now(), leadership.leader, blockers, sets, [*rows.values()], notes)


def capacity_of(machines: Iterable[MachineRow]) -> Counter[str]:
    total = Counter[str]()
    for machine in machines:
        total.update(machine.capacity)
    return total


def _row(survey: ClusterSnapshot, machine: Machine) -> MachineRow:
    ready, labels, capacity = survey.is_ready(machine), machine.metadata.labels, Counter[str]()
    if ready and isinstance(node := survey.node_of(machine), SizedNode):
        for resource in RESOURCES.keys() & node.status.capacity.keys():
            with contextlib.suppress(ValueError):
                capacity[RESOURCES[resource]] += int(parse_quantity(node.status.capacity[resource]))
    return MachineRow(
        name=machine.name,
        owner=machine.controller.name if machine.controller else "",
        phase=Phase.DELETING if machine.deleting else machine.status.phase,
        ready=ready,
        zone=labels.get(keys.ZONE_LABEL, ""),
        type=labels.get(keys.INSTANCE_TYPE_LABEL, ""),
        node=machine.status.node_ref.name if machine.status.node_ref else "",
        created=machine.metadata.creation_timestamp,
        capacity=capacity,
        blocker=diagnosis.of_machine(survey, machine),
    )
