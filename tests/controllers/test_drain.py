"""No kubelet or controller manager runs here, so the tests play both."""

import json
from datetime import timedelta

import pytest

from nodesmith.api import keys
from nodesmith.api.core import NODES, PODS, SECRETS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.kube.client import HttpClient
from nodesmith.kube.meta import timestamp
from tests.joining.steps import address
from tests.support.cluster import BUDGETS, condition, name_of
from tests.support.draining import DAEMON, HOOK, add_pod, add_strict_budget, is_evicted, remove_hooks, until_evicted

CONTROL_PLANE = {keys.CONTROL_PLANE_LABELS[0]: ""}
UNBALANCED = "node.kubernetes.io/exclude-from-external-load-balancers"


@pytest.fixture(autouse=True)
async def no_pods_left(world):
    yield
    await world.admin.delete(PODS, gracePeriodSeconds=0)


class PodLists:
    """Notes each list of the pods on Node m1, and makes the API server's cache lack the pods named in `unseen`."""

    def __init__(self, monkeypatch):
        self.made, self.unseen = [], set()
        send = HttpClient.request

        async def request(client, method, path, body=None, query=None, **options):
            reply = await send(client, method, path, body, query, **options)
            if (query or {}).get("fieldSelector") != "spec.nodeName=m1":
                return reply
            cached = query.get("resourceVersion") == "0"
            self.made.append("cached" if cached else "current")
            page = json.loads(reply)
            page["items"] = [pod for pod in page["items"] if not (cached and name_of(pod) in self.unseen)]
            return json.dumps(page).encode()

        monkeypatch.setattr(HttpClient, "request", request)


async def stop_pod(world, name):
    await world.admin.delete(PODS, name, gracePeriodSeconds=0)


async def until_drained(world, name):
    await world.until_machine(name, lambda machine: condition(machine, "Drained").get("status") == "True")


async def assert_held_by_the_budget(world, name):
    assert "db-budget" in (await world.until_reason(name, "Drained", "DrainError"))["message"]
    await world.until_reason(name, "Settled", "Draining", step=2)
    assert len(await world.backend.instances()) == 1


async def test_the_instance_stays_until_evicted_pods_have_stopped(world):
    await world.running_machine("m1")
    await add_pod(world, "web", "m1")
    await add_pod(world, "agent", "m1", **DAEMON)
    await add_pod(world, "elsewhere", "m2")
    await world.admin.delete(MACHINES, "m1")

    assert (await until_evicted(world, "web"))["metadata"]["deletionGracePeriodSeconds"] == 300
    overdue = await world.until_reason("m1", "Drained", "DrainError", step=10)
    assert "web has outlived its grace period" in overdue["message"]
    assert len(await world.backend.instances()) == 1

    await stop_pod(world, "web")
    await world.until_gone("m1", step=1)
    assert [await is_evicted(world, name) for name in ("agent", "elsewhere")] == [False, False]


async def test_a_drain_waits_on_cached_lists_and_ends_on_one_current_list(world, monkeypatch):
    lists = PodLists(monkeypatch)
    await world.running_machine("m1")
    await add_pod(world, "web", "m1")
    await world.admin.delete(MACHINES, "m1")
    await world.until(lambda: lists.made.count("cached") >= 3, step=1)
    assert "current" not in lists.made

    await stop_pod(world, "web")
    await world.until_gone("m1", step=1)
    assert (lists.made.count("current"), lists.made[-1]) == (1, "current")


@pytest.mark.parametrize("others", [[], ["web"]], ids=["alone", "beside another"])
async def test_a_pod_that_the_servers_cache_lacks_still_holds_the_drain(world, monkeypatch, others):
    PodLists(monkeypatch).unseen.add("db-0")
    await world.running_machine("m1")
    await add_pod(world, "db-0", "m1", labels={"app": "db"})
    await add_strict_budget(world)
    for name in others:
        await add_pod(world, name, "m1")
    await world.admin.delete(MACHINES, "m1")
    for name in others:
        await until_evicted(world, name)
        await stop_pod(world, name)

    await assert_held_by_the_budget(world, "m1")


async def test_a_pod_that_lands_during_the_drain_is_awaited(world):
    await world.running_machine("m1")
    await add_pod(world, "web", "m1")
    await world.admin.delete(MACHINES, "m1")
    await world.until_reason("m1", "Drained", "Draining")
    await add_pod(world, "late", "m1")
    await stop_pod(world, "web")

    # The first pod may be reported before the controller hears that it has stopped.
    await world.until_machine("m1", lambda m: "late has outlived" in condition(m, "Drained").get("message", ""), 20)
    assert len(await world.backend.instances()) == 1
    await stop_pod(world, "late")
    await world.until_gone("m1", step=1)


