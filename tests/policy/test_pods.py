"""A rollout reads pods from a real API server, and goes on without a read that never ends."""

import pytest

from nodesmith.api.core import PODS
from nodesmith.api.holds import KARPENTER_ANNOTATION
from nodesmith.api.machine import MACHINES
from nodesmith.api.policy import POLICIES
from nodesmith.controllers.policy.images import ImageSource
from nodesmith.controllers.policy.inputs import Input
from tests.support import objects
from tests.support.cluster import condition, name_of
from tests.support.draining import DAEMON, add_pod, until_evicted
from tests.support.policies import policy, retype

APP = {"ownerReferences": objects.controlled_by("ReplicaSet", "app")}


@pytest.fixture(autouse=True)
async def no_pods_left(world):
    yield
    await world.admin.delete(PODS, gracePeriodSeconds=0)


async def until_said(world, reason, text):
    def says(found):
        up_to_date = condition(found, "UpToDate")
        return up_to_date.get("reason") == reason and text in up_to_date.get("message", "")

    return await world.until_object(POLICIES, "pool", says, 1)


async def join_next(world, known):
    async def newcomer():
        return next((name_of(each) for each in await world.admin.list(MACHINES) if name_of(each) not in known), None)

    known.append(await world.until(newcomer))
    await world.join(known[-1])
    return known[-1]


async def is_deleted(world, name):
    machine = await world.admin.get(MACHINES, name)
    return machine is None or "deletionTimestamp" in machine["metadata"]


async def test_a_pods_hold_a_daemon_set_and_an_unschedulable_pod_each_stop_a_rollout_for_as_long_as_they_last(world):
    known = [name_of(machine) for machine in await world.running_set("a", 2)]
    first, second = known
    await add_pod(world, "app-1", first, **APP)
    await add_pod(world, "agent-1", first, **DAEMON)
    await add_pod(world, "job", second, annotations={KARPENTER_ANNOTATION: "true"})
    await world.admin.create(POLICIES, policy(rollout={"readyTimeout": "100h"}))
    await until_said(world, "Complete", "")
    await retype(world, "a", "t3.micro")

    await world.until_fleet(["Running", "Running", "Provisioned"])
    [successor] = {name_of(machine) for machine in await world.admin.list(MACHINES)} - set(known)
    await add_pod(world, "agent-2", successor, **DAEMON)
    await world.admin.patch(PODS, "agent-2", {"status": objects.readiness("False")}, "status")
    await join_next(world, known)
    await until_said(world, "Rolling", f"no Ready pod of DaemonSet {world.admin.namespace}/owner")
    await world.clock.elapse(60)
    assert not await is_deleted(world, first)
    await world.admin.patch(PODS, "agent-2", {"status": objects.readiness("True")}, "status")
    await world.until(lambda: is_deleted(world, first), 1)

    await until_evicted(world, "app-1")
    await world.admin.create(
        PODS, {"metadata": {"name": "app-2", **APP}, "spec": {"containers": [{"name": "app", "image": "app"}]}}
    )
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient memory"}
    await world.admin.patch(PODS, "app-2", {"status": {"conditions": [refused]}}, "status")
    await world.admin.delete(PODS, "app-1", gracePeriodSeconds=0)
    await world.until_gone(first, 1)
    await world.restart()
    await world.admin.patch(PODS, "job", {"metadata": {"annotations": None}})
    await join_next(world, known)
    await until_said(world, "PodsUnschedulable", "/app-2. The scheduler says: Insufficient memory")
    await world.clock.elapse(60)
    assert not await is_deleted(world, second)

    await world.admin.patch(PODS, "job", {"metadata": {"annotations": {KARPENTER_ANNOTATION: "true"}}})
    await world.admin.delete(PODS, "app-2", gracePeriodSeconds=0)
    held = await until_said(world, "Held", f"Pod {world.admin.namespace}/job")
    assert [held["status"][count] for count in ("held", "outdated", "updated")] == [1, 1, 1]
    await world.admin.delete(PODS, "job", gracePeriodSeconds=0)
    await until_said(world, "Complete", "")


async def test_a_set_whose_image_is_never_read_is_named_and_holds_up_no_other(world, monkeypatch):
    monkeypatch.setattr(ImageSource, "current", lambda _self, machine_set: Input(pending=machine_set.name == "stuck"))
    await world.running_set("stuck", 0)
    await world.running_set("a", 1)
    await world.admin.create(POLICIES, policy(rollout={"imageChanges": "Replace", "readyTimeout": "100h"}))
    await until_said(world, "Rolling", "has yet to be read: stuck")
    await retype(world, "a", "t3.micro")
    await world.until_fleet(["Running", "Provisioned"])
