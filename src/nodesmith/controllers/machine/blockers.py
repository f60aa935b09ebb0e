"""What a deleted Machine's instance waits for before it is terminated."""

from datetime import datetime, timedelta

from nodesmith.api import conditions
from nodesmith.api.conditions import SETTLED, Condition, Severity
from nodesmith.api.core import Node
from nodesmith.api.machine import Machine
from nodesmith.controllers.report import describe_hooks

VOLUME_DETACH_LIMIT = timedelta(minutes=3)
AWAITING_VOLUMES = "AwaitingVolumes"
DRAIN_SKIPPED = "Node drain skipped"


def termination_blocker(machine: Machine, node: Node | None, now: datetime) -> Condition | None:
    """Why a deleting Machine's instance must stay for now."""
    drained = machine.condition(conditions.DRAINED)
    if drained is None or drained.status != "True":
        return conditions.unmet(SETTLED, "Draining", "the Node must be drained first: see Drained", Severity.INFO)
    if hooks := machine.spec.lifecycle_hooks.pre_terminate:
        message = f"waiting for the owners to remove these preTerminate hooks: {describe_hooks(hooks)}"
        return conditions.unmet(SETTLED, "HookPresent", message)
    # Only a live kubelet whose pods were evicted lets go of volumes. A DaemonSet's never detach, hence the limit.
    if node and node.status.volumes_attached and not node.unreachable and drained.message != DRAIN_SKIPPED:
        deadline = datetime.fromisoformat(drained.last_transition_time.upper()) + VOLUME_DETACH_LIMIT
        if now < deadline:
            message = f"waiting until {deadline:%H:%M:%S %Z} at most for volumes to detach from Node {node.name}"
            return conditions.unmet(SETTLED, AWAITING_VOLUMES, message, Severity.INFO)
    return None
