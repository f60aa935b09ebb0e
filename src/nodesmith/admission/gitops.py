"""Keeps a MachineSet that comes from git equal to its file, and its size in the autoscaler's hands."""

import json

from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.api.autoscaling import MAX_SIZE
from nodesmith.api.core import Json
from nodesmith.api.gitops import KEEP_BY_MARK, REPLICAS_MANAGER
from nodesmith.api.keys import LAST_APPLIED_ANNOTATION
from nodesmith.api.machineset import START_AT_ZERO_ANNOTATION
from nodesmith.specs.fields import Field


def is_tracked_set(template: MachineTemplateView) -> bool:
    metadata = template.root["metadata"]
    return template.is_set and any(metadata[part][mark] for part in ("labels", "annotations") for mark in KEEP_BY_MARK)


def as_written(written: Json, stored: Json) -> Json:
    """Return the providerSpec as it was written, with the defaults of `stored` that no tool takes for drift.

    The tools pass over a key that git lacks, but compare lists whole. So a list's entries get no defaults here: each
    Machine gets those when it is created.
    """
    kept = dict(written)
    spellings = {key.lower(): key for key in written}
    for name, default in stored.items():
        key = spellings.get(name.lower(), name)
        if isinstance(written.get(key), dict) and isinstance(default, dict):
            kept[key] = as_written(written[key], default)
        elif key not in written or (default and not written[key]):
            kept[key] = default
    return kept


def drops_replicas(new: MachineTemplateView, old: MachineTemplateView) -> bool:
    """Tell whether an apply has left `replicas` out of a set that is tracked, autoscaled or started at zero.

    The API server has already put the schema's default in its place, so only its records of applies show it.
    """
    annotations = new.root["metadata"]["annotations"]
    if not (is_tracked_set(new) or annotations[MAX_SIZE] or annotations[START_AT_ZERO_ANNOTATION]):
        return False
    before, after = old.root["metadata"], new.root["metadata"]
    earlier, later = _last_applied(before)["spec"], _last_applied(after)["spec"]
    by_client_side = earlier["replicas"].given and later.given and not later["replicas"].given
    by_server_side = _has_manager(before) and not _has_manager(after)
    return by_client_side or by_server_side


def keeping_replicas(new: MachineTemplateView, old: MachineTemplateView) -> list[Json]:
    """Return the JSON patch by which a set whose manifest stops naming its size keeps the size that it has."""
    replicas, metadata = old.root["spec"]["replicas"], new.root["metadata"]
    if not (replicas.given and drops_replicas(new, old)):
        return []
    patch = [{"op": "add", "path": "/spec/replicas", "value": replicas.value}]
    if replicas.number > 1 and metadata["managedFields"] and not _has_manager(metadata):
        patch.append({"op": "add", "path": "/metadata/managedFields/-", "value": REPLICAS_MANAGER})
    return patch


def _last_applied(metadata: Field) -> Field:
    """Return the object of the last client-side apply, which is empty if there is no readable record."""
    try:
        return Field(json.loads(metadata["annotations"][LAST_APPLIED_ANNOTATION].text), (), [])
    except (ValueError, RecursionError):
        return Field(None, (), [])


def _has_manager(metadata: Field) -> bool:
    return any(entry["fieldsV1"]["f:spec"]["f:replicas"].given for entry in metadata["managedFields"])
