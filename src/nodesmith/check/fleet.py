"""Finds the mistakes that show only across objects.

They are warnings: the files may serve several clusters, or be only a part of one.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from nodesmith.admission import template_view
from nodesmith.admission.controlplane import validate_against
from nodesmith.admission.review import Reviewer
from nodesmith.admission.selectors import read_selector
from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.api.autoscaling import MACHINE_AUTOSCALERS
from nodesmith.api.controlplane import CONTROL_PLANE_SETS, MASTER_LABELS
from nodesmith.api.findings import Severity, nearest
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.check.objects import Checked


def check_together(objects: Sequence[Checked], *, cluster_id: str) -> None:
    by_namespace = defaultdict(list)
    for checked in _without_duplicates(objects):
        by_namespace[checked.namespace].append(checked)
    for neighbours in by_namespace.values():
        _check_selectors(neighbours)
        _check_autoscalers(neighbours)
    if not cluster_id:  # with an id, each label has been compared with it already
        _check_cluster_ids(objects)


def check_control_planes(objects: Sequence[Checked], reviewer: Reviewer) -> None:
    """Compare each control-plane set with the control plane's Machines, if the files have any."""
    for checked in objects:
        if checked.kind != CONTROL_PLANE_SETS.kind or not checked.sound:
            continue
        machines = (other for other in objects if other.kind == MACHINES.kind and other.namespace == checked.namespace)
        masters = [
            machine.root.value
            for machine in machines
            if MASTER_LABELS.items() <= MachineTemplateView(machine.root).labels.items()
        ]
        if masters:
            validate_against(checked.root, masters, reviewer.plugins, reviewer.context, Severity.WARNING)


def _mention(checked: Checked) -> str:
    return f"{checked.kind} {checked.name} ({checked.manifest.where()})"


def _without_duplicates(objects: Sequence[Checked]) -> list[Checked]:
    firsts: dict[object, Checked] = {}
    for checked in objects:
        first = firsts.setdefault((checked.kind, checked.namespace, checked.name or id(checked)), checked)
        if first is not checked:
            checked.root["metadata"]["name"].warn(f"repeats {_mention(first)}, and would replace it", "rename one")
    return list(firsts.values())


def _check_cluster_ids(objects: Sequence[Checked]) -> None:
    labels = [
        MachineTemplateView(checked.root).cluster_label for checked in objects if checked.kind in template_view.KINDS
    ]
    for usual, count in Counter(label.text for label in labels if label).most_common(1):
        for label in labels:
            if label and label.text != usual:
                others = "another object has" if count == 1 else f"{count} other objects have"
                label.warn(f"is {label.text!r}, but {others} {usual!r}", "a cluster has one id: correct the wrong one")


def _check_selectors(neighbours: Sequence[Checked]) -> None:
    labelled = [
        (checked, MachineTemplateView(checked.root).labels)
        for checked in neighbours
        if checked.kind in template_view.KINDS
    ]
    by_label = defaultdict(list)
    for entry in labelled:
        for label in entry[1].items():
            by_label[label].append(entry)
    for checked in neighbours:
        field = checked.root["spec"]["selector"]
        if checked.kind == POLICIES.kind or (selector := read_selector(field.apart())) is None or selector.empty:
            continue
        # Starting from the rarest label keeps a large fleet from costing every pair.
        candidates = min((by_label[label] for label in selector.match_labels.items()), key=len, default=labelled)
        selected = (other for other, labels in candidates if other is not checked and selector.matches(labels))
        if checked.kind == HEALTH_CHECKS.kind:
            if labelled and not any(selected):
                field.warn("selects no Machine or MachineSet in these files", "compare it with their labels")
        elif checked.kind == CONTROL_PLANE_SETS.kind:
            if other := next((other for other in selected if other.kind == MACHINE_SETS.kind), None):
                field.warn(f"also selects the Machines of {_mention(other)}", "give each set a label of its own")
        elif other := next((other for other in selected if not _is_spoken_for(other)), None):
            if other.kind == MACHINE_SETS.kind:
                field.warn(f"also selects the Machines of {_mention(other)}", "give each set a label of its own")
            else:
                field.warn(f"selects {_mention(other)}, which the set would adopt and may delete", "narrow it")


def _is_spoken_for(checked: Checked) -> bool:
    """Tell whether a Machine has a controller already, so that no set would adopt it."""
    return checked.kind != MACHINE_SETS.kind and MachineTemplateView(checked.root).controlled


def _check_autoscalers(neighbours: Sequence[Checked]) -> None:
    sets = {checked.name: checked for checked in neighbours if checked.kind == MACHINE_SETS.kind}
    claims: dict[str, Checked] = {}
    for checked in neighbours:
        spec = checked.root["spec"]
        if checked.kind != MACHINE_AUTOSCALERS.kind or not (name := spec["scaleTargetRef"]["name"]):
            continue
        if (first := claims.setdefault(name.text, checked)) is not checked:
            name.warn(f"{_mention(first)} has the same target, and only one will get it", "remove one")
        elif (target := sets.get(name.text)) is None:
            advice = nearest(name.text, sets) or "add it, unless the cluster has it already"
            name.warn(f"these files have no MachineSet {name.text!r} in {checked.namespace}", advice)
        elif (replicas := target.root["spec"]["replicas"]).given and checked.sound:
            least, most = spec["minReplicas"].number, spec["maxReplicas"].number
            if not least <= replicas.number <= most:
                message = f"{replicas.number} is outside the {least} to {most} of {_mention(checked)}"
                replicas.warn(message, "leave replicas out, for the autoscaler to set")
