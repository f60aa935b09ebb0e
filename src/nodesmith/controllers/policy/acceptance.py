"""Whether a policy holds, and for which of its sets."""

from collections.abc import Sequence

from nodesmith.api.conditions import Condition, Severity, met, unmet
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import ACCEPTED, MachinePolicy, Section, governing
from nodesmith.api.policy_rules import problems
from nodesmith.controllers.state.cluster import is_paused
from nodesmith.wording import first_few


def governed(
    policy: MachinePolicy, section: Section, selected: Sequence[MachineSet], policies: Sequence[MachinePolicy]
) -> list[MachineSet]:
    return [
        machine_set
        for machine_set in selected
        if not (machine_set.deleting or is_paused(machine_set))
        and (holder := governing(policies, machine_set, section))
        and holder.name == policy.name
    ]


def acceptance(policy: MachinePolicy, selected: Sequence[MachineSet], policies: Sequence[MachinePolicy]) -> Condition:
    if found := [str(finding) for finding in problems(policy.spec)]:
        return unmet(ACCEPTED, "InvalidSpec", first_few(found, ". "), Severity.ERROR)
    conflicts = [
        f"spec.{section} does not apply to MachineSet {machine_set.name}, which the older {holder.name} governs"
        for machine_set in selected
        for section in policy.spec.sections
        if (holder := governing(policies, machine_set, section)) and holder.name != policy.name
    ]
    if conflicts:
        return unmet(ACCEPTED, "Conflict", f"{first_few(conflicts, '; ')}. Narrow either policy's selector")
    if policy.spec.sections and not selected:
        message = f"no MachineSet has the labels {policy.spec.selector}; a set's own count, not its template's"
        return unmet(ACCEPTED, "NoMachineSets", message if str(policy.spec.selector) else "there is no MachineSet")
    return met(ACCEPTED)
