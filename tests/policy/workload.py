"""The pods of a pool in memory: one Deployment, one DaemonSet, and a scheduler."""

import itertools

from nodesmith.api.holds import HOLD_ANNOTATION
from tests.support import objects

ROOM = 2  # pods on a Node


class Workload:
    def __init__(self):
        self.places = {}  # by the name of each of the Deployment's pods: its Node, or ""
        self.agents = {}  # by Node: whether the DaemonSet's pod is Ready
        self.holds = {}  # by pod: the annotation's value
        self.room = {}  # by Node, if it takes fewer pods than the others
        self._numbers = itertools.count()

    def grow(self, count=1):
        self.places |= {f"app-{next(self._numbers)}": "" for _ in range(count)}

    def on(self, node):
        return [name for name, place in self.places.items() if place == node]

    def evict(self, node):
        for name in self.on(node):
            del self.places[name]
            self.grow()

    def schedule(self, nodes):
        for name in self.on(""):
            if free := [node for node in nodes if len(self.on(node)) < self.room.get(node, ROOM)]:
                self.places[name] = min(free, key=lambda node: len(self.on(node)))

    def pods_on(self, node):
        refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
        pods = [
            objects.pod(
                name,
                status={"conditions": [] if node else [refused]},
                ownerReferences=objects.controlled_by("ReplicaSet", "app"),
                annotations={HOLD_ANNOTATION: self.holds[name]} if name in self.holds else {},
            )
            for name in self.on(node)
        ]
        if node in self.agents:
            status = objects.readiness(str(self.agents[node]))
            pods.append(
                objects.pod("agent", status=status, ownerReferences=objects.controlled_by("DaemonSet", "agent"))
            )
        return pods
