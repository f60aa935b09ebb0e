"""Decides which pods a drain moves, whose turn it is, and what to say while it waits."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodesmith.api import etcd, keys
from nodesmith.api.conditions import DRAINED, Condition, Severity, unmet
from nodesmith.api.core import Json, Node, Pod
from nodesmith.api.drain import DrainRecord, DrainStage, stored_drain
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import DrainReason
from nodesmith.controllers.state import blockers
from nodesmith.controllers.state.report import USUAL_WAIT_LIMIT
from nodesmith.kube.errors import ApiError
from nodesmith.kube.meta import timestamp
from nodesmith.wording import first_few

DRAINING = unmet(DRAINED, DrainReason.DRAINING, "evicting pods, and waiting for them to stop", Severity.INFO)
OVERSTAY = timedelta(minutes=1)  # past the end of a pod's own grace period
ROUNDS = 3  # of waiting for pods. One that tolerates the cordon can come back for ever
UNREACHABLE_GRACE = 1
LAST_CALL = 30  # seconds before a spot instance ends, at which budgets stop counting
OUTLIVED = 600  # seconds past a deadline at which a Node that is Ready must have been started again


def seconds_left(node: Node, now: datetime) -> float | None:
    """Return the seconds until the cloud ends the Node's instance, if it has said that it will."""
    stated = {(condition.type, condition.status) for condition in node.status.conditions}
    if (keys.TERMINATING_CONDITION, "True") not in stated:
        return None
    try:
        deadline = datetime.fromisoformat(node.metadata.annotations.get(keys.TERMINATION_DEADLINE_ANNOTATION, ""))
        left = (deadline - now).total_seconds()
    except (ValueError, TypeError):
        return None
    # Nothing takes the notice off an instance that was only stopped.
    return None if node.ready and left < -OUTLIVED else left


def is_too_late(machine: Machine, node: Node, now: datetime) -> bool:
    """Say whether the instance has ended, so that no pod is worth waiting for."""
    left = seconds_left(node, now)
    return (left is not None and left <= 0) or blockers.instance_is_gone(machine, node)


def grace_period(pod: Pod, node: Node, left: float | None) -> int | None:
    """Return the seconds that the pod gets to stop, or None to leave it its own.

    It is never 0, which would free a StatefulSet's name while its pod still runs.
    """
    if node.unreachable:
        return UNREACHABLE_GRACE
    if left is not None and left < pod.spec.termination_grace_period_seconds:
        return max(int(left), 1)
    return None


def pods_to_move(pods: Iterable[Pod], node: Node) -> list[Pod]:
    """Return the pods that are still to be evicted, or to stop, as `kubectl drain --ignore-daemonsets` picks them."""
    return [pod for pod in pods if not (pod.stays_in_drain or _is_host_script(pod) or _is_past_waiting_for(pod, node))]


def _is_host_script(pod: Pod) -> bool:
    """Say whether the pod is part of a master's departure, such as the one that stops its API server."""
    return pod.namespace == etcd.STATIC_POD_NAMESPACE and keys.HOST_SCRIPT_LABELS.items() <= pod.metadata.labels.items()


def _is_past_waiting_for(pod: Pod, node: Node) -> bool:
    return pod.deleting and (node.unreachable or pod.finished)


def record_to_resume(machine: Machine, node: Node) -> DrainRecord:
    """Return the record that the next pass over the Node starts from."""
    if blockers.finished_drain(machine, node):
        return DrainRecord(node.uid, DrainStage.RECHECKING)
    stored = stored_drain(machine)
    if stored and stored.node == node.uid and stored.stage in (DrainStage.EVICTING, DrainStage.RECHECKING):
        return stored
    return DrainRecord(node.uid, DrainStage.EVICTING)


def with_awaited(record: DrainRecord, pods: Iterable[Pod]) -> DrainRecord:
    """Begin the next round if this one's pods have stopped, others have landed, and a round is left."""
    present = {pod.uid for pod in pods if not pod.finished}
    if present and present.isdisjoint(record.awaited) and record.round < ROUNDS:
        return replace(record, round=record.round + 1, awaited=tuple(sorted(present)))
    return record


def keeps_waiting(record: DrainRecord, pods: Iterable[Pod]) -> bool:
    """Say whether these pods begin the first round, or prolong this one. Either way, the drain goes on."""
    return any(not pod.finished and (record.round == 0 or pod.uid in record.awaited) for pod in pods)


