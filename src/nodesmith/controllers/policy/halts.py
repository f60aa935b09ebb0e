"""Says what went wrong with the Machine that halts a rollout, and what lifts the halt."""

from nodesmith.api import conditions
from nodesmith.api.autoscaling import MAX_SIZE
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import Halt, Rollout
from nodesmith.controllers.policy.outdated import Target
from nodesmith.controllers.state.sets import is_marked, trouble_of
from nodesmith.text import shortened

LONGEST_CAUSE = 1000


def blank_halt(target: Target, rollout: Rollout, generation: int) -> Halt:
    """Return a halt that blames no Machine yet, with all that a new Machine is now made from."""
    return Halt(
        template=target.template.canonical,
        generation=generation,
        user_data=target.user_data.version if rollout.user_data_changes == "Replace" else "",
        image=target.image.version if rollout.image_changes == "Replace" else "",
    )


def is_lifted(stored: Halt, now: Halt) -> bool:
    """Tell whether the template, the policy or an input that rolls has changed. An unknown input has not."""
    inputs = ((stored.user_data, now.user_data), (stored.image, now.image))
    edited = (stored.template, stored.generation) != (now.template, now.generation)
    return edited or any(before and after and before != after for before, after in inputs)


def is_autoscaled(machine_set: MachineSet) -> bool:
    return MAX_SIZE in machine_set.metadata.annotations


def is_written_off(machine: Machine, machine_set: MachineSet) -> bool:
    """Tell whether the cluster autoscaler has given the Machine up."""
    return is_autoscaled(machine_set) and machine.deleting and is_marked(machine)


def blame(machine: Machine, machine_set: MachineSet, ready_timeout: str, lacks: str) -> str:
    """Describe a new Machine's failure. `lacks` is what keeps its Node from being available, if that is Ready."""
    if is_written_off(machine, machine_set):
        what = (
            f"had no Node when the autoscaler gave it up, which took a replica from MachineSet {machine_set.name} "
            "(scale it up again, and keep readyTimeout below the autoscaler's maxNodeProvisionTime)"
        )
        cause = machine.condition(conditions.VIABLE)
    elif machine.deleting:
        what, cause = "was deleted before it had a Node", machine.condition(conditions.VIABLE)
    elif machine.failed:
        what, cause = "failed", machine.condition(conditions.VIABLE) or trouble_of(machine)
    elif lacks:
        what, cause = f"did not become available in {ready_timeout}: {lacks}", None
    else:
        what, cause = f"did not become Ready in {ready_timeout}", machine.condition(conditions.SETTLED)
    if cause and cause.message:
        what += f": {shortened(cause.message, LONGEST_CAUSE)}"
    return f"Machine {machine.name} {what}"
