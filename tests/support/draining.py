"""Pods, budgets and hooks that hold up a drain."""

from nodesmith.api.core import PODS
from nodesmith.api.machine import MACHINES
from tests.support import objects
from tests.support.cluster import BUDGETS

HOOK = {"name": "etcd-quorum", "owner": "etcd-operator"}
DAEMON = {"ownerReferences": objects.controlled_by("DaemonSet")}


async def add_pod(world, name, node, **metadata):
    spec = {"nodeName": node, "containers": [{"name": "app", "image": "app"}], "terminationGracePeriodSeconds": 300}
    await world.admin.create(PODS, {"metadata": {"name": name, **metadata}, "spec": spec})
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    await world.admin.patch(PODS, name, {"status": running}, "status")


async def remove_hooks(world, name):
    await world.admin.patch(MACHINES, name, {"spec": {"lifecycleHooks": None}})


async def add_strict_budget(world):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    await world.admin.create(BUDGETS, {"metadata": {"name": "db-budget"}, "spec": spec})
    status = {
        "observedGeneration": 1,
        "disruptionsAllowed": 0,
        "currentHealthy": 1,
        "desiredHealthy": 1,
        "expectedPods": 1,
    }
    await world.admin.patch(BUDGETS, "db-budget", {"status": status}, "status")


async def until_evicted(world, name):
    return await world.until_object(PODS, name, lambda pod: "deletionTimestamp" in pod["metadata"])


async def is_evicted(world, name):
    return "deletionTimestamp" in (await world.admin.get(PODS, name))["metadata"]
