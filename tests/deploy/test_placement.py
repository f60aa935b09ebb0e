"""Where the two pods run, with the real scheduler and controller manager. The test plays the kubelets."""

import asyncio
import contextlib
import socket

import pytest

from nodesmith.api import keys
from nodesmith.api.core import NODES, PODS
from nodesmith.api.crds import definitions
from nodesmith.controllers.state.settings import Settings
from nodesmith.deploy import Installation, manifests
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import Conflict, NotFound
from nodesmith.kube.meta import Object, Resource
from nodesmith.operator import manager
from nodesmith.sandbox.control_plane import start_control_plane
from tests.support.clock import eventually
from tests.support.cluster import ACCOUNT, Admin, controller_kubeconfig, install, name_of, prepare_cluster

pytestmark = pytest.mark.full

DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Object)
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
MASTER = keys.CONTROL_PLANE_LABELS[0]


async def add_node(admin, name, *, master=False, taint=None):
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"} | ({MASTER: ""} if master else {})
    taints = [{"key": key, "effect": "NoSchedule"} for key in (master and MASTER, taint) if key]
    status = READY | {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "10"}}
    await admin.create(
        NODES, {"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}, "status": status}
    )


async def until_running_on(admin, nodes, revision=None, clock=None):
    """Start and stop pods as their kubelets would, until there are just two, of this revision and on these Nodes."""
    pods = []

    async def settled():
        pods[:] = await admin.list(PODS)
        for pod in pods:
            with contextlib.suppress(NotFound, Conflict):
                if "deletionTimestamp" in pod["metadata"]:
                    await admin.delete(PODS, name_of(pod), gracePeriodSeconds=0)
                elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                    await admin.patch(PODS, name_of(pod), {"status": READY | {"phase": "Running"}}, "status")
        current = [pod for pod in pods if pod["metadata"].get("annotations", {}).get("revision") == revision]
        running = all(pod["status"]["phase"] == "Running" for pod in pods)
        return running and current == pods and places() == nodes

    def places():
        return sorted(pod["spec"].get("nodeName", "") for pod in pods)

    await eventually(settled, clock, 1, lambda: f"the pods are on {places()}")
    return pods


async def roll(admin, revision):
    template = {"metadata": {"annotations": {"revision": revision}}}
    await admin.patch(DEPLOYMENTS, "nodesmith", {"spec": {"template": template}})


async def test_the_pods_share_a_node_only_while_no_other_will_have_them(tmp_path, clock, monkeypatch):
    async with (
        start_control_plane(tmp_path / "plane") as plane,
        connect(load_credentials(plane.kubeconfig), clock) as client,
    ):
        await prepare_cluster(Admin(client, ""), plane, definitions())
        admin = Admin(client, ACCOUNT["namespace"])
        await add_node(admin, "master", master=True)
        await add_node(admin, "reserved", taint="gpu")
        shipped = manifests(Installation(image="unused", cluster_id="demo"))
        await install(client, [each for each in shipped if each["kind"] in ("Deployment", "PodDisruptionBudget")])
        await until_running_on(admin, ["master", "master"])
        await roll(admin, "on one Node")
        leader, _ = await until_running_on(admin, ["master", "master"], "on one Node")

        monkeypatch.setattr(socket, "gethostname", lambda: name_of(leader))
        settings = Settings(cluster_id="demo", leader_elect=False)
        leading = asyncio.create_task(manager.run(settings, load_credentials(controller_kubeconfig(plane)), clock))
        try:
            await add_node(admin, "worker")
            pods = await until_running_on(admin, ["master", "worker"], "on one Node", clock)
        finally:
            leading.cancel()
            await asyncio.wait([leading])
        assert name_of(leader) in map(name_of, pods)

        await roll(admin, "on two Nodes")
        pods = await until_running_on(admin, ["master", "worker"], "on two Nodes")

        await admin.patch(NODES, "worker", {"spec": {"unschedulable": True}})
        await eventually(lambda: is_tainted(admin, "worker"))
        await admin.delete(PODS, next(name_of(pod) for pod in pods if pod["spec"]["nodeName"] == "worker"))
        await until_running_on(admin, ["master", "master"], "on two Nodes")


async def is_tainted(admin, node):
    return (await admin.get(NODES, node))["spec"].get("taints")
