"""How a set counts its Machines during a rollout, which never writes `spec.replicas`.

A Machine made to take over from another names it in an annotation, and the two fill one replica until the older is
deleted. The surge is thus stored in the very request that creates it, and any scaling in the meantime stays exact.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import REPLACES_ANNOTATION, RETIRED_ANNOTATION

ROLLED_FIELDS = ("providerSpec", "taints", "metadata")  # of a template's spec: what makes the instance and its Node


@dataclass(frozen=True)
class Slot:
    """One replica of a set: a Machine and, during its replacement, its successor."""

    machine: Machine
    successor: Machine | None = None

    @property
    def machines(self) -> tuple[Machine, ...]:
        return (self.machine, self.successor) if self.successor else (self.machine,)


def predecessor_of(machine: Machine) -> str:
    return machine.metadata.annotations.get(REPLACES_ANNOTATION, "")


def slots_of(members: Sequence[Machine]) -> list[Slot]:
    """Pair each successor with its predecessor. No Machine is in two slots, whatever the annotations say."""
    single = {machine.name: machine for machine in members}
    pairs = []
    for machine in sorted(filter(predecessor_of, members), key=lambda machine: machine.name):
        name = predecessor_of(machine)
        if name != machine.name and name in single and machine.name in single:
            pairs.append(Slot(single.pop(name), single.pop(machine.name)))
    return [*pairs, *map(Slot, single.values())]


def retiring(leaving: Iterable[Machine]) -> list[Machine]:
    """Return the Machines that a rollout deleted with no surge to spare. Each keeps its replica until it is gone."""
    return [machine for machine in leaving if RETIRED_ANNOTATION in machine.metadata.annotations]


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def rolled_part(machine_set: MachineSet) -> Json:
    return {key: value for key, value in machine_set.spec.template.spec.items() if key in ROLLED_FIELDS}
