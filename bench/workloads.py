"""Pods that fill the Nodes. This plays their ReplicaSets, the scheduler and the kubelets."""

import asyncio
import uuid

from bench.cluster import Cluster, Object

NAMESPACE = "workloads"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
PODS_PER_NODE = 30
REPLICA_SETS = 300
WRITERS = 8


class Workloads:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._places: asyncio.Queue[str] = asyncio.Queue()  # a Node's name, once for each pod that it has room for
        self._missing: asyncio.Queue[int] = asyncio.Queue()  # a ReplicaSet's number, once for each pod that it lacks
        self._stopping: asyncio.Queue[str] = asyncio.Queue()
        self.ready = self.evicted = 0

    async def deploy(self, pods: int) -> None:
        await self._cluster.send("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        accounts = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts"
        await self._cluster.send("POST", accounts, {"metadata": {"name": "default"}})
        for number in range(pods):
            self._missing.put_nowait(number % REPLICA_SETS)

    async def run(self) -> None:
        writers = [job() for job in (self._start_pods, self._stop_pods) for _ in range(WRITERS)]
        await asyncio.gather(self._follow_nodes(), self._follow_pods(), *writers)

    async def _follow_nodes(self) -> None:
        """Each Node is filled once, so no pod lands on a Node that is still to be replaced."""
        async for change, node in self._cluster.watch("/api/v1/nodes"):
            for _ in range(PODS_PER_NODE if change == "ADDED" else 0):
                self._places.put_nowait(node["metadata"]["name"])

    async def _follow_pods(self) -> None:
        stopping: set[str] = set()
        async for change, pod in self._cluster.watch(PODS, metadata_only=True):
            metadata = pod["metadata"]
            if change == "DELETED":
                stopping.discard(metadata["name"])
            elif "deletionTimestamp" in metadata and metadata["name"] not in stopping:
                stopping.add(metadata["name"])
                self.evicted += 1
                self.ready -= 1
                self._stopping.put_nowait(metadata["name"])
                self._missing.put_nowait(int(metadata["labels"]["replica-set"]))

    async def _start_pods(self) -> None:
        conditions = ("PodScheduled", "Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready")
        status = {"phase": "Running", "conditions": [{"type": kind, "status": "True"} for kind in conditions]}
        while True:
            owner, node = await self._missing.get(), await self._places.get()
            pod = _pod(owner, node)
            await self._cluster.write("POST", PODS, pod)
            await self._cluster.write("PATCH", f"{PODS}/{pod['metadata']['name']}/status", {"status": status})
            self.ready += 1

    async def _stop_pods(self) -> None:
        while True:
            await self._cluster.write("DELETE", f"{PODS}/{await self._stopping.get()}", {"gracePeriodSeconds": 0})


def _pod(owner: int, node: str) -> Object:
    """Return a pod that is about 4 KB once stored."""
    name = f"app-{owner}"
    uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, name))
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid, "controller": True}
    container = {
        "name": "app",
        "image": f"registry.example.com/{name}:1",
        "env": [{"name": f"SETTING_{index}", "value": uid} for index in range(8)],
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
    }
    labels = {"app": name, "replica-set": str(owner)}
    return {
        "metadata": {"name": f"{name}-{uuid.uuid4().hex[:12]}", "labels": labels, "ownerReferences": [reference]},
        "spec": {"nodeName": node, "containers": [container]},
    }
