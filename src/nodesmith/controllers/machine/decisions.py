"""What to do next about a Machine."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from nodesmith.api import keys
from nodesmith.api.machine import Machine
from nodesmith.api.record import Existence, Record
from nodesmith.cloud.provider import Stage

BEAT = 15  # seconds


class Step(Enum):
    PLAN = auto()  # resolve the spec afresh, store the result, and launch
    LAUNCH = auto()  # by the stored plan
    AWAIT_READS = auto()
    RECORD = auto()
    CONFIRM_LOSS = auto()
    FAIL = auto()


@dataclass(frozen=True, kw_only=True)
class Seen:
    stage: Stage | None = None  # None: a direct read found nothing
    provisioned: bool = False
    planned: bool = False
    under_way: bool = False  # a launch may have been accepted, and reads may not show it yet
    long_missing: bool = False


def next_step(seen: Seen) -> Step:
    if seen.stage is Stage.GONE:
        return Step.FAIL
    if seen.stage is Stage.LAUNCHING and not seen.provisioned:
        return Step.LAUNCH if seen.planned else Step.PLAN
    if seen.stage is not None:
        return Step.RECORD
    # Replacing a lost instance takes a new Machine, never a relaunch.
    if seen.provisioned:
        return Step.FAIL if seen.long_missing else Step.CONFIRM_LOSS
    # Our own launch is safe to repeat. Another controller's carried no token of ours.
    if seen.under_way:
        return Step.LAUNCH if seen.planned else Step.AWAIT_READS
    return Step.PLAN


def on_the_beat(wait: float, moment: float) -> float:
    """Lengthen a wait so that many end together: waking the process for a resync costs more than the resync."""
    return math.ceil((moment + wait) / BEAT) * BEAT - moment


def known_record(machine: Machine, same_provider_id: Iterable[Machine] = ()) -> Record | None:
    """The stored record, or what the Machine's state implies. None if only the cloud can tell."""
    if record := machine.record():
        return record
    if original_of(machine, same_provider_id):
        return Record(Existence.FOREIGN)
    if machine.provisioned:
        return Record(Existence.SEEN)
    # Every controller stores a phase before it launches.
    if machine.status.phase:
        return Record(Existence.IN_DOUBT)
    # An installer makes its instances first and their Machines later; a MachineSet never does.
    owner = machine.controller
    return Record(Existence.UNLAUNCHED) if owner and owner.kind == "MachineSet" else None


def original_of(machine: Machine, same_provider_id: Iterable[Machine]) -> Machine | None:
    """The Machine that this one was copied from, providerID and all."""
    if machine.status.node_ref:
        return None

    def seniority(candidate: Machine) -> tuple[bool, bool, str, str]:
        status, created = candidate.status, candidate.metadata.creation_timestamp
        return not status.node_ref, candidate.failed or not status.phase, str(created), candidate.name

    senior = min(same_provider_id, key=seniority, default=machine)
    return senior if senior.uid != machine.uid else None


def omission(machine: Machine) -> str | None:
    """What must be filled in before an instance can even be looked for."""
    if not machine.cluster_id:
        return f"metadata.labels: {keys.CLUSTER_LABEL} is missing; set it to the cluster's id"
    if not machine.provider_spec():
        return "spec.providerSpec.value: a value must be provided"
    return None


def wrong_cluster(machine: Machine, cluster_id: str) -> str | None:
    if machine.cluster_id == cluster_id:
        return None
    return (
        f"metadata.labels: {keys.CLUSTER_LABEL} is {machine.cluster_id!r}, but this cluster's id is {cluster_id!r}; "
        "destroying the cluster would miss an instance so tagged"
    )
