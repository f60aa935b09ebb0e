"""A rollout counts only on Nodes that take pods, and stops when the workload suffers."""

from datetime import timedelta

import pytest

from nodesmith.api.policy import ReadinessGate
from nodesmith.controllers.policy.availability import lacking_daemons
from nodesmith.controllers.policy.pods import NodePods, PodFacts, Unscheduled
from nodesmith.kube.meta import timestamp
from tests.policy.pool import CRASHING, SMALL, STARTUP_TAINT, TAINTED, TINY, Pool
from tests.support import objects

BUDGETS = {"surging": {}, "retiring": {"maxSurge": 0, "maxUnavailable": 1}}
each_budget = pytest.mark.parametrize("budget", BUDGETS.values(), ids=list(BUDGETS))


def busy(pods=6, sizes=(3,), **settings):
    pool = Pool(sizes, **settings)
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


@each_budget
@pytest.mark.parametrize("mended", ["a", "b"], ids=["reverted", "corrected"])
def test_a_mended_template_ends_a_stall_although_the_small_machines_run_some_pods(budget, mended):
    pool = busy(12, [6], **budget)
    pool.edit("set0", SMALL)
    assert (pool.settle(), pool.types().count("a") >= 4) == ("PodsUnschedulable", True)
    pool.edit("set0", mended)
    assert (pool.settle(), pool.types(), pool.workload.on("")) == ("Complete", [mended] * 6, [])


@each_budget
def test_a_mended_template_ends_a_stall_although_a_scale_up_made_more_unfit_machines(budget):
    pool = busy(**budget)
    pool.edit("set0", TINY)
    pool.settle()
    pool.edit("set0", replicas=7)
    pool.workload.grow(8)
    assert (pool.settle(), pool.types().count("a")) == ("PodsUnschedulable", 2)
    pool.edit("set0", "b")
    assert (pool.settle(), pool.types(), pool.workload.on("")) == ("Complete", ["b"] * 7, [])


@each_budget
def test_a_mended_template_ends_a_stall_although_a_set_that_was_empty_made_the_unfit_machines(budget):
    pool = busy(sizes=(3, 0), **budget)
    for name in ("set1", "set0"):
        pool.edit(name, TINY)
        pool.settle()
    pool.edit("set1", replicas=4)
    pool.workload.grow(8)
    assert (pool.settle(), pool.types().count("a")) == ("PodsUnschedulable", 2)
    for name in ("set0", "set1"):
        pool.edit(name, "b")
    assert (pool.settle(), pool.types(), pool.workload.on("")) == ("Complete", ["b"] * 7, [])


@each_budget
@pytest.mark.parametrize(("works_elsewhere", "reason"), [(False, "Complete"), (True, "Halted")])
def test_the_pools_oldest_node_speaks_for_one_that_had_yet_to_run_a_daemon_set(budget, works_elsewhere, reason):
    pool = busy(0, sizes=(1, 1), **budget)
    pool.workload.agents = {"set0-0": works_elsewhere}
    pool.edit("set1", CRASHING)
    pool.settle()
    assert pool.settle(seconds=800) == reason


@pytest.mark.parametrize("backlog", [1, 5])
@pytest.mark.parametrize("budget", [*BUDGETS.values(), {"maxSurge": 3}], ids=str)
def test_pods_that_had_no_node_before_stop_nothing_even_if_the_surge_took_them_for_a_while(budget, backlog):
    pool = busy(8 + backlog, [2, 2], **budget)
    pool.edit("set0", "b"), pool.edit("set1", "b")
    assert (pool.settle(), pool.types(), len(pool.workload.on(""))) == ("Complete", ["b"] * 4, backlog)


@pytest.mark.parametrize("surge", [1, 2])
def test_a_backlog_that_has_cleared_excuses_no_evicted_pods(surge):
    pool = busy(24 + 50, [12], maxSurge=surge)
    pool.edit("set0", SMALL)
    pool.turn()
    pool.workload.places = {pod: node for pod, node in pool.workload.places.items() if node}
    assert (pool.settle(), pool.types().count("a")) == ("PodsUnschedulable", 12 - 2 * surge)


def test_pods_that_are_made_again_only_after_their_machine_is_gone_stop_the_rollout_too():
    pool = busy()
    pool.edit("set0", TINY)
    pool.turn(), pool.turn()
    pool.workload.places = {pod: node for pod, node in pool.workload.places.items() if node}  # a Job backs off
    pool.turn()
    pool.workload.grow(2)
    assert (pool.settle(), pool.types().count("a")) == ("PodsUnschedulable", 2)


def half_rolled(**settings):
    """Return a pool in which set0-3 has taken over, and has worked for an hour."""
    pool = busy(**settings)
    pool.edit("set0", "b")
    pool.turn(), pool.turn()
    pool.configure(paused=True)
    pool.turn(), pool.turn(3600)
    pool.configure(paused=False)
    return pool


@pytest.mark.parametrize("lapse", ["taint", "gate"])
def test_a_machine_that_lapses_long_after_it_took_over_halts_nothing(lapse):
    pool = half_rolled()
    if lapse == "taint":
        pool.set_ready("set0-3", taints=[STARTUP_TAINT])
    else:
        pool.configure(readiness_gates=(ReadinessGate("GpuReady"),))
        pool.set_ready(
            "set0-3", conditions=[{"type": "GpuReady", "status": "False", "lastTransitionTime": timestamp(pool.now)}]
        )
    assert pool.turn().condition.reason == "Rolling"


def test_a_retry_takes_no_machine_that_has_taken_over_and_runs_pods():
    pool = half_rolled()
    pool.configure(readiness_gates=(ReadinessGate("Misspelt"),))
    assert pool.settle(seconds=800) == "Halted"
    pool.configure(retried_at=pool.now - timedelta(seconds=1))
    assert (pool.settle(seconds=800), "set0-3" in pool.machines) == ("Halted", True)


def test_a_successor_that_a_person_cordoned_is_named_as_such():
    pool = busy()
    pool.edit("set0", "b")
    pool.turn()
    pool.boot_all()
    pool.cordon("set0-3")
    assert "set0-3 (its Node is cordoned)" in pool.turn(800).condition.message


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


@pytest.mark.parametrize(("restarts", "running_for", "ready"), [(0, 2, True), (3, 2, False), (3, 40, True)])
def test_a_daemon_between_two_crashes_is_not_ready(restarts, running_for, ready):
    container = {"restartCount": restarts, "state": {"running": {"startedAt": objects.ago(running_for)}}}
    status = objects.readiness("True") | {"containerStatuses": [container]}
    pod = objects.pod("agent", status=status, ownerReferences=objects.controlled_by("DaemonSet", "agent"))

    assert NodePods.of([pod], objects.NOW, objects.NOW).daemons == {"ns/agent": ready}
