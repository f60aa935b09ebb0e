"""What the simulated node agents do to a Node."""

from datetime import UTC, datetime

import pytest

from nodesmith.api.core import NodeSpec, Taint
from nodesmith.api.policy import MachinePolicy, PolicySpec, ReadinessGate, Rollout
from nodesmith.kube.meta import ObjectMeta
from nodesmith.sandbox.agents import AgentNode, Conditions, gates_passed, untainted

CILIUM, NAMED = "node.cilium.io/agent-not-ready", "example.com/warming"
READY = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
GATES = (ReadinessGate(condition_type="GPUReady"), ReadinessGate(condition_type="NetworkUnavailable", status="False"))
POLICIES = [
    MachinePolicy(metadata=ObjectMeta(name="bare")),
    MachinePolicy(
        metadata=ObjectMeta(name="workers"),
        spec=PolicySpec(startup_taints=(NAMED,), rollout=Rollout(readiness_gates=GATES)),
    ),
]

TAINTS = {
    "well-known and named ones go": ([CILIUM, NAMED, "dedicated"], [], ["dedicated"]),
    "a broken agent's stays": ([CILIUM, NAMED], [CILIUM], [CILIUM]),
    "nothing is written if none goes": ([CILIUM, "dedicated"], [CILIUM], None),
}
CONDITIONS = {
    "each gate gets its status": ({}, [], {"GPUReady": "True", "NetworkUnavailable": "False"}),
    "a broken agent reports nothing": ({}, ["GPUReady"], {"NetworkUnavailable": "False"}),
    "a person's condition stays": ({"GPUReady": "False"}, [], {"GPUReady": "False", "NetworkUnavailable": "False"}),
    "nothing is written if none is added": ({"GPUReady": "True"}, ["NetworkUnavailable"], None),
}


@pytest.mark.parametrize(("keys", "broken", "left"), TAINTS.values(), ids=list(TAINTS))
def test_startup_taints_are_removed(keys, broken, left):
    taints = tuple(Taint(key=key, effect="NoSchedule") for key in keys)
    patch = untainted(AgentNode(metadata=ObjectMeta(name="node"), spec=NodeSpec(taints=taints)), POLICIES, broken)
    assert (patch and [taint.key for taint in patch["spec"]["taints"]]) == left


@pytest.mark.parametrize(("before", "broken", "after"), CONDITIONS.values(), ids=list(CONDITIONS))
def test_readiness_gates_are_reported(before, broken, after):
    conditions = (READY, *({"type": kind, "status": status} for kind, status in before.items()))
    node = AgentNode(metadata=ObjectMeta(name="node"), status=Conditions(conditions=conditions))
    patch = gates_passed(node, POLICIES, broken, datetime(2025, 1, 1, tzinfo=UTC))
    if after is None:
        assert patch is None
    else:
        ready, *others = patch["status"]["conditions"]
        assert (ready, {each["type"]: each["status"] for each in others}) == (READY, after)
