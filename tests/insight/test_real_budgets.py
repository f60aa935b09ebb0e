"""The advice on a budget, judged by Kubernetes' own disruption controller and Eviction API."""

import asyncio
import subprocess
from http import HTTPStatus

import pytest
import pytest_asyncio

from nodesmith.api.core import PODS
from nodesmith.insight import kinds
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.evictions import Eviction, for_eviction
from nodesmith.kube.errors import ApiError
from nodesmith.kube.meta import Object, Resource
from nodesmith.sandbox.binaries import ensure_binaries
from nodesmith.sandbox.control_plane import start_control_plane
from nodesmith.terminal import Target
from tests.support.clock import eventually
from tests.support.cluster import BUDGETS, name_of

pytestmark = pytest.mark.full

REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets", Object)
REPLICAS, SELECTOR = 6, {"matchLabels": {"app": "db"}}
CASES = {  # the budget, how many pods are ready, whether the pod to evict is, and the change
    "none may go": ({"maxUnavailable": 0}, 6, True, {"maxUnavailable": 1}),
    "two are missing already": ({"maxUnavailable": 1}, 4, True, {"maxUnavailable": 3}),
    "no share may go": ({"maxUnavailable": "0%"}, 5, True, {"maxUnavailable": "17%"}),
    "all must stay": ({"minAvailable": 6}, 6, True, {"minAvailable": 5}),
    "the whole share must stay": ({"minAvailable": "100%"}, 6, True, {"minAvailable": "83%"}),
    "no pod is ready": ({"minAvailable": 1}, 0, False, {"unhealthyPodEvictionPolicy": "AlwaysAllow"}),
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def api_server(tmp_path_factory):
    async with start_control_plane(tmp_path_factory.mktemp("plane"), workloads=True) as plane:
        yield plane


@pytest.mark.parametrize(("spec", "ready", "victim_ready", "change"), CASES.values(), ids=list(CASES))
async def test_the_command_allows_an_eviction_and_its_undo_forbids_it(
    api_server, admin, tmp_path, spec, ready, victim_ready, change
):
    template = {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "db"}]}}
    template["spec"]["schedulerName"] = "none"
    body = {"replicas": REPLICAS, "selector": SELECTOR, "template": template}
    await admin.create(REPLICA_SETS, {"metadata": {"name": "db"}, "spec": body})

    async def all_pods():
        return names if len(names := [*map(name_of, await admin.list(PODS))]) == REPLICAS else None

    names = await eventually(all_pods)
    for number, name in enumerate(names):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(number < ready)}]}
        await admin.patch(PODS, name, {"status": status}, "status")
    await admin.create(BUDGETS, {"metadata": {"name": "db"}, "spec": spec | {"selector": SELECTOR}})
    victim = names[0 if victim_ready else -1]

    async def counted():
        found = await admin.client.get(kinds.BUDGETS, admin.namespace, "db")
        current = (found.status.observed_generation, found.status.current_healthy) == (found.metadata.generation, ready)
        return found if current else None

    async def may_evict():
        await eventually(counted)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim}}
        try:
            await admin.client.request(
                "POST", PODS.path(admin.namespace, victim, "eviction"), eviction, {"dryRun": "All"}
            )
        except ApiError as error:
            if error.status != HTTPStatus.TOO_MANY_REQUESTS:
                raise
            return False
        return True

    async def run(command):
        environ = {"PATH": str((await ensure_binaries())["kubectl"].parent), "HOME": str(tmp_path)}
        await asyncio.to_thread(subprocess.run, command, shell=True, check=True, env=environ)
        return (await admin.get(BUDGETS, "db"))["spec"]

    assert not await may_evict()
    held = Eviction(await admin.client.get(PODS, admin.namespace, victim), [await counted()])
    target = Target(admin.namespace, kubeconfig=str(api_server.kubeconfig))
    [remedy] = for_eviction(target, held, Blocker(kind="Machine", name="m", reason="DrainError", message="")).remedies

    assert await run(remedy.text) == spec | change | {"selector": SELECTOR}
    assert await may_evict()
    assert (await counted()).status.disruptions_allowed == victim_ready
    assert await run(remedy.undo) == spec | {"selector": SELECTOR}
    assert not await may_evict()