async def test_a_pod_that_keeps_coming_back_cannot_hold_the_drain_across_restarts(world):
    await world.running_machine("m1")
    await add_pod(world, "back-0", "m1")
    await world.admin.delete(MACHINES, "m1")
    for number in range(3):
        wanted = f"back-{number} has outlived"
        await world.until_machine("m1", lambda m, text=wanted: text in condition(m, "Drained").get("message", ""), 60)
        await world.kill()
        await stop_pod(world, f"back-{number}")
        await add_pod(world, f"back-{number + 1}", "m1")
        world.start()

    await world.until_gone("m1", step=1)
    assert await is_evicted(world, "back-3")


async def test_a_finished_pod_with_a_finalizer_is_not_awaited(world):
    await world.running_machine("m1")
    await add_pod(world, "job", "m1", finalizers=["example.test/report"])
    await world.admin.patch(PODS, "job", {"status": {"phase": "Succeeded"}}, "status")
    await world.admin.delete(MACHINES, "m1")

    await world.until_gone("m1")
    assert await is_evicted(world, "job")


@pytest.mark.parametrize("by", ["providerID", "address", "providerID, while the controllers are down"])
async def test_a_node_that_joins_a_held_machine_is_drained(world, by):
    await world.add_machine("m1", lifecycleHooks={"preTerminate": [HOOK]})
    booting = await world.until_phase("m1", "Provisioned")
    await world.admin.delete(MACHINES, "m1")
    await until_drained(world, "m1")
    await add_pod(world, "db-0", "m1", labels={"app": "db"})
    await add_strict_budget(world)

    if by == "address":
        await world.add_node("m1", ip=address(booting, "InternalIP"))
        await world.until_object(NODES, "m1", lambda node: node["spec"].get("unschedulable"))
        await remove_hooks(world, "m1")
    else:
        if down := by != "providerID":
            await world.kill()
        await world.add_node("m1", booting["spec"]["providerID"])
        await remove_hooks(world, "m1")
        if down:
            world.start()

    await assert_held_by_the_budget(world, "m1")
    assert (await world.admin.get(NODES, "m1"))["spec"]["unschedulable"]


async def test_a_node_that_registers_again_after_its_drain_is_drained_again(world):
    provider_id = (await world.running_machine("m1", lifecycleHooks={"preTerminate": [HOOK]}))["spec"]["providerID"]
    await world.admin.delete(MACHINES, "m1")
    await until_drained(world, "m1")
    await world.admin.delete(NODES, "m1")
    await add_pod(world, "db-0", "m1", labels={"app": "db"})
    await add_strict_budget(world)
    await world.add_node("m1", provider_id)

    await assert_held_by_the_budget(world, "m1")
    assert (await world.admin.get(NODES, "m1"))["spec"]["unschedulable"]


async def test_a_pod_that_lands_under_a_hook_is_left_until_the_hook_goes_and_then_drained(world):
    await world.running_machine("m1", lifecycleHooks={"preTerminate": [HOOK]})
    await world.admin.delete(MACHINES, "m1")
    await until_drained(world, "m1")
    await add_pod(world, "backup", "m1")
    await world.restart()
    await world.clock.elapse(30)
    assert not await is_evicted(world, "backup")

    await remove_hooks(world, "m1")
    await until_evicted(world, "backup")
    await world.until_reason("m1", "Drained", "Draining")
    assert len(await world.backend.instances()) == 1
    await stop_pod(world, "backup")
    await world.until_gone("m1", step=1)


async def test_a_machine_waits_while_it_is_unclear_which_node_to_drain(world):
    await world.add_machine("m1")
    provider_id = (await world.until_phase("m1", "Provisioned"))["spec"]["providerID"]
    await world.kill()
    for name in ("one", "two"):
        await world.add_node(name, provider_id)
    await add_pod(world, "web", "two")
    await world.admin.delete(MACHINES, "m1")
    world.start()

    assert "one, two" in (await world.until_reason("m1", "Drained", "AmbiguousNode"))["message"]
    await world.admin.delete(NODES, "one")
    await until_evicted(world, "web")


async def test_an_instance_that_registered_again_under_a_new_name_is_not_terminated_undrained(world):
    provider_id = (await world.running_machine("m1"))["spec"]["providerID"]
    await world.set_readiness("m1", "Unknown")
    await world.add_node("renamed", provider_id)
    await add_pod(world, "db-0", "renamed", labels={"app": "db"})
    await add_strict_budget(world)
    await world.until_reason("m1", "NodeLinked", "RivalNode")
    await world.admin.delete(MACHINES, "m1")

    async def verdict():
        machine = await world.admin.get(MACHINES, "m1")
        assert machine, "it was terminated"
        return condition(machine, "Drained")

    assert (await world.until(verdict)).get("reason") == "AmbiguousNode"
    await world.admin.delete(NODES, "m1")
    await assert_held_by_the_budget(world, "m1")