def record_when_empty(record: DrainRecord, machine: Machine, node: Node) -> DrainRecord:
    """Return the record of a Node that has been emptied. If termination must wait, the Node is checked again after."""
    # Volumes call for one more check only, or a pod that keeps coming back would renew their wait for ever.
    awaits_volumes = record.stage is DrainStage.EVICTING and blockers.expects_detach(machine, node)
    held = awaits_volumes or blockers.is_held_after_drain(machine)
    return DrainRecord(node.uid, DrainStage.HELD if held else DrainStage.DONE)


def node_patch(node: Node, *, cordon: bool, leave_balancers: bool) -> Json:
    patch: Json = {}
    if cordon and not node.spec.unschedulable:
        patch["spec"] = {"unschedulable": True}
    if leave_balancers and keys.EXCLUDE_FROM_BALANCERS_LABEL not in node.metadata.labels:
        patch["metadata"] = {"labels": {keys.EXCLUDE_FROM_BALANCERS_LABEL: "true"}}
    return patch


def ambiguity(machine: Machine, linked: Node | None, claiming: Sequence[Node]) -> Condition | None:
    """Hold a Machine while a Node with its providerID is Ready, and the Node that it is linked to, if any, is not.

    That is how an instance looks once it has registered again under another name, and its pods run on the new Node.
    """
    if linked and (linked.ready or blockers.instance_is_gone(machine, linked)):
        return None
    if keys.EXCLUDE_DRAIN_ANNOTATION in machine.metadata.annotations or not any(node.ready for node in claiming):
        return None
    names = first_few(sorted({node.name for node in (*claiming, linked) if node}))
    message = f"several Nodes match this Machine ({names}); delete all but the one that its instance runs now"
    return unmet(DRAINED, DrainReason.AMBIGUOUS_NODE, message)


def has_begun(machine: Machine) -> bool:
    """Say whether the Machine's Node is being taken, or was taken, out of service."""
    drained = machine.condition(DRAINED)
    if drained is None:
        return False
    return drained.status == "True" or drained.reason in (DrainReason.DRAINING, DrainReason.DRAIN_ERROR)


def has_turn(machine: Machine, node: Node) -> bool:
    """Tell whether this Node's drain has begun. A drain that was skipped before the Node joined gives it no turn."""
    drained = machine.condition(DRAINED)
    if drained is not None and drained.status == "True":
        return blockers.finished_drain(machine, node) is not None
    return has_begun(machine)


def ahead_of(machine: Machine, deleting_control_plane: Iterable[Machine]) -> Machine | None:
    """Return the master whose drain this one must wait for, since they leave one at a time.

    A Node that is merely cordoned neither holds nor has a turn.
    """
    return next((other for other in deleting_control_plane if other.uid != machine.uid and has_begun(other)), None)


def refusal(pod: Pod, error: ApiError) -> str:
    """Say why an eviction was refused. The budget's counts are left out, or each move would rewrite the condition."""
    name = f"{pod.namespace}/{pod.name}"
    if budget := re.match(r"The disruption budget (\S+)", error.causes.get("DisruptionBudget", "")):
        return f"pod {name} is protected by PodDisruptionBudget {budget[1]}"
    return f"pod {name} cannot be evicted ({error})"


def progress(machine: Machine, waiting_for: Sequence[Pod], refusals: Sequence[str], now: datetime) -> Condition:
    """Return the Drained condition of a drain that is still waiting for pods."""
    overstaying = [
        _overstay(pod)
        for pod in waiting_for
        if pod.metadata.deletion_timestamp and now - pod.metadata.deletion_timestamp > OVERSTAY
    ]
    began = machine.metadata.deletion_timestamp or now
    since = timestamp(began)
    if not (refusals or overstaying):
        slow = sorted(
            f"pod {pod.namespace}/{pod.name} has until {timestamp(end)} to stop"
            for pod in waiting_for
            if (end := pod.metadata.deletion_timestamp)
        )
        if slow and now - began > USUAL_WAIT_LIMIT:
            return unmet(DRAINED, DrainReason.DRAINING, f"deletion has waited since {since}: {first_few(slow, '; ')}")
        return DRAINING
    advice = "relax the budget or give the pods somewhere to go" if refusals else "check the kubelet and the pods"
    problems = first_few([*sorted(refusals), *sorted(overstaying)], "; ")
    message = f"deletion has waited since {since}: {problems} (retrying; {advice})"
    return unmet(DRAINED, DrainReason.DRAIN_ERROR, message)


def _overstay(pod: Pod) -> str:
    message = f"pod {pod.namespace}/{pod.name} has outlived its grace period"
    if finalizers := pod.metadata.finalizers:
        message += f" (finalizers {', '.join(finalizers)})"
    return message
