"""Finds what keeps a Ready Node from being available: a startup taint, or a readiness gate that it has not met."""

from datetime import timedelta
from enum import StrEnum

from nodesmith.api.core import Node
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.policy import ReadinessGate, Rollout, Section, named_startup_taints, span
from nodesmith.api.startup_taints import StartupReason, startup_taints_on
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.insight.blocker import Blocker


class GateReason(StrEnum):
    """What `why` and `status` infer from a policy's readiness gates. It is shown, and never stored."""

    READINESS_GATE = "ReadinessGate"


REASONS = (StartupReason.STARTUP_TAINT, GateReason.READINESS_GATE)


def of_machine(cluster: ClusterState, machine: Machine) -> Blocker | None:
    """Return what the Machine's Node still lacks. That is an ordinary wait until `readyTimeout` is over."""
    if machine.deleting or (node := cluster.node_of(machine)) is None:
        return None
    policy = cluster.policy_for(machine, Section.ROLLOUT)
    rollout = (policy.spec.rollout if policy else None) or Rollout()
    lacks: dict[str, str] = {}
    if taints := _taints_on(cluster, machine, node):
        lacks[StartupReason.STARTUP_TAINT] = f"still has the startup taint {', '.join(taints)}"
    if gates := [unmet for gate in rollout.readiness_gates if (unmet := _unmet(gate, node))]:
        lacks[GateReason.READINESS_GATE] = f"has not met the readiness gate {', '.join(gates)}"
    if not lacks:
        return None
    created, patience = machine.metadata.creation_timestamp, span(rollout.ready_timeout) or timedelta()
    return Blocker(
        kind=MACHINES.kind,
        name=machine.name,
        reason=next(iter(lacks)),
        message=f"its Node {node.name} {', and '.join(lacks.values())}",
        # Nothing tells when a gate that was once met stopped being so.
        since=node.metadata.creation_timestamp if taints else None,
        stuck=created is not None and cluster.clock.now() - created >= patience,
    )


def _taints_on(cluster: ClusterState, machine: Machine, node: Node) -> list[str]:
    """Return the keys of the startup taints on the Machine's Node, with those that its policy names."""
    if not node.spec.taints:
        return []
    machine_set = cluster.set_of(machine)
    return startup_taints_on(node, named_startup_taints(cluster.policies, machine_set) if machine_set else ())


def _unmet(gate: ReadinessGate, node: Node) -> str:
    status = next((found.status for found in node.status.conditions if found.type == gate.condition_type), "absent")
    return "" if status == gate.status else f"{gate.condition_type}={gate.status} (it is {status})"