async def test_a_node_that_is_uncordoned_while_the_cloud_refuses_is_drained_again(world):
    await world.running_machine("m1")
    await world.admin.delete(SECRETS, world.backend.credentials_secret)
    await world.restart()
    await world.admin.delete(MACHINES, "m1")
    await world.until_event("FailedDelete")
    await add_pod(world, "db-0", "m1", labels={"app": "db"})
    await add_strict_budget(world)
    await world.admin.patch(NODES, "m1", {"spec": {"unschedulable": None}})
    await world.write_credentials()

    async def is_held():
        machine = await world.admin.get(MACHINES, "m1")
        assert machine, "it was terminated"
        return condition(machine, "Drained")["status"] == "False"

    await world.until(is_held)
    await assert_held_by_the_budget(world, "m1")
    assert (await world.admin.get(NODES, "m1"))["spec"]["unschedulable"]


async def test_a_node_leaves_load_balancers_once_no_budget_keeps_a_pod_on_it(world):
    await world.running_machine("m1")
    await add_pod(world, "db-0", "m1", labels={"app": "db"})
    await add_strict_budget(world)
    await world.admin.delete(MACHINES, "m1")
    await assert_held_by_the_budget(world, "m1")
    assert UNBALANCED not in (await world.admin.get(NODES, "m1"))["metadata"].get("labels", {})

    await world.admin.delete(BUDGETS, "db-budget")
    await world.until_object(NODES, "m1", lambda node: UNBALANCED in node["metadata"].get("labels", {}), step=2)
    assert len(await world.backend.instances()) == 1


@pytest.mark.parametrize("annotations", [{}, {keys.EXCLUDE_DRAIN_ANNOTATION: ""}], ids=["empty", "excluded"])
async def test_a_node_with_nothing_to_evict_leaves_load_balancers_before_termination(world, annotations):
    await world.running_machine("m1", metadata={"annotations": annotations})
    labels = []

    async def after_change(_action):
        labels.append((await world.admin.get(NODES, "m1"))["metadata"].get("labels", {}))

    world.backend.traffic.after_change = after_change
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1")
    assert labels[0] == {UNBALANCED: "true"}


async def test_f08_a_dead_kubelet_does_not_hang_the_drain(world):
    await world.running_machine("m1")
    for name in ("a", "b"):
        await add_pod(world, name, "m1")
    await world.set_readiness("m1", "Unknown")
    await world.admin.delete(MACHINES, "m1")

    await world.until_gone("m1")
    assert all([await is_evicted(world, name) for name in ("a", "b")])
    assert await world.backend.instances() == []
    assert await world.admin.get(NODES, "m1") is None


@pytest.mark.parametrize("ready", ["True", "Unknown"])
async def test_f15_a_blocked_drain_is_visible_and_ends_by_itself(world, ready):
    name = name_of((await world.running_set("workers", 1))[0])
    await world.set_readiness(name, ready)
    await add_pod(world, "db-0", name, labels={"app": "db"})
    await add_strict_budget(world)
    await world.scale("workers", 0)

    blocked = await world.until_reason(name, "Drained", "DrainError")
    await world.clock.elapse(300)
    machine = await world.admin.get(MACHINES, name)
    assert condition(machine, "Drained") == blocked
    assert all(part in blocked["message"] for part in ("db-0", "db-budget", machine["metadata"]["deletionTimestamp"]))
    on_set = await world.until_reason("workers", "RemovalsUnblocked", "DrainError", resource=MACHINE_SETS)
    assert name in on_set["message"]
    assert not await is_evicted(world, "db-0")
    assert len(await world.backend.instances()) == 1

    await world.admin.patch(BUDGETS, "db-budget", {"status": {"disruptionsAllowed": 1}}, "status")
    await until_evicted(world, "db-0")
    await world.admin.delete(PODS, "db-0", gracePeriodSeconds=0)
    await world.until_gone(name, step=1)
    await world.until_object(MACHINE_SETS, "workers", lambda s: condition(s, "RemovalsUnblocked")["status"] == "True")


