"""Keeps a set's Machines when an apply leaves `replicas` out, and the API server puts its default of one there.

The webhook prevents that, but it may be down or turned off, and OpenShift does not call it for an update.
"""

from nodesmith.api import keys
from nodesmith.api.autoscaling import MAX_SIZE
from nodesmith.api.core import Json
from nodesmith.api.gitops import REPLICAS_MANAGER, keep_annotations
from nodesmith.api.machineset import START_AT_ZERO_ANNOTATION, MachineSet
from nodesmith.controllers.machineset.first_size import last_applied
from nodesmith.specs.model import lookup


def is_guarded(machine_set: MachineSet) -> bool:
    """Tell whether the set's file is expected to omit `replicas`."""
    annotations = machine_set.metadata.annotations
    is_tracked = bool(keep_annotations(machine_set.metadata.labels, annotations))
    return is_tracked or MAX_SIZE in annotations or START_AT_ZERO_ANNOTATION in annotations


def is_possible(machine_set: MachineSet) -> bool:
    """Tell whether an edit not yet acted on left one replica in a guarded set."""
    is_new_edit = 0 < machine_set.status.observed_generation < machine_set.metadata.generation
    return machine_set.spec.replicas == 1 and is_new_edit and is_guarded(machine_set)


def is_confirmed(stored: Json) -> bool:
    """Tell from the API server's record of field managers that nobody asked for the set's `replicas`.

    A server-side apply leaves the default with no manager. A client-side apply becomes its manager, although the
    file that it recorded lacks the field. An edit has a manager of its own, and so has a scale (see `manager_patch`).
    """
    if not (managers := _managers(stored)):
        return bool(stored["metadata"].get("managedFields"))
    applied = last_applied(stored)
    lacks_replicas = lookup(applied, "spec") is not None and lookup(applied, "spec", "replicas") is None
    record = ("fieldsV1", "f:metadata", "f:annotations", f"f:{keys.LAST_APPLIED_ANNOTATION}")
    return lacks_replicas and all(lookup(entry, *record) is not None for entry in managers)


def manager_patch(stored: Json) -> Json | None:
    """Return the patch that gives `replicas` a manager, if the set has several replicas and the field has none."""
    metadata = stored["metadata"]
    if _managers(stored) or not metadata.get("managedFields") or stored["spec"].get("replicas", 1) <= 1:
        return None
    entries = [*metadata["managedFields"], REPLICAS_MANAGER]
    return {"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": entries}}


def _managers(stored: Json) -> list[Json]:
    entries = stored["metadata"].get("managedFields", ())
    return [entry for entry in entries if lookup(entry, "fieldsV1", "f:spec", "f:replicas") is not None]
