"""Pure questions about a Machine. What happens to its launch is decided in `transitions`."""

import math
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from nodesmith.api import keys
from nodesmith.api.machine import Machine

BEAT = 15  # seconds


def on_the_beat(wait: float, moment: float) -> float:
    """Lengthen a wait so that many end together: waking the process for a resync costs more than the resync."""
    return math.ceil((moment + wait) / BEAT) * BEAT - moment


def original_of(machine: Machine, same_provider_id: Iterable[Machine]) -> Machine | None:
    """Return the Machine that this one was copied from, providerID and all."""
    if machine.status.node_ref:
        return None

    def seniority(candidate: Machine) -> tuple[bool, bool, str, str]:
        has_no_node = not candidate.status.node_ref
        is_idle = candidate.failed or not candidate.status.phase
        return has_no_node, is_idle, str(candidate.metadata.creation_timestamp), candidate.name

    senior = min(same_provider_id, key=seniority, default=machine)
    return senior if senior.uid != machine.uid else None


def omission(machine: Machine) -> str | None:
    """Say what must be filled in before an instance can even be looked for."""
    if not machine.cluster_id:
        return f"metadata.labels: {keys.CLUSTER_LABEL} is missing; set it to the cluster's id"
    if not machine.provider_spec():
        return "spec.providerSpec.value: a value must be provided"
    return None


def wrong_cluster(machine: Machine, cluster_id: str) -> str | None:
    """Say why the Machine may not be launched, if its label names another cluster."""
    if machine.cluster_id == cluster_id:
        return None
    return (
        f"metadata.labels: {keys.CLUSTER_LABEL} is {machine.cluster_id!r}, but this cluster's id is {cluster_id!r}; "
        "destroying the cluster would miss an instance so tagged"
    )


def as_deleted(machine: Machine, now: datetime) -> Machine:
    """Return the Machine as a provider must see it to remove what a failed launch left."""
    return replace(machine, metadata=replace(machine.metadata, deletion_timestamp=now))