async def test_a_spot_notice_bounds_the_drain(world):
    await world.running_machine("m1")
    await add_pod(world, "web", "m1")
    await add_pod(world, "db-0", "m1", labels={"app": "db"})
    await add_strict_budget(world)
    deadline = world.clock.now() + timedelta(seconds=280)
    terminating = [{"type": kind, "status": "True"} for kind in ("Ready", keys.TERMINATING_CONDITION)]
    annotations = {keys.TERMINATION_DEADLINE_ANNOTATION: timestamp(deadline)}
    notice = {"metadata": {"annotations": annotations}, "status": {"conditions": terminating}}
    await world.admin.patch(NODES, "m1", notice, "status")
    await world.restart()
    await world.admin.delete(MACHINES, "m1")

    await world.until_reason("m1", "Drained", "DrainError", step=0)
    assert 30 < (await until_evicted(world, "web"))["metadata"]["deletionGracePeriodSeconds"] <= 280
    assert not await is_evicted(world, "db-0")

    world.clock.advance((deadline - world.clock.now()).total_seconds() - 30)
    assert 1 <= (await until_evicted(world, "db-0"))["metadata"]["deletionGracePeriodSeconds"] <= 30
    assert "db-budget" in (await world.until_event("DrainOverridden"))["message"]
    await world.until_gone("m1", step=1)


async def test_the_exclusion_annotation_skips_eviction_but_not_hooks(world):
    excluded = {"annotations": {keys.EXCLUDE_DRAIN_ANNOTATION: ""}}
    await world.running_machine("m1", metadata=excluded, lifecycleHooks={"preDrain": [HOOK]})
    await add_pod(world, "web", "m1")
    await world.admin.delete(MACHINES, "m1")
    await world.until_reason("m1", "Drained", "HookPresent")

    await world.admin.patch(MACHINES, "m1", {"spec": {"lifecycleHooks": None}})
    await world.until_gone("m1")
    assert not await is_evicted(world, "web")


@pytest.mark.parametrize("annotations", [{}, {keys.EXCLUDE_DRAIN_ANNOTATION: ""}], ids=["drained", "excluded"])
async def test_control_plane_machines_leave_one_at_a_time(world, annotations):
    for name in ("cp0", "cp1"):
        await world.running_machine(
            name, CONTROL_PLANE, metadata={"annotations": annotations}, lifecycleHooks={"preTerminate": [HOOK]}
        )
    # Neither a bystander's cordon nor one's own decides the order.
    await world.add_node("in-maintenance", labels=CONTROL_PLANE, unschedulable=True)
    await world.admin.patch(NODES, "cp1", {"spec": {"unschedulable": True}})
    await world.admin.delete(MACHINES)

    async def both_decided():
        by_reason = {
            condition(m, "Drained").get("reason", condition(m, "Drained").get("status")): m
            for m in await world.admin.list(MACHINES)
        }
        return by_reason.keys() == {"True", "AwaitingTurn"} and by_reason

    decided = await world.until(both_decided)
    first, second = name_of(decided["True"]), name_of(decided["AwaitingTurn"])
    assert first in condition(decided["AwaitingTurn"], "Drained")["message"]

    await world.admin.patch(MACHINES, first, {"spec": {"lifecycleHooks": None}})
    await world.until_machine(second, lambda machine: condition(machine, "Drained")["status"] == "True", step=1)
    assert await world.admin.get(NODES, first) is None


async def test_the_instance_stays_until_volumes_detach(world):
    await world.running_machine("m1")
    attached = [{"name": "kubernetes.io/csi/ebs^vol-1", "devicePath": ""}]
    await world.admin.patch(NODES, "m1", {"status": {"volumesAttached": attached}}, "status")
    await world.admin.delete(MACHINES, "m1")
    await world.until_reason("m1", "Settled", "AwaitingVolumes", step=0)
    assert len(await world.backend.instances()) == 1

    await world.admin.patch(NODES, "m1", {"status": {"volumesAttached": None}}, "status")
    await world.until_gone("m1", step=0.05)


async def test_a_node_that_joined_before_its_instance_was_recorded_is_drained(world):
    await world.kill()
    machine = await world.add_machine("m1", metadata={"finalizers": [keys.FINALIZER]})
    provider_id = await world.backend.launch_as_upstream("m1", machine["metadata"]["uid"], "", world.cluster_id)
    await world.add_node("m1", provider_id)
    await add_pod(world, "web", "m1")
    await world.admin.delete(MACHINES, "m1")
    world.start()

    await until_evicted(world, "web")
    assert len(await world.backend.instances()) == 1
    await world.admin.delete(PODS, "web", gracePeriodSeconds=0)
    await world.until_gone("m1")
    assert await world.admin.get(NODES, "m1") is None


async def test_a_later_node_of_the_same_name_is_neither_drained_nor_deleted(world):
    await world.running_machine("m1")
    await world.admin.delete(NODES, "m1")
    await world.add_node("m1", "aws:///elsewhere/i-0123")
    await world.restart()
    await world.admin.delete(MACHINES, "m1")

    await world.until_gone("m1")
    assert "unschedulable" not in (await world.admin.get(NODES, "m1"))["spec"]
