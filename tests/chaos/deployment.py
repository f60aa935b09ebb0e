"""A Deployment with a pod for each replica of the pool, its ReplicaSet, and a scheduler that puts one on a Node."""

import itertools
from dataclasses import dataclass

from nodesmith.api.core import PODS
from tests.chaos.agents import CONTAINERS
from tests.chaos.machines import is_deleting
from tests.support.cluster import name_of
from tests.support.objects import controlled_by

REFUSED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no Node fits"}


@dataclass
class Pod:
    node: str  # empty while it is unschedulable
    since: float  # when it got that Node, or was refused one
    evicted: "Pod | None" = None  # the pod that it was made in place of


class Deployment:
    def __init__(self, world, happened):
        self._admin, self._clock, self._happened = world.admin, world.clock, happened
        self._names = (f"web-{number}" for number in itertools.count())
        self.pods = {}  # by name, oldest first

    async def look(self, replicas, nodes, fitting):
        """Replace the pods that have gone, and schedule. A pod ends only once its replacement exists, as in life."""
        evicted = {name_of(each) for each in await self._admin.list(PODS) if is_deleting(each)}
        gone = {name: pod for name, pod in self.pods.items() if name in evicted or pod.node not in {"", *nodes}}
        self.pods = {name: pod for name, pod in self.pods.items() if name not in gone}
        # A ReplicaSet keeps the pods that have a Node, and of those the oldest.
        surplus = sorted(self.pods, key=lambda name: not self.pods[name].node)[replicas:]
        for name in surplus:
            del self.pods[name]
        free = sorted(fitting - {pod.node for pod in self.pods.values()})
        earlier = itertools.chain(gone.values(), itertools.repeat(None))
        for predecessor in itertools.islice(earlier, replicas - len(self.pods)):
            await self._create(free.pop() if free else "", predecessor)
        waiting = [name for name, pod in self.pods.items() if not pod.node]
        # Newest first, since an evicted pod that lost its place to one that was waiting anyway leaves no more waiting.
        for name, node in zip(reversed(waiting), free, strict=False):
            await self._bind(name, node)
        for name in (*gone, *surplus):
            await self._admin.delete(PODS, name, gracePeriodSeconds=0)

    async def _create(self, node, evicted):
        name = next(self._names)
        metadata = {"name": name, "ownerReferences": controlled_by("ReplicaSet", "web")}
        await self._admin.create(PODS, {"metadata": metadata, "spec": {"nodeName": node, "containers": CONTAINERS}})
        if not node:
            await self._admin.patch(PODS, name, {"status": {"conditions": [REFUSED]}}, "status")
        self.pods[name] = Pod(node, self._clock.monotonic(), evicted)
        if evicted:
            self._happened.add(f"an evicted pod that {'found a Node' if node else 'was unschedulable'}")

    async def _bind(self, name, node):
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}}
        await self._admin.send("POST", PODS, name, binding, "binding")
        self.pods[name] = Pod(node, self._clock.monotonic())
