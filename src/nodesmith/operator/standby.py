"""Moves the standby's pod off the leader's Node, once the cluster has another Node for it.

The scheduler keeps the two apart only among the Nodes that are Ready as it places them, and never moves a pod.
"""

from collections.abc import Iterable, Sequence

import structlog

from nodesmith.api.core import PODS, Node, Pod, Taint
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.kube.queue import Outcome, Recheck, WorkQueue

log = structlog.get_logger()

LABEL = "app.kubernetes.io/name=nodesmith"
RECHECK = 15
FIRST_PAUSE, LONGEST_PAUSE = 60, 6 * 3600  # between evictions, if the pod keeps coming back to this Node


class StandbyMover:
    """Evicts the standby while it shares the leader's Node without need.

    It does nothing unless this process runs in the pod `own_name`, in the Machines' namespace.
    """

    def __init__(self, cluster: ClusterState, own_name: str) -> None:
        self._cluster = cluster
        self._pause = FIRST_PAUSE
        self.queue = WorkQueue("standby", self._reconcile, cluster.clock, workers=1)
        self.queue.add(own_name)

    async def _reconcile(self, own_name: str) -> Outcome:
        cluster = self._cluster
        pods = await cluster.client.list(PODS, cluster.namespace, labelSelector=LABEL)
        if (own := next((pod for pod in pods if pod.name == own_name), None)) is None:
            return None
        if any(pod.ready and pod.spec.node_name != own.spec.node_name for pod in pods):
            self._pause = FIRST_PAUSE
        if (standby := pod_to_move(own, pods, cluster.nodes)) is None:
            return Recheck(RECHECK)
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": standby.name, "namespace": standby.namespace},
            "deleteOptions": {"preconditions": {"uid": standby.uid}},
        }
        await cluster.client.request("POST", PODS.path(standby.namespace, standby.name, "eviction"), eviction)
        log.info("evicted the standby, so that it starts on another Node", pod=standby.name, node=own.spec.node_name)
        pause, self._pause = self._pause, min(2 * self._pause, LONGEST_PAUSE)
        return Recheck(pause)


def pod_to_move(own: Pod, pods: Sequence[Pod], nodes: Iterable[Node]) -> Pod | None:
    """Return a standby to evict, if all the pods share a Node and need not. A rolling update is left to finish."""
    live = [pod for pod in pods if not pod.finished]
    for pod in live:
        if pod.deleting or not pod.ready or pod.controller is None or pod.controller != own.controller:
            return None
        if pod.spec.node_name != own.spec.node_name:
            return None
    standby = next((pod for pod in live if pod.uid != own.uid), None)
    if standby and any(node.name != own.spec.node_name and _may_run_on(standby, node) for node in nodes):
        return standby
    return None


def _may_run_on(pod: Pod, node: Node) -> bool:
    if not node.ready or node.spec.unschedulable or not pod.spec.node_selector.items() <= node.metadata.labels.items():
        return False
    barring = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
    return all(_tolerates(pod, taint) for taint in barring)


def _tolerates(pod: Pod, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)
