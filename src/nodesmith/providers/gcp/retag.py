"""Changing the labels of a running instance. Its disks have labels of their own in the spec."""

from collections.abc import Collection

from nodesmith.api.machine import Machine
from nodesmith.providers.gcp.account import Call, Resource
from nodesmith.providers.gcp.admission import LABELS
from nodesmith.providers.gcp.cluster import ClusterSettings, merged_labels
from nodesmith.providers.gcp.ownership import OWNER_PREFIX
from nodesmith.providers.gcp.scope import Scope


class _Labelled(Resource, frozen=True):
    labels: dict[str, str] = {}
    label_fingerprint: str = ""


async def relabel(scope: Scope, machine: Machine, keys: Collection[str]) -> bool:
    """Take one step, and return True once these labels are as a launch would set them."""
    path = f"{scope.location.zone_path}/instances/{machine.name}"
    own = LABELS.require(machine.provider_spec())
    wanted = merged_labels(scope.location.cluster, ClusterSettings.read(scope.env).labels, own, LABELS.name)
    changed = {key for key in keys if not key.startswith(OWNER_PREFIX)}

    async def next_change() -> Call | None:
        # The call replaces all labels. The fingerprint has it refused if anybody changed one since this read.
        read = Call("instances.get", path, query={"fields": "labels,labelFingerprint"})
        present = await scope.account.call(read, _Labelled)
        labels = {key: value for key, value in present.labels.items() if key not in changed}
        labels |= {key: wanted[key] for key in changed if key in wanted}
        if labels == present.labels:
            return None
        body = {"labels": labels, "labelFingerprint": present.label_fingerprint}
        return Call("instances.setLabels", f"{path}/setLabels", "POST", body)

    return await scope.operations.converge(("labels", machine.uid), next_change)
