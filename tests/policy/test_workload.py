"""A rollout counts only on Nodes that take pods, and stops when the workload suffers."""

import pytest

from nodesmith.api.policy import ReadinessGate
from nodesmith.controllers.policy.availability import lacking_daemons
from nodesmith.controllers.policy.pods import NodePods, PodFacts, Unscheduled
from tests.policy.pool import CRASHING, TAINTED, TINY, Pool
from tests.support import objects

BUDGETS = {"surging": {}, "retiring": {"maxSurge": 0, "maxUnavailable": 1}}
each_budget = pytest.mark.parametrize("budget", BUDGETS.values(), ids=list(BUDGETS))


def busy(pods=6, **settings):
    pool = Pool([3], **settings)
    pool.workload.grow(pods)
    pool.schedule()
    pool.decide()
    return pool


@each_budget
@pytest.mark.parametrize(("kind", "cause"), [(TAINTED, "node.cilium.io/agent-not-ready"), (CRASHING, "ns/agent")])
def test_a_ready_node_that_cannot_serve_halts_the_rollout_and_a_revert_ends_that(budget, kind, cause):
    pool = busy(3, **budget)
    pool.edit("set0", kind)
    assert pool.settle() == "Rolling"
    assert cause in pool.decide().condition.message
    pool.restart()
    assert pool.settle(seconds=800) == "Halted"
    assert cause in pool.decide().condition.message
    assert pool.types() == ["a"] * (2 if budget else 3) + [kind]
    pool.edit("set0", "a")
    assert (pool.settle(), pool.types()) == ("Complete", ["a"] * 3)


@each_budget
def test_a_daemon_set_that_was_unready_on_the_old_node_too_holds_nothing_up(budget):
    pool = busy(3, **budget)
    pool.workload.agents = dict.fromkeys(pool.nodes, False)
    pool.edit("set0", CRASHING)
    assert (pool.settle(), pool.types()) == ("Complete", [CRASHING] * 3)


def test_a_daemon_set_gets_a_while_to_make_its_pod_on_a_new_node():
    pool = busy()
    pool.edit("set0", "b")
    pool.turn()
    pool.boot_all()
    del pool.workload.agents["set0-3"]
    assert pool.turn().steps == pool.turn(29).steps == []
    assert [step.machine.name for step in pool.turn(1).steps] == ["set0-0"]


def test_a_daemon_sets_pod_that_does_not_fit_on_the_new_node_counts_as_unready():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["new"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    facts = PodFacts({name: NodePods.of([], objects.NOW, objects.NOW) for name in ("new", "other")}, Unscheduled())
    facts.unscheduled.add(objects.pod(spec={"affinity": affinity}, ownerReferences=objects.controlled_by("DaemonSet")))
    assert "ns/owner" in lacking_daemons(objects.node("new"), {}, facts, objects.NOW)
    assert not lacking_daemons(objects.node("other"), {}, facts, objects.NOW)


def test_a_named_taint_and_a_readiness_gate_are_awaited():
    pool = busy()
    pool.edit("set0", "b")
    pool.turn()
    pool.startup_taints = ("example.com/warming",)
    pool.boot_all()
    pool.set_ready("set0-3", taints=[{"key": "example.com/warming", "effect": "NoSchedule"}])
    assert "example.com/warming" in pool.decide().condition.message
    pool.configure(readiness_gates=(ReadinessGate("NetworkUnavailable", "False"),))
    pool.set_ready("set0-3", conditions=[{"type": "NetworkUnavailable", "status": "True"}])
    waiting = pool.decide()
    assert (waiting.steps, "NetworkUnavailable=False" in waiting.condition.message) == ([], True)
    pool.set_ready("set0-3", conditions=[{"type": "NetworkUnavailable", "status": "False"}])
    assert [step.machine.name for step in pool.decide().steps] == ["set0-0"]


@each_budget
def test_no_further_machine_goes_while_evicted_pods_have_no_node_and_a_revert_gives_them_one(budget):
    pool = busy(**budget)
    pool.edit("set0", TINY)
    assert pool.settle(seconds=800) == "PodsUnschedulable"
    pool.restart()
    assert (pool.settle(seconds=800), pool.types().count("a")) == ("PodsUnschedulable", 2)
    assert all(f"ns/{pod}" in pool.decide().condition.message for pod in pool.workload.on(""))
    pool.edit("set0", "a")
    assert (pool.settle(), pool.types(), pool.workload.on("")) == ("Complete", ["a"] * 3, [])


def test_the_rollout_goes_on_once_the_pods_have_a_node_and_is_not_complete_while_the_last_have_none():
    pool = busy()
    pool.edit("set0", TINY)
    pool.settle()
    for left in (1, 0):
        for pod in pool.workload.on(""):
            pool.workload.places[pod] = "another pool"
        assert (pool.settle(), pool.types().count("a")) == ("PodsUnschedulable", left)
    pool.workload.places.clear()
    assert pool.settle() == "Complete"


def test_pods_that_had_no_node_before_stop_nothing():
    pool = busy(pods=11, **BUDGETS["retiring"])
    pool.edit("set0", "b")
    assert (pool.settle(), pool.types()) == ("Complete", ["b"] * 3)
    assert len(pool.workload.on("")) == 5


def test_pods_are_read_only_during_a_rollout_and_only_on_the_nodes_that_it_touches():
    pool = Pool([50])
    pool.settle()
    assert pool.reads == []
    pool.edit("set0", "b")
    pool.turn(), pool.turn()
    assert set(pool.reads) == {"", "set0-0", "set0-50"}
    pool.settle()
    pool.reads.clear()
    assert (pool.settle(), pool.reads) == ("Complete", [])
