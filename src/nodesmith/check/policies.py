"""MachinePolicy: its own spec, and how it fits the MachineSets and other policies in the files."""

from collections.abc import Iterator, Sequence

import msgspec

from nodesmith.admission.selectors import read_selector
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES, PolicySpec
from nodesmith.api.policy_rules import problems
from nodesmith.check.objects import Checked


def check_policies(objects: Sequence[Checked]) -> None:
    for checked in (each for each in objects if each.kind == POLICIES.kind):
        read_selector(checked.root["spec"]["selector"])
        checked.root.findings.extend(problems(spec_of(checked)))
    holders: dict[tuple[int, str], Checked] = {}
    for checked, spec, selected in with_their_sets(objects):
        field = checked.root["spec"]
        neighbours = any(each.kind == MACHINE_SETS.kind and each.namespace == checked.namespace for each in objects)
        if spec.sections and neighbours and not selected:
            advice = "it goes by a set's own labels, not its template's"
            field["selector"].warn("selects no MachineSet in these files", advice)
        for machine_set in selected:
            for section in spec.sections:
                if (first := holders.setdefault((id(machine_set), section), checked)) is not checked:
                    other = f"MachinePolicy {first.name} ({first.manifest.where()})"
                    message = f"{other} also has one for MachineSet {machine_set.name}, and only the older holds"
                    field[section.value].warn(message, "narrow either selector")


def spec_of(checked: Checked) -> PolicySpec:
    try:
        return msgspec.convert(checked.root["spec"].value or {}, PolicySpec)
    except msgspec.ValidationError:
        return PolicySpec()  # the schema has said which required field is missing


def with_their_sets(objects: Sequence[Checked]) -> Iterator[tuple[Checked, PolicySpec, list[Checked]]]:
    """Yield each sound policy that has a selector, with its spec and the MachineSets that it selects."""
    sets = [each for each in objects if each.kind == MACHINE_SETS.kind]
    for checked in (each for each in objects if each.kind == POLICIES.kind and each.sound):
        if selector := (spec := spec_of(checked)).selector:
            near = (each for each in sets if each.namespace == checked.namespace)
            yield (
                checked,
                spec,
                [each for each in near if selector.matches(each.root["metadata"]["labels"].value or {})],
            )
