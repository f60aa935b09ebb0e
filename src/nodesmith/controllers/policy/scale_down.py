"""Keeps the cluster autoscaler away from both Nodes of a replacement.

The two Machines fill one replica. The new Node is empty until the old one is drained, so the autoscaler would remove
it and lower the replicas, and that would take the old Machine too.
"""

import contextlib

from nodesmith.api.core import Json, Node
from nodesmith.api.machine import Machine
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.surge import predecessor_of
from nodesmith.kube.errors import NotFound
from nodesmith.kube.queue import Outcome, WorkQueue

SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
# On a Node: the annotation above is ours, so we may take it off again.
OURS_ANNOTATION = "nodesmith.dev/scale-down-disabled"


class ScaleDownGuard:
    """Disables scale-down on a Node for as long as its Machine is one of a pair."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._successors = cluster.machines.index(lambda machine: [predecessor_of(machine)])
        self.queue = WorkQueue("scale-down guard", self._reconcile, cluster.clock, workers=4)
        self.queue.watch(cluster.machines, keys=self._nodes_of_pair)
        cluster.nodes.on_change(self._node_changed)

    def _nodes_of_pair(self, machine: Machine) -> list[str]:
        partners = self._partners(machine)
        if not (partners or predecessor_of(machine)):
            return []
        return [member.status.node_ref.name for member in (machine, *partners) if member.status.node_ref]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is None or (old and old.metadata.annotations == new.metadata.annotations):
            return
        if self._patch(new):
            self.queue.add(new.name)

    def _partners(self, machine: Machine) -> list[Machine]:
        """Return the Machine's successors and its predecessor, if they have the same owner."""
        predecessor = self._cluster.machines.get(predecessor_of(machine))
        related = [*self._successors[machine.name], *filter(None, [predecessor])]
        return [other for other in related if other.uid != machine.uid and other.controller == machine.controller]

    def _is_paired(self, machine: Machine) -> bool:
        """Tell whether the Machine is one of a pair.

        A pair lasts until the old Machine is gone, since its pods need the new Node for as long as it drains.
        """
        for partner in self._partners(machine):
            successor = partner if predecessor_of(partner) == machine.name else machine
            if not successor.deleting:
                return True
        return False

    def _patch(self, node: Node) -> Json | None:
        machines = self._cluster.machines_by_node[node.name]
        declared = any(SCALE_DOWN_DISABLED in machine.spec.metadata.annotations for machine in machines)
        changes = annotation_changes(node, paired=any(map(self._is_paired, machines)), declared=declared)
        return {"metadata": {"annotations": changes}} if changes else None

    async def _reconcile(self, name: str) -> Outcome:
        if node := self._cluster.nodes.get(name):
            with contextlib.suppress(NotFound):
                await self._cluster.nodes.update(node, self._patch)
        return None


def annotation_changes(node: Node, *, paired: bool, declared: bool) -> Json:
    """Return the annotations to set or remove. A value that a person or the Machine's spec gave is left as it is."""
    value = node.metadata.annotations.get(SCALE_DOWN_DISABLED)
    ours = OURS_ANNOTATION in node.metadata.annotations
    if declared or value not in (None, "true"):
        return {OURS_ANNOTATION: None} if ours else {}
    if paired:
        return {SCALE_DOWN_DISABLED: "true", OURS_ANNOTATION: "true"} if value is None else {}
    return {SCALE_DOWN_DISABLED: None, OURS_ANNOTATION: None} if ours else {}
