"""Whether the Machines are up, still coming, or in trouble. Nothing here does I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nodesmith.api import conditions
from nodesmith.api.machine import Machine, Phase
from nodesmith.api.machineset import MachineSet


@dataclass(frozen=True)
class Fleet:
    machines: Sequence[Machine]
    machine_sets: Sequence[MachineSet]

    @property
    def running(self) -> int:
        return sum(machine.status.phase == Phase.RUNNING for machine in self.machines)

    def troubles(self) -> list[str]:
        """Return what will not come right by waiting, each with its cause."""
        found = [f"Machine {machine.name} {trouble}" for machine in self.machines if (trouble := _trouble(machine))]
        for machine_set in self.machine_sets:
            scalable = conditions.find(machine_set.status.conditions, conditions.SCALABLE)
            if scalable and scalable.troubled:
                found.append(f"MachineSet {machine_set.name} cannot scale: {scalable.message}")
        return found

    def waits(self) -> list[str]:
        """Return what is not there yet: nothing once every set has all its Machines, and every Machine is Running."""
        found = [
            f"Machine {machine.name} is {progress(machine)}"
            for machine in self.machines
            if machine.status.phase != Phase.RUNNING
        ]
        members = Counter(machine.controller.uid for machine in self.machines if machine.controller)
        for machine_set in self.machine_sets:
            if machine_set.status.observed_generation < machine_set.metadata.generation:
                found.append(f"MachineSet {machine_set.name} has not been acted on")
            elif (count := members[machine_set.uid]) != machine_set.spec.replicas:
                found.append(f"MachineSet {machine_set.name} has {count} of {machine_set.spec.replicas} Machines")
        return found


def phase(machine: Machine) -> str:
    return machine.status.phase or "New"


def progress(machine: Machine) -> str:
    """Describe the Machine's phase, and whatever it is waiting for."""
    settled = machine.condition(conditions.SETTLED)
    waiting = settled.message if settled and settled.status != "True" else ""
    return f"{phase(machine)} ({waiting})" if waiting else phase(machine)


def _trouble(machine: Machine) -> str | None:
    if machine.status.phase == Phase.FAILED:
        return f"failed: {machine.status.error_message}"
    settled = machine.condition(conditions.SETTLED)
    return f"is stuck: {settled.message}" if settled and settled.troubled else None
