"""Builds the objects that are written: a new Machine, a Machine's owners, and the set of a cluster that has none."""

import hashlib
import json
from collections.abc import Iterable, Sequence

import msgspec

from nodesmith.admission.review import Reviewer
from nodesmith.api import keys
from nodesmith.api.controlplane import (
    ADMITTED_ANNOTATION,
    CONTROL_PLANE_SETS,
    GENERATED_ANNOTATION,
    INACTIVE,
    INDEX_ANNOTATION,
    MACHINE_TYPE,
    MASTER_LABELS,
    NAME,
    ControlPlaneSet,
    MachineTemplate,
)
from nodesmith.api.core import Json
from nodesmith.api.crds.controlplane import DOMAIN_FIELDS
from nodesmith.api.machine import Machine, Phase
from nodesmith.controllers.controlplane.state import ControlPlaneState, departures
from nodesmith.controllers.state.masters import stated_index
from nodesmith.kube.meta import OwnerReference
from nodesmith.specs.failure_domains import distinct
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import Context, ControlPlaneRules

LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # those of Kubernetes' generated names
ANCHOR_KIND = "Namespace"


def owners(subject: ControlPlaneSet, namespace_uid: str) -> list[OwnerReference]:
    """Return the owners of the set's Machines: the set, and its namespace too.

    A deletion in the foreground, or of the CRD or the finalizer, has the garbage collector delete a set's Machines
    before any controller can release them. It spares those that have another owner.
    """
    return [
        OwnerReference(CONTROL_PLANE_SETS.api_version, CONTROL_PLANE_SETS.kind, subject.name, subject.uid, True, True),
        OwnerReference("v1", ANCHOR_KIND, subject.namespace, namespace_uid),
    ]


def adoption(machine: Machine, index: int, ours: list[OwnerReference]) -> Json | None:
    """Return the patch that gives a Machine our owner references and a stated index."""
    metadata: Json = {}
    if not set(ours) <= set(machine.metadata.owner_references):
        metadata["ownerReferences"] = [*_other_owners(machine), *ours]
    if stated_index(machine) is None:  # an inferred index would shift as the others are replaced
        metadata["annotations"] = {INDEX_ANNOTATION: str(index)}
    return {"metadata": metadata} if metadata else None


def release(machine: Machine) -> Json | None:
    """Return the patch that takes our owner references off a Machine."""
    others = _other_owners(machine)
    return {"metadata": {"ownerReferences": others}} if len(others) < len(machine.metadata.owner_references) else None


def is_owned(machine: Machine, subject: ControlPlaneSet) -> bool:
    return any(owner.uid == subject.uid for owner in machine.metadata.owner_references)


def _other_owners(machine: Machine) -> list[OwnerReference]:
    return [
        owner for owner in machine.metadata.owner_references if owner.kind not in (CONTROL_PLANE_SETS.kind, ANCHOR_KIND)
    ]


def new_machine(subject: ControlPlaneSet, state: ControlPlaneState, index: int, ours: list[OwnerReference]) -> Json:
    """Return a new Machine for the index.

    Its name follows from what it replaces, so the API server refuses a second, even while the first is in flight.
    """
    template = subject.spec.template.machine
    seed = " ".join([subject.uid, str(index), *(machine.uid for machine in state.machines[index])])
    suffix = "".join(LETTERS[byte % len(LETTERS)] for byte in hashlib.sha256(seed.encode()).digest()[:5])
    prefix = subject.spec.machine_name_prefix or f"{template.metadata.labels[keys.CLUSTER_LABEL]}-master"
    metadata = {
        "name": f"{prefix}-{suffix}-{index}",
        "labels": template.metadata.labels,
        "annotations": template.metadata.annotations,
        "ownerReferences": ours,
        "finalizers": [keys.FINALIZER],
    }
    spec = {key: value for key, value in template.spec.items() if key != "providerID"}
    return {"metadata": metadata, "spec": spec | {"providerSpec": {"value": state.provider_specs[index]}}}


def admission(created: Machine, state: ControlPlaneState, index: int) -> Json | None:
    """Return the patch that notes what a webhook altered in a new Machine, so that it is not replaced for ever."""
    assert state.placement
    marks = " ".join(departures(created, state.provider_specs[index], state.placement).values())
    return {"metadata": {"annotations": {ADMITTED_ANNOTATION: marks}}} if marks else None


def generated(machines: Iterable[Machine], reviewer: Reviewer) -> Json | None:
    """Return an Inactive set that describes OpenShift's control plane.

    There is none while the control plane is changing, or if no template fits.
    """
    context = reviewer.context
    labels = {keys.CLUSTER_LABEL: context.cluster_id, **MASTER_LABELS}
    masters = sorted(
        (machine for machine in machines if labels.items() <= machine.metadata.labels.items()),
        key=lambda machine: (machine.metadata.creation_timestamp, machine.name),
    )
    plugin = next((plugin for plugin in reviewer.plugins if plugin.name == context.platform), None)
    is_steady = all(master.status.phase == Phase.RUNNING and not master.deleting for master in masters)
    if plugin is None or len(masters) < 2 or not is_steady:
        return None
    specs = [_without_nulls(machine.provider_spec()) for machine in masters]
    if (described := _describe(specs, plugin.load_rules().control_plane, context)) is None:
        return None

    template: Json = {"metadata": {"labels": labels}, **described}
    mark = {GENERATED_ANNOTATION: _digest(msgspec.convert(template, MachineTemplate))}
    spec = {
        "state": INACTIVE,
        "replicas": 5 if len(masters) >= 5 else 3,
        "selector": {"matchLabels": labels},
        "template": {"machineType": MACHINE_TYPE, MACHINE_TYPE: template},
    }
    return {"metadata": {"name": NAME, "annotations": mark}, "spec": spec}


def _describe(specs: Sequence[Json], rules: ControlPlaneRules, context: Context) -> Json | None:
    """Return the `spec` and `failureDomains` of a template for the masters' specs, of which the last is the newest."""
    for field in rules.uniform_fields:
        if len({text_at(spec, field) for spec in specs}) > 1:
            return None
    in_one_place = {"spec": {"providerSpec": {"value": specs[-1]}}}
    if (failure_domains := rules.failure_domains) is None:
        return in_one_place
    domains = distinct([failure_domains.domain_of(spec, context) for spec in specs])
    if len(domains) == 1 and not (failure_domains.named and domains[0]):
        return in_one_place
    platform = next((name for name, field in DOMAIN_FIELDS.items() if field == context.platform), None)
    if platform is None or not all(domains):  # the CRD has no list for this cloud, or a master is in no domain
        return None
    return {
        "spec": {"providerSpec": {"value": failure_domains.unplaced(specs[-1])}},
        "failureDomains": {"platform": platform, context.platform: domains},
    }


def is_untouched(subject: ControlPlaneSet) -> bool:
    """Tell whether the set was generated, is still Inactive, and has the template that it was given."""
    mark = subject.metadata.annotations.get(GENERATED_ANNOTATION)
    return not (subject.active or subject.deleting) and mark == _digest(subject.spec.template.machine)


def _digest(template: MachineTemplate) -> str:
    return hashlib.sha256(json.dumps(msgspec.to_builtins(template), sort_keys=True).encode()).hexdigest()[:16]


def _without_nulls(part: Json) -> Json:
    """Drop the null values, which a merge patch cannot store."""
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in part.items()
        if value is not None
    }
