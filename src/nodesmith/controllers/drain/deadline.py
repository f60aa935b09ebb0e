"""Keeps the time of a drain that a policy limits."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from nodesmith.api.conditions import MAX_MESSAGE_LENGTH, Condition
from nodesmith.api.core import Json, Node, Pod
from nodesmith.api.machine import Machine
from nodesmith.api.policy import DRAIN_OVERRIDDEN, DRAIN_STARTED_ANNOTATION, MachinePolicy, span
from nodesmith.api.reasons import DrainReason
from nodesmith.kube.meta import timestamp
from nodesmith.text import shortened

LAST_GRACE = 30  # seconds that a pod has to stop once the deadline has passed
LAST_WAIT = timedelta(seconds=LAST_GRACE + 5)


def limit_of(policy: MachinePolicy | None, node: Node) -> timedelta | None:
    """Return how long the Node's drain may take.

    On the control plane there is no limit, since a budget may be all that guards etcd's quorum.
    """
    if policy is None or policy.spec.drain is None or node.control_plane:
        return None
    return span(policy.spec.drain.deadline)


def started(machine: Machine) -> datetime | None:
    """Return when the drain began. That is not the deletion, since a wait for a hook must not use the pods' time up."""
    try:
        moment = datetime.fromisoformat(machine.metadata.annotations.get(DRAIN_STARTED_ANNOTATION, ""))
    except ValueError:
        return None
    # One from before the deletion was copied from another Machine. The margin is for the server's clock.
    earliest = (machine.metadata.deletion_timestamp or moment) - timedelta(minutes=10)
    return moment if moment.tzinfo and moment >= earliest else None


def start_patch(machine: Machine, now: datetime) -> Json | None:
    return None if started(machine) else {"metadata": {"annotations": {DRAIN_STARTED_ANNOTATION: timestamp(now)}}}


def overridden(policy: MachinePolicy, refusals: Sequence[str], stopping: Sequence[Pod]) -> Condition:
    assert policy.spec.drain
    what = [*sorted(refusals), *sorted(f"pod {pod.namespace}/{pod.name} has not stopped" for pod in stopping)]
    message = f"MachinePolicy {policy.name}'s deadline of {policy.spec.drain.deadline} overrode: {'; '.join(what)}"
    return Condition(
        DRAIN_OVERRIDDEN, "True", DrainReason.DEADLINE_PASSED, message=shortened(message, MAX_MESSAGE_LENGTH)
    )


def is_over(override: Condition, now: datetime) -> bool:
    return now - datetime.fromisoformat(override.last_transition_time) >= LAST_WAIT
